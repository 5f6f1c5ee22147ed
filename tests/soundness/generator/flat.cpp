// Kernels on flat arrays: coordinates come from ids, loops and divisions, and strides put them together
// again.
#include <fmt/ranges.h>

#include <span>

#include "tests/soundness/generator/generator.h"

namespace safecuda::soundness {
namespace {

using Texts = std::vector<Text>;

Text product_of(std::span<const Text> factors) {
  return factors.empty() ? "1" : spell("({})", fmt::join(factors, " * "));
}

Text long_product_of(const Texts& factors) { return spell("(long){}", fmt::join(factors, " * ")); }

}  // namespace

// Each coordinate is under its count, and no two threads or iterations have them all alike.
void Generator::take_id_apart(const Text& type, const Texts& counts, const std::function<void(Texts)>& body) {
  const auto digits = [&] {
    Texts coordinates(counts.size());
    const int style = dice_.below(3);
    Text rest = declare(type, "id", "id");
    for (size_t step = 0; step < counts.size(); step++) {
      const size_t axis = style == 0 ? step : counts.size() - 1 - step;
      const Text inner = product_of(std::span(counts).subspan(axis + 1));
      const Text radix =
          axis == 0 ? "" : " % " + unless_slip(counts[axis], {spell("({} + 1)", counts[axis]), "m"});
      if (style == 0) {
        coordinates[axis] = declare(type, "c", spell("{} / {}", rest, inner));
        const Text whole = spell("{} % {}", rest, inner);
        const Text less = spell("{} - {} * {}", rest, coordinates[axis], inner);
        rest = declare(type, "rest", unless_slip(dice_.among({whole, less}), {rest, whole + " / 2"}));
      } else if (style == 1) {
        coordinates[axis] =
            declare(type, "c", spell("{} / {}{}", rest, unless_slip(inner, {"n", "2 / " + inner}), radix));
      } else {
        coordinates[axis] = declare(type, "c", rest + radix);
        rest = declare(type, "rest", spell("{} / {}", rest, unless_slip(counts[axis], {"p", "2"})));
      }
    }
    body(coordinates);
  };
  const Text test = spell("id {} {}", unless_slip("<", {"<="}), long_product_of(counts));
  if (grid_ == Grid::Chosen) {
    const Text step = unless_slip("size(thread)", {"blockDim.x", "max(size(thread) - 1, 1)"});
    return braces(spell("for (long id = rank(thread); {}; id += {})", test, step), digits);
  }
  line("{0} id = ({0})blockIdx.x * {1} + threadIdx.x;", type, about(threads_));
  braces(spell("if ({})", test), digits);
}

// The last two axes come from the grid. A block may have a halo of p threads on each side.
void Generator::loop_over_axes(const Text& type, const Texts& counts,
                               const std::function<void(Texts)>& body) {
  Texts coordinates(counts.size());
  const bool has_halo = grid_ == Grid::Rows;
  coordinates[counts.size() - 2] =
      declare(type, "c", unless_slip("blockIdx.y", {"blockIdx.y / 2", "blockIdx.y + 1"}));
  const Text core = has_halo ? spell("({} - {} * p)", threads_, about(2)) : spell("{}", about(threads_));
  const Text last = coordinates.back() =
      declare(type, "c", spell("({})blockIdx.x * {} + threadIdx.x{}", type, core, has_halo ? " - p" : ""));
  if (has_halo)
    line("if (threadIdx.x < p || threadIdx.x {} {} - p) return;", unless_slip(">=", {">"}), threads_);
  if (!slip()) line("if ({} {} {}) return;", last, unless_slip(">=", {">"}), counts.back());
  for (size_t axis = 0; axis + 2 < counts.size(); axis++) {
    coordinates[axis] = fresh("c");
    line("for ({0} {1} = 0; {1} {2} {3}; {1}++)", type, coordinates[axis], unless_slip("<", {"<="}),
         counts[axis]);
  }
  braces("", [&] { body(coordinates); });
}

// By Horner's rule, or with each stride written out.
Text Generator::flat_index(const Texts& coordinates, Texts extents) {
  for (size_t axis = 1; axis < extents.size(); axis++)
    extents[axis] = unless_slip(extents[axis], {spell("({} - 1)", extents[axis]), extents[axis - 1], "1"});
  const bool is_nested = dice_.one_in(2);
  Text index = "0";
  for (size_t axis = 0; axis < extents.size(); axis++) {
    const Text stride = product_of(std::span(extents).subspan(axis + 1));
    index = is_nested ? spell("({}) * {} + {}", index, extents[axis], coordinates[axis])
                      : spell("{} + ({}) * {}", index, coordinates[axis], stride);
  }
  return index;
}

// The axes go in any order, and each may have a margin or a pitch.
void Generator::touch_flat_arrays(const Texts& counts, Texts coordinates) {
  Texts extents = counts;
  for (size_t axis = 0; axis < counts.size(); axis++) {
    if (!dice_.one_in(3)) continue;
    if (dice_.one_in(2)) {
      const Text margin = dice_.among({"1", "p"});
      extents[axis] = spell("({} + 2 * {})", counts[axis], margin);
      coordinates[axis] += spell(" + {} * {}", slip() ? 3 : dice_.below(3), margin);
    } else {
      extents[axis] = fresh("pitch");
      pitches_ += ", int " + extents[axis];
      requirements_.push_back(
          spell("{0} > 0 && {0} >= {1}{2}", extents[axis], counts[axis], unless_slip("", {" - 1"})));
    }
  }
  for (size_t axis = 1; axis < counts.size(); axis++) {
    const size_t other = dice_.below(static_cast<int64_t>(axis) + 1);
    std::swap(extents[axis], extents[other]);
    std::swap(coordinates[axis], coordinates[other]);
  }
  // An index of one byte wraps at sizes that a run can have.
  const bool is_short = dice_.one_in(6);
  const Text size = long_product_of(extents);
  requirements_.push_back(spell("{} <= {}", size, is_short ? unless_slip("256", {"1024"}) : "1 << 30"));
  const Text to = array("int", "[" + size + "]");
  const Text from = array("const int", "[" + size + "]");
  const Text at = declare(is_short ? "uint8_t" : "auto", "at", flat_index(coordinates, extents));
  line("{0}[{1}] += 1 + {2}[{3} - {4} - {1}];", to, at, slip() ? to : from, size, slip() ? 0 : 1);
}

Specimen Generator::flat_kernel(int /*most_statements*/) {
  using enum Grid;
  indent_ = 1;
  threads_ = dice_.among({4, 8});
  grid_ = dice_.among({Covering, Covering, Chosen, Tiles, Rows});
  const Text type = dice_.among({"int", "unsigned", "long"});
  Texts counts(dice_.between(2, 4));
  for (Text& count : counts) count = dice_.among({"m", "m", "n", "n", "p", "2", "3", "(n + 1)", "(m * p)"});
  requirements_ = {"m > 0 && n > 0 && p > 0"};
  const auto body = [&](Texts coordinates) { touch_flat_arrays(counts, std::move(coordinates)); };
  Text grid = ">= 2";
  if (grid_ == Covering) grid = spell("== ceil_div({}, {})", long_product_of(counts), threads_);
  if (grid_ == Rows) requirements_.push_back(spell("p < {}", threads_ / 2));
  if (grid_ == Covering || grid_ == Chosen) {
    take_id_apart(type, counts, body);
  } else {
    grid = spell("== (ceil_div({}, {}{}), {})", counts.back(), threads_, grid_ == Rows ? " - 2 * p" : "",
                 counts[counts.size() - 2]);
    loop_over_axes(type, counts, body);
  }
  return {.text = spell("__global__ void k(int m, int n, int p{}{})\n    @ {{block {}, thread == {}}} "
                        "requires({}) {{\n{}}}\n",
                        pitches_, parameters_, grid, threads_, fmt::join(requirements_, " && "), text_),
          .is_right = slip_ < 0,
          .is_deterministic = true};
}

}  // namespace safecuda::soundness
