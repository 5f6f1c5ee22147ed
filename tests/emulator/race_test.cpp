#include <bit>
#include <random>

#include "tests/emulator/kernel.h"

namespace safecuda::emulator {
namespace {

using enum FaultKind;
using ir::AtomicKind;
using ir::Unit;
using Races = Kernel;

TEST_F(Races, TheMessageNamesTheElementAndBothThreads) {
  begin(2, 4);
  const OpId x = global("x", 9);
  when(is(thread, 3), [&] { load(x, apply(OpKind::Add, rank(), 1)); });
  when(is(thread, 0), [&] { store(x, rank(), thread); });
  ASSERT_EQ(run(), Kinds{Race});
  EXPECT_EQ(faults[0].message,
            "`x[4]` is read by block 0, thread 3 and written by block 1, thread 0, with no barrier between");
  EXPECT_EQ(faults[0].notes.at(0).message, "read by block 0, thread 3");
}

TEST_F(Races, AShuffleOrdersNothing) {
  begin(1, 32);
  const OpId x = global("x", 32);
  store(x, thread, thread);
  builder.add(OpKind::Shuffle, Type::I32, {thread, number(1), number(32)}, ir::ShuffleKind::Xor);
  load(x, apply(OpKind::Xor, thread, 1));
  EXPECT_EQ(run(), Kinds{Race});
}

TEST_F(Races, UnsafeAccessesAreLeftOut) {
  begin(2, 2);
  kernel[store(global("x", 1), number(0), thread)].info<ir::AccessInfo>().unsafe = true;
  EXPECT_EQ(run(), Kinds{});
}

TEST_F(Races, ReusedSharedBytesNeedABarrier) {
  begin(1, 2);
  store(shared("s", 2), thread, thread);
  store(shared("t", 2), apply(OpKind::Xor, thread, 1), thread);
  ASSERT_EQ(run(), Kinds{Race});
  EXPECT_NE(faults[0].message.find("`s[1]` is written as `t`"), std::string::npos) << faults[0].message;
}

TEST_F(Races, EachBlockAndGroupHasItsOwnSharedMemory) {
  begin(3, 4);
  const OpId pairs =
      invoke(Unit::Thread, 2, [&] { store(shared("s", 2), apply(OpKind::Rem, thread, 2), thread); });
  kernel[pairs].info<ir::InvokeInfo>().shared_stride = 16;
  kernel.plan.shared_bytes = 32;
  EXPECT_EQ(run(), Kinds{});
}

TEST_F(Races, AWarpBarrierHoldsOnlyItsWarp) {
  begin(1, 64);
  const OpId x = global("x", 64);
  store(x, thread, thread);
  sync(ir::BarrierReach::Warp);
  const OpId distance = number(31);
  load(x, builder.binary(OpKind::Xor, thread, distance));
  EXPECT_EQ(run(), Kinds{});
  kernel[distance].info<ir::Bits>() = 32;
  EXPECT_EQ(run(), Kinds{Race});
}

// Random accesses to one element among random barriers, judged against the definition of a race.
class RandomHistory : public Kernel {
 public:
  void TestBody() override {}

  // Gives whether there is a race.
  bool test(int seed) {
    random_.seed(seed);
    begin(kBlocks, kThreads);
    kernel.plan.cluster_size = 2;
    kernel.plan.cooperative = true;
    element_ = global("x", 1);
    const int narrowest = below(2) * 2;
    for (int step = below(14); step >= 0; step--) {
      below(3) == 0 ? add_barrier(narrowest + below(5 - narrowest)) : add_access(below(4), step == 0);
    }
    EXPECT_EQ(run(), races_ ? Kinds{Race} : Kinds{}) << "seed " << seed;
    return races_;
  }

 private:
  static constexpr int kBlocks = 4;
  static constexpr int kThreads = 6;

  struct Past {
    bool is_atomic;
    bool writes;
    uint32_t followers;  // A bit for each thread of the grid that it precedes.
  };

  int below(int end) { return static_cast<int>(random_() % end); }

  void add_barrier(int choice) {
    const int size = std::array{2, 3, kThreads, 2 * kThreads, kBlocks * kThreads}.at(choice);
    if (size == kBlocks * kThreads) {
      sync();
    } else {
      invoke(size < kThreads ? Unit::Thread : Unit::Block, size < kThreads ? size : size / kThreads,
             [&] { sync(); });
    }
    for (Past& past : history_) {
      for (uint32_t group = (1U << size) - 1; group < 1U << (kBlocks * kThreads); group <<= size) {
        if ((past.followers & group) != 0) past.followers |= group;
      }
    }
  }

  // Writes are rare before the last step, so that long histories stay free of races.
  void add_access(int choice, bool is_last) {
    const Past now{choice == 0, is_last || below(8) == 0, 1U << below(spread_)};
    when(is(rank(), std::countr_zero(now.followers)), [&] {
      if (now.is_atomic) {
        now.writes ? atomic(AtomicKind::Add, element_, number(0), {thread})
                   : atomic(AtomicKind::Load, element_, number(0));
      } else {
        now.writes ? store(element_, number(0), number(0)) : load(element_, number(0));
      }
    });
    for (const Past& past : history_) {
      races_ |= (past.writes || now.writes) && !(past.is_atomic && now.is_atomic) &&
                (past.followers & now.followers) == 0;
    }
    history_.push_back(now);
    if (below(4) == 0) spread_ = std::array{3, kThreads, 2 * kThreads, kBlocks * kThreads}.at(below(4));
  }

  std::mt19937 random_;
  OpId element_;
  int spread_ = kThreads;
  std::vector<Past> history_;
  bool races_ = false;
};

TEST(RandomHistories, RaceExactlyWhenTheDefinitionSays) {
  int races = 0;
  for (int seed = 0; seed < 5000; seed++) races += RandomHistory().test(seed) ? 1 : 0;
  EXPECT_GT(races, 1000);
  EXPECT_LT(races, 4000);
}

}  // namespace
}  // namespace safecuda::emulator
