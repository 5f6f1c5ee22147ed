// Who uses each ring of a kernel and how, and which way each Copy goes.
#pragma once

#include <map>
#include <set>

#include "codegen/analysis/uses.h"
#include "codegen/nvidia/pipelines/copies.h"

namespace safecuda::codegen {

// Threads that hold one end of a ring, as its owner sees them: a group from each of `firsts`. A group is at
// one end, by whatever Invokes it comes to its uses, so it has one place in the ring and one way to arrive.
struct RingEnd {
  std::set<int> firsts;
  ThreadGroup group;           // With the alignment that all its uses show.
  std::vector<OpId> scopes{};  // The Invokes of threads that lead to one of its uses, outermost first.
  std::set<OpId> uses{};       // Produces, or Consumes and Releases.
  bool keeps_slots = false;
  bool has_plain_accesses = false;  // To its slots, by anything but TMA, cp.async and wgmma.
  bool has_wgmma = false;
};

struct Ring {
  OpId pipeline;
  std::vector<OpId> scopes;  // The Invokes of threads around the declaration, outermost first.
  RingEnd producer{};
  std::vector<RingEnd> consumers{};
  bool has_tensor_copies = false;
  bool has_async_copies = false;  // That are still under way when their body ends.
  bool is_multicast = false;
  bool always_hears_from_peers = true;  // Every slot gets bytes from every block of the cluster.
  bool is_filled_by_one = true;         // Only TMA writes its slots, so one warp of the producer does all.

  size_t consumer_of(OpId use) const;  // Of a Consume or a Release.
  bool is_one_group() const {
    return consumers.size() == 1 && consumers[0].firsts == producer.firsts &&
           consumers[0].group.threads == producer.group.threads;
  }
};

struct CopyPlan {
  std::optional<TensorCopy> tensor;
  ThreadCopy threads;
  OpId produce{};  // The body whose hand-over awaits it. With none, the group waits for it itself.
};

struct Rings {
  std::map<OpId, Ring> rings;  // By Pipeline.
  std::map<OpId, CopyPlan> copies;
};

Rings find_rings(const Lowering& lowering, const Nesting& nesting);

}  // namespace safecuda::codegen
