#include "codegen/analysis/accesses.h"

#include <algorithm>
#include <cstdlib>
#include <set>
#include <tuple>

#include "codegen/analysis/integers.h"
#include "codegen/codegen.h"
#include "ir/nvidia/machine.h"

namespace safecuda::codegen {

using namespace ir;

namespace {

// The byte offset of an access within a row: its dimensions of constant stride.
LinearForm offset_in_row(const Function& kernel, const Op& access) {
  const AccessParts parts = access_parts(kernel, access);
  const Op& array = kernel[parts.array];
  LinearForm offset{{}, static_cast<Bits>(array.info<ArrayInfo>().offset)};
  for (size_t d = 0; d < parts.coordinates.size(); d++) {
    if (const std::optional<Scalar> stride = constant_of(kernel, array_parts(array).strides[d])) {
      offset.add(linear_form(kernel, parts.coordinates[d], Expansion::Whole), stride->bits);
    }
  }
  return offset;
}

bool is_mergeable(const Function& kernel, const Op& access) {
  const auto& info = access.info<AccessInfo>();
  const bool is_relaxed_store = info.atomic == AtomicKind::Store && info.order == MemoryOrder::Relaxed;
  return kernel[access_parts(kernel, access).storage].kind != OpKind::Local &&
         (access.kind == OpKind::Load || access.kind == OpKind::Store ||
          (access.kind == OpKind::Atomic && is_relaxed_store));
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
      start.add(linear_form(kernel, op.operands[0], Expansion::Whole), term.second);
      return is_staggered(kernel, start, pair_bytes);
    }
    return op.kind == OpKind::ThreadId && term.second % pair_bytes != 0;
  });
}

// Finds the Buffers that have an access with a neighbour.
class NeighbourSearch {
 public:
  explicit NeighbourSearch(const Function& kernel) : kernel_(kernel) {}

  bool has_neighbour(const Op& access) {
    const AccessParts parts = access_parts(kernel_, access);
    const LinearForm offset = offset_in_row(kernel_, access);
    const Bits pair_bytes = Bits{2} * size_of(kernel_[parts.array].info<ArrayInfo>().element);
    if (is_staggered(kernel_, offset, pair_bytes)) return false;
    std::set<Bits>& seen = offsets_[{parts.storage, access.kind == OpKind::Load, offset.terms}];
    bool found = false;
    for (Bits distance = 1; is_short(distance) && !found; distance++)
      found = seen.contains(offset.constant - distance) || seen.contains(offset.constant + distance);
    seen.insert(offset.constant);
    return found || !loops_over_neighbours(kernel_, access).empty();
  }

 private:
  const Function& kernel_;
  std::map<std::tuple<OpId, bool, std::map<OpId, Bits>>, std::set<Bits>> offsets_;
};

}  // namespace

std::vector<OpId> loops_over_neighbours(const Function& kernel, const Op& access) {
  std::vector<OpId> loops;
  if (!is_mergeable(kernel, access)) return loops;
  for (const auto& [value, bytes] : offset_in_row(kernel, access).terms) {
    if (kernel[value].kind != OpKind::For) continue;
    const std::optional<Scalar> step = constant_of(kernel, kernel[value].operands[2]);
    if (step && is_short(bytes * step->bits)) loops.push_back(value);
  }
  return loops;
}

AlignmentNeeds alignment_needs(const Function& kernel) {
  NeighbourSearch search(kernel);
  std::map<int, std::set<int>> dimensions;  // By parameter.
  const auto need = [&](OpId array) {
    const ArrayParts parts = array_parts(kernel[array]);
    if (kernel[parts.storage].kind != OpKind::Buffer) return;
    std::set<int>& needed = dimensions[kernel[parts.storage].info<ParamRef>().parameter];
    for (size_t d = 0; d < parts.strides.size(); d++) {
      if (!constant_of(kernel, parts.strides[d])) needed.insert(static_cast<int>(d));
    }
  };
  walk(kernel, kernel.body, [&](OpId id) {
    const Op& access = kernel[id];
    if (const std::optional<AccessParts> wide = machine_access(kernel, access)) return need(wide->array);
    if (!is_access(access.kind) || !is_mergeable(kernel, access)) return;
    const AccessParts parts = access_parts(kernel, access);
    if (kernel[parts.storage].kind == OpKind::Buffer && search.has_neighbour(access)) need(parts.array);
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
