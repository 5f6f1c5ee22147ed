// Which target each GPU gets, and how its registers are shared out.
#include <gtest/gtest.h>

#include "target/target.h"

namespace safecuda {
namespace {

TEST(Targets, AKnownGpuGetsItsOwn) {
  for (const int capability : {80, 86, 87, 88, 89, 90, 100, 101, 103, 110, 120, 121}) {
    const Target& target = *target_for(capability);
    EXPECT_EQ(target.name, "sm_" + std::to_string(capability));
    EXPECT_TRUE(target.runs_on(capability));
    EXPECT_EQ(target.has_clusters, capability >= 90);
  }
}

TEST(Targets, AnUnknownGpuGetsItsFamilyOrElseCodeThatRunsOnAll) {
  EXPECT_EQ(target_for(107)->name, "sm_100f");
  EXPECT_EQ(target_for(122)->name, "sm_120f");
  EXPECT_EQ(target_for(130)->name, "sm_89");
  EXPECT_EQ(target_for(75), nullptr);
  EXPECT_FALSE(find_target("sm_100")->runs_on(103));
  EXPECT_FALSE(find_target("sm_100f")->runs_on(120));
}

TEST(Targets, RegistersGoToWarpsInFours) {
  for (const auto& [threads, most] : {std::pair{1, 255},
                                      {256, 255},
                                      {257, 168},
                                      {288, 168},
                                      {384, 168},
                                      {385, 128},
                                      {544, 96},
                                      {672, 80},
                                      {800, 72},
                                      {1024, 64}}) {
    EXPECT_EQ(most_registers(threads), most) << threads;
  }
}

TEST(Targets, TheMostRegistersAreTheMostWithWhichABlockFits) {
  for (int threads = 1; threads <= kMaxBlockSize; threads++) {
    const int most = most_registers(threads);
    EXPECT_GE(blocks_by_registers(threads, most), 1) << threads;
    EXPECT_TRUE(most == kMaxRegistersPerThread || blocks_by_registers(threads, most + 1) == 0) << threads;
  }
}

TEST(Targets, ABlockThatMovesRegistersStartsWithWholeUnits) {
  EXPECT_EQ(register_limit(128, std::nullopt), 255);
  EXPECT_EQ(launch_registers(128, std::nullopt), 248);
  EXPECT_EQ(launch_registers(288, std::nullopt), 168);
  EXPECT_EQ(launch_registers(384, 100), 96);
  for (const int count : {24, 40, 256}) EXPECT_TRUE(is_movable_register_count(count)) << count;
  for (const int count : {16, 41, 264}) EXPECT_FALSE(is_movable_register_count(count)) << count;
}

}  // namespace
}  // namespace safecuda
