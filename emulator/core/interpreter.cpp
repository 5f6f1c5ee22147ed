#include "emulator/core/interpreter.h"

#include <algorithm>

#include "emulator/core/printf.h"
#include "emulator/core/trace.h"

namespace safecuda::emulator {
namespace {

using ir::Bits;

// A thread gives way after so many iterations, or after a few polls.
constexpr int kPatience = 1 << 16;
constexpr int kPatiencePerPoll = kPatience / 8;

constexpr int64_t kStepsPerProgress = 1024;

}  // namespace

Interpreter::Interpreter(const ir::Function& kernel, const Program& program, const Launch& launch,
                         const Settings& settings, Memory& memory, Collectives& collectives, Machine& machine,
                         FaultLog& faults)
    : kernel_(kernel),
      program_(program),
      launch_(launch),
      settings_(settings),
      memory_(memory),
      collectives_(collectives),
      machine_(machine),
      faults_(faults),
      facts_(kernel, program, faults),
      tiles_(kernel, program, memory, faults,
             [this](Block& block, Thread& thread) { run_to_stop(block, thread); }),
      rings_(program, memory, collectives, faults) {}

void Interpreter::count_step() {
  if (++steps_ > settings_.step_limit) throw StepLimitReached(faults_.all());
  if (steps_ % kStepsPerProgress == 0 && settings_.progress) settings_.progress(finished_blocks_);
}

void Interpreter::start(Thread& thread, uint32_t position) {
  count_step();
  thread.position = position;
  thread.patience = kPatience;
}

Bits Interpreter::access(Block& block, Thread& thread, const Instruction& instruction) {
  const int64_t changes = memory_.changes();
  const Bits old = memory_.access(block, thread, instruction.index);
  if (instruction.op->kind == ir::OpKind::Atomic && instruction.depth > 0 && memory_.changes() == changes) {
    thread.patience -= kPatiencePerPoll;
    poll_ = {instruction.op, block.id, thread.id};
  }
  return old;
}

void Interpreter::run_to_stop(Block& block, Thread& thread) {
  while (resume(block, thread) == Pause::GivesWay) continue;
}

void Interpreter::join_group(Block& block, const Thread& thread, const Instruction& instruction) {
  const GroupCode& code = program_.group_codes[instruction.index];
  const Members members{static_cast<int64_t>(thread.registers[code.first_thread]), code.threads};
  if (!Collectives::meet(block, thread, instruction, members)) return;
  if (code.ring) return rings_.perform(block, members, instruction);
  tiles_.perform(block, members, instruction);
  Collectives::wake(block, members);
}

bool Interpreter::step_counter(const Block& block, Thread& thread, const Instruction& instruction) {
  const ir::Op& loop = *instruction.op;
  const ir::Wide step = ir::integer_value({kernel_[loop.operands[2]].type, thread.registers[instruction.a]});
  if (step <= 0 && loop.exact) {
    faults_.add(FaultKind::FalseFact, loop, block, thread,
                [] { return "the loop's step was proved positive, but is not"; });
  }
  Bits& counter = thread.registers[instruction.result];
  const ir::Wide next =
      ir::integer_value({loop.type, counter}) + (loop.info<ir::LoopInfo>().down ? -step : step);
  const ir::Scalar wrapped = ir::integer_scalar(loop.type, next);
  counter = wrapped.bits;
  return step <= 0 || ir::integer_value(wrapped) == next;
}

void Interpreter::print(const Thread& thread, const Instruction& instruction) const {
  if (!settings_.print) return;
  const ir::Op& op = *instruction.op;
  std::vector<ir::Scalar> values;
  for (const Register value : program_.register_lists[instruction.index]) {
    values.push_back({kernel_[op.operands[values.size()]].type, thread.registers[value]});
  }
  settings_.print(format_printf(op.info<ir::PrintfInfo>().format, values));
}

void Interpreter::trace(const Block& block, const Thread& thread, const Instruction& instruction) const {
  const Traced traced = settings_.traced.value_or(Traced{});
  if (block.id != traced.block ||
      thread.id != traced.thread.value_or(speaker_of(program_, thread, instruction)))
    return;
  const std::string step = describe_step(kernel_, program_, thread, instruction);
  if (!step.empty()) settings_.trace(instruction.op->span, thread.id, step);
}

void Interpreter::end_block(const Block& block) {
  rings_.end_block(block);
  finished_blocks_++;
  if (settings_.progress) settings_.progress(finished_blocks_);
}

Pause Interpreter::resume(Block& block, Thread& thread) {
  Bits* const r = thread.registers.data();
  const Instruction* const code = program_.code.data();
  const Instruction* next = code + thread.position;
  const auto save_position = [&] { thread.position = static_cast<uint32_t>(next - code); };
  while (true) {
    const Instruction& now = *next++;
    switch (now.opcode) {
      case Opcode::Evaluate: r[now.result] = now.evaluator(r[now.a], r[now.b], r[now.c]); break;
      case Opcode::Copy: r[now.result] = r[now.a]; break;
      case Opcode::Param: {
        const auto& [parameter, field] = now.op->info<ir::ParamRef>();
        r[now.result] = launch_.arguments.at(parameter).fields.at(field);
        break;
      }
      case Opcode::AddScaled: r[now.result] = r[now.a] + r[now.b] * r[now.c]; break;
      case Opcode::ClearLocal: std::fill_n(thread.local.data() + r[now.a], r[now.b], std::byte{}); break;
      case Opcode::NameShared:
        r[now.result] = mix(thread.occasion(now), block.id / kernel_.plan.cluster_size);
        break;
      case Opcode::Access: r[now.result] = access(block, thread, now); break;
      case Opcode::Jump: next = code + now.index; break;
      case Opcode::JumpUnless:
        if (r[now.a] == 0) next = code + now.index;
        break;
      case Opcode::EnterLoop: thread.iterations[now.depth] = mix(thread.iterations[now.depth - 1], 0); break;
      case Opcode::TestCounter:
        if (now.evaluator(r[now.b], r[now.c], 0) == 0) next = code + now.index;
        break;
      case Opcode::StepCounter:
        if (!step_counter(block, thread, now)) break;
        [[fallthrough]];
      case Opcode::Repeat:
        count_step();
        thread.iterations[now.depth]++;
        next = code + now.index;
        if (--thread.patience > 0) break;
        thread.patience = kPatience;
        save_position();
        return Pause::GivesWay;
      case Opcode::Invoke: collectives_.count_invoke(block, thread, now); break;
      case Opcode::Barrier:
      case Opcode::Exchange:
        save_position();
        collectives_.arrive(block, thread, now);
        return Pause::Waits;
      case Opcode::CopyTile: thread.tiles[now.result] = thread.tiles[now.a]; break;
      case Opcode::Together:
        save_position();
        join_group(block, thread, now);
        return Pause::Waits;
      case Opcode::Machine:
        save_position();
        if (!machine_.execute(block, thread, now)) return Pause::Waits;
        break;
      case Opcode::Settle: machine_.settle(block, thread, now); break;
      case Opcode::Check:
        if (r[now.a] == 0) facts_.report_failed_check(block, thread, now);
        break;
      case Opcode::Uniform: facts_.test_uniform(block, thread, now); break;
      case Opcode::Relayed: facts_.test_relayed(block, thread, now); break;
      case Opcode::Exact: facts_.test_exact(block, thread, now); break;
      case Opcode::InRange: facts_.test_range(block, thread, now); break;
      case Opcode::Printf: print(thread, now); break;
      case Opcode::Trace: trace(block, thread, now); break;
      case Opcode::Stop: save_position(); return Pause::Finished;
    }
  }
}

}  // namespace safecuda::emulator
