// How PTX spells an arrival at another block's mbarrier and the wait for one, on which the code generator and
// the loader agree.
#pragma once

#include <array>
#include <string_view>
#include <utility>

namespace safecuda::ir {

// They must release and acquire, in the whole cluster, what was done in shared memory. PTX 8.6 can say just
// that.
inline constexpr int kRemoteArrivalPtxVersion = 86;
inline constexpr std::string_view kRemoteArrival =
    "fence.release.sync_restrict::shared::cta.cluster; mbarrier.arrive.relaxed.cluster";
inline constexpr std::string_view kRemoteWait = "mbarrier.try_wait.parity.relaxed.cluster";
inline constexpr std::string_view kAfterRemoteWait = " fence.acquire.sync_restrict::shared::cluster.cluster;";

// Before that they order global memory too, which takes a third of a GEMM's speed.
inline constexpr std::array<std::pair<std::string_view, std::string_view>, 3> kOlderSpellings = {{
    {kRemoteArrival, "mbarrier.arrive.release.cluster"},
    {kRemoteWait, "mbarrier.try_wait.parity.acquire.cluster"},
    {kAfterRemoteWait, ""},
}};

}  // namespace safecuda::ir
