#include "checker/positions/flow.h"

#include <algorithm>

#include "checker/trace/trace.h"
#include "ir/counted_loop.h"

namespace safecuda::checker {
namespace {

using ir::OpId;
using ir::OpKind;

bool is_number(const ir::Op& op) { return ir::is_integer(op.type) || ir::is_float(op.type); }

}  // namespace

std::vector<OpId> ClippedAccess::position() const {
  std::vector<OpId> parts;
  for (const Axis& axis : axes) {
    parts.push_back(axis.origin);
    if (axis.offsets) parts.push_back(axis.offsets);
  }
  return parts;
}

OpId stored_value(const ir::Function& function, const ir::Op& op) {
  if (ir::is_tile_access(op.kind))
    return op.type == ir::Type::Void ? ir::tile_access_parts(function, op).value : OpId{};
  const ir::Operands values = ir::is_access(op.kind) ? ir::access_parts(function, op).values : ir::Operands{};
  return values.empty() ? OpId{} : values.back();
}

// A device function that is checked alone is left out, since each of its calls is checked.
PositionFlow::PositionFlow(const ir::Function& function, const PositionParameters& kernels)
    : function_(function) {
  if (function.kind == ir::FunctionKind::Definition) return;
  std::vector<OpId> ends;
  ir::walk(function, function.body, [&](OpId id) {
    survey(id);
    const auto* launch = std::get_if<ir::LaunchInfo>(&function[id].attribute);
    if (launch == nullptr || !kernels.contains(launch->kernel)) return;
    const auto& [plan, fields] = kernels.at(launch->kernel);
    const std::vector<ir::LaunchArgument> arguments = ir::launch_parts(function[id], plan->parameters);
    for (const auto [parameter, field] : fields)
      ends.push_back(launches_[id].emplace_back(arguments[parameter].operands[field]));
  });
  for (const auto& [id, access] : accesses_) std::ranges::copy(access.position(), std::back_inserter(ends));
  all_ = upstream(std::move(ends));
}

PositionParameters::mapped_type PositionFlow::parameters() const {
  std::vector<ir::ParamRef> fields;
  for (const OpId id : all_) {
    if (function_[id].kind == OpKind::Param) fields.push_back(function_[id].info<ir::ParamRef>());
  }
  return {&function_.plan, fields};
}

// Nothing in global memory.
std::optional<PositionFlow::Place> PositionFlow::place_of(const ir::MemoryAccess& memory) const {
  const OpId storage = backing_storage(function_, memory.storage);
  if (function_[storage].kind != OpKind::Local && function_[storage].kind != OpKind::Shared)
    return std::nullopt;
  return Place{storage, function_[memory.array].info<ir::ArrayInfo>().offset};
}

void PositionFlow::survey(OpId id) {
  const ir::Op& op = function_[id];
  if (op.kind == OpKind::Set) assigned_[ir::set_parts(op).variable].push_back(ir::set_parts(op).value);
  if (op.kind == OpKind::Map || op.kind == OpKind::Reduce || op.kind == OpKind::Scan) {
    ir::walk(function_, op.body(), [&](OpId inner) {
      if (function_[inner].kind == OpKind::Element) owners_[inner] = id;
    });
  }
  for (const ir::MemoryAccess& memory : ir::accesses_of(function_, op)) {
    const std::optional<Place> place = place_of(memory);
    if (place && memory.may_write() && (memory.box || stored_value(function_, op)))
      stores_[*place].push_back(id);
    if (is_unsafe(op) || function_.kind != ir::FunctionKind::Kernel) continue;
    if (is_clipped(op, memory)) add_box(id, memory);
    if (op.kind == OpKind::Load || op.kind == OpKind::Store) add_guarded(id);
  }
}

void PositionFlow::add_box(OpId id, const ir::MemoryAccess& memory) {
  const ir::BoxParts parts = ir::box_parts(function_, function_[memory.box]);
  ClippedAccess& access = accesses_[id] = {memory.box, {parts.guard}, {}, function_[memory.box].shape};
  for (size_t i = 0; i < parts.origin.size(); i++)
    access.axes.push_back({parts.origin[i], parts.low[i], parts.high[i]});
  for (size_t i = 0; i < memory.offsets.size(); i++)
    std::span(access.axes).last(memory.offsets.size())[i].offsets = memory.offsets[i];
}

// A tile of a local array is read by element, under a guard that compares the coordinates with no Check.
void PositionFlow::add_guarded(OpId id) {
  const ir::AccessParts parts = ir::access_parts(function_, function_[id]);
  std::map<OpId, ClippedAccess::Axis> axes;
  ClippedAccess access;
  std::set<OpId> seen;
  for (std::vector<OpId> waiting = {parts.guard}; !waiting.empty();) {
    const OpId conjunct = waiting.back();
    const ir::Op& test = function_[conjunct];
    waiting.pop_back();
    if (!seen.insert(conjunct).second) continue;
    const auto is_coordinate = [&](OpId side) { return std::ranges::count(parts.coordinates, side) > 0; };
    if (test.kind == OpKind::And) {
      waiting.insert(waiting.end(), test.operands.begin(), test.operands.end());
    } else if (test.kind == OpKind::Le && is_coordinate(test.right()) && !axes[test.right()].low) {
      axes[test.right()].low = test.left();
    } else if (test.kind == OpKind::Lt && is_coordinate(test.left()) && !axes[test.left()].high) {
      axes[test.left()].high = test.right();
    } else {
      access.guards.push_back(conjunct);
    }
  }
  for (const auto& [coordinate, axis] : axes) {
    if (axis.low && axis.high) access.axes.push_back({coordinate, axis.low, axis.high});
  }
  if (!access.axes.empty()) accesses_[id] = std::move(access);
}

// What it writes, and then the stores that it may read.
std::vector<OpId> PositionFlow::sources_in_memory(const ir::Op& op) const {
  std::vector<OpId> sources;
  for (const ir::MemoryAccess& memory : ir::accesses_of(function_, op)) {
    const std::optional<Place> place = place_of(memory);
    if (!place || memory.mode == ir::MemoryAccess::Mode::Any) continue;
    if (const OpId value = stored_value(function_, op)) sources.push_back(value);
    const bool reads = !memory.may_write() || op.kind == OpKind::Atomic;
    if (reads && op.type != ir::Type::Bool && stores_.contains(*place))
      std::ranges::copy(stores_.at(*place), std::back_inserter(sources));
  }
  return sources;
}

std::vector<OpId> PositionFlow::sources_of(OpId id) const {
  const ir::Op& op = function_[id];
  const OpKind kind = op.kind;
  if (ir::touches_memory(kind) && kind != OpKind::Mma) return sources_in_memory(op);
  if (kind == OpKind::Split || (kind == OpKind::Member && is_number(op))) return op.operands;
  if (!is_number(op) && !std::holds_alternative<ir::FoldInfo>(op.attribute)) return {};
  std::vector<OpId> sources = op.operands;
  if (kind == OpKind::Var) {
    if (assigned_.contains(id)) std::ranges::copy(assigned_.at(id), std::back_inserter(sources));
  } else if (kind == OpKind::Element) {
    const ir::Op& owner = function_[owner_of(id)];
    if (owner.kind == OpKind::Map) sources = {owner.operands.at(op.info<ir::Index>().value)};
  } else if (kind == OpKind::Map || kind == OpKind::Reduce || kind == OpKind::Scan) {
    if (kind == OpKind::Map) sources.clear();
    std::ranges::copy(ir::yields_of(function_, op), std::back_inserter(sources));
  } else if (kind == OpKind::For) {
    sources = {ir::CountedLoop(op).start, ir::CountedLoop(op).step};
  } else if (kind == OpKind::Shl || kind == OpKind::Shr || kind == OpKind::Shuffle ||
             kind == OpKind::Relayed || kind == OpKind::Extract || kind == OpKind::Pick) {
    sources.resize(1);
  } else if (kind == OpKind::Vote || kind == OpKind::Mma || kind == OpKind::Unknown ||
             ir::is_of(kind, ir::OpClass::BitCount)) {
    sources.clear();
  }
  std::erase_if(sources, [&](OpId source) {
    return !is_number(function_[source]) && function_[source].kind != OpKind::Split;
  });
  return sources;
}

PositionFlow::Ops PositionFlow::upstream(std::vector<OpId> ends) const {
  return reachable(std::move(ends), [&](OpId id) { return sources_of(id); });
}

PositionFlow::Ops PositionFlow::downstream(const Ops& starts, const std::function<bool(OpId)>& stops) const {
  std::vector<OpId> waiting;
  std::ranges::set_intersection(starts, all_, std::back_inserter(waiting));
  if (waiting.empty()) return {};
  std::map<OpId, std::vector<OpId>> users;
  for (const OpId id : all_) {
    if (stops && stops(id)) continue;
    for (const OpId source : sources_of(id)) users[source].push_back(id);
  }
  return reachable(std::move(waiting), [&](OpId id) { return users[id]; });
}

}  // namespace safecuda::checker
