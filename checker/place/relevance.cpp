// Finds the values that can affect control, an index or an obligation.
#include <algorithm>
#include <unordered_map>

#include "checker/place/place.h"

namespace safecuda::checker {

using ir::OpKind;

namespace {

// What is stored in a larger array is seldom one thread's word to the rest, and costs time to follow.
constexpr int64_t kMostCells = 4;
constexpr int64_t kMostCellsForWork = 32;

bool is_integer_addition(const ir::Op& op) {
  return op.kind == OpKind::Atomic && op.info<ir::AccessInfo>().atomic == ir::AtomicKind::Add &&
         ir::is_integer(op.type);
}

// Finds the arrays through which one thread may hand a number to others.
class Cells {
 public:
  explicit Cells(const ir::Function& function) : function_(function) {
    ir::walk(function, function.body, [&](ir::OpId id) {
      if (is_take(function[id]) || is_integer_addition(function[id])) most_ = kMostCellsForWork;
    });
  }

  // Nothing for any other array. The same member of all a ring's slots has one name.
  ir::OpId name_of(const ir::MemoryAccess& memory) {
    const ir::Op& storage = function_[memory.storage];
    if (!memory.array || (storage.kind != OpKind::Shared && storage.kind != OpKind::Slot)) return {};
    const auto& info = function_[memory.array].info<ir::ArrayInfo>();
    int64_t count = 1;
    for (const ir::OpId extent : ir::array_parts(function_[memory.array]).extents)
      count *= ir::constant_of(function_, extent) ? function_[extent].info<ir::Bits>() : most_ + 1;
    if (count > most_ || ir::is_float(info.element)) return {};
    return names_.try_emplace({backing_storage(function_, memory.storage), info.offset}, memory.array)
        .first->second;
  }

 private:
  const ir::Function& function_;
  int64_t most_ = kMostCells;
  std::map<std::pair<ir::OpId, int64_t>, ir::OpId> names_;
};

}  // namespace

std::vector<bool> find_relevant(const ir::Function& function, const std::set<ir::OpId>& wanted) {
  std::vector<ir::OpId> work(wanted.begin(), wanted.end());
  std::unordered_map<ir::OpId, std::vector<ir::OpId>>
      contents;  // What is put in each Var, Local and counter.
  const auto need = [&](std::span<const ir::OpId> values) {
    work.insert(work.end(), values.begin(), values.end());
  };

  Cells cells(function);
  // What is stored in each cell, or added to each array, and the operations whose results depend on that.
  std::unordered_map<ir::OpId, std::vector<ir::OpId>> given;
  std::unordered_map<ir::OpId, ir::OpId> sources;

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
      if (const ir::OpId source = is_integer_addition(op) ? memory.array : cells.name_of(memory)) {
        if (op.kind == OpKind::Store || is_integer_addition(op)) given[source].push_back(op.operands.back());
        if (op.kind == OpKind::Load || is_integer_addition(op)) sources[id] = source;
      }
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
    if (const auto found = sources.find(id); found != sources.end()) need(given[found->second]);
  }
  return relevant;
}

}  // namespace safecuda::checker
