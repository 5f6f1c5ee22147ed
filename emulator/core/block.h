// The state of a block that has started, and of its threads.
#pragma once

#include <deque>
#include <unordered_map>

#include "emulator/core/bytecode.h"

namespace safecuda::emulator {

// Folds a number into a hash. Two different sequences are taken never to give the same 64 bits.
constexpr uint64_t mix(uint64_t hash, uint64_t number) {
  uint64_t bits = (hash ^ (hash >> 29)) * 0x9e3779b97f4a7c15 + number + 1;
  bits = (bits ^ (bits >> 32)) * 0xd6e8feb86659fd93;
  return bits ^ (bits >> 32);
}

// One execution of an instruction: the same in two threads only if they are in the same iteration of every
// loop around it.
using Occasion = uint64_t;

struct Run;

struct Thread {
  int id = 0;
  uint32_t position = 0;  // Of its next instruction.
  int patience = 0;       // It gives way to other threads when this runs out.
  std::vector<ir::Bits> registers;
  std::vector<uint64_t> iterations;  // For each depth, a hash of the iterations of the loops down to it.
  std::vector<std::byte> local;
  std::vector<std::shared_ptr<const Tile>> tiles;  // The threads of a group share each.

  int64_t block() const { return static_cast<int64_t>(registers[kBlockId]); }
  Occasion occasion(const Instruction& instruction) const {
    return mix(iterations[instruction.depth], reinterpret_cast<uintptr_t>(&instruction));
  }
};

// Consecutive threads of a block, or blocks of the grid.
struct Members {
  int64_t first = 0;
  int64_t size = 0;

  bool operator==(const Members&) const = default;
  bool holds(int64_t id) const { return id >= first && id < first + size; }
};

// A collective at which some of its threads, or of its blocks, wait.
struct Rendezvous {
  const Instruction* instruction = nullptr;
  Occasion occasion = 0;
  Members members;
  int64_t arrived = 0;
  int64_t first_block = 0;  // The first to arrive.
  int first_thread = 0;
};

struct Block {
  int64_t id = 0;
  size_t seat = 0;  // Numbers the Block itself, which serves one block of the grid after another.
  std::vector<Thread> threads;
  int unfinished = 0;
  std::deque<int> ready;     // To run in this timeslice.
  std::deque<int> deferred;  // To run in the next.
  std::vector<Rendezvous> meetings;
  std::vector<std::optional<Occasion>> waits_at;  // For each thread.
  BlockOrder order;

  std::vector<std::byte> shared;
  std::vector<uint64_t> shared_names;  // For each cell, that of the Shared storage that last wrote it.
  std::optional<Shadow> shadow;
  std::optional<Shadow> slot_shadow;  // Of what producers have done to the slots that they hold.

  std::unordered_map<uint64_t, ir::Bits> uniform_values;

  std::span<Thread> threads_of(Members members) {
    return std::span(threads).subspan(members.first, members.size);
  }
};

}  // namespace safecuda::emulator
