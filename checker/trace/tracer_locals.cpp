// The tracer's view of a thread's own arrays and of constant tables, whose contents it follows.
#include "checker/trace/tracer.h"

namespace safecuda::checker {
namespace {

using ir::OpKind;

// How far back a load looks through the stores to a local array, and the most numbers of a short table.
constexpr int kMaxLocalHistory = 80;

}  // namespace

// A local array is a variable whose value is 0 at first, and then `store(before, offset, value)`.
Term Tracer::load_local(OpId id, const ir::AccessParts& parts) {
  const Term offset = byte_offset(parts.array, trace_.values_of(parts.coordinates));
  int budget = kMaxLocalHistory;
  return ir::table_of(function_, parts.array).empty()
             ? local_element(held_by(parts.storage), offset, function_[id], budget)
             : load_table(parts.array, offset);
}

void Tracer::write_local(OpId id, const ir::MemoryAccess& memory) {
  if (function_[id].kind != OpKind::Store) return forget(memory.storage, id);
  if (!relevant_[memory.storage.index]) return;
  Term& history = held_by(memory.storage);
  const Term guard = truth(memory.guard);
  const Term offset = byte_offset(memory.array, trace_.values_of(memory.coordinates));
  const Term stored = value(ir::access_parts(function_, function_[id]).values.front());
  history = t_.choice(guard, t_.apply(local_store_, {history, offset, stored}), history);
}

Term Tracer::local_element(Term history, Term offset, const Op& load, int& budget) {
  const Node& node = t_[history];
  if (node.kind == Kind::Constant) return history;
  if (node.kind == Kind::Choice && budget-- > 0) {
    const Term then = local_element(node.args[1], offset, load, budget);
    return t_.choice(node.args[0], then, local_element(node.args[2], offset, load, budget));
  }
  if (node.kind == Kind::Apply && node.leaf() == local_store_ && budget-- > 0) {
    const Term same = t_.eq(offset, node.args[1]);
    if (t_.is(same, true)) return node.args[2];
    return t_.choice(same, node.args[2], local_element(node.args[0], offset, load, budget));
  }
  const auto [known, is_new] =
      functions_.try_emplace({static_cast<int>(OpKind::Load), static_cast<int>(load.type), 0, 0});
  if (is_new) known->second = t_.declare({Role::Opaque, range_of(load.type)});
  return t_.apply(known->second, {history, offset});
}

// A short table is spelled out. Of a long one, only the least and the greatest element are known.
Term Tracer::load_table(OpId array, Term offset) {
  const auto [known, is_new] = tables_.try_emplace(array);
  TableFacts& table = known->second;
  if (is_new) {
    const ir::ArrayParts parts = ir::array_parts(function_[array]);
    std::vector<ir::Bits> at(parts.extents.size());
    std::optional<Interval> range;
    while (const std::optional<ir::Scalar> scalar = ir::table_element(function_, array, at)) {
      const Wide element = number_of(*scalar);
      range = hull(range.value_or(Interval{element, element}), {element, element});
      int64_t place = function_[array].info<ir::ArrayInfo>().offset;
      for (size_t d = 0; d < at.size(); d++) place += at[d] * function_[parts.strides[d]].info<ir::Bits>();
      if (element != 0) table.nonzero.emplace_back(place, element);
      if (at.empty()) break;
      for (size_t d = at.size() - 1; ++at[d] == function_[parts.extents[d]].info<ir::Bits>() && d > 0; d--)
        at[d] = 0;
    }
    table.function = t_.declare({Role::Opaque, range.value_or(Interval{0, 0})});
  }
  if (std::ssize(table.nonzero) > kMaxLocalHistory) return t_.apply(table.function, {offset});
  Term element = t_.constant(0);
  for (const auto& [place, number] : table.nonzero)
    element = t_.choice(t_.eq(offset, t_.constant(place)), t_.constant(number), element);
  return element;
}

}  // namespace safecuda::checker
