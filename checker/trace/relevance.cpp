#include "checker/trace/relevance.h"

#include <algorithm>
#include <unordered_map>

namespace safecuda::checker {

using ir::OpKind;

bool is_tile_operation(const ir::Function& function, const ir::Op& op) {
  return op.kind == OpKind::Box || ir::is_tile_collective(op.kind) ||
         ir::is_of(op.kind, ir::OpClass::TilePart, ir::OpClass::Result) || op.is_tile() ||
         (op.kind == OpKind::Set && function[op.operands[0]].is_tile());
}

bool follows_elements(const ir::Op& op) {
  return ir::is_of(op.kind, ir::OpClass::TileValue, ir::OpClass::TileMove, ir::OpClass::TilePart,
                   ir::OpClass::Result) &&
         op.kind != OpKind::Mma && !ir::is_float(op.type);
}

bool is_zeroed_scratch(const ir::Op& op) {
  return op.kind == OpKind::Scratch && op.info<ir::StorageInfo>().start == ir::Start::Zero;
}

std::vector<bool> find_relevant(const ir::Function& function, const std::set<ir::OpId>& wanted) {
  std::vector<ir::OpId> work(wanted.begin(), wanted.end());
  std::unordered_map<ir::OpId, std::vector<ir::OpId>> contents;  // What is put in each Var and Local.
  const auto need = [&](std::span<const ir::OpId> values) {
    work.insert(work.end(), values.begin(), values.end());
  };

  ir::walk(function, function.setup, [&](ir::OpId id) { work.push_back(id); });
  const auto visit = [&](ir::OpId id) {
    const ir::Op& op = function[id];
    const ir::Effect effect = ir::effect_of(op.kind);
    if (op.kind == OpKind::Set) {
      contents[op.operands[0]].push_back(op.operands[1]);
    } else if (op.kind == OpKind::Box) {
      need(std::span(op.operands).subspan(1));
    } else if (op.kind == OpKind::Gather || op.kind == OpKind::Scatter) {
      need(std::span(op.operands).subspan(op.kind == OpKind::Gather ? 1 : 2));
    } else if (op.kind == OpKind::Map) {
      if (follows_elements(op)) contents[id] = function[op.regions[0].back()].operands;
      ir::walk(function, op.regions[0], [&](ir::OpId inner) {
        if (function[inner].kind == OpKind::Element)
          contents[inner].push_back(op.operands.at(function[inner].info<ir::Index>().value));
      });
    } else if (op.kind == OpKind::Result) {
      contents[id] = function[op.operands[0]].operands;
    } else if (ir::is_access(op.kind)) {
      const ir::AccessParts parts = ir::access_parts(function, op);
      work.push_back(parts.guard);
      need(parts.coordinates);
      if (op.kind == OpKind::Store && function[parts.storage].kind == OpKind::Local) {
        contents[parts.storage].push_back(parts.values[0]);
      }
    } else if (op.kind == OpKind::Launch) {
      if (std::ranges::none_of(op.operands,
                               [&](ir::OpId given) { return is_zeroed_scratch(function[given]); }))
        return;
      std::ranges::copy_if(op.operands, std::back_inserter(work),
                           [&](ir::OpId operand) { return function[operand].type == ir::Type::I64; });
    } else if (op.kind == OpKind::Array) {
      need(std::span(op.operands).subspan(1));
    } else if (op.kind == OpKind::Shuffle || op.kind == OpKind::Vote) {
      work.push_back(op.operands.back());
    } else if ((effect == ir::Effect::Control && op.kind != OpKind::Yield) || effect == ir::Effect::Marker ||
               op.kind == OpKind::Invoke || op.kind == OpKind::Check) {
      need(op.operands);
    }
  };
  ir::walk(function, function.setup, visit);
  ir::walk(function, function.body, visit);

  std::vector<bool> relevant(function.ops.size());
  while (!work.empty()) {
    const ir::OpId id = work.back();
    work.pop_back();
    if (relevant[id.index]) continue;
    relevant[id.index] = true;
    const ir::Op& op = function[id];
    const bool carries_its_operands =
        is_tile_operation(function, op)
            ? follows_elements(op) && op.kind != OpKind::Map
            : op.kind != OpKind::Atomic || op.info<ir::AccessInfo>().atomic == ir::AtomicKind::Take;
    if (carries_its_operands) need(op.operands);
    if (const auto found = contents.find(id); found != contents.end()) need(found->second);
  }
  return relevant;
}

}  // namespace safecuda::checker
