#include "emulator/core/facts.h"

#include <fmt/format.h>

namespace safecuda::emulator {
namespace {

using ir::Bits;

constexpr size_t kMaxRememberedValues = size_t{1} << 20;

// The value that the first thread to bring this key had.
Bits first_value(std::unordered_map<uint64_t, Bits>& values, uint64_t key, Bits value) {
  if (values.size() == kMaxRememberedValues) values.clear();
  return values.try_emplace(key, value).first->second;
}

}  // namespace

void report_failed_check(Run& run, const Thread& thread, const Instruction& instruction) {
  const ir::Op& op = *instruction.op;
  const auto* const check = std::get_if<ir::CheckInfo>(&op.attribute);
  const FaultKind kind = check == nullptr ? FaultKind::FalseFact
                         : check->proved  ? FaultKind::OutOfBounds
                                          : FaultKind::FailedCheck;
  run.faults.add(kind, op, thread, [&] {
    return ir::message_of(run.kernel, op, [&](ir::OpId value) { return run.scalar(thread, value).bits; });
  });
}

void test_exact(Run& run, const Thread& thread, const Instruction& instruction) {
  const ir::Op& op = *instruction.op;
  const auto type = static_cast<ir::Type>(instruction.index);
  const Bits left = thread.registers[instruction.a];
  const Bits right = thread.registers[instruction.b];
  if (ir::is_exact({op.kind, op.type, type}, left, right)) return;
  run.faults.add(FaultKind::FalseFact, op, thread, [&] {
    return fmt::format("`{}` was proved exact in {}, but is not on {}{}", ir::traits_of(op.kind).name,
                       ir::name_of(op.type), ir::to_string({type, left}),
                       op.operands.size() > 1 ? " and " + ir::to_string({type, right}) : "");
  });
}

void test_range(Run& run, const Thread& thread, const Instruction& instruction) {
  const ir::Op& op = *instruction.op;
  const ir::Wide value = ir::integer_value({op.type, thread.registers[instruction.a]});
  if (value >= op.range->low && value <= op.range->high) return;
  run.faults.add(FaultKind::FalseFact, op, thread, [&] {
    return fmt::format("`{}` was proved to give {} to {}, but gives {}", ir::traits_of(op.kind).name,
                       op.range->low, op.range->high, value);
  });
}

void test_uniform(Run& run, Block& block, const Thread& thread, const Instruction& instruction) {
  const ir::Op& op = *instruction.op;
  const auto& info = op.info<ir::UniformInfo>();
  if (info.level == ir::Level{ir::Unit::Thread, 1}) return;
  const bool within_block = info.level <= ir::Level{ir::Unit::Block, 1};
  const Bits value = thread.registers[instruction.a];
  const Bits first = first_value(within_block ? block.uniform_values : run.uniform_values,
                                 mix(thread.occasion(instruction), thread.registers[instruction.b]), value);
  if (first == value) return;
  run.faults.add(FaultKind::FalseFact, op, thread, [&] {
    const ir::Type type = run.kernel[uniform_parts(op).value].type;
    return fmt::format("{} must be uniform, but is both {} and {} in one group", info.what,
                       ir::to_string({type, first}), ir::to_string({type, value}));
  });
}

// All that name one thread must agree, and so must that thread's original.
void test_relayed(Run& run, Block& block, const Thread& thread, const Instruction& instruction) {
  const Occasion occasion = thread.occasion(instruction);
  const auto agrees = [&](Bits source, Bits value) {
    return first_value(block.uniform_values, mix(occasion, source), value) == value;
  };
  if (agrees(thread.registers[instruction.c], thread.registers[instruction.a]) &&
      agrees(thread.id, thread.registers[instruction.b])) {
    return;
  }
  run.faults.add(FaultKind::FalseFact, *instruction.op, thread,
                 [] { return "a broadcast gives a value that its thread does not hold"; });
}

}  // namespace safecuda::emulator
