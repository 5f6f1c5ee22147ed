// Where an array's elements lie in memory, and whether two of them may share a byte.
#pragma once

#include <cstdint>
#include <optional>
#include <span>

namespace safecuda::runtime {

struct Dimension {
  int64_t extent = 0;
  int64_t stride = 0;  // In elements.

  bool operator==(const Dimension&) const = default;
};

// Extents and strides are not negative.
struct ArrayLayout {
  std::span<const Dimension> dimensions;
  int64_t element_bytes = 0;
};

// From the first element's start to the last one's end. Nothing if that, a stride, or the elements packed
// together would pass ir::kMaxArrayBytes; the other functions take only a layout that does not.
std::optional<int64_t> bytes_spanned(const ArrayLayout& layout);
int64_t element_count(const ArrayLayout& layout);

// These answer true where they cannot tell.
bool may_overlap_itself(const ArrayLayout& layout);
bool may_overlap(const void* first_data, const ArrayLayout& first, const void* second_data,
                 const ArrayLayout& second);

}  // namespace safecuda::runtime
