// An array in the command's own memory.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "ir/type.h"
#include "runtime/launch/layout.h"

namespace safecuda::cli {

// Of an array in a file, as in NumPy.
inline constexpr size_t kMaxRank = 64;

// Row-major, with no gaps.
struct HostArray {
  ir::Type element = ir::Type::Void;  // Void for structs, and where there is no element to tell the type by.
  std::vector<int64_t> shape{};
  std::string bytes{};
};

// Visits the offsets of a layout's elements, in elements, in the row-major order of their coordinates.
template <typename Visit>
void for_each_offset(std::span<const runtime::Dimension> dimensions, const Visit& visit, int64_t start = 0) {
  if (dimensions.empty()) return visit(start);
  for (int64_t i = 0; i < dimensions[0].extent; i++) {
    for_each_offset(dimensions.subspan(1), visit, start + i * dimensions[0].stride);
  }
}

// The elements of `memory`, which has that layout, row-major and with no gaps.
inline std::string gather(std::string_view memory, const runtime::ArrayLayout& layout) {
  std::string packed;
  if (memory.empty()) return packed;
  for_each_offset(layout.dimensions, [&](int64_t offset) {
    packed += memory.substr(offset * layout.element_bytes, layout.element_bytes);
  });
  return packed;
}

}  // namespace safecuda::cli
