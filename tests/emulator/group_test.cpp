// Tiles and pipelines as they are before lowering. tests/python compares each tile operation with NumPy.
#include <gmock/gmock.h>

#include <numeric>

#include "tests/emulator/kernel.h"

namespace safecuda::emulator {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

class Tiled : public Kernel {
 protected:
  OpId box(OpId array, OpId origin, int size) {
    const OpId extent = kernel[array].operands[1];
    return builder.shaped(OpKind::Box, Type::Void, {size},
                          {array, builder.boolean(true), builder.convert(origin, Type::I64),
                           builder.integer(Type::I64, 0), extent});
  }
  OpId load_tile(OpId array, OpId origin, int size) {
    return builder.shaped(OpKind::LoadTile, Type::I32, {size}, {box(array, origin, size), number(-1)},
                          ir::AccessInfo{});
  }
  void store_tile(OpId array, OpId origin, OpId tile) {
    const OpId flat = reshape(tile, {ir::element_count(kernel[tile].shape)});
    builder.add(OpKind::StoreTile, Type::Void, {box(array, origin, kernel[flat].shape[0]), flat},
                ir::AccessInfo{});
  }
  OpId reshape(OpId tile, const ir::Shape& shape) {
    return builder.shaped(OpKind::Reshape, Type::I32, shape, {tile});
  }
  OpId yielding(OpId op, const std::function<OpId()>& value) {
    builder.within(op, 0, [&] { builder.add(OpKind::Yield, Type::Void, {value()}); });
    return op;
  }
  OpId element(int index) { return builder.add(OpKind::Element, Type::I32, {}, ir::Index{index}); }
  OpId counting(const std::string& name, int size) {
    const OpId array = global(name, size);
    std::iota(memory.back().begin(), memory.back().end(), 1);
    return array;
  }
};

TEST_F(Tiled, ClipsAtBothEnds) {
  begin(1, 32);
  const OpId a = counting("a", 3);
  store_tile(global("b", 5), number(0), load_tile(a, number(-1), 7));
  EXPECT_EQ(run(), Kinds{});
  EXPECT_THAT(memory[1], ElementsAre(-1, 1, 2, 3, -1));
}

TEST_F(Tiled, ReducesNeighboursFirstAndInOrder) {
  begin(1, 4);
  const OpId tile = load_tile(counting("a", 5), number(0), 5);
  const OpId total = yielding(builder.add(OpKind::Reduce, Type::I32, {tile}, ir::FoldInfo{}), [&] {
    return builder.binary(OpKind::Add, apply(OpKind::Mul, element(0), 10), element(1));
  });
  store(global("b", 4), thread, total);
  EXPECT_EQ(run(), Kinds{});
  EXPECT_THAT(memory[1], testing::Each((12 * 10 + 34) * 10 + 5));
}

TEST_F(Tiled, MultipliesMatrices) {
  begin(1, 32);
  const OpId a = counting("a", 6);
  const OpId six = load_tile(a, number(0), 6);
  const OpId start = reshape(load_tile(a, number(0), 4), {2, 2});
  store_tile(global("b", 4), number(0),
             builder.shaped(OpKind::Mma, Type::I32, {2, 2},
                            {reshape(six, {2, 3}), reshape(six, {3, 2}), start}, ir::MmaInfo{}));
  EXPECT_EQ(run(), Kinds{});
  EXPECT_THAT(memory[1], ElementsAre(23, 30, 52, 68));
}

TEST_F(Tiled, EachGroupHasItsOwn) {
  begin(1, 6);
  const OpId b = global("b", 6);
  invoke(ir::Unit::Thread, 3, [&] {
    const ir::Layout layout{{}, {{3, 0, 1}}};
    store_tile(b, apply(OpKind::Mul, apply(OpKind::Div, thread, 3), 3),
               builder.shaped(OpKind::Join, Type::I32, {3}, {apply(OpKind::Mul, thread, 2)}, layout));
  });
  EXPECT_EQ(run(), Kinds{});
  EXPECT_THAT(memory[0], ElementsAre(0, 2, 4, 6, 8, 10));
}

TEST_F(Tiled, AllThreadsMustReachAnOperation) {
  begin(1, 8);
  const OpId a = global("a", 8);
  when(apply(OpKind::Lt, thread, 5), [&] { load_tile(a, number(0), 8); });
  EXPECT_EQ(run(), Kinds{FaultKind::Divergence});
}

TEST_F(Tiled, CoordinatesMustBeUniform) {
  begin(1, 8);
  load_tile(global("a", 8), thread, 8);
  EXPECT_EQ(run(), Kinds{FaultKind::FalseFact});
}

TEST_F(Tiled, CapturesMustBeUniform) {
  begin(1, 8);
  yielding(builder.shaped(OpKind::Map, Type::I32, {4}), [&] { return apply(OpKind::Add, thread, 1); });
  EXPECT_EQ(run(), Kinds{FaultKind::FalseFact});
}

TEST_F(Tiled, FindsAnUnwrittenElement) {
  begin(1, 8);
  const OpId s = shared("s", 9);
  store(s, thread, thread);
  sync();
  load_tile(s, number(0), 9);
  EXPECT_EQ(run(), Kinds{FaultKind::UnwrittenRead});
}

// The parameter is the size of the barrier's group, within a tile's group of four.
class Ordered : public Tiled, public testing::WithParamInterface<int> {
 protected:
  void expect_race_without_full_barrier(const std::function<void(OpId, OpId)>& first,
                                        const std::function<void(OpId, OpId)>& second) {
    begin(1, 8);
    const OpId b = global("b", 8);
    invoke(ir::Unit::Thread, 4, [&] {
      const OpId origin = apply(OpKind::Mul, apply(OpKind::Div, thread, 4), 4);
      first(b, origin);
      invoke(ir::Unit::Thread, GetParam(), [&] { sync(); });
      second(b, origin);
    });
    EXPECT_EQ(run(), GetParam() == 4 ? Kinds{} : Kinds{FaultKind::Race});
  }

