// Finds the reads that latches may order against the order of the program.
//
// Barriers order accesses as the program lists them, so all threads that read an element between the same two
// writes see one value. A latch can lead back, from a later arrival to an earlier one that fills the row. A
// read between the two may then precede a write that stands before it, or follow one that stands after it,
// and it may do so for only some groups. No other read is affected.
#pragma once

#include <climits>
#include <unordered_map>

#include "ir/function.h"

namespace safecuda::checker {

// A stretch of the program holds no arrival, and no start or end of a loop.
class Stretches {
 public:
  explicit Stretches(const ir::Function& function);

  // The number of its stretch, if one arrival may come before the operation and one after it.
  std::optional<int> between_arrivals(ir::OpId id) const;
  // Whether some arrival is made by less than a block.
  bool divide_blocks() const { return divide_blocks_; }

 private:
  bool number(const ir::Function& function, const ir::Region& region, int threads);

  std::unordered_map<ir::OpId, int> numbers_;
  int current_ = 0;
  int first_ = INT_MAX;  // Those from `first_` and before `end_` are between arrivals.
  int end_ = 0;
  bool divide_blocks_ = false;
};

}  // namespace safecuda::checker
