#include "tests/emulator/kernel.h"

namespace safecuda::emulator {
namespace {

using enum FaultKind;
using ir::AtomicKind;
using ir::Unit;
using Numbers = std::vector<int>;
using Runs = Kernel;

TEST_F(Runs, AMillionThreadsWriteTheirOwnElements) {
  begin(4096, 256);
  const OpId x = global("x", 1 << 20);
  store(x, rank(), builder.binary(OpKind::Add, load(x, rank()), rank()));
  EXPECT_EQ(run(), Kinds{});
  EXPECT_EQ(memory[0].back(), (1 << 20) - 1);
}

TEST_F(Runs, AnAccessOutOfRangeIsSkipped) {
  begin(1, 3);
  const OpId x = global("x", 2);
  kernel[store(x, apply(OpKind::Sub, thread, 1), thread)].info<ir::AccessInfo>().unsafe = true;
  ASSERT_EQ(run(), Kinds{OutOfBounds});
  EXPECT_EQ(faults[0].message, "`x[-1]` is written, outside the memory of `x[2]`");
  EXPECT_EQ(memory[0], (Numbers{1, 2}));
}

TEST_F(Runs, SharedMemoryIsUnwrittenEachTimeItIsDeclared) {
  begin(1, 1);
  const OpId x = global("x", 1);
  repeat(2, [&](OpId i) {
    const OpId s = shared("s", 1);
    when(is(i, 0), [&] { store(s, thread, thread); });
    load(s, thread);
    store(x, thread, i);
  });
  EXPECT_EQ(run(), Kinds{UnwrittenRead});
  EXPECT_EQ(memory[0], Numbers{1});
}

TEST_F(Runs, AFailedCheckShowsItsValuesAndThread) {
  begin(2, 4);
  const OpId check =
      builder.add(OpKind::Check, Type::Bool, {apply(OpKind::Lt, rank(), 6), apply(OpKind::Mul, rank(), -1)},
                  ir::CheckInfo{.message = {"index ", " is bad"}});
  ASSERT_EQ(run(), Kinds{FailedCheck});
  EXPECT_EQ(faults[0].message, "index -6 is bad");
  EXPECT_EQ(std::pair(faults[0].block, faults[0].thread), std::pair(int64_t{1}, 2));
  kernel[check].info<ir::CheckInfo>().proved = true;
  EXPECT_EQ(run(), Kinds{OutOfBounds});
}

TEST_F(Runs, RecordedFactsAreTested) {
  begin(1, 4);
  ir::Op& product = kernel[apply(OpKind::Mul, thread, 1 << 30)];
  EXPECT_EQ(run(), Kinds{});
  product.exact = true;
  EXPECT_EQ(run(), Kinds{FalseFact});
  product.exact = false;
  kernel[thread].range = {0, 2};
  EXPECT_EQ(run(), Kinds{FalseFact});
}

TEST_F(Runs, UniformValuesAreComparedByKey) {
  begin(2, 8);
  const OpId divisor = number(4);
  builder.add(OpKind::Uniform, Type::Void,
              {builder.binary(OpKind::Div, rank(), divisor), apply(OpKind::Div, thread, 4)},
              ir::UniformInfo{{Unit::Thread, 4}, "`x`"});
  EXPECT_EQ(run(), Kinds{});
  kernel[divisor].info<ir::Bits>() = 2;
  EXPECT_EQ(run(), Kinds{FalseFact});
}

TEST_F(Runs, ARelayedValueIsItsThreads) {
  begin(1, 4);
  const OpId carried = number(2);
  builder.add(OpKind::Relayed, Type::I32, {carried, thread, number(2)});
  EXPECT_EQ(run(), Kinds{});
  kernel[carried].info<ir::Bits>() = 3;
  EXPECT_EQ(run(), Kinds{FalseFact});
}

TEST_F(Runs, ACountedLoopEndsBeforeItWraps) {
  begin(1, 1);
  const OpId x = global("x", 1);
  const OpId loop = builder.add(OpKind::For, Type::I32, {number(INT32_MAX - 4), number(INT32_MAX), number(2)},
                                ir::LoopInfo{.inclusive = true});
  builder.within(loop, 0, [&] { atomic(AtomicKind::Add, x, thread, {number(1)}); });
  EXPECT_EQ(run(), Kinds{});
  EXPECT_EQ(memory[0], Numbers{3});
}

TEST_F(Runs, ShufflesAndVotesStayInTheirShortWarp) {
  begin(1, 8);
  store(global("x", 8), thread,
        builder.add(OpKind::Shuffle, Type::I32, {thread, number(1), number(4)}, ir::ShuffleKind::Down));
  const OpId mask =
      builder.add(OpKind::Vote, Type::U32, {apply(OpKind::Lt, thread, 6), number(4)}, ir::VoteKind::Ballot);
  store(global("y", 8), thread, builder.convert(mask, Type::I32));
  EXPECT_EQ(run(), Kinds{});
  EXPECT_EQ(memory[0], (Numbers{1, 2, 3, 3, 5, 6, 7, 7}));
  EXPECT_EQ(memory[1], (Numbers{15, 15, 15, 15, 3, 3, 3, 3}));
}

TEST_F(Runs, ABarrierThatAThreadSkipsDiverges) {
  begin(1, 4);
  when(apply(OpKind::Lt, thread, 3), [&] { sync(); });
  ASSERT_EQ(run(), Kinds{Divergence});
  EXPECT_NE(faults[0].message.find("thread 3 has finished"), std::string::npos);
}

TEST_F(Runs, TwoBarriersAreNotOne) {
  begin(1, 2);
  for (const int id : {0, 1}) when(is(thread, id), [&] { sync(); });
  EXPECT_EQ(run(), Kinds{Divergence});
}

TEST_F(Runs, TwoIterationsOfABarrierAreNotOne) {
  begin(1, 2);
  repeat(2, [&](OpId i) { when(builder.binary(OpKind::Eq, i, thread), [&] { sync(); }); });
  ASSERT_EQ(run(), Kinds{Divergence});
  EXPECT_NE(faults[0].message.find("another iteration"), std::string::npos);
}

TEST_F(Runs, AnInvokeNeedsItsWholeGroup) {
  begin(2, 8);
  const OpId end = number(4);
  when(builder.binary(OpKind::Lt, thread, end), [&] { invoke(Unit::Thread, 4, [] {}); });
  EXPECT_EQ(run(), Kinds{});
  kernel[end].info<ir::Bits>() = 5;
  EXPECT_EQ(run(), Kinds{Divergence});
}

TEST_F(Runs, AGridBarrierNeedsEveryBlockResident) {
  begin(3, 2);
  when(apply(OpKind::Lt, block, 2), [&] { sync(); });
  EXPECT_EQ(run(), (Kinds{Deadlock}));
  kernel.plan.cooperative = true;
  EXPECT_EQ(run(), Kinds{Divergence});
}

TEST_F(Runs, ASpinLetsLaterThreadsAndBlocksRun) {
  begin(5, 2);
  const OpId flags = global("flags", 11);
  memory[0].back() = 1;
  spin_until_set(flags, apply(OpKind::Add, rank(), 1));
  atomic(AtomicKind::Store, flags, rank(), {number(1)});
  EXPECT_EQ(run(), Kinds{});
  EXPECT_EQ(memory[0], Numbers(11, 1));
}

TEST_F(Runs, ASpinThatNothingEndsIsADeadlock) {
  begin(3, 2);
  spin_until_set(global("flag", 1), number(0));
  EXPECT_EQ(run(), Kinds{Deadlock});
}

TEST_F(Runs, ALongCountOfPollsIsNoDeadlock) {
  begin(1, 1);
  const OpId flag = global("flag", 1);
  repeat(10000, [&](OpId) { atomic(AtomicKind::Load, flag, thread); });
  EXPECT_EQ(run(), Kinds{});
  settings.step_limit = 100;
  EXPECT_THROW(run(), StepLimitReached);
}

TEST_F(Runs, PrintfComesInThreadOrder) {
  begin(2, 2);
  builder.add(OpKind::Printf, Type::Void, {rank(), builder.convert(thread, Type::F64)},
              ir::PrintfInfo{"%02d:%.1f%% "});
  std::string text;
  settings.print = [&](std::string_view piece) { text += piece; };
  EXPECT_EQ(run(), Kinds{});
  EXPECT_EQ(text, "00:0.0% 01:1.0% 02:0.0% 03:1.0% ");
}

TEST_F(Runs, AsmIsRefused) {
  begin(1, 1);
  builder.add(OpKind::Asm, Type::Void, {}, ir::AsmInfo{"trap;"});
  EXPECT_THROW(run(), LaunchError);
}

}  // namespace
}  // namespace safecuda::emulator