  std::function<void(OpId, OpId)> tile_writes = [this](OpId b, OpId origin) {
    store_tile(b, origin, yielding(builder.shaped(OpKind::Map, Type::I32, {4}), [&] { return number(1); }));
  };
  std::function<void(OpId, OpId)> tile_reads = [this](OpId b, OpId origin) { load_tile(b, origin, 4); };
  std::function<void(OpId, OpId)> thread_writes = [this](OpId b, OpId) { store(b, thread, thread); };
};

TEST_P(Ordered, TileAfterTile) { expect_race_without_full_barrier(tile_writes, tile_reads); }
TEST_P(Ordered, ThreadAfterTile) { expect_race_without_full_barrier(tile_reads, thread_writes); }
TEST_P(Ordered, TileAfterThread) { expect_race_without_full_barrier(thread_writes, tile_reads); }
INSTANTIATE_TEST_SUITE_P(Barrier, Ordered, testing::Values(1, 2, 4));

// Threads 0 to 3 produce, and the other eight are two consumers.
class Piped : public Tiled {
 protected:
  void declare(int blocks, int depth) {
    begin(blocks, 12);
    kernel.plan.cluster_size = blocks;
    kernel.plan.shared_bytes = int64_t{16} * depth;
    lane = apply(OpKind::Rem, thread, 4);
    const OpId storage =
        builder.add(OpKind::Shared, Type::Void, {}, ir::StorageInfo{"pipe", kernel.plan.shared_bytes});
    pipe = builder.add(OpKind::Pipeline, Type::Void, {storage}, ir::PipelineInfo{"pipe", depth, 16, blocks});
  }
  void as_group(int first, const Body& body) {
    const ir::InvokeInfo info{.size = 4, .offset = first, .period = 12};
    const OpId member = is(apply(OpKind::Div, thread, 4), first / 4);
    builder.within(
        builder.add(OpKind::Invoke, Type::Void, {member, number(first), number(4), number(0)}, info), 0,
        body);
  }
  void hold(OpKind kind, const std::function<void(OpId)>& body) {
    const ir::Attribute info = kind == OpKind::Consume ? ir::Attribute{ir::ConsumeInfo{}} : ir::None{};
    builder.within(builder.add(kind, Type::Void, {pipe}, info), 0,
                   [&] { body(array(builder.add(OpKind::Slot, Type::Void, {pipe}), "slot", 4)); });
  }
  void produce(int items, const std::function<void(OpId, OpId)>& body) {
    as_group(
        0, [&] { repeat(items, [&](OpId n) { hold(OpKind::Produce, [&](OpId slot) { body(slot, n); }); }); });
  }
  void consume(int first, int items, const std::function<void(OpId, OpId)>& body) {
    as_group(first, [&] {
      repeat(items, [&](OpId n) { hold(OpKind::Consume, [&](OpId slot) { body(slot, n); }); });
    });
  }

