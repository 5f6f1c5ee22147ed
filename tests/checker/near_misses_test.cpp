// Ir that no front end of ours writes: for each rule that holds the ir to its word, one that just keeps it
// and some that just miss.
#include <gtest/gtest.h>

#include <array>

#include "checker/checker.h"
#include "ir/build/builder.h"

namespace safecuda::checker {
namespace {

using enum ir::OpKind;
using ir::OpId;
using ir::Type;

constexpr std::string_view kAccepted = "accepted";
constexpr std::string_view kOutside = "this access may leave `a`, and no check guards it";
constexpr std::string_view kMisfit = "`a` may leave its memory, or overlap itself or another array";
constexpr std::string_view kNoPattern = "the threads of a group may not follow its pattern";

// One block of 64 threads, with a parameter `n`.
struct HandBuilt {
  HandBuilt() {
    function.plan.threads = 64;
    function.plan.parameters.push_back({"n", {}, "long", 8, 8, {{"", Type::I64, 0}}});
    b.within(function.setup, [&] {
      function.block_size = b.i32(64);
      function.plan.grid = {{b.i64(1), "1"}};
      n = b.add(Param, Type::I64, {}, ir::ParamRef{0});
    });
    thread_id = b.add(ThreadId, Type::I32);
    thread = b.convert(thread_id, Type::I64);
  }

  OpId shared(int64_t bytes) { return b.add(Shared, Type::Void, {}, ir::StorageInfo{"s", bytes}); }

  OpId array(OpId storage, std::vector<OpId> extents_and_strides, int64_t offset = 0) {
    const int rank = static_cast<int>(extents_and_strides.size() / 2);
    extents_and_strides.insert(extents_and_strides.begin(), storage);
    return b.add(Array, Type::Void, extents_and_strides, ir::ArrayInfo{"a", Type::I32, rank, offset});
  }
  OpId row(OpId storage, int64_t extent, int64_t stride = 4, int64_t offset = 0) {
    return array(storage, {b.i64(extent), b.i64(stride)}, offset);
  }
  OpId row(int64_t extent) { return row(shared(4 * extent), extent); }

  void load(OpId array, OpId guard, OpId coordinate, ir::AccessInfo info = {}) {
    b.add(Load, Type::I32, {array, guard, coordinate}, info);
  }
  OpId check(OpId condition) {
    return b.add(Check, Type::Bool, {condition}, ir::CheckInfo{ir::CheckKind::Assert, {"no"}});
  }
  OpId box(OpId array, OpId origin, int64_t low, int64_t high) {
    return b.shaped(Box, Type::Void, {8}, {array, b.boolean(true), origin, b.i64(low), b.i64(high)});
  }

  // Or the first error's message.
  std::string verdict() {
    ir::Module module{{function}};
    Diagnostics diagnostics;
    checker::check(module, {}, diagnostics);
    EXPECT_EQ(module.functions[0].stage == ir::Stage::Checked, diagnostics.all().empty());
    return diagnostics.all().empty() ? std::string(kAccepted) : diagnostics.all()[0].message;
  }

