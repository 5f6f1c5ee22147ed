// Asynchronous copies, mbarriers, named barriers and the pool of registers. Each kernel is run as it should
// be, and then with one flaw at a time.
#include "tests/emulator/machine_kernel.h"

namespace safecuda::emulator {
namespace {

class CopyGroups : public FlawedKernel {};

TEST_P(CopyGroups, AreReadOnlyAfterTheirWaitAndABarrier) {
  begin(1, 2);
  const OpId source = global("source", 8);
  memory[0] = {1, 2, 3, 4, 5, 6, 7, 8};
  const OpId stage = storage("stage", 32);
  const OpId offset = apply(OpKind::Add, times(thread, 16), has("misaligned") ? 4 : 0);
  machine({CopyAsync, 16}, joined({stage, offset, number(12)}, element(source, times(thread, 4))));
  if (!has("no_commit")) machine({CopyCommit});
  if (has("overwrites_source")) store(source, times(thread, 4), thread);
  machine({CopyCommit});
  machine({CopyWait, has("waits_for_too_few") || has("never_read") ? 2 : 1});
  if (!has("no_barrier")) sync();
  if (!has("never_read")) {
    save(global("out", 8),
         machine({LoadWide, 4}, element(view(stage, Type::I32, 8), times(apply(OpKind::Xor, thread, 1), 4))));
  }
  run();
  std::erase_if(faults, [](const Fault& fault) { return fault.kind == FaultKind::UnwrittenRead; });
  EXPECT_PRED_FORMAT2(testing::IsSubstring, GetParam().fault, faults.empty() ? "" : faults[0].message);
  if (!is_sound()) return;
  EXPECT_TRUE(faults.empty());
  EXPECT_EQ(memory[1], (std::vector{5, 6, 7, 0, 1, 2, 3, 0}));
}

INSTANTIATE_TEST_SUITE_P(
    Flaws, CopyGroups,
    testing::Values(Flaw{"late", ""}, Flaw{"early", ""}, Flaw{"misaligned", "not aligned to 16"},
                    Flaw{"no_commit", "no wait for that"}, Flaw{"waits_for_too_few", "no wait for that"},
                    Flaw{"no_barrier", "no barrier"}, Flaw{"overwrites_source", "no wait for that"},
                    Flaw{"never_read", "in flight when its block exits"}));

// Thread 0 fills a ring of one slot with each row of a matrix, and thread 1 adds them up.
class Ring : public FlawedKernel {
 protected:
  static constexpr int kRows = 4;

  void build(int blocks) {
    begin(blocks, 3);
    kernel.plan.cluster_size = blocks;
    source_ = matrix(kRows, 4 * blocks);
    kernel.plan.tensor_maps = {{source_, {1, 4}}};
    out_ = global("out", blocks);
    slot_ = storage("slot", 256);
    barriers_ = storage("barriers", 16);
    in_first_thread([&] {
      machine({BarrierInit, 1}, full());
      machine({BarrierInit, blocks}, empty());
      if (!has("no_init_fence")) machine({FenceInit});
    });
    if (!has("no_first_barrier")) machine({ClusterSync});
    in_first_thread([&] { repeat(kRows, [&](OpId row) { produce(row); }); });
    when(is(thread, 1), [&] { repeat(kRows, [&](OpId row) { consume(row); }); });
    if (has("bystander")) when(is(thread, 2), [&] { machine({BarrierWait}, joined(full(), {number(0)})); });
    if (!has("no_last_barrier")) machine({ClusterSync});
    if (has("overwritten")) in_first_thread([&] { store(view(barriers_, Type::I32, 4), number(0), thread); });
  }

 private:
  Values full() { return {barriers_, number(0)}; }
  Values empty() { return {barriers_, number(8)}; }
  void wait(const Values& barrier, OpId turn) {
    machine({BarrierWait, has("block_scope") ? 0 : kernel.plan.cluster_size - 1},
            joined(barrier, {apply(OpKind::And, turn, 1)}));
  }

  void produce(OpId row) {
    if (!has("no_empty_wait")) wait(empty(), apply(OpKind::Add, row, 1));
    if (has("cp_async")) {
      machine({CopyAsync, 16}, joined(joined({slot_, number(0), number(16)}, element(source_, row)),
                                      {builder.integer(Type::I64, 0)}));
      machine({CopyArrive}, full());
      return;
    }
    machine({BarrierArrive, has("too_many_bytes") ? 32
                            : has("no_bytes")     ? 0
                                                  : 16 * kernel.plan.cluster_size},
            full());
    const int mask = kernel.plan.cluster_size == 1 ? 0 : 3;
    machine({TensorLoad, mask}, joined(joined({slot_, times(block, 128)}, full()), {row, times(block, 4)}));
  }

