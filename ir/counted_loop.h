// The rule of a For: while its test holds it makes a trip, and then moves its counter by the step.
#pragma once

#include <utility>

#include "ir/function.h"

namespace safecuda::ir {

struct CountedLoop {
  explicit CountedLoop(const Op& loop)
      : start(loop.operands.at(0)),
        bound(loop.operands.at(1)),
        step(loop.operands.at(2)),
        type(loop.type),
        down(loop.info<LoopInfo>().down),
        inclusive(loop.info<LoopInfo>().inclusive) {}

  // For code that writes the rule in values of its own. The loop runs while `test()` holds of
  // `in_order(counter, bound)`, and its next counter is `advance()` of the counter and the step.
  OpKind test() const { return inclusive ? OpKind::Le : OpKind::Lt; }
  OpKind advance() const { return down ? OpKind::Sub : OpKind::Add; }
  template <typename Value>
  std::pair<Value, Value> in_order(Value counter, Value limit) const {
    return down ? std::pair{limit, counter} : std::pair{counter, limit};
  }
  // The second of that pair less the first, plus this, is how far the counter can move and still run.
  int slack() const { return inclusive ? 0 : -1; }

  // The same on numbers. `distance` is the bound less the counter.
  Wide room(Wide distance) const { return (down ? -distance : distance) + slack(); }
  bool runs(Wide counter, Wide limit) const { return room(limit - counter) >= 0; }
  Wide trips(Wide distance, Wide positive_step) const {
    return room(distance) < 0 ? 0 : room(distance) / positive_step + 1;
  }
  // Nothing where a positive step leaves the counter's type, which ends the loop. Any other step wraps.
  std::optional<Wide> next(Wide counter, Wide by) const {
    const Wide moved = down ? counter - by : counter + by;
    const Wide wrapped = integer_value(integer_scalar(type, moved));
    return by > 0 && wrapped != moved ? std::nullopt : std::optional(wrapped);
  }

  OpId start;
  OpId bound;
  OpId step;
  Type type;  // Of the counter.
  bool down;
  bool inclusive;
};

}  // namespace safecuda::ir
