#include "emulator/core/warp.h"

namespace safecuda::emulator {
namespace {

using ir::Bits;

int64_t source_lane(ir::ShuffleKind kind, int64_t lane, int64_t argument) {
  switch (kind) {
    case ir::ShuffleKind::Index: return argument;
    case ir::ShuffleKind::Up: return lane - argument;
    case ir::ShuffleKind::Down: return lane + argument;
    case ir::ShuffleKind::Xor: return lane ^ argument;
  }
  return lane;
}

Bits lanes_holding(std::span<const Thread> lanes, Register source, Bits value) {
  Bits mask = 0;
  for (size_t lane = 0; lane < lanes.size(); lane++) {
    if (lanes[lane].registers[source] == value) mask |= Bits{1} << lane;
  }
  return mask;
}

void shuffle(std::span<Thread> lanes, const Instruction& instruction) {
  const ir::ShuffleKind kind = instruction.op->info<ir::ShuffleKind>();
  const int64_t width = std::ssize(lanes);
  for (int64_t lane = 0; lane < width; lane++) {
    std::vector<Bits>& registers = lanes[lane].registers;
    const int64_t source = source_lane(kind, lane, static_cast<int64_t>(registers[instruction.b]));
    registers[instruction.result] =
        lanes[source >= 0 && source < width ? source : lane].registers[instruction.a];
  }
}

void vote(std::span<Thread> lanes, const Instruction& instruction) {
  const Bits ayes = lanes_holding(lanes, instruction.a, 1);
  for (Thread& lane : lanes) {
    Bits& result = lane.registers[instruction.result];
    switch (instruction.op->info<ir::VoteKind>()) {
      case ir::VoteKind::Ballot: result = ayes; break;
      case ir::VoteKind::All: result = ayes + 1 == Bits{1} << lanes.size() ? 1 : 0; break;
      case ir::VoteKind::Any: result = ayes != 0 ? 1 : 0; break;
      case ir::VoteKind::MatchAny:
        result = lanes_holding(lanes, instruction.a, lane.registers[instruction.a]);
        break;
    }
  }
}

}  // namespace

void exchange(std::span<Thread> lanes, const Instruction& instruction) {
  if (instruction.op->kind == ir::OpKind::Shuffle) {
    shuffle(lanes, instruction);
  } else {
    vote(lanes, instruction);
  }
}

}  // namespace safecuda::emulator
