// The sizes and limits of memory, barriers and copies that all the targets share.
#pragma once

#include <cstddef>
#include <cstdint>

namespace safecuda {

inline constexpr int kMaxGridHeight = 65535;  // Along y, and along z.
inline constexpr int kNamedBarriers = 16;     // Of a block. The first is the block's own.

// The most that one thread's access moves, and what ldmatrix, TMA and wgmma move at a time.
inline constexpr int kWideAccessBytes = 16;

// Global memory moves in sectors, and is cached in lines.
inline constexpr int kSectorBytes = 32;
inline constexpr int kLineBytes = 128;

// Shared memory serves one word from each bank at a time.
inline constexpr int kBanks = 32;
inline constexpr int kBankBytes = 4;

inline constexpr int kMbarrierBytes = 8;
inline constexpr int kMaxMbarrierCount = (1 << 20) - 1;  // Of a phase's arrivals, and of its bytes.

// TMA.
inline constexpr int kTensorMapBytes = 128;
inline constexpr int kTensorAlignment = 128;  // Of a box in shared memory.
inline constexpr size_t kMaxTensorRank = 5;
inline constexpr int kMaxBoxSide = 256;
inline constexpr int64_t kMaxTensorExtent = int64_t{1} << 32;
inline constexpr int64_t kTensorStrideLimit = int64_t{1} << 40;  // In bytes, and not itself allowed.
inline constexpr int kSwizzleRows = 8;                           // After which a swizzle's pattern repeats.

}  // namespace safecuda
