#include "codegen/analysis/uses.h"

#include <algorithm>
#include <unordered_set>

#include "base/error.h"

namespace safecuda::codegen {

bool contains(const Function& kernel, Operands ops, const OpTest& test) {
  return std::ranges::any_of(ops, [&](OpId id) { return contains(kernel, id, test); });
}

bool contains(const Function& kernel, OpId op, const OpTest& test) {
  return test(op) || std::ranges::any_of(kernel[op].regions,
                                         [&](const Region& inner) { return contains(kernel, inner, test); });
}

bool contains(const Function& kernel, Operands ops, OpKind kind) {
  return contains(kernel, ops, [&](OpId id) { return kernel[id].kind == kind; });
}

bool touches(const Function& kernel, OpId op, const OpTest& is_wanted) {
  return std::ranges::any_of(accesses_of(kernel, kernel[op]), is_wanted, &MemoryAccess::storage);
}

bool writes(const Function& kernel, OpId op, const OpTest& is_wanted) {
  return std::ranges::any_of(accesses_of(kernel, kernel[op]), [&](const MemoryAccess& access) {
    return access.may_write() && is_wanted(access.storage);
  });
}

std::set<OpId> written_storages(const Function& kernel) {
  std::set<OpId> storages;
  walk(kernel, kernel.body, [&](OpId id) {
    for (const MemoryAccess& access : accesses_of(kernel, kernel[id])) {
      if (access.may_write()) storages.insert(access.storage);
    }
  });
  return storages;
}

bool is_written(const Function& kernel, Operands ops, OpId storage) {
  if (kernel.ops_before_rewrite && ops.data() == kernel.body.data() && ops.size() == kernel.body.size())
    throw InternalError("a rewrite asks about a body that is not whole");
  return contains(kernel, ops,
                  [&](OpId id) { return writes(kernel, id, [&](OpId other) { return other == storage; }); });
}

bool is_cluster_ring(const Op& op) {
  return op.kind == OpKind::Pipeline && op.info<PipelineInfo>().blocks > 1;
}

bool orders_memory(const Op& op) {
  const auto* access = std::get_if<AccessInfo>(&op.attribute);
  return is_meeting(op) || is_cluster_ring(op) || op.kind == OpKind::Asm ||
         (access != nullptr && access->order != MemoryOrder::Relaxed);
}

bool may_change_during(const Function& kernel, Operands ops, OpId storage) {
  const bool sees_others = contains(kernel, ops, [&](OpId id) { return orders_memory(kernel[id]); });
  return is_written(kernel, sees_others ? kernel.body : ops, storage);
}

bool only_computes(const Function& kernel, const Op& op) {
  return std::ranges::all_of(op.body(), [&](OpId id) {
    const OpKind kind = kernel[id].kind;
    return is_given(kind) || is_primitive(kind) || is_of(kind, OpClass::TilePart);
  });
}

std::vector<OpId> exits_from(const Function& kernel, const Region& region) {
  std::unordered_set<OpId> inside;
  std::vector<OpId> exits;
  walk(kernel, region, [&](OpId id) {
    const Op& op = kernel[id];
    if (!op.regions.empty()) inside.insert(id);
    if (op.kind == OpKind::Exit && !inside.contains(op.info<ExitInfo>().target)) exits.push_back(id);
  });
  return exits;
}

Users users_of(const Function& kernel) {
  Users users;
  walk(kernel, kernel.body, [&](OpId id) {
    for (const OpId operand : kernel[id].operands) users[operand].push_back(id);
  });
  return users;
}

ValueKey value_key(const Op& op) {
  ValueKey key{static_cast<Bits>(op.kind) << 16 | static_cast<Bits>(op.type) << 8 | Bits{op.exact}};
  if (const auto* math = std::get_if<MathFunction>(&op.attribute)) key[0] |= static_cast<Bits>(*math) << 24;
  if (const auto* axis = std::get_if<Axis>(&op.attribute)) key[1] = static_cast<Bits>(*axis);
  if (const auto* bits = std::get_if<Bits>(&op.attribute)) key[1] = *bits;
  for (size_t i = 0; i < op.operands.size(); i++) key.at(i + 1) = op.operands[i].index;
  return key;
}

Nesting::Nesting(Function& kernel) { add(kernel, kernel.body, {}, {}); }

void Nesting::add(Function& kernel, Region& region, OpId parent, OpId scope) {
  for (const OpId id : region) {
    places_.emplace(id, Place{parent, scope, &region, places_.size(), is_loop(kernel[id].kind)});
    const auto* invoke = std::get_if<InvokeInfo>(&kernel[id].attribute);
    const bool narrows = invoke != nullptr && invoke->unit == Unit::Thread;
    for (Region& inner : kernel[id].regions) add(kernel, inner, id, narrows ? id : scope);
  }
}

Operands Nesting::after(OpId op) const {
  const Region& ops = region(op);
  return {std::ranges::find(ops, op) + 1, ops.end()};
}

std::vector<OpId> Nesting::ancestors(OpId op) const {
  std::vector<OpId> found;
  for (OpId id = parent(op); id; id = parent(id)) found.push_back(id);
  return found;
}

std::vector<OpId> Nesting::loops(OpId op) const {
  std::vector<OpId> found = ancestors(op);
  std::erase_if(found, [&](OpId outer) { return !places_.at(outer).is_loop; });
  return found;
}

std::vector<OpId> Nesting::scopes(OpId op) const {
  std::vector<OpId> found;
  for (OpId id = scope(op); id; id = scope(id)) found.insert(found.begin(), id);
  return found;
}

bool Nesting::is_inside(OpId op, OpId outer) const {
  return places_.contains(op) && std::ranges::count(ancestors(op), outer) != 0;
}

}  // namespace safecuda::codegen
