// What engines have in common: how they see an operand, share it out, and read it.
#pragma once

#include "codegen/interfaces/backend.h"

namespace safecuda::codegen {

// An operand, seen as lines that run along k: the rows of a, or the columns of b.
struct Factor {
  int operand = 0;  // Of the Mma. It is also the axis of the result that counts the lines.
  bool is_box = false;
  bool is_k_major = false;  // A Box whose last dimension is k.
  Type stored = Type::Void;
  int lines = 0;
  // The engine deals the lines out to `ways` threads or warps, and each takes `blocks` pieces of them.
  int ways = 1;
  int blocks = 1;

  const Op& in(const Function& kernel, OpId mma) const { return kernel[kernel[mma].operands[operand]]; }
};

Factor factor_of(const Product& product, int operand);

// Whether the Box's rows are contiguous, and each starts at a multiple of that many bytes, at most 16.
bool has_aligned_rows(const Function& kernel, const Op& box, int bytes);

// Whether a tile takes so few of a thread's registers that it may as well stay in them.
bool is_cheap_to_hold(const Layout& layout, Type type);

Layout without_unit_digits(Layout layout);

// The way to deal `units` out over a plan's factors `a` and `b` that costs least. `cost` completes a trial,
// and gives nothing for one that cannot be.
template <typename Plan, typename Cost>
std::optional<Plan> cheapest_split(const Plan& plan, int units, const Cost& cost) {
  std::optional<Plan> best;
  decltype(cost(*best)) least;
  for (int across = 1; across <= units; across++) {
    if (units % across != 0) continue;
    Plan trial = plan;
    trial.a.ways = units / across;
    trial.b.ways = across;
    if (const auto price = cost(trial); price && (!least || *price < *least)) {
      least = price;
      best = trial;
    }
  }
  return best;
}

// A place in a factor, as two I32 values.
struct Place {
  OpId line;
  OpId k;
};

// One operand of one Mma, as a thread reaches it. It reads nothing outside a Box: lines past the end repeat
// the last ones, and feed only the result's padding.
class FactorReader {
 public:
  // `layout` is for a tile. Each `threads` neighbours start at one line, and the next `spacing` lines on.
  FactorReader(Builder& builder, const Product& product, const Factor& factor, const Layout& layout,
               int threads, int spacing);

  // The Box's Array, and the I32 coordinates in it of a place.
  OpId array() const { return box_parts(b_.function(), *box_).array; }
  Registers coordinates(Place place) const;

 protected:
  // `value` is at most `reach`.
  OpId clamped(OpId value, int reach, int limit) const {
    return reach <= limit ? value : b_.binary(OpKind::Min, value, limit);
  }
  // Neighbours along the Box's last dimension, from a multiple of their count.
  Registers load_run(Place place, int count) const;

  const Backend& backend_;
  Builder& b_;
  bool is_k_major_;
  const Op* box_ = nullptr;
  Registers origin_;
  Registers registers_;  // Of a tile.
  OpId rank_;
  OpId first_line_;
  int last_first_line_;  // In any thread.
};

}  // namespace safecuda::codegen