  void consume(OpId row) {
    if (!has("no_full_wait")) wait(full(), row);
    store(out_, block, plus(load(out_, block), load(view(slot_, Type::I32, 4), number(3))));
    if (!has("no_proxy_fence") && !has("cp_async")) machine({FenceProxy});
    for (int rank = 0; rank < kernel.plan.cluster_size && !has("no_release"); rank++) {
      machine({BarrierArriveIn}, joined(empty(), {number(rank)}));
    }
  }

  OpId source_;
  OpId out_;
  OpId slot_;
  OpId barriers_;
};

TEST_P(Ring, HandsEachSlotOn) {
  build(1);
  expect_fault(GetParam().fault);
  if (is_sound()) {
    EXPECT_EQ(memory[1], std::vector{40});
  }
}

INSTANTIATE_TEST_SUITE_P(Flaws, Ring,
                         testing::Values(Flaw{"late", ""}, Flaw{"early", ""}, Flaw{"cp_async", ""},
                                         Flaw{"no_init_fence", "no `fence_init`"},
                                         Flaw{"no_first_barrier", "no barrier since its initialisation"},
                                         Flaw{"no_empty_wait", "wrong phase"},
                                         Flaw{"no_full_wait", "no wait for that"},
                                         Flaw{"no_release", "lacks 1 of its 1 arrivals"},
                                         Flaw{"too_many_bytes", "lacks 0 of its 1 arrivals and 16 bytes"},
                                         Flaw{"no_bytes", "wrong phase"},
                                         Flaw{"no_proxy_fence", "no `fence_proxy`"},
                                         Flaw{"bystander", "could come too late"},
                                         Flaw{"overwritten", "while it holds an mbarrier"}));

class ClusterRing : public Ring {};

TEST_P(ClusterRing, MulticastsEachSlot) {
  build(2);
  expect_fault(GetParam().fault);
  if (is_sound()) {
    EXPECT_EQ(memory[1], (std::vector{64, 64}));
  }
}

INSTANTIATE_TEST_SUITE_P(Flaws, ClusterRing,
                         testing::Values(Flaw{"late", ""}, Flaw{"early", ""},
                                         Flaw{"no_first_barrier", "of block 1, which is no mbarrier"},
                                         Flaw{"block_scope", "only its block's scope"},
                                         Flaw{"no_last_barrier", "which has exited"},
                                         Flaw{"no_proxy_fence", "no `fence_proxy`"}));

TEST_F(MachineKernel, ABlockMayNotExitBeforeAPeersArrival) {
  begin(2, 1);
  kernel.plan.cluster_size = 2;
  const Values barrier = {storage("barrier", 8), number(0)};
  machine({BarrierInit, 1}, barrier);
  machine({FenceInit});
  machine({ClusterSync});
  when(is(block, 0), [&] { machine({BarrierArriveIn}, joined(barrier, {number(1)})); });
  expect_fault("after that block exits");
}

class BoxCopy : public FlawedKernel {};

// A box that hangs over the matrix comes in swizzled, and goes out to another place.
TEST_P(BoxCopy, FillsClipsAndSwizzles) {
  begin(1, 1);
  const OpId from = matrix(has("empty") ? 0 : 7, has("odd_pitch") ? 7 : 8);
  const OpId to = matrix(8, 8);
  kernel.plan.tensor_maps = {{from, {8, 8}, 32}, {to, {8, 8}, 32}};
  const OpId stage = storage("stage", 512);
  const Values box = {stage, number(has("misaligned") ? 128 : 0)};
  const Values barrier = {storage("barrier", 8), number(0)};
  machine({BarrierInit, 1}, barrier);
  machine({FenceInit});
  machine({BarrierArrive, 256}, barrier);
  machine({TensorLoad}, joined(joined(box, barrier), {number(-1), number(has("odd_column") ? 2 : 0)}));
  machine({BarrierWait}, joined(barrier, {number(0)}));
  const OpId words = view(stage, Type::I32, 64);
  save(global("out", 2), {load(words, number(8)), load(words, number(32))});
  store(words, number(0), number(-1));
  if (!has("no_proxy_fence")) machine({FenceProxy});
  machine({.instruction = TensorStore, .map = 1}, joined(box, {number(has("negative") ? -1 : 5), number(4)}));
  if (!has("no_commit")) machine({TensorCommit});
  if (!has("no_wait")) machine({has("reads_back") ? TensorWait : TensorWaitRead});
  if (!has("no_wait")) store(words, number(0), number(-2));
  if (has("reads_back") || has("reads_back_too_soon"))
    machine({LoadWide, 1}, joined(element(to, number(5)), {builder.integer(Type::I64, 4)}));
  expect_fault(GetParam().fault);
  if (!is_sound()) return;
  EXPECT_EQ(memory[2], (std::vector{1, 29}));
  EXPECT_EQ(std::vector(memory[1].begin() + 43, memory[1].begin() + 57),
            (std::vector{44, -1, 0, 0, 0, 49, 50, 51, 52, 1, 2, 3, 4, 57}));
}

INSTANTIATE_TEST_SUITE_P(
    Flaws, BoxCopy,
    testing::Values(Flaw{"late", ""}, Flaw{"early", ""}, Flaw{"reads_back", ""}, Flaw{"empty", "an extent"},
                    Flaw{"odd_pitch", "a stride"}, Flaw{"misaligned", "not aligned to 256"},
                    Flaw{"odd_column", "column 2"}, Flaw{"negative", "negative coordinate"},
                    Flaw{"no_proxy_fence", "no `fence_proxy`"}, Flaw{"no_commit", "no wait for that"},
                    Flaw{"no_wait", "in flight when its block exits"},
                    Flaw{"reads_back_too_soon", "no wait for that"}));

TEST_F(MachineKernel, ABarrierDoesNotPublishAStoreThatHasOnlyReadItsSource) {
  begin(2, 1);
  kernel.plan.cluster_size = 2;
  const OpId to = matrix(1, 4);
  kernel.plan.tensor_maps = {{to, {1, 4}}};
  const OpId stage = storage("stage", 16);
  when(is(block, 0), [&] {
    machine({StoreWide, 4}, joined(element(view(stage, Type::I32, 4), thread), Values(4, thread)));
    machine({FenceProxy});
    machine({TensorStore}, {stage, thread, thread, thread});
    machine({TensorCommit});
    machine({TensorWaitRead});
  });
  machine({ClusterSync});
  when(is(block, 1),
       [&] { machine({LoadWide, 4}, joined(element(to, thread), {builder.integer(Type::I64, 0)})); });
  EXPECT_EQ(run(), Kinds{FaultKind::Race});
}

TEST_F(MachineKernel, AGroupThatIsApartNamesTheWaitOfItsSleeper) {
  begin(1, 4);
  const Values barrier = {storage("barrier", 8), number(0)};
  in_first_thread([&] { machine({BarrierInit, 1}, barrier); });
  sync();
  const Span wait{FileId{0}, 7, 9};
  invoke(ir::Unit::Thread, 2, [&] {
    in_first_thread([&] {
      const Values operands = joined(barrier, {number(0)});
      kernel[builder.add(OpKind::Machine, Type::Void, operands, ir::MachineInfo{BarrierWait})].span = wait;
    });
    // No sleeper explains why the second group is apart.
    when(apply(OpKind::Ne, thread, 2), [&] { sync(); });
  });
  expect_fault("thread 1 does, and thread 0 waits elsewhere");
  EXPECT_EQ(faults.at(0).notes.at(0).span, wait);
}

class NamedBarrier : public FlawedKernel {};

TEST_P(NamedBarrier, OrdersThoseWhoWaitAfterThoseWhoArrive) {
  begin(1, 64);
  kernel.plan.reserved_barriers = has("unreserved") ? 0 : 1;
  const OpId array = shared("s", 64);
  when(apply(OpKind::Lt, thread, 32), [&] {
    store(array, thread, thread);
    if (!has("no_arrival")) machine({NamedArrive, 64}, {number(15)});
    if (has("arrives_twice")) machine({NamedArrive, 64}, {number(15)});
  });
  when(apply(OpKind::Lt, apply(OpKind::Xor, thread, 32), 32), [&] {
    machine({has("does_not_wait") ? NamedArrive : NamedSync, 64}, {number(15)});
    load(array, apply(OpKind::Sub, thread, 32));
  });
  expect_fault(GetParam().fault);
}

INSTANTIATE_TEST_SUITE_P(Flaws, NamedBarrier,
                         testing::Values(Flaw{"none", ""}, Flaw{"unreserved", "does not reserve"},
                                         Flaw{"no_arrival", "32 of its 64"},
                                         Flaw{"arrives_twice", "again before"},
                                         Flaw{"does_not_wait", "no barrier between"}));

class RegisterPool : public FlawedKernel {};

TEST_P(RegisterPool, LendsOnlyWhatItHas) {
  begin(1, 256);
  kernel.plan.max_registers = 128;
  const auto move = [&](int first, int count) {
    when(is(apply(OpKind::Div, thread, 128), first), [&] { machine({RaiseRegisters, count}); });
    when(is(apply(OpKind::Div, thread, 128), 1 - first),
         [&] { machine({LowerRegisters, count == 128 ? 128 : 40}); });
  };
  move(0, has("too_many") ? 224 : has("raises_downward") ? 120 : 216);
  if (!has("no_barrier")) sync();
  move(1, 128);
  expect_fault(GetParam().fault);
}

INSTANTIATE_TEST_SUITE_P(Flaws, RegisterPool,
                         testing::Values(Flaw{"none", ""},
                                         Flaw{"too_many", "96 more registers a thread, where 88 are free"},
                                         Flaw{"raises_downward", "from 128 registers to 120"},
                                         Flaw{"no_barrier", "no barrier of the warpgroup"}));

}  // namespace
}  // namespace safecuda::emulator
