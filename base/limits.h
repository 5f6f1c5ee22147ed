// The limits past which a program is refused with error[limit]. docs/language.md lists them for users.
#pragma once

#include <cstddef>
#include <cstdint>

namespace safecuda {

inline constexpr int64_t kMaxSourceBytes = 2 << 20;  // Of a file and all that it imports.
inline constexpr size_t kMaxNameBytes = 255;
inline constexpr int kMaxImportDepth = 64;
inline constexpr int kMaxNesting = 256;    // Brackets, statements and types inside one another.
inline constexpr int kMaxCallDepth = 128;  // Calls and template instances inside one another.
// Operands, statements and calls inside one another once calls are inlined. It bounds the compiler's stack.
inline constexpr int kMaxInlinedNesting = 1024;
inline constexpr int64_t kMaxOperations = 1'000'000;  // Of all functions, with their calls inlined.
inline constexpr int64_t kMaxElaborationSteps = 4'000'000;
inline constexpr int64_t kMaxConstantSteps = 20'000'000;  // Of all constant expressions.
inline constexpr int kMaxArrayRank = 16;
// A GPU thread has 512 KB. The rest is for spilled registers, and the stack of `printf` and the driver.
inline constexpr int64_t kMaxLocalBytes = 508 << 10;
inline constexpr int64_t kMaxTypeBytes = int64_t{1} << 32;
inline constexpr int64_t kMaxValueScalars = 65536;  // In a struct or array that is copied or initialised.
inline constexpr size_t kMaxTileRank = 8;
inline constexpr int64_t kMaxTileMembers = 16;  // The numbers in a struct that is the element of a tile.
inline constexpr int64_t kMaxTileElements = 1 << 20;
inline constexpr int64_t kMaxTileElementsPerThread = 1024;
inline constexpr int kMaxErrors = 100;

}  // namespace safecuda
