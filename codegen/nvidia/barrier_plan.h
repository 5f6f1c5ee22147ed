// Chooses the hardware that serves each barrier, and the two barriers of each arrival.
//
// A named barrier or an mbarrier belongs to one set of threads. Those threads reach their barriers in
// program order, so they need only one, and groups that run at once never share one.
#pragma once

#include <unordered_map>
#include <vector>

#include "ir/function.h"

namespace safecuda::codegen {

enum class BarrierMechanism : uint8_t {
  Nothing,    // One thread.
  WholeWarp,  // A warp barrier of all 32 lanes.
  WarpMask,   // A warp barrier of the group's lanes.
  Block,
  Named,
  Memory,  // An mbarrier.
  Cluster,
  Grid,
};

// A group's ordinal is its parent's times its Invoke's repetitions in that parent, plus its id.
struct BarrierChoice {
  BarrierMechanism mechanism = BarrierMechanism::Nothing;
  int threads = 0;  // Of one group.
  int groups = 1;   // In a block.
  int slot = 0;     // Named and Memory: the barrier of the group with ordinal 0. The others' follow it.
  int results = 0;  // Memory, for an Arrive: likewise the first of the slots that carry its result.
};

struct BarrierPlan {
  std::unordered_map<ir::OpId, BarrierChoice> choices;
  std::vector<BarrierChoice> in_memory;  // Each once.
  int64_t memory_offset = 0;             // Of slot 0, in shared memory.
  int64_t shared_bytes = 0;              // The kernel's, with its mbarriers.
};

BarrierPlan plan_barriers(const ir::Function& kernel);

}  // namespace safecuda::codegen
