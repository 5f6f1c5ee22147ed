#include "emulator/core/rings.h"

#include <fmt/format.h>

#include <algorithm>

namespace safecuda::emulator {
namespace {

using ir::OpKind;

void count_up(std::vector<int64_t>& counts, Members members) {
  for (int64_t& count : std::span(counts).subspan(members.first, members.size)) count++;
}

}  // namespace

const ir::PipelineInfo& Rings::info_of(const Name& name) const {
  return run_.bytecode.rings[name.code].op->info<ir::PipelineInfo>();
}

// The rings that advance together, this one first.
std::vector<Rings::Name> Rings::cluster_of(const Name& name) const {
  const int blocks = info_of(name).blocks;
  std::vector<Name> names;
  for (int i = 0; i < blocks; i++) {
    const Name peer{name.block / blocks * blocks + (name.block + i) % blocks, name.code, name.first_thread};
    if (rings_.contains(peer)) names.push_back(peer);
  }
  return names;
}

Rings::Laggard Rings::awaited_by(const Request& request) const {
  const Name& name = request.ring;
  const RingCode& code = run_.bytecode.rings[name.code];
  Laggard last;
  for (const Name& peer : cluster_of(name)) {
    const std::vector<int64_t>& done = request.produces() ? rings_.at(peer).returned : rings_.at(peer).filled;
    for (const int rank : request.produces() ? code.consumers : code.producers) {
      const int thread = name.first_thread + rank;
      if (!last.thread || done[thread] < last.count) last = {done[thread], peer.block, thread};
    }
  }
  return last;
}

void Rings::perform(Block& block, Members members, const Instruction& instruction) {
  const GroupCode& code = run_.bytecode.group_codes[instruction.index];
  const ir::Bits first = block.threads[members.first].registers[run_.bytecode.rings[code.ring].first_thread];
  const Request request{&block, members, &instruction, {block.id, code.ring, static_cast<int>(first)}};
  const ir::Op& op = *instruction.op;
  if (op.kind == OpKind::Pipeline) {
    declare(request);
  } else if (op.kind != OpKind::Release && !code.ends_body) {
    if (!lend(request)) {
      return run_.collectives.sleep(block, members, instruction, rings_.at(request.ring).progress,
                                    [this, request] { return describe(request); });
    }
  } else if (op.kind == OpKind::Produce) {
    hand_on(request, &Ring::filled);
  } else if (op.kind == OpKind::Release || !op.info<ir::ConsumeInfo>().keeps_slot) {
    hand_on(request, &Ring::returned);
  }
  Collectives::wake(block, members);
}

void Rings::declare(const Request& request) {
  if (rings_.contains(request.ring)) test_drained(request.ring);
  const std::vector<int64_t> none(request.block->threads.size());
  rings_[request.ring] = {none, none, none};
  const RingCode& code = run_.bytecode.rings[request.ring.code];
  if (code.storage->start != ir::Start::Zero) return;
  const ir::Bits base = request.block->threads[request.members.first].registers[code.base];
  std::fill_n(request.block->shared.data() + base, code.storage->bytes, std::byte{});
}

bool Rings::lend(const Request& request) {
  Ring& ring = rings_.at(request.ring);
  const ir::PipelineInfo& info = info_of(request.ring);
  const bool produces = request.produces();
  const int64_t item = (produces ? ring.filled : ring.taken)[request.members.first];
  if (item >= awaited_by(request).count + (produces ? info.depth : 0)) return false;
  const RingCode& code = run_.bytecode.rings[request.ring.code];
  const std::span<Thread> threads = request.block->threads_of(request.members);
  const int64_t slot =
      static_cast<int64_t>(threads[0].registers[code.base]) + item % info.depth * info.slot_bytes;
  for (Thread& thread : threads) {
    thread.registers[request.instruction->result] = slot;
    thread.registers[request.instruction->result + 1] = mix(thread.registers[code.shared_name], item);
  }
  if (!produces) {
    count_up(ring.taken, request.members);
  } else if (item == ring.opened) {
    ring.opened++;
    request.block->slot_shadow->forget(slot, info.slot_bytes);  // It follows all who held it before.
  }
  return true;
}

void Rings::hand_on(const Request& request, std::vector<int64_t> Ring::* counts) {
  count_up(rings_.at(request.ring).*counts, request.members);
  for (const Name& peer : cluster_of(request.ring)) run_.collectives.notify(rings_.at(peer).progress);
}

void Rings::test_drained(const Name& name) {
  const RingCode& code = run_.bytecode.rings[name.code];
  const Ring& ring = rings_.at(name);
  int64_t taken = code.consumers.empty() ? 0 : ring.opened;
  for (const int rank : code.consumers) taken = std::min(taken, ring.taken[name.first_thread + rank]);
  if (taken == ring.opened) return;
  run_.faults.add({FaultKind::Deadlock, code.op->span,
                   fmt::format("`{}` ends after `produce` number {}, but a consumer has taken only {}",
                               info_of(name).name, ring.opened, taken),
                   name.block, name.first_thread});
}

void Rings::end_block(const Block& block) {
  auto ring = rings_.lower_bound({block.id, 0, 0});
  while (ring != rings_.end() && ring->first.block == block.id) {
    test_drained(ring->first);
    ring = rings_.erase(ring);
  }
}

std::string Rings::describe(const Request& request) const {
  const Ring& ring = rings_.at(request.ring);
  const ir::PipelineInfo& info = info_of(request.ring);
  const bool produces = request.produces();
  const Laggard last = awaited_by(request);
  const std::string_view verb = produces ? "consumed" : "produced";
  const std::string cause =
      last.thread
          ? fmt::format("thread {}{} has {} {}", *last.thread,
                        last.block == request.ring.block ? "" : fmt::format(" of block {}", last.block), verb,
                        last.count)
          : fmt::format("it is never {}", verb);
  const int64_t number = (produces ? ring.filled : ring.taken)[request.members.first] + 1;
  if (!produces)
    return fmt::format("a full slot of `{}` at `consume` number {} ({})", info.name, number, cause);
  return fmt::format("a free slot of `{}` at `produce` number {} (the ring holds {}, and {})", info.name,
                     number, info.depth, cause);
}

}  // namespace safecuda::emulator
