#include "codegen/analysis/neighbours.h"

#include <algorithm>
#include <set>
#include <tuple>

#include "codegen/analysis/integers.h"

namespace safecuda::codegen {
namespace {

// The byte offset of an access within a row: its dimensions of constant stride.
LinearForm offset_in_row(const Function& kernel, const Op& access) {
  const AccessParts parts = access_parts(kernel, access);
  const Op& array = kernel[parts.array];
  LinearForm offset{{}, static_cast<Bits>(array.info<ArrayInfo>().offset)};
  for (size_t d = 0; d < parts.coordinates.size(); d++) {
    if (const std::optional<Scalar> stride = constant_of(kernel, array_parts(array).strides[d]))
      offset.add(linear_form(kernel, parts.coordinates[d], Expansion::Whole), stride->bits);
  }
  return offset;
}

bool is_mergeable(const Function& kernel, const Op& access) {
  if (!is_access(access.kind) || kernel[access_parts(kernel, access).storage].kind == OpKind::Local)
    return false;
  const auto& info = access.info<AccessInfo>();
  const bool is_relaxed_store = info.atomic == AtomicKind::Store && info.order == MemoryOrder::Relaxed;
  return access.kind == OpKind::Load || access.kind == OpKind::Store ||
         (access.kind == OpKind::Atomic && is_relaxed_store);
}

bool is_short(Bits distance) {
  return distance != 0 && std::min(distance, -distance) < static_cast<Bits>(kWideAccessBytes);
}

// Whether neighbouring threads start at odd elements, so that no alignment of the array could help.
bool is_staggered(const Function& kernel, const LinearForm& offset, Bits pair_bytes) {
  return std::ranges::any_of(offset.terms, [&](const auto& term) {
    const Op& op = kernel[term.first];
    if (op.kind == OpKind::For) {
      LinearForm start;
      start.add(linear_form(kernel, CountedLoop(op).start, Expansion::Whole), term.second);
      return is_staggered(kernel, start, pair_bytes);
    }
    return op.kind == OpKind::ThreadId && term.second % pair_bytes != 0;
  });
}

// The constant offsets met so far, by storage, by whether they were loaded, and by the rest of the offset.
using SeenOffsets = std::map<std::tuple<OpId, bool, std::map<OpId, Bits>>, std::set<Bits>>;

bool has_neighbour(const Function& kernel, const Op& access, SeenOffsets& offsets) {
  const AccessParts parts = access_parts(kernel, access);
  const LinearForm offset = offset_in_row(kernel, access);
  const Bits pair_bytes = Bits{2} * size_of(kernel[parts.array].info<ArrayInfo>().element);
  if (is_staggered(kernel, offset, pair_bytes)) return false;
  std::set<Bits>& seen = offsets[{parts.storage, access.kind == OpKind::Load, offset.terms}];
  bool found = false;
  for (Bits distance = 1; is_short(distance) && !found; distance++)
    found = seen.contains(offset.constant - distance) || seen.contains(offset.constant + distance);
  seen.insert(offset.constant);
  return found || !loops_over_neighbours(kernel, access).empty();
}

}  // namespace

bool is_short_loop(const Function& kernel, OpId id) {
  if (kernel[id].kind != OpKind::For) return false;
  const CountedLoop rule(kernel[id]);
  const Wide trips = constant_trips(kernel, rule).value_or(0);
  return constant_of(kernel, rule.start) && trips > 0 && trips <= kMaxMergedTrips;
}

bool starts_at_own_data(const Function& kernel, const CountedLoop& loop) {
  // A variable may hold anything.
  const auto is_own = [&](OpId id) {
    return kernel[id].kind == OpKind::ThreadId || kernel[id].kind == OpKind::Get;
  };
  const auto sources_of = [&](OpId id) {
    const Op& op = kernel[id];
    const bool is_computed = is_primitive(op.kind) || op.kind == OpKind::For || op.kind == OpKind::Load;
    return is_computed ? Operands(op.operands) : Operands();
  };
  return std::ranges::any_of(reachable(std::vector{loop.start}, sources_of), [&](OpId id) {
    return kernel[id].kind == OpKind::Load &&
           std::ranges::any_of(reachable(std::vector{id}, sources_of), is_own);
  });
}

std::vector<OpId> loops_over_neighbours(const Function& kernel, const Op& access) {
  std::vector<OpId> loops;
  if (!is_mergeable(kernel, access)) return loops;
  for (const auto& [term, bytes] : offset_in_row(kernel, access).terms) {
    // As in `j / 4 * 64 + j % 4`.
    const bool is_low_part = kernel[term].kind == OpKind::Rem && constant_of(kernel, kernel[term].right());
    const OpId value = is_low_part && is_short_loop(kernel, kernel[term].left()) ? kernel[term].left() : term;
    if (kernel[value].kind != OpKind::For) continue;
    const std::optional<Scalar> step = constant_of(kernel, CountedLoop(kernel[value]).step);
    if (step && is_short(bytes * step->bits)) loops.push_back(value);
  }
  return loops;
}

AlignmentNeeds alignment_needs(const Function& kernel) {
  SeenOffsets offsets;
  std::map<int, std::set<int>> dimensions;  // By parameter.
  const auto need = [&](OpId array) {
    const ArrayParts parts = array_parts(kernel[array]);
    std::set<int>& needed = dimensions[kernel[parts.storage].info<ParamRef>().parameter];
    for (size_t d = 0; d < parts.strides.size(); d++) {
      if (!constant_of(kernel, parts.strides[d])) needed.insert(static_cast<int>(d));
    }
  };
  walk(kernel, kernel.body, [&](OpId id) {
    const Op& op = kernel[id];
    for (const MemoryAccess& access : accesses_of(kernel, op)) {
      if (kernel[access.storage].kind != OpKind::Buffer || !access.array) continue;
      if (op.kind == OpKind::Machine || (is_mergeable(kernel, op) && has_neighbour(kernel, op, offsets)))
        need(access.array);
    }
  });
  for (const TensorMap& map : kernel.plan.tensor_maps) need(map.array);

  AlignmentNeeds needs;
  for (const auto& [parameter, needed] : dimensions) {
    needs.bases.push_back(parameter);
    for (const int dimension : needed) needs.strides.push_back({parameter, dimension});
  }
  return needs;
}

}  // namespace safecuda::codegen
