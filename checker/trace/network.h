// Which groups hold the endpoints of which rings. It is read from the ir, as lowering reads it, so a
// `consume` that never runs still makes its group one that every slot waits for.
#pragma once

#include <functional>

#include "ir/function.h"

namespace safecuda::checker {

// Counted from the first thread of the group that declares a network's outermost ring.
struct ThreadRange {
  int first = 0;
  int size = 0;

  bool operator==(const ThreadRange&) const = default;
  bool holds(ThreadRange other) const {
    return first <= other.first && other.first + other.size <= first + size;
  }
  bool meets(ThreadRange other) const {
    return first < other.first + other.size && other.first < first + size;
  }
};

// One group's side of one ring.
struct Endpoint {
  ir::OpId ring{};
  ThreadRange owner{};  // Each group that reaches the declaration has its own ring.
  bool produces = false;
  ThreadRange group;
  ir::OpId invoke{};                   // That makes the group, unless it is the owner.
  std::optional<size_t> repetition{};  // Which of its groups this is, if it has several.
  std::vector<ir::OpId> uses{};        // Its Produces or Consumes.
  std::vector<int> parents{};  // For each use, the first thread of the group that this one was cut from.

  bool faces(const Endpoint& other) const {
    return ring == other.ring && owner == other.owner && produces != other.produces;
  }
};

// A ring, and those that are declared while it lives.
struct Network {
  ThreadRange whole;
  std::vector<ir::OpId> rings;  // The outermost is first.
  // Producers come first. A ring that is only produced, or only consumed, gets an end with no uses.
  std::vector<Endpoint> ends{};
};

std::vector<Network> find_networks(const ir::Function& function);

// Of repetitions that only consume, and all do the same, one stands for the rest. `is_common` says whether
// all the repetitions around a use take it alike.
void drop_repeated_consumers(Network& network, const std::function<bool(ir::OpId)>& is_common);

// The groups that an Invoke makes of its parent, within one block.
std::vector<ThreadRange> groups_of(const ir::InvokeInfo& invoke, ThreadRange parent);

}  // namespace safecuda::checker
