#include "runtime/launch/layout.h"

#include <algorithm>

#include "ir/plan.h"

namespace safecuda::runtime {
namespace {

// The bytes that the array covers once addresses are taken modulo `period`.
int64_t reach_modulo(const ArrayLayout& layout, int64_t period) {
  int64_t reach = layout.element_bytes;
  for (const auto [extent, stride] : layout.dimensions) {
    reach += (extent - 1) * (stride * layout.element_bytes % period);
  }
  return reach;
}

}  // namespace

std::optional<int64_t> bytes_spanned(const ArrayLayout& layout) {
  ir::Wide packed = layout.element_bytes;
  ir::Wide reach = layout.element_bytes;
  bool empty = false;
  for (const auto [extent, stride] : layout.dimensions) {
    const ir::Wide pitch = ir::Wide{stride} * layout.element_bytes;
    packed *= std::max<int64_t>(extent, 1);
    if (packed > ir::kMaxArrayBytes || pitch > ir::kMaxArrayBytes) return std::nullopt;
    reach += (extent - 1) * pitch;
    empty |= extent == 0;
  }
  if (empty) return 0;
  if (reach > ir::kMaxArrayBytes) return std::nullopt;
  return static_cast<int64_t>(reach);
}

int64_t element_count(const ArrayLayout& layout) {
  int64_t count = 1;
  for (const Dimension& dimension : layout.dimensions) count *= dimension.extent;
  return count;
}

// Each stride must step over all that the strides no larger than it can reach.
bool may_overlap_itself(const ArrayLayout& layout) {
  if (element_count(layout) == 0) return false;
  return std::ranges::any_of(layout.dimensions, [&](const Dimension& outer) {
    int64_t reach = 0;
    for (const Dimension& inner : layout.dimensions) {
      if (&inner != &outer && inner.stride <= outer.stride) reach += (inner.extent - 1) * inner.stride;
    }
    return outer.extent > 1 && outer.stride <= reach;
  });
}

// Slices of one allocation, such as two halves of each row, are apart modulo one of their strides.
bool may_overlap(const void* first_data, const ArrayLayout& first, const void* second_data,
                 const ArrayLayout& second) {
  const int64_t first_bytes = bytes_spanned(first).value_or(0);
  const int64_t second_bytes = bytes_spanned(second).value_or(0);
  const auto distance = static_cast<int64_t>(reinterpret_cast<uintptr_t>(second_data) -
                                             reinterpret_cast<uintptr_t>(first_data));
  if (first_bytes == 0 || second_bytes == 0 || distance >= first_bytes || distance <= -second_bytes)
    return false;

  for (const ArrayLayout* layout : {&first, &second}) {
    for (const Dimension& dimension : layout->dimensions) {
      const int64_t period = dimension.stride * layout->element_bytes;
      if (period == 0) continue;
      const int64_t offset = (distance % period + period) % period;
      if (reach_modulo(first, period) <= offset && offset + reach_modulo(second, period) <= period)
        return false;
    }
  }
  return true;
}

}  // namespace safecuda::runtime
