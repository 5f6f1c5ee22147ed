// Builds small kernels straight in the ir, so that the CPU device is tested without the compiler.
#pragma once

#include <gtest/gtest.h>

#include <deque>

#include "emulator/emulator.h"
#include "ir/build/builder.h"
#include "ir/nvidia/machine_rules.h"
#include "ir/verify/verifier.h"

namespace safecuda::emulator {

using ir::OpId;
using ir::OpKind;
using ir::Type;
using Kinds = std::vector<FaultKind>;
using Body = std::function<void()>;

class Kernel : public testing::Test {
 protected:
  void begin(int blocks, int threads) {
    launch.grid = {blocks, 1, 1};
    kernel.plan.threads = threads;
    builder.within(kernel.setup, [&] { kernel.block_size = number(threads); });
    thread = builder.add(OpKind::ThreadId, Type::I32);
    block = builder.add(OpKind::BlockId, Type::I32);
  }

  OpId number(int value) { return builder.integer(Type::I32, value); }
  OpId apply(OpKind kind, OpId left, int right) { return builder.binary(kind, left, number(right)); }
  OpId is(OpId value, int wanted) { return apply(OpKind::Eq, value, wanted); }
  OpId rank() { return builder.binary(OpKind::Add, apply(OpKind::Mul, block, kernel.plan.threads), thread); }

  // Arrays of `int`.
  OpId global(const std::string& name, int size) {
    OpId extent;
    builder.within(kernel.setup, [&] { extent = builder.integer(Type::I64, size); });
    const int index = static_cast<int>(memory.size());
    kernel.plan.parameters.push_back({.name = name, .extents = {{extent, ""}}, .writable = true});
    launch.arguments.push_back({.data = memory.emplace_back(size).data(), .bytes = int64_t{4} * size});
    return array(builder.add(OpKind::Buffer, Type::Void, {}, ir::ParamRef{index}), name, size);
  }
  // Every shared array starts at the same byte.
  OpId shared(const std::string& name, int size) {
    const ir::StorageInfo storage{name, int64_t{4} * size};
    kernel.plan.shared_bytes = std::max(kernel.plan.shared_bytes, storage.bytes);
    return array(builder.add(OpKind::Shared, Type::Void, {}, storage), name, size);
  }
  OpId array(OpId storage, const std::string& name, int size) {
    return builder.add(OpKind::Array, Type::Void,
                       {storage, builder.integer(Type::I64, size), builder.integer(Type::I64, 4)},
                       ir::ArrayInfo{name, Type::I32, 1});
  }

  OpId load(OpId array, OpId index) { return access(OpKind::Load, array, index, {}); }
  OpId store(OpId array, OpId index, OpId value) { return access(OpKind::Store, array, index, {value}); }
  OpId atomic(ir::AtomicKind kind, OpId array, OpId index, const std::vector<OpId>& values = {}) {
    return access(OpKind::Atomic, array, index, values, {.atomic = kind});
  }

  void sync(ir::BarrierReach reach = ir::BarrierReach::Group) {
    builder.add(OpKind::Barrier, Type::Void, {}, ir::BarrierInfo{reach});
  }
  void when(OpId condition, const Body& body) {
    builder.within(builder.add(OpKind::If, Type::Void, {condition}), 0, body);
  }
  void repeat(int times, const std::function<void(OpId)>& body) {
    const OpId loop =
        builder.add(OpKind::For, Type::I32, {number(0), number(times), number(1)}, ir::LoopInfo{});
    builder.within(loop, 0, [&] { body(loop); });
  }
  void spin_until_set(OpId array, OpId index) {
    const OpId loop = builder.add(OpKind::Loop, Type::Void, {}, ir::LoopInfo{});
    builder.within(loop, 0, [&] {
      when(apply(OpKind::Ne, atomic(ir::AtomicKind::Load, array, index), 0),
           [&] { builder.add(OpKind::Exit, Type::Void, {}, ir::ExitInfo{loop}); });
    });
  }
  OpId invoke(ir::Unit unit, int size, const Body& body) {
    const OpId id = apply(OpKind::Div, unit == ir::Unit::Thread ? thread : block, size);
    const OpId op = builder.add(OpKind::Invoke, Type::Void,
                                {builder.boolean(true), apply(OpKind::Mul, id, size), number(size), id},
                                ir::InvokeInfo{.unit = unit, .size = size, .period = size});
    builder.within(op, 0, body);
    return op;
  }

  Kinds run() {
    ir::verify(kernel);
    ir::verify_instructions(kernel);
    faults = emulator::run(kernel, launch, settings);
    Kinds kinds;
    for (const Fault& fault : faults) kinds.push_back(fault.kind);
    return kinds;
  }

  ir::Function kernel{.stage = ir::Stage::Checked};
  ir::Builder builder{kernel, kernel.body};
  ir::Launch launch;
  Settings settings{.step_limit = 10'000'000};
  std::deque<std::vector<int>> memory;
  std::vector<Fault> faults;
  OpId thread;
  OpId block;

 private:
  OpId access(OpKind kind, OpId array, OpId index, const std::vector<OpId>& values,
              ir::AccessInfo info = {}) {
    std::vector<OpId> operands = {array, builder.boolean(true), builder.convert(index, Type::I64)};
    operands.insert(operands.end(), values.begin(), values.end());
    return builder.add(kind, kind == OpKind::Store ? Type::Void : Type::I32, operands, info);
  }
};

}  // namespace safecuda::emulator
