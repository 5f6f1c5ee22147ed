// The algebra of layouts, checked by listing where every element is.
#include <gtest/gtest.h>

#include <algorithm>
#include <numeric>

#include "codegen/layout/algebra.h"
#include "codegen/layout/choice.h"

namespace safecuda::codegen {
namespace {

using ir::kCopies;
using ir::Layout;
using ir::Shape;

constexpr int kPadding = -1;

ThreadGroup group_of(int threads) { return {threads, 1024}; }

// The row-major number of the element in each register of each thread.
std::vector<std::vector<int>> elements_of(const Layout& layout, const Shape& shape) {
  std::vector<std::vector<int>> elements(count_of(layout.threads));
  for (int thread = 0; thread < count_of(layout.threads); thread++) {
    for (int number = 0; number < count_of(layout.registers); number++) {
      int element = 0;
      for (int axis = 0; std::cmp_less(axis, shape.size()) && element != kPadding; axis++) {
        const int place = offset_of(layout.threads, thread, axis) + offset_of(layout.registers, number, axis);
        element = place < shape[axis] ? element * shape[axis] + place : kPadding;
      }
      elements[thread].push_back(element);
    }
  }
  return elements;
}

// Each element is held once by each copy.
testing::AssertionResult covers(const Layout& layout, const Shape& shape, int threads) {
  int copies = 1;
  for (const ir::Digit& digit : layout.threads) copies *= digit.axis == kCopies ? digit.size : 1;
  std::vector<int> holders(ir::element_count(shape));
  for (const std::vector<int>& elements : elements_of(layout, shape)) {
    for (const int element : elements) {
      if (element != kPadding) holders[element]++;
    }
  }
  if (count_of(layout.threads) == threads && holders == std::vector(holders.size(), copies)) {
    return testing::AssertionSuccess();
  }
  return testing::AssertionFailure() << testing::PrintToString(shape) << " over " << threads << " threads";
}

// A warp's accumulator of 16 x 64.
Layout accumulator() { return {{{2, 1, 1}, {2, 0, 8}, {8, 1, 8}}, {{4, 1, 2}, {8, 0, 1}}}; }

TEST(Layouts, ACoalescedLayoutCoversAnyShapeInAnyGroup) {
  for (const Shape& shape : std::vector<Shape>{{1}, {100}, {1024}, {6, 20}, {33, 1}, {3, 5, 8}, {4, 192}}) {
    for (const int threads : {1, 7, 8, 32, 48, 160}) {
      for (const int run : {1, 4}) {
        const Layout layout = coalesced_layout(shape, run, group_of(threads));
        EXPECT_TRUE(covers(layout, shape, threads));
        EXPECT_EQ(run_of(layout, static_cast<int>(shape.size()) - 1) % run, 0);
      }
    }
  }
}

TEST(Layouts, LittleIsWastedOnPadding) {
  const auto registers = [](const Shape& shape, int widest, int threads) {
    return count_of(cheapest_layout(shape, widest, group_of(threads)).registers);
  };
  EXPECT_EQ(registers({1, 5120}, 8, 128), 40);
  EXPECT_EQ(registers({1, 5120}, 8, 160), 32);
  EXPECT_EQ(registers({100}, 4, 32), 4);
  EXPECT_EQ(registers({256}, 4, 256), 1);
  EXPECT_LE(registers({4, 192}, 4, 128), 8);
}

TEST(Layouts, AFoldedAxisStaysInAWarpWhereItCan) {
  for (const int axis : {0, 1}) {
    const Layout layout = cheapest_layout({32, 512}, 4, group_of(128), 1U << axis);
    EXPECT_EQ(reach_of(split_lanes(layout.threads, 32).beyond, axis), 0);
  }
}

TEST(Layouts, AReshapeKeepsEachElementInItsRegisterOrRefuses) {
  const std::vector<Shape> shapes{{96}, {1, 96}, {96, 1}, {3, 32}, {32, 3}, {2, 6, 8}, {12, 1, 8}, {4, 24}};
  int kept = 0;
  for (const Shape& from : shapes) {
    for (const Shape& to : shapes) {
      for (const int threads : {1, 6, 8, 32}) {
        const Layout layout = cheapest_layout(from, 4, group_of(threads));
        const std::optional<Layout> result = reshaped(layout, from, to);
        if (!result) continue;
        kept++;
        EXPECT_EQ(elements_of(*result, to), elements_of(layout, from));
      }
    }
  }
  EXPECT_GT(kept, 128);
}

TEST(Layouts, TheOrderOfRegistersAndTheCutsBetweenDigitsAreFree) {
  const Shape shape{16, 64};
  const Layout operand{{{2, 1, 1}, {2, 1, 8}, {4, 1, 16}, {2, 0, 8}}, {{2, 1, 2}, {2, 1, 4}, {8, 0, 1}}};
  const std::vector<int> sources = renaming(shape, accumulator(), operand).value_or(std::vector<int>{});
  ASSERT_EQ(sources.size(), 32);
  const auto before = elements_of(accumulator(), shape);
  const auto after = elements_of(operand, shape);
  for (size_t number = 0; number < sources.size(); number++)
    EXPECT_EQ(after[13][number], before[13][sources[number]]);
  EXPECT_FALSE(renaming(shape, accumulator(), coalesced_layout(shape, 2, group_of(32))));
}

TEST(Layouts, ACollapsedAxisBecomesCopies) {
  EXPECT_EQ(collapsed(accumulator(), 1U << 1), (Layout{{{2, 0, 8}}, {{4, kCopies, 0}, {8, 0, 1}}}));
}

TEST(Layouts, PermutingAndResizingCoverTheNewShape) {
  EXPECT_TRUE(covers(permuted(accumulator(), std::vector{1, 0}), {64, 16}, 32));
  EXPECT_TRUE(covers(resized(accumulator(), {24, 20}), {24, 20}, 32));
}

TEST(Layouts, TheHeadersExampleHolds) {
  const Layout pairs{{{2, 1, 1}, {2, 0, 2}}, {{2, 1, 2}, {2, 0, 1}}};
  EXPECT_EQ(elements_of(pairs, {4, 4}),
            (std::vector<std::vector<int>>{{0, 1, 8, 9}, {2, 3, 10, 11}, {4, 5, 12, 13}, {6, 7, 14, 15}}));
  EXPECT_EQ(run_of(pairs, 1), 2);
  EXPECT_EQ(collapsed(pairs, 1U << 1), (Layout{{{2, 0, 2}}, {{2, kCopies, 0}, {2, 0, 1}}}));
  EXPECT_EQ(renaming({4, 4}, pairs, {{{2, 0, 2}, {2, 1, 1}}, pairs.threads}), (std::vector{0, 2, 1, 3}));
}

TEST(Layouts, LanesAreTradedForLongerRuns) {
  const Layout traded = with_longer_runs(accumulator(), 1, 8, 32);
  EXPECT_TRUE(covers(traded, {16, 64}, 32));
  EXPECT_EQ(run_of(traded, 1), 8);
  EXPECT_EQ(reach_of(traded.threads, 0), reach_of(accumulator().threads, 0));
}

TEST(Layouts, OnlyWholeWarpsAndAlignedShortOnesShuffle) {
  EXPECT_EQ(shuffle_width({96, 32}), 32);
  EXPECT_EQ(shuffle_width({8, 8}), 8);
  EXPECT_EQ(shuffle_width({8, 4}), 1);
  EXPECT_EQ(shuffle_width({48, 1024}), 1);
  EXPECT_EQ(shuffle_width({64, 16}), 1);
}

}  // namespace
}  // namespace safecuda::codegen
