// The proofs about one function. Each records what it cannot show in the analysis's failures.
#pragma once

#include "checker/prove/analysis.h"

namespace safecuda::checker {

struct SettledCheck {
  ir::OpId check;
  bool proved = false;  // These are as in ir::CheckInfo.
  bool on_data = false;
};
std::vector<SettledCheck> prove_obligations(const Analysis& analysis);

// Part of the group reaches the place and part does not, or they differ there in one of the values.
Question divergence(const Analysis& analysis, const Collective& place, const std::vector<Term>& values = {});

// Two threads with one key differ in the value, or in whether they assign it.
Question variation(const Analysis& analysis, const UniformClaim& claim);

// Of each collective, and of each value with a level. True if no collective may diverge.
bool prove_uniformity(const Analysis& analysis);

// These state laws for the later proofs, and fail nothing. Control must be known to be uniform.
void state_relayed_values(const Analysis& analysis);
void state_tickets(const Analysis& analysis);

// What lowering may do with a function's pipelines.
struct PipelineFreedoms {
  std::vector<ir::OpId> lagging_rings;
  std::vector<ir::OpId> multicasts;
};

// A thread gets to the point, and the thread of its number in another block does not, or has other values.
Question difference(const Analysis& analysis, const Point& at, int blocks,
                    const std::vector<Term>& values = {});

// The Copies that all the blocks make alike, into a part of a slot that nothing else in the body touches.
std::vector<ir::OpId> find_multicasts(const Analysis& analysis);

// Control must be known to be uniform.
PipelineFreedoms prove_pipelines(const Analysis& analysis);

// Whether one of the writes has surely met the demand. It may say no where one has.
bool is_met(const Analysis& analysis, const Demand& demand, const std::vector<const Access*>& writes);

// The Shared storage in which a read may see the first zeros. Its whole group must declare it, to clear it.
std::set<ir::OpId> shared_to_clear(const Analysis& analysis);

// What kernels do to the arrays that host functions give them. A kernel comes before its launches.
class ScratchClearing {
 public:
  explicit ScratchClearing(const ir::Module& module);

  // Learns which arrays a kernel fills without reading, or gives a host's scratch that needs no clearing.
  std::vector<ir::OpId> overwritten(const Analysis& analysis);

 private:
  using Argument = std::pair<std::string, size_t>;  // A kernel, and one of its parameters.

  std::map<std::string, const ir::Plan*> kernels_;
  std::set<Argument> given_scratch_;
  std::set<Argument> filled_;
};

// No seat of a latch is taken twice, and the threads of a group agree on theirs.
void prove_seats(const Analysis& analysis);

Barriers written_barriers(const Analysis& analysis);

// Gives the barriers that the proof counts on and the ir lacks. Shared memory must have been laid out.
Barriers prove_races(const Analysis& analysis, std::set<ir::OpId> cleared);

// Each Array lies in its storage, and no two elements share a byte. The tracer counts on it for tables.
void prove_arrays(const ir::Function& function, Failures& failures);

// Each Shared lies in the block's memory, apart from those that its thread can still see and from its own
// copies. All other sharing of bytes is for the race proof.
bool is_shared_layout_sound(const ir::Function& function, const Target& target);

// Each Invoke makes the groups by which shared memory is laid out, and each collective's group is one that
// the device has.
void prove_groups(const Analysis& analysis);

// Each access lies in its Array, and the threads agree on each Box.
void prove_bounds(const Analysis& analysis);

// What the tracer and the axiom `disjoint-takes` assume: a counter starts at 0, and then only grows.
void prove_counters(const Analysis& analysis);

}  // namespace safecuda::checker
