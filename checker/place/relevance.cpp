// Finds the values that can affect control, an index or an obligation.
#include <algorithm>
#include <unordered_map>

#include "checker/place/place.h"

namespace safecuda::checker {

using ir::OpKind;

std::vector<bool> find_relevant(const ir::Function& function, const std::set<ir::OpId>& wanted) {
  std::vector<ir::OpId> work(wanted.begin(), wanted.end());
  std::unordered_map<ir::OpId, std::vector<ir::OpId>>
      contents;  // What is put in each Var, Local and counter.
  const auto need = [&](std::span<const ir::OpId> values) {
    work.insert(work.end(), values.begin(), values.end());
  };

  ir::walk(function, function.setup, [&](ir::OpId id) { work.push_back(id); });
  const auto visit = [&](ir::OpId id) {
    const ir::Op& op = function[id];
    const ir::Effect effect = ir::effect_of(op.kind);
    for (const ir::MemoryAccess& memory : ir::accesses_of(function, op)) {
      if (memory.guard) work.push_back(memory.guard);
      need(memory.coordinates);
      need(memory.offsets);
      if (op.kind == OpKind::Store && function[memory.storage].kind == OpKind::Local)
        contents[memory.storage].push_back(op.operands.back());
      if (is_take(op)) contents[memory.array].push_back(op.operands.back());
      // What a Launch is given decides whether its scratch needs clearing.
      if (memory.array || !is_zeroed_scratch(function[memory.storage])) continue;
      std::ranges::copy_if(op.operands, std::back_inserter(work),
                           [&](ir::OpId operand) { return function[operand].type == ir::Type::I64; });
    }
    if (op.kind == OpKind::Set) {
      contents[ir::set_parts(op).variable].push_back(ir::set_parts(op).value);
    } else if (ir::is_of(op.kind, ir::OpClass::View)) {
      need(std::span(op.operands).subspan(1));
    } else if (op.kind == OpKind::Map) {
      if (follows_elements(op)) contents[id] = {yield_of(function, op.body())};
      ir::walk(function, op.body(), [&](ir::OpId inner) {
        if (function[inner].kind == OpKind::Element)
          contents[inner].push_back(op.operands.at(function[inner].info<ir::Index>().value));
      });
    } else if (op.kind == OpKind::Arrive) {
      need(op.operands);
    } else if (op.kind == OpKind::Result) {
      contents[id] = function[op.operand()].operands;
    } else if (ir::is_of(op.kind, ir::OpClass::Exchange)) {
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
    const bool carries_its_operands = is_tile_operation(function, op)
                                          ? follows_elements(op) && op.kind != OpKind::Map
                                          : op.kind != OpKind::Atomic || is_take(op);
    if (carries_its_operands) need(op.operands);
    if (const auto found = contents.find(id); found != contents.end()) need(found->second);
  }
  return relevant;
}

}  // namespace safecuda::checker
