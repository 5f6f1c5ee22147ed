// The GPU architectures that safecuda compiles for.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

namespace safecuda {

inline constexpr int kWarpSize = 32;
inline constexpr int kWarpgroupSize = 128;
inline constexpr int kMaxBlockSize = 1024;
inline constexpr int kMaxClusterSize = 8;
inline constexpr int kRegisterBytes = 4;
inline constexpr int kRegistersPerBlock = 65536;
inline constexpr int kMaxRegistersPerThread = 255;
inline constexpr int kRegisterUnit = 8;  // A thread is given a multiple of this.
inline constexpr int kMaxBytesInRegisters = kRegisterBytes * kMaxRegistersPerThread;
// What a warpgroup may ask for, for each thread, when registers move.
inline constexpr int kLeastMovedRegisters = 24;
inline constexpr int kMostMovedRegisters = 256;

enum class Vendor : uint8_t { Nvidia };

struct Target {
  std::string_view name;       // As `--arch` spells it: "sm_90".
  std::string_view processor;  // As LLVM and ptxas spell it: "sm_90a".
  int capability = 0;          // 90
  int ptx_version = 0;         // The lowest that serves, times ten, so that old drivers load it.
  int64_t shared_bytes = 0;    // The most that one block can have.
  int threads_per_multiprocessor = 0;
  int blocks_per_multiprocessor = 0;
  int multiprocessors = 0;  // No GPU that runs its code has more.
  bool has_clusters = false;
  Vendor vendor = Vendor::Nvidia;

  bool has_fp8_mma() const { return capability >= 89; }
  bool has_tma() const { return capability >= 90; }  // And stmatrix.
  bool has_wgmma() const { return capability == 90; }
  bool can_start_early() const { return capability >= 90; }     // While the stream's previous kernel ends.
  bool has_wide_additions() const { return capability >= 90; }  // Atomic ones, of floats.
  bool can_move_registers() const { return capability >= 90; }

  // Whether its code runs on a GPU of that compute capability.
  bool runs_on(int gpu_capability) const;

  // How many blocks of this size one multiprocessor holds, if nothing else limits them.
  int blocks_by_threads(int threads) const;
  int blocks_by_shared_bytes(int64_t bytes) const;
};

std::span<const Target> targets();
const Target* find_target(std::string_view name);  // Null if there is none.
const Target& default_target();

// The target for a GPU: its own, or else its family's, or else the last whose code runs on every later GPU.
// Null if it is older than all of them.
const Target* target_for(int gpu_capability);

// Each quarter of a multiprocessor has its own registers, so they go to a block's warps in fours: 288 threads
// may have 168 each, as 384 may.
int most_registers(int threads);
int blocks_by_registers(int threads, int registers);

// The most that a thread's code may use. `declared` is the kernel's own limit, if it has one.
inline int register_limit(int threads, std::optional<int> declared) {
  return declared.value_or(most_registers(threads));
}

// What each thread has when a block starts whose groups move registers among them.
inline int launch_registers(int threads, std::optional<int> declared) {
  return register_limit(threads, declared) / kRegisterUnit * kRegisterUnit;
}

// Whether a warpgroup may ask for that many.
constexpr bool is_movable_register_count(int64_t registers) {
  return registers >= kLeastMovedRegisters && registers <= kMostMovedRegisters &&
         registers % kRegisterUnit == 0;
}

}  // namespace safecuda
