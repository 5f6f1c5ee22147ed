// Shorthand for the scalar code and the instructions that passes write.
#pragma once

#include <algorithm>
#include <utility>

#include "ir/nvidia/machine.h"
#include "target/target.h"

namespace safecuda::codegen {

class Writer : public ir::Builder {
 public:
  Writer(ir::Function& kernel, ir::Region& region, Span span) : Builder(kernel, region, span) {}
  explicit Writer(const ir::Builder& builder) : Builder(builder) {}

  // The digits of a number that is not negative, outermost first. The first is not reduced.
  std::vector<ir::OpId> digits(ir::OpId number, std::span<const int> sizes) {
    std::vector<ir::OpId> found(sizes.size());
    for (size_t d = sizes.size(); d-- > 0;) {
      found[d] = d == 0 ? number : sizes[d] == 1 ? i32(0) : binary(ir::OpKind::Rem, number, sizes[d]);
      if (d > 0) number = binary(ir::OpKind::Div, number, sizes[d]);
    }
    return found;
  }

  void increase(ir::OpId variable, int by) { set(variable, plus(get(variable), by)); }

  // A row-major array of shared memory, or one in swizzled panels.
  ir::OpId matrix(ir::OpId storage, const ir::ArrayInfo& info, int rows, int columns) {
    const auto wide = [&](int64_t value) { return integer(ir::Type::I64, value); };
    const int64_t size = size_of(info.element);
    return add(ir::OpKind::Array, ir::Type::Void,
               {storage, wide(rows), wide(columns), wide(columns * size), wide(size)}, info);
  }

  // A loop over I32s that are not negative, which is not unrolled.
  void repeat(ir::OpId start, ir::OpId bound, int step, const std::function<void(ir::OpId)>& body) {
    const ir::OpId loop =
        add(ir::OpKind::For, ir::Type::I32, {start, bound, i32(step)}, ir::LoopInfo{.unroll = 1});
    const std::optional<ir::Scalar> end = constant_of(bound);
    if (end && end->bits > 0) function()[loop].range = ir::Range{0, static_cast<int64_t>(end->bits) - 1};
    within(loop, 0, [&] { body(loop); });
  }

  void run(ir::Instruction instruction, std::vector<ir::OpId> operands = {}, int count = 0) {
    add_instruction(*this, {.instruction = instruction, .count = count}, std::move(operands));
  }

  ir::OpId lane() { return binary(ir::OpKind::And, add(ir::OpKind::ThreadId, ir::Type::I32), kWarpSize - 1); }

  // A number below `bound` that the warp's first lane has, in a form that ptxas knows to be uniform.
  ir::OpId of_first_lane(ir::OpId value, int bound) {
    const ir::OpId first =
        add(ir::OpKind::Shuffle, ir::Type::I32, {value, i32(0), i32(kWarpSize)}, ir::ShuffleKind::Index);
    function()[first].range = ir::Range{0, bound - 1};
    return first;
  }

  ir::OpId elect() { return add_instruction(*this, {ir::Instruction::Elect})[0]; }

  void sync_warp() {
    add(ir::OpKind::Barrier, ir::Type::Void, {},
        ir::BarrierInfo{.reach = ir::BarrierReach::Warp, .what = "a hand-over"});
  }
};

// Puts what `fill` writes into a region, before the operation at `position` or else at its end.
inline void insert_at(ir::Function& kernel, ir::Region& region, size_t position, Span span,
                      const std::function<void(Writer&)>& fill) {
  ir::Region made;
  Writer writer(kernel, made, span);
  fill(writer);
  region.insert(region.begin() + static_cast<std::ptrdiff_t>(position), made.begin(), made.end());
}

// The same, before each operation at any depth for which the test holds.
inline void insert_before_each(ir::Function& kernel, ir::Region& region,
                               const std::function<bool(ir::OpId)>& test,
                               const std::function<void(Writer&)>& fill) {
  for (const ir::OpId id : std::exchange(region, {})) {
    Writer writer(kernel, region, kernel[id].span);
    if (test(id)) fill(writer);
    region.push_back(id);
    for (ir::Region& inner : kernel[id].regions) insert_before_each(kernel, inner, test, fill);
  }
}

inline size_t position_of(const ir::Region& region, ir::OpId op) {
  return std::ranges::find(region, op) - region.begin();
}

}  // namespace safecuda::codegen
