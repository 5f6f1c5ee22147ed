// The GPU architectures that safecuda compiles for.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

namespace safecuda {

inline constexpr int kWarpSize = 32;
inline constexpr int kWarpgroupSize = 128;
inline constexpr int kMaxBlockSize = 1024;
inline constexpr int kMaxClusterSize = 8;
inline constexpr int kRegistersPerBlock = 65536;
inline constexpr int kMaxRegistersPerThread = 255;

struct Target {
  std::string_view name;       // As `--arch` spells it: "sm_90".
  std::string_view processor;  // As LLVM and ptxas spell it: "sm_90a".
  int capability = 0;          // 90
  int ptx_version = 0;         // The lowest that serves, times ten, so that old drivers load it.
  int64_t shared_bytes = 0;    // The most that one block can have.
  int threads_per_multiprocessor = 0;
  bool has_clusters = false;

  bool has_fp8_mma() const { return capability >= 89; }
  bool has_tma() const { return capability >= 90; }  // And stmatrix.
  bool has_wgmma() const { return capability == 90; }
  bool can_move_registers() const { return capability >= 90; }
};

std::span<const Target> targets();
const Target* find_target(std::string_view name);  // Null if there is none.
const Target& default_target();

}  // namespace safecuda
