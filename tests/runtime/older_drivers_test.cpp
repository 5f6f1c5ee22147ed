// What a driver that does not know PTX 8.6 is given.
#include "runtime/cuda/older_drivers.h"

#include <fmt/format.h>
#include <gtest/gtest.h>

#include "ir/nvidia/remote_arrival.h"

namespace safecuda::runtime::cuda {
namespace {

std::string two_hand_overs(std::string_view version, std::string_view target,
                           std::string_view arrival = ir::kRemoteArrival,
                           std::string_view wait = ir::kRemoteWait,
                           std::string_view after = ir::kAfterRemoteWait) {
  const std::string one =
      fmt::format("{}.shared::cluster.b64 _, [a];\n{}.shared.b64 done, [b], 0;{}\n", arrival, wait, after);
  return fmt::format(".version {}\n.target {}\n{}{}", version, target, one, one);
}

TEST(OlderDrivers, GetTheirOwnVersionAndAFullReleaseAndAcquire) {
  const std::string ptx = two_hand_overs("8.6", "sm_90a");
  for (const auto& [driver, version] : {std::pair{12000, "8.0"}, {12040, "8.4"}, {12060, "8.5"}}) {
    EXPECT_EQ(ptx_for_driver(ptx, driver),
              two_hand_overs(version, "sm_90a", "mbarrier.arrive.release.cluster",
                             "mbarrier.try_wait.parity.acquire.cluster", ""));
  }
  EXPECT_EQ(ptx_for_driver(ptx, 12080), ptx);
}

TEST(OlderDrivers, DoNotHideThatATargetNeedsALaterOne) {
  const std::string ptx = two_hand_overs("8.6", "sm_100a");
  EXPECT_EQ(ptx_for_driver(ptx, 12040), ptx);
}

}  // namespace
}  // namespace safecuda::runtime::cuda
