#include "emulator/core/latches.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "emulator/core/run.h"

namespace safecuda::emulator {
namespace {

std::string taker_named(int64_t block, Members group) {
  if (group.size == 1) return fmt::format("block {}, thread {}", block, group.first);
  return fmt::format("block {}, threads {} to {}", block, group.first, group.first + group.size - 1);
}

}  // namespace

void Latches::arrive(Block& block, Members group, const Instruction& instruction) {
  const std::span<Thread> threads = block.threads_of(group);
  const auto differs = [&](const Thread& thread) {
    return std::ranges::any_of(run_.bytecode.group_codes[instruction.index].uniform, [&](Register operand) {
      return thread.registers[operand] != threads.front().registers[operand];
    });
  };
  if (const auto other = std::ranges::find_if(threads, differs); other != threads.end()) {
    run_.faults.add(FaultKind::FalseFact, *instruction.op, *other,
                    [] { return "the threads of a group name different seats"; });
  }
  const bool result = fills(block, group, *instruction.op);
  for (Thread& thread : threads) thread.registers[instruction.result] = result ? 1 : 0;
}

bool Latches::fills(Block& block, Members group, const ir::Op& arrival) {
  const ir::ArrivalParts parts = ir::arrival_parts(arrival);
  const ir::Op& latch = run_.kernel[parts.latch];
  const Thread& thread = block.threads[group.first];
  const auto number = [&](ir::OpId id) { return static_cast<int64_t>(run_.scalar(thread, id).bits); };
  std::vector<int64_t> indices;
  for (size_t d = 0; d < parts.row.size(); d++) {
    indices.push_back(number(parts.row[d]));
    if (indices[d] < 0 || indices[d] >= number(latch.operands[d])) return false;
  }
  const int64_t seat = number(parts.seat);
  const int64_t count = number(parts.count);
  if (seat < 0 || count <= 0 || ir::Wide{seat} + count > number(parts.seats)) return false;

  Row& row = rows_[{parts.latch, indices}];
  const auto next = row.taken.lower_bound(seat + count);
  if (next != row.taken.begin() && std::prev(next)->second.end > seat) {
    const auto& [first, other] = *std::prev(next);
    const std::string earlier = "taken by " + taker_named(other.block, other.group);
    indices.push_back(std::max(seat, first));
    run_.faults.add(
        {.kind = FaultKind::Race,
         .span = arrival.span,
         .message = fmt::format("the seat `{}[{}]` is {}, and again by {}", latch.info<ir::Named>().name,
                                fmt::join(indices, "]["), earlier, taker_named(block.id, group)),
         .block = block.id,
         .thread = thread.id,
         .notes = {{other.span, earlier}}});
  } else {
    row.taken[seat] = {seat + count, arrival.span, block.id, group};
  }
  // As on a GPU, seats are only counted.
  row.count += count;
  run_.order.hand_over(block.order, thread.id, static_cast<int>(group.size), row.handed);
  if (row.count != number(parts.seats)) return false;
  run_.order.take_over(block.order, thread.id, static_cast<int>(group.size), std::exchange(row.handed, {}));
  return true;
}

}  // namespace safecuda::emulator
