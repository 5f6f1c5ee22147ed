// The tile operations that only compute: each takes whole tiles, in row-major order, and gives one.
#pragma once

#include <functional>
#include <span>

#include "ir/evaluate/primitive.h"

namespace safecuda::emulator {

struct Tile {
  ir::Type type = ir::Type::Void;
  ir::Shape shape;
  std::vector<ir::Bits> elements{};
  std::vector<Tile> later_members{};  // Of a fold's result.

  bool operator==(const Tile&) const = default;
};

using Place = std::span<const int>;  // An element's coordinates.
using Combine = std::function<ir::Bits(ir::Bits, ir::Bits)>;

// Visits the coordinates of a shape in row-major order.
template <typename Visit>
void for_each_place(const ir::Shape& shape, Visit visit) {
  std::vector<int> place(shape.size());
  for (int left = ir::element_count(shape); left > 0; left--) {
    visit(Place(place));
    for (size_t axis = shape.size(); axis-- > 0;) {
      if (++place[axis] < shape[axis]) break;
      place[axis] = 0;
    }
  }
}

// Which element a thread's register holds. Nothing for padding.
std::optional<size_t> element_held(const ir::Layout& layout, const ir::Shape& shape, int thread, int number);

Tile converted(const Tile& tile, ir::Type type);
Tile permuted(const Tile& tile, std::span<const int> axes);
Tile broadcast(const Tile& tile, const ir::Shape& shape);
Tile concatenated(const Tile& first, const Tile& second, int axis);
Tile extracted(const Tile& tile, const ir::Shape& shape, std::span<const int64_t> origin);
Tile picked(const Tile& tile, const Tile& places, int axis);

// Combines neighbours, then neighbouring pairs, and so on. With no axis, the result has no shape.
Tile reduced(const Tile& tile, std::optional<int> axis, const Combine& combine);
Tile scanned(const Tile& tile, std::optional<int> axis, const Combine& combine);
Tile sorted(const Tile& tile, int axis);

Tile multiply_add(const Tile& a, const Tile& b, const Tile& accumulator);

}  // namespace safecuda::emulator
