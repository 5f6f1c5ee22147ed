// The steps of the wgmma engine. Most let it run behind the code that follows, and work on Mmas.
#pragma once

#include <unordered_map>

#include "codegen/nvidia/engines/tensor_cores.h"

namespace safecuda::codegen {

inline constexpr int kWarpgroupRows = 64;
// Tensor cores keep only 14 bits of a sum of fp8 products. So those start from zero, and are added to the
// accumulators as floats after at most this many steps, which are 128 of k.
inline constexpr int kStepsInPartialSum = 4;

struct WgmmaPlan : FragmentPlan {
  bool describes_a = false;  // It reads `a` from shared memory, through a descriptor, as it always does `b`.
  int partial_columns = 0;   // Of the partial sums that a warpgroup holds at once, if it multiplies fp8.
};

using WgmmaPlans = std::unordered_map<OpId, WgmmaPlan>;

// Where an Mma keeps its sums while they are in flight.
struct AsyncProduct {
  OpId holder;  // A Var, and the only holder of the sums, since registers in flight must not be copied.
  OpId input;   // The Get of it just before the Mma, if it adds to what is there.
  OpId output;  // The Set just after.
  bool starts_at_zero = false;
};

using AsyncProducts = std::unordered_map<OpId, AsyncProduct>;

// Rewrites each Mma to that form, but for those of fp8 that are more than one partial sum.
AsyncProducts assign_sum_variables(Function& kernel, const WgmmaPlans& plans);

// Adds each WgmmaWait as late as it may be, with the Releases of the slots that were kept until then.
void place_waits(Function& kernel, const WgmmaPlans& plans, const AsyncProducts& in_flight);

// Adds a FenceProxy after ordinary writes to the shared arrays that wgmma reads. Slots have their own.
void place_proxy_fences(Function& kernel, const WgmmaPlans& plans);

using WarpgroupNumbers = std::unordered_map<OpId, OpId>;  // By Invoke.

// Gives the I32 number of a thread's warpgroup in its group. It comes from a Shuffle where the group starts,
// which tells ptxas that a warp agrees on it.
OpId warpgroup_number(Function& kernel, WarpgroupNumbers& known, const ThreadGroup& group);

// Makes the warpgroups take turns at the tensor cores, in loops under `#pragma pingpong`. Waits are in place.
void stagger_warpgroups(Function& kernel, const AsyncProducts& in_flight, WarpgroupNumbers& numbers);

// The storages that an Mma reads through descriptors.
std::vector<OpId> storages_described(const Function& kernel, const WgmmaPlan& plan);

// These two append a product's instructions. `warpgroup` is the I32 number of the thread's in the group. The
// first commits one group, and leaves the sums in flight; no accumulators stand for zeros. The second, for
// fp8, waits for each partial sum and adds it. Meanwhile the other warpgroups have the tensor cores.
Registers start_wgmmas(Builder& b, const WgmmaPlan& plan, Registers sums, OpId warpgroup);
Registers add_partial_sums(Builder& b, const WgmmaPlan& plan, Registers sums, OpId warpgroup);

}  // namespace safecuda::codegen
