#include "emulator/core/interpreter.h"

#include <algorithm>

#include "emulator/core/facts.h"
#include "emulator/core/tiles.h"
#include "emulator/core/trace.h"
#include "emulator/values/scalars.h"

namespace safecuda::emulator {
namespace {

using ir::Bits;

// A thread gives way after so many iterations, or after a few polls.
constexpr int kPatience = 1 << 16;
constexpr int kPatiencePerPoll = kPatience / 8;

constexpr int64_t kStepsPerProgress = 1024;

}  // namespace

void Interpreter::count_step() {
  if (++steps_ > run_.settings.step_limit) throw StepLimitReached(run_.faults.all());
  if (steps_ % kStepsPerProgress == 0 && run_.settings.progress) run_.settings.progress(finished_blocks_);
}

void Interpreter::start(Thread& thread, uint32_t position) {
  count_step();
  thread.position = position;
  thread.patience = kPatience;
}

Bits Interpreter::access(Block& block, Thread& thread, const Instruction& instruction) {
  const int64_t changes = run_.memory.changes();
  const Bits old = run_.memory.access(block, thread, instruction.index);
  if (instruction.depth > 0 && run_.bytecode.sites[instruction.index].combine != nullptr &&
      run_.memory.changes() == changes) {
    thread.patience -= kPatiencePerPoll;
    poll_ = {instruction.op, block.id, thread.id};
  }
  return old;
}

void Interpreter::join_group(Block& block, const Thread& thread, const Instruction& instruction) {
  const GroupCode& code = run_.bytecode.group_codes[instruction.index];
  const Members members{static_cast<int64_t>(thread.registers[code.first_thread]), code.threads};
  if (!Collectives::meet(block, thread, instruction, members)) return;
  if (instruction.opcode == Opcode::Arrive) {
    latches_.arrive(block, members, instruction);
    return Collectives::wake(block, members);
  }
  if (!code.action) return rings_.perform(block, members, instruction);
  TileStep(run_, block, members, instruction, [&](Thread& lent) {
    while (resume(block, lent) == Pause::GivesWay) continue;
  }).perform();
  Collectives::wake(block, members);
}

bool Interpreter::step_counter(Thread& thread, const Instruction& instruction) {
  const ir::CountedLoop& loop = run_.bytecode.loops[instruction.b];
  const ir::Wide step = ir::integer_value({run_.kernel[loop.step].type, thread.registers[instruction.a]});
  if (step <= 0 && instruction.op->exact) {
    run_.faults.add(FaultKind::FalseFact, *instruction.op, thread,
                    [] { return "the loop's step was proved positive, but is not"; });
  }
  Bits& counter = thread.registers[instruction.result];
  const std::optional<ir::Wide> next = loop.next(ir::integer_value({loop.type, counter}), step);
  if (next) counter = static_cast<Bits>(*next);
  return next.has_value();
}

void Interpreter::print(const Thread& thread, const Instruction& instruction) const {
  if (!run_.settings.print) return;
  const ir::Op& op = *instruction.op;
  const auto values = mapped(op.operands, [&](ir::OpId value) { return run_.scalar(thread, value); });
  run_.settings.print(format_printf(op.info<ir::PrintfInfo>().format, values));
}

void Interpreter::end_block(Block& block) {
  rings_.end_block(block);
  finished_blocks_++;
  if (run_.settings.progress) run_.settings.progress(finished_blocks_);
  run_.machine->exit(block);
}

Pause Interpreter::resume(Block& block, Thread& thread) {
  Bits* const r = thread.registers.data();
  const Instruction* const code = run_.bytecode.code.data();
  const Instruction* next = code + thread.position;
  const auto save_position = [&] { thread.position = static_cast<uint32_t>(next - code); };
  while (true) {
    const Instruction& now = *next++;
    switch (now.opcode) {
      case Opcode::Evaluate: r[now.result] = now.evaluator(r[now.a], r[now.b], r[now.c]); break;
      case Opcode::Copy: r[now.result] = r[now.a]; break;
      case Opcode::AddScaled: r[now.result] = r[now.a] + r[now.b] * r[now.c]; break;
      case Opcode::ClearLocal: std::fill_n(thread.local.data() + r[now.a], r[now.b], std::byte{}); break;
      case Opcode::NameShared:
        r[now.result] = mix(thread.occasion(now), block.id / run_.plan.cluster_size);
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
        if (!step_counter(thread, now)) break;
        [[fallthrough]];
      case Opcode::Repeat:
        count_step();
        thread.iterations[now.depth]++;
        next = code + now.index;
        if (--thread.patience > 0) break;
        thread.patience = kPatience;
        save_position();
        return Pause::GivesWay;
      case Opcode::Invoke: run_.collectives.count_invoke(thread, now); break;
      case Opcode::Barrier:
      case Opcode::BlocksBarrier:
      case Opcode::Exchange:
        save_position();
        run_.collectives.arrive(block, thread, now);
        return Pause::Waits;
      case Opcode::CopyTile: thread.tiles[now.result] = thread.tiles[now.a]; break;
      case Opcode::GroupOperation:
      case Opcode::Arrive:
        save_position();
        join_group(block, thread, now);
        return Pause::Waits;
      case Opcode::Machine:
        save_position();
        if (!run_.machine->execute(block, thread, now)) return Pause::Waits;
        break;
      case Opcode::Settle: run_.machine->settle(thread, now); break;
      case Opcode::Check:
        if (r[now.a] == 0) report_failed_check(run_, thread, now);
        break;
      case Opcode::Uniform: test_uniform(run_, block, thread, now); break;
      case Opcode::Relayed: test_relayed(run_, block, thread, now); break;
      case Opcode::Exact: test_exact(run_, thread, now); break;
      case Opcode::InRange: test_range(run_, thread, now); break;
      case Opcode::Printf: print(thread, now); break;
      case Opcode::Trace: trace_step(run_, thread, now); break;
      case Opcode::Stop: save_position(); return Pause::Finished;
    }
  }
}

}  // namespace safecuda::emulator