  ir::Function function{.name = "k"};
  ir::Builder b{function, function.body};
  OpId n, thread_id, thread;
};

TEST(NearMiss, ACoordinateLiesWithinItsExtent) {
  const auto verdict = [](int extent, int shift, ir::AccessInfo info = {}) {
    HandBuilt k;
    k.load(k.row(extent), k.b.boolean(true), k.b.plus(k.thread, shift), info);
    return k.verdict();
  };
  EXPECT_EQ(verdict(64, 0), kAccepted);
  EXPECT_EQ(verdict(63, 0), kOutside);
  EXPECT_EQ(verdict(64, -1), kOutside);
  EXPECT_EQ(verdict(63, 0, {.unsafe = true}), kAccepted);
}

TEST(NearMiss, ALocalArrayHasBoundsToo) {
  for (const int extent : {64, 63}) {
    HandBuilt k;
    k.load(k.row(k.b.add(Local, Type::Void, {}, ir::StorageInfo{"l", 256}), extent), k.b.boolean(true),
           k.thread);
    EXPECT_EQ(k.verdict(), extent == 64 ? kAccepted : kOutside);
  }
}

TEST(NearMiss, ACheckCountsOnlyWhereItGuardsAndForWhatItTests) {
  const auto verdict = [](ir::OpKind test, bool guards) {
    HandBuilt k;
    const OpId from_start = k.b.binary(Le, k.b.i64(0), k.n);
    const OpId passed = k.check(k.b.both(from_start, k.b.binary(test, k.n, 8)));
    k.load(k.row(8), guards ? passed : k.b.boolean(true), k.n);
    return k.verdict();
  };
  EXPECT_EQ(verdict(Lt, true), kAccepted);
  EXPECT_EQ(verdict(Le, true), kOutside);
  EXPECT_EQ(verdict(Lt, false), kOutside);
}

TEST(NearMiss, AWindowEndsWithinTheRoot) {
  for (const int last_start : {36, 37}) {
    HandBuilt k;
    const OpId start = k.b.convert(k.b.convert(k.n, Type::U8), Type::I64);
    k.load(k.row(100), k.check(k.b.binary(Le, start, last_start)), k.b.plus(start, k.thread));
    EXPECT_EQ(k.verdict(), last_start == 36 ? kAccepted : kOutside);
  }
}

TEST(NearMiss, ABoxClipsWithinItsArrayAndIsUniform) {
  const auto verdict = [](int low, int high, OpId HandBuilt::* origin = &HandBuilt::n) {
    HandBuilt k;
    k.b.shaped(LoadTile, Type::I32, {8}, {k.box(k.row(16), k.*origin, low, high), k.b.i32(0)},
               ir::AccessInfo{});
    return k.verdict();
  };
  EXPECT_EQ(verdict(0, 16), kAccepted);
  EXPECT_EQ(verdict(0, 17), kOutside);
  EXPECT_EQ(verdict(-1, 16), kOutside);
  EXPECT_EQ(verdict(0, 16, &HandBuilt::thread),
            "the threads of the group may differ on where this tile lies");
}

TEST(NearMiss, TheDestinationOfACopyClipsNothing) {
  for (const int origin : {8, 9}) {
    HandBuilt k;
    const OpId to = k.box(k.row(16), k.b.i64(origin), 0, 16);
    k.b.add(Copy, Type::Void, {to, k.box(k.row(16), k.b.i64(12), 0, 16)}, ir::CopyInfo{});
    EXPECT_EQ(k.verdict(), origin == 8 ? kAccepted : kOutside);
  }
}

TEST(NearMiss, TheBoxesOfAProductClipNothingUnlessItIsUnsafe) {
  const auto verdict = [](int row, ir::MmaInfo info) {
    HandBuilt k;
    const auto [zero, eight, rows] = std::array{k.b.i64(0), k.b.i64(8), k.b.i64(16)};
    const OpId array = k.array(k.shared(512), {rows, eight, k.b.i64(32), k.b.i64(4)});
    const OpId box = k.b.shaped(Box, Type::Void, {8, 8},
                                {array, k.b.boolean(true), k.b.i64(row), zero, zero, zero, rows, eight});
    k.b.shaped(Mma, Type::I32, {8, 8}, {box, box, k.b.zeros(Type::I32, {8, 8})}, info);
    return k.verdict();
  };
  EXPECT_EQ(verdict(8, {}), kAccepted);
  EXPECT_EQ(verdict(9, {}), kOutside);
  EXPECT_EQ(verdict(9, {.unsafe = true}), kAccepted);
}

TEST(NearMiss, AnArrayLiesInItsStorageAndDoesNotOverlapItself) {
  const auto verdict = [](const std::vector<int>& numbers, int offset = 0) {
    HandBuilt k;
    std::vector<OpId> operands;
    for (const int number : numbers) operands.push_back(k.b.i64(number));
    k.array(k.shared(64), operands, offset);
    return k.verdict();
  };
  EXPECT_EQ(verdict({16, 4}), kAccepted);
  EXPECT_EQ(verdict({17, 4}), kMisfit);
  EXPECT_EQ(verdict({16, 4}, 4), kMisfit);
  EXPECT_EQ(verdict({4, 4}, -4), kMisfit);
  EXPECT_EQ(verdict({4, 2}), kMisfit);
  EXPECT_EQ(verdict({4, -4}, 32), kMisfit);
  EXPECT_EQ(verdict({4, 4, 4, 16}), kAccepted);
  EXPECT_EQ(verdict({4, 4, 12, 4}), kMisfit);
}

TEST(NearMiss, TwoArraysShareNoByte) {
  const auto verdict = [](int offset, int stride) {
    HandBuilt k;
    const OpId storage = k.shared(128);
    k.row(storage, 4, 8);
    k.row(storage, 4, stride, offset);
    return k.verdict();
  };
  EXPECT_EQ(verdict(4, 8), kAccepted);
  EXPECT_EQ(verdict(28, 4), kAccepted);
  EXPECT_EQ(verdict(0, 8), kMisfit);
  EXPECT_EQ(verdict(8, 8), kMisfit);
  EXPECT_EQ(verdict(4, 12), kMisfit);
  EXPECT_EQ(verdict(24, 4), kMisfit);
}

TEST(NearMiss, AnArrayOfAParameterFollowsThePlan) {
  const auto verdict = [](int extra_rows, int row_bytes, int offset) {
    HandBuilt k;
    k.b.within(k.function.setup, [&] {
      const OpId three = k.b.i64(3);
      k.function.plan.parameters.push_back(
          {"a", {}, "int", 4, 4, {{"", Type::I32, 0}}, {{three, "3"}, {k.n, "n"}}});
      const OpId buffer = k.b.add(Buffer, Type::Void, {}, ir::ParamRef{1});
      k.array(buffer, {k.b.plus(three, extra_rows), k.n, k.b.times(k.n, row_bytes), k.b.i64(4)}, offset);
    });
    return k.verdict();
  };
  EXPECT_EQ(verdict(0, 4, 0), kAccepted);
  EXPECT_EQ(verdict(1, 4, 0), kMisfit);
  EXPECT_EQ(verdict(0, 8, 0), kMisfit);
  EXPECT_EQ(verdict(0, 4, 4), kMisfit);
}

TEST(NearMiss, ASlotHoldsItsArrays) {
  for (const int extent : {4, 5}) {
    HandBuilt k;
    const OpId ring = k.b.add(Pipeline, Type::Void, {k.shared(32)}, ir::PipelineInfo{"ring", 2, 16});
    k.b.within(k.b.add(Produce, Type::Void, {ring}),
               [&] { k.row(k.b.add(Slot, Type::Void, {ring}), extent); });
    k.b.add(Consume, Type::Void, {ring}, ir::ConsumeInfo{});
    EXPECT_EQ(k.verdict(), extent == 4 ? kAccepted : kMisfit);
  }
}

// The operands make the first half of each warp.
TEST(NearMiss, AnInvokeMakesTheGroupsThatItDescribes) {
  const auto verdict = [](int size, int offset, int period, int repetitions, int id_divisor = 32) {
    HandBuilt k;
    const OpId member = k.b.binary(Lt, k.b.binary(Rem, k.thread_id, 32), 16);
    const OpId first = k.b.times(k.b.binary(Div, k.thread_id, 32), 32);
    k.b.add(Invoke, Type::Void, {member, first, k.b.i32(16), k.b.binary(Div, k.thread_id, id_divisor)},
            ir::InvokeInfo{ir::Unit::Thread, size, offset, period, repetitions, 1, "a group"});
    return k.verdict();
  };
  EXPECT_EQ(verdict(16, 0, 32, 2), kAccepted);
  EXPECT_EQ(verdict(8, 0, 32, 2), kNoPattern);
  EXPECT_EQ(verdict(16, 16, 32, 2), kNoPattern);
  EXPECT_EQ(verdict(16, 0, 64, 1), kNoPattern);
  EXPECT_EQ(verdict(16, 0, 32, 1), kNoPattern);
  EXPECT_EQ(verdict(16, 0, 32, 2, 16), kNoPattern);
}

}  // namespace

}  // namespace safecuda::checker