  OpId pipe;
  OpId lane;
  std::function<void(OpId, OpId)> fill = [this](OpId slot, OpId n) { store(slot, lane, n); };
  std::function<void(OpId, OpId)> read = [this](OpId slot, OpId) { load(slot, apply(OpKind::Xor, lane, 1)); };
};

TEST_F(Piped, EveryConsumerOfAClusterSeesEverySlot) {
  declare(2, 2);
  const OpId a = counting("a", 18);
  const OpId b = global("b", 24);
  produce(5, [&](OpId slot, OpId n) {
    builder.add(OpKind::Copy, Type::Void, {box(slot, number(0), 4), box(a, apply(OpKind::Mul, n, 4), 4)},
                ir::CopyInfo{});
  });
  for (const int first : {4, 8}) {
    consume(first, 5, [&](OpId slot, OpId) { atomic(ir::AtomicKind::Add, b, rank(), {load(slot, lane)}); });
  }
  EXPECT_EQ(run(), Kinds{});
  EXPECT_THAT(std::span(memory[1]).last(8), ElementsAre(45, 50, 36, 40, 45, 50, 36, 40));
}

TEST_F(Piped, SaysWhoWaitsForWhat) {
  declare(1, 2);
  produce(7, fill);
  consume(4, 7, read);
  consume(8, 3, read);
  sync();
  ASSERT_EQ(run(), Kinds{FaultKind::Deadlock});
  const std::string text = faults[0].message + faults[0].notes.at(0).message;
  EXPECT_THAT(text, HasSubstr("`produce` number 6 (the ring holds 2, and thread 8 has consumed 3)"));
  EXPECT_THAT(text, HasSubstr("`consume` number 6 (thread 0 has produced 5)"));
}

TEST_F(Piped, MustBeDrained) {
  declare(1, 2);
  produce(3, fill);
  consume(4, 2, read);
  EXPECT_EQ(run(), Kinds{FaultKind::Deadlock});
}

TEST_F(Piped, RingsOfAClusterAdvanceTogether) {
  declare(2, 2);
  when(is(block, 0), [&] {
    produce(1, fill);
    consume(4, 1, read);
  });
  ASSERT_EQ(run(), Kinds{FaultKind::Deadlock});
  EXPECT_THAT(faults[0].message, HasSubstr("thread 0 of block 1 has produced 0"));
}

TEST_F(Piped, ASlotComesBackUnwritten) {
  declare(1, 1);
  produce(2, [&](OpId slot, OpId n) { when(is(n, 0), [&] { fill(slot, n); }); });
  consume(4, 2, read);
  EXPECT_EQ(run(), Kinds{FaultKind::UnwrittenRead});
}

TEST_F(Piped, OrdersNothingButItsSlots) {
  declare(1, 1);
  const OpId b = global("b", 4);
  produce(1, [&](OpId, OpId n) { fill(b, n); });
  consume(4, 1, [&](OpId, OpId n) { read(b, n); });
  EXPECT_EQ(run(), Kinds{FaultKind::Race});
}

TEST_F(Piped, ProducersRaceWithinABody) {
  declare(1, 1);
  produce(1, [&](OpId slot, OpId n) {
    fill(slot, n);
    read(slot, n);
  });
  consume(4, 1, read);
  EXPECT_THAT(run(), testing::Contains(FaultKind::Race));
}

TEST_F(Piped, AConsumerMayNotWrite) {
  kernel.stage = ir::Stage::Tiles;  // Before that, the verifier refuses it.
  declare(1, 1);
  produce(1, fill);
  consume(4, 1, fill);
  EXPECT_EQ(run(), Kinds{FaultKind::Race});
}

TEST_F(Piped, DivergenceIsBlamedBeforeTheWaitThatItCauses) {
  declare(1, 1);
  produce(3, fill);
  consume(4, 3, [&](OpId, OpId) { when(is(lane, 0), [&] { sync(); }); });
  EXPECT_EQ(run(), Kinds{FaultKind::Divergence});
}

}  // namespace
}  // namespace safecuda::emulator
