#include "emulator/values/tiles.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "base/lists.h"

namespace safecuda::emulator {
namespace {

using ir::Bits;
using ir::Shape;

// Nothing if a coordinate is outside the shape.
template <typename CoordinateAlong>
std::optional<size_t> index_in(const Shape& shape, CoordinateAlong coordinate_along) {
  size_t index = 0;
  for (size_t axis = 0; axis < shape.size(); axis++) {
    const ir::Wide coordinate = coordinate_along(axis);
    if (coordinate < 0 || coordinate >= shape[axis]) return std::nullopt;
    index = index * shape[axis] + static_cast<size_t>(coordinate);
  }
  return index;
}

// `source(place, axis)` says where in the tile each element comes from. What lies outside it reads as 0.
template <typename Source>
Tile rearranged(const Tile& tile, const Shape& shape, Source source) {
  Tile result{tile.type, shape};
  result.elements.reserve(ir::element_count(shape));
  for_each_place(shape, [&](Place place) {
    const auto index = index_in(tile.shape, [&](size_t axis) { return source(place, axis); });
    result.elements.push_back(index ? tile.elements[*index] : 0);
  });
  return result;
}

// Replaces each line along the axis, or else all the elements, by the first `kept` that `change` leaves of
// it.
Tile with_lines_changed(const Tile& tile, std::optional<int> axis, size_t kept,
                        const std::function<void(std::vector<Bits>&)>& change) {
  const size_t length = axis ? tile.shape[*axis] : tile.elements.size();
  const size_t step = axis ? ir::element_count(Shape(tile.shape.begin() + *axis + 1, tile.shape.end())) : 1;
  const size_t lines = tile.elements.size() / length;
  kept = std::min(kept, length);
  Tile result{tile.type, tile.shape, std::vector<Bits>(lines * kept)};
  std::vector<Bits> line(length);
  for (size_t n = 0; n < lines; n++) {
    const size_t outer = n / step;
    const size_t inner = n % step;
    for (size_t i = 0; i < length; i++) line[i] = tile.elements[(outer * length + i) * step + inner];
    change(line);
    for (size_t i = 0; i < kept; i++) result.elements[(outer * kept + i) * step + inner] = line[i];
  }
  return result;
}

bool sorts_before(ir::Type type, Bits left, Bits right) {
  if (!ir::is_float(type)) return ir::integer_value({type, left}) < ir::integer_value({type, right});
  const double a = ir::float_value({type, left});
  const double b = ir::float_value({type, right});
  if (std::isnan(a) || std::isnan(b)) return !std::isnan(a);
  return a < b || (a == b && std::signbit(a) && !std::signbit(b));
}

// `Word` is the unsigned type of the size of `Host`.
template <typename Host, typename Word>
Tile multiply_add_as(const Tile& a, const Tile& b, const Tile& accumulator) {
  const auto numbers = [&](const Tile& tile) {
    return mapped(converted(tile, accumulator.type).elements,
                  [](Bits bits) { return std::bit_cast<Host>(static_cast<Word>(bits)); });
  };
  const std::vector<Host> left = numbers(a);
  const std::vector<Host> right = numbers(b);
  std::vector<Host> sums = numbers(accumulator);
  const size_t depth = a.shape[1];
  const size_t columns = b.shape[1];
  for (size_t i = 0; i < left.size(); i++) {
    Host* const row = &sums[i / depth * columns];
    const Host* const factors = &right[i % depth * columns];
    const Host factor = left[i];
    for (size_t j = 0; j < columns; j++) row[j] += factor * factors[j];
  }
  return {accumulator.type, accumulator.shape,
          mapped(sums, [](Host sum) { return Bits{std::bit_cast<Word>(sum)}; })};
}

}  // namespace

std::optional<size_t> element_held(const ir::Layout& layout, const Shape& shape, int thread, int number) {
  return index_in(shape, [&](size_t axis) {
    return ir::offset_of(layout.threads, thread, static_cast<int>(axis)) +
           ir::offset_of(layout.registers, number, static_cast<int>(axis));
  });
}

Tile converted(const Tile& tile, ir::Type type) {
  Tile result{type, tile.shape, tile.elements};
  if (type == tile.type) return result;
  const ir::Evaluator convert = ir::evaluator_of({ir::OpKind::Convert, type, tile.type});
  for (Bits& element : result.elements) element = convert(element, 0, 0);
  return result;
}

Tile permuted(const Tile& tile, std::span<const int> axes) {
  Shape shape;
  std::vector<size_t> moved_to(axes.size());
  for (const int axis : axes) {
    moved_to[axis] = shape.size();
    shape.push_back(tile.shape[axis]);
  }
  return rearranged(tile, shape, [&](Place place, size_t axis) { return place[moved_to[axis]]; });
}

Tile broadcast(const Tile& tile, const Shape& shape) {
  return rearranged(tile, shape, [&](Place at, size_t axis) { return tile.shape[axis] == 1 ? 0 : at[axis]; });
}

Tile concatenated(const Tile& first, const Tile& second, int axis) {
  Tile result{first.type, first.shape};
  result.shape[axis] += second.shape[axis];
  auto next_of_first = first.elements.begin();
  auto next_of_second = second.elements.begin();
  for_each_place(result.shape, [&](Place place) {
    result.elements.push_back(place[axis] < first.shape[axis] ? *next_of_first++ : *next_of_second++);
  });
  return result;
}

Tile extracted(const Tile& tile, const Shape& shape, std::span<const int64_t> origin) {
  return rearranged(tile, shape, [&](Place at, size_t axis) { return ir::Wide{origin[axis]} + at[axis]; });
}

Tile picked(const Tile& tile, const Tile& places, int axis) {
  return rearranged(tile, places.shape, [&](Place place, size_t along) -> ir::Wide {
    if (along != static_cast<size_t>(axis)) return place[along];
    const size_t own = *index_in(places.shape, [&](size_t i) { return place[i]; });
    return ir::integer_value({places.type, places.elements[own]});
  });
}

Tile reduced(const Tile& tile, std::optional<int> axis, const Combine& combine) {
  Tile result = with_lines_changed(tile, axis, 1, [&](std::vector<Bits>& line) {
    for (size_t gap = 1; gap < line.size(); gap *= 2) {
      for (size_t i = 0; i + gap < line.size(); i += 2 * gap) line[i] = combine(line[i], line[i + gap]);
    }
  });
  if (!axis) return {tile.type, {}, result.elements};
  result.shape[*axis] = 1;
  return result;
}

Tile scanned(const Tile& tile, std::optional<int> axis, const Combine& combine) {
  return with_lines_changed(tile, axis, tile.elements.size(), [&](std::vector<Bits>& line) {
    for (size_t i = 1; i < line.size(); i++) line[i] = combine(line[i - 1], line[i]);
  });
}

Tile sorted(const Tile& tile, int axis) {
  return with_lines_changed(tile, axis, tile.elements.size(), [&](std::vector<Bits>& line) {
    std::ranges::sort(line, [&](Bits left, Bits right) { return sorts_before(tile.type, left, right); });
  });
}

Tile multiply_add(const Tile& a, const Tile& b, const Tile& accumulator) {
  if (accumulator.type == ir::Type::F32) return multiply_add_as<float, uint32_t>(a, b, accumulator);
  if (accumulator.type == ir::Type::F64) return multiply_add_as<double, Bits>(a, b, accumulator);
  const Tile sums = multiply_add_as<Bits, Bits>(a, b, accumulator);
  return converted({ir::Type::U64, sums.shape, sums.elements}, sums.type);
}

}  // namespace safecuda::emulator
