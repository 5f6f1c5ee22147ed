// The tracer's view of memory: accesses are recorded, and what they read is an unknown function of where.
#include <algorithm>

#include "base/error.h"
#include "base/lists.h"
#include "checker/trace/tracer.h"

namespace safecuda::checker {

using ir::OpKind;

void Tracer::run_storage(OpId id) {
  const Op& op = function_[id];
  if (op.kind == OpKind::Local && relevant_[id.index]) declare(id, t_.constant(0));
  if (is_zeroed_scratch(op) && !probing_) unused_scratch_[id] = {state_.condition};
  if (op.kind != OpKind::Shared && op.kind != OpKind::Slot) return;
  storage_contexts_[id] = context_;
  if (probing_) return;
  trace_.declarations[id] = context_;
  if (op.kind == OpKind::Slot || op.info<ir::StorageInfo>().start != ir::Start::Zero) return;
  const Collective before = here_together(id, tile_holder());
  trace_.accesses.push_back({.at = here(id),
                             .array = id,
                             .storage = id,
                             .writes = true,
                             .coordinates = {},
                             .offset = t_.constant(0),
                             .holder = before.group,
                             .clears = true});
  trace_.clearings.push_back({before, here_together(id, tile_holder())});
}

// An Array also gives the size of its scratch. A stride's term may show a wrap that a product of the extents
// does not, so this goes in to the first constant one. That is the element's size at the latest: the axes of
// a member would leave out padding.
void Tracer::run_array(OpId id) {
  renew(id, id.index);
  const ir::ArrayParts array = ir::array_parts(function_[id]);
  const auto scratch = unused_scratch_.find(array.storage);
  if (scratch == unused_scratch_.end()) return;
  Term count = t_.constant(1);
  for (size_t axis = 0; axis < array.extents.size(); axis++) {
    count = t_.mul(count, value(array.extents[axis]));
    scratch->second.bytes = t_.mul(count, value(array.strides[axis]));
    if (ir::constant_of(function_, array.strides[axis])) return;
  }
}

// In a program without races, threads that load one element between the same two writes of program order
// see the same value. The proof that there is no race may assume so, since it holds up to the first one.
void Tracer::renew(OpId array, int site) {
  std::vector<Term>& version = versions_[array] = iterations();
  version.push_back(t_.constant(site));
}

// Its own, or else all of the storage's that are declared so far.
std::vector<ir::OpId> Tracer::arrays_reached_by(const ir::MemoryAccess& memory) const {
  if (memory.array) return {memory.array};
  std::vector<OpId> arrays;
  for (const auto& entry : versions_) {
    if (ir::storage_under(function_, entry.first) == memory.storage) arrays.push_back(entry.first);
  }
  return arrays;
}

Term Tracer::byte_offset(OpId array_id, const std::vector<Term>& coordinates) {
  const Op& array = function_[array_id];
  Term offset = t_.constant(array.info<ir::ArrayInfo>().offset);
  for (size_t i = 0; i < coordinates.size(); i++) {
    offset = t_.add(offset, t_.mul(coordinates[i], value(ir::array_parts(array).strides[i])));
  }
  return offset;
}

// What tells one copy of a storage from another.
std::vector<Term> Tracer::owner_of(OpId storage) {
  if (!storage_contexts_.contains(storage)) return {};
  const Context& declared = *storage_contexts_.at(storage);
  const SymbolicGroup& group = trace_.scopes[declared.scope].group;
  std::vector<Term> owner = trace_.block;
  if (group.unit == ir::Unit::Thread) owner.push_back(group.first);
  std::ranges::copy(trace_.iterations(declared), std::back_inserter(owner));
  return owner;
}

// The function that gives an Array's elements. It means nothing outside the array, where any range will do.
LeafId Tracer::declare_contents(OpId array) {
  const std::vector<ir::ArrayFact> facts = facts_about(function_, array);
  Interval range = range_of(function_[array].info<ir::ArrayInfo>().element);
  for (const ir::ArrayFact& fact : facts) {
    if (fact.kind != ir::FactKind::Within) continue;
    const Interval narrowed{std::max(range.low, t_.range(value(fact.low())).low),
                            std::min(range.high, t_.range(value(fact.high())).high - 1)};
    if (narrowed.low <= narrowed.high) range = narrowed;
  }
  const LeafId leaf = t_.declare({Role::Loaded, range, "", array});
  for (const ir::ArrayFact& fact : facts) {
    const auto bounds = mapped(fact.bounds, [&](const ir::Expression& bound) { return value(bound.value); });
    t_.define({fact.kind, leaf, static_cast<size_t>(fact.owner_axes),
               trace_.values_of(ir::array_parts(function_[array]).extents), bounds});
  }
  return leaf;
}

Term Tracer::loaded(OpId id, OpId array, const std::vector<Term>& coordinates) {
  const auto [known, is_new] = leaves_.try_emplace({array, Role::Loaded});
  if (is_new) known->second = declare_contents(array);
  std::vector<Term> args = versions_.at(array);
  const OpId storage = ir::storage_under(function_, array);
  add_viewer(id, storage, args);
  for (const Term key : owner_of(storage)) args.push_back(key);
  args.insert(args.end(), coordinates.begin(), coordinates.end());
  return t_.apply(known->second, std::move(args));
}

// Its guard holds, and a box does not clip that element.
Term Tracer::happens(const ir::MemoryAccess& memory, const std::vector<Term>& coordinates) {
  std::vector<Term> conditions = {truth(memory.guard)};
  for (size_t i = 0; memory.box && i < coordinates.size(); i++) {
    const ir::BoxParts box = ir::box_parts(function_, function_[memory.box]);
    conditions.insert(conditions.end(),
                      {t_.le(value(box.low[i]), coordinates[i]), t_.lt(coordinates[i], value(box.high[i]))});
  }
  return t_.all(conditions);
}

// The axiom `disjoint-takes` reads its arguments.
Term Tracer::taken(OpId id, const ir::AccessParts& parts) {
  std::vector<Term> copy = owner_of(parts.storage);
  copy.push_back(t_.constant(parts.array.index));
  for (const OpId coordinate : parts.coordinates) copy.push_back(value(coordinate));
  std::vector<Term> keys{value(parts.values.front()), t_.constant(static_cast<Wide>(copy.size()))};
  keys.insert(keys.end(), copy.begin(), copy.end());
  keys.push_back(trace_.thread);
  return opaque(id, {0, ir::kCounterLimit}, std::move(keys), Role::Taken);
}

Term Tracer::result_of_access(OpId id) {
  const Op& op = function_[id];
  const ir::AccessParts parts = ir::access_parts(function_, op);
  const Term guard = truth(parts.guard);
  Term result;
  if (op.kind == OpKind::Load) {
    const bool is_local = function_[parts.storage].kind == OpKind::Local;
    result = is_local ? load_local(id, parts) : loaded(id, parts.array, trace_.values_of(parts.coordinates));
  } else if (is_take(op)) {
    result = taken(id, parts);
  } else {
    result = opaque(id, range_of(op.type), {trace_.thread});
  }
  return t_.choice(guard, result, t_.constant(0));
}

void Tracer::note_scratch_use(OpId id, OpId storage) {
  const auto scratch = unused_scratch_.extract(storage);
  if (scratch && function_[id].kind == OpKind::Launch && scratch.mapped().declared_under == state_.condition)
    trace_.first_uses.push_back({storage, id, scratch.mapped().bytes});
}

void Tracer::trace_access(OpId id, const ir::MemoryAccess& memory) {
  using Mode = ir::MemoryAccess::Mode;
  const Op& op = function_[id];
  const OpKind space = function_[memory.storage].kind;
  const auto* info = std::get_if<ir::AccessInfo>(&op.attribute);
  const bool atomic = memory.mode == Mode::Atomic;
  const bool writes = memory.may_write() && !(atomic && info && info->atomic == ir::AtomicKind::Load);
  if (space == OpKind::Local) {
    if (memory.may_write()) write_local(id, memory);
  } else if (writes) {
    for (const OpId array : arrays_reached_by(memory)) renew(array, id.index);
  }
  if (probing_) return;
  note_scratch_use(id, memory.storage);
  if (op.kind == OpKind::Launch)
    return;  // The kernel has a proof of its own, and the host tests its arguments.
  const OpId storage = backing_storage(function_, memory.storage);
  if (is_unsafe(op)) {
    if (memory.mode != Mode::Write) trace_.read_unsafely.insert(storage);
    if (writes) trace_.written_unsafely.insert(storage);
    return;
  }
  if (!memory.array || memory.mode == Mode::Any)
    throw InternalError("the checker cannot tell what an access touches");

  const std::vector<Term> coordinates =
      memory.box ? element_of_box(memory) : trace_.values_of(memory.coordinates);
  trace_.touches.push_back({{id, position_, state_.condition, facts_, context_}, memory, coordinates});
  if (space == OpKind::Local || function_.kind == ir::FunctionKind::Host) return;

  Access access{here(id), memory.array, storage, writes, atomic, coordinates};
  access.at.condition = t_.all({state_.condition, happens(memory, coordinates)});
  if (memory.box) access.holder = tile_holder();
  if (op.kind == OpKind::Scatter) access.lane = place_in(function_[memory.offsets.front()].shape);
  if (space == OpKind::Shared) access.offset = byte_offset(memory.array, coordinates);
  if (space == OpKind::Slot) {
    access.slot = memory.storage;
    access.offset = t_.constant(0);
  }
  trace_.accesses.push_back(std::move(access));
}

}  // namespace safecuda::checker
