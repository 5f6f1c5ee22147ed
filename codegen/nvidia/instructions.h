// The sizes that NVIDIA's instructions work in, which targets have them, and which a lowered kernel uses.
#pragma once

#include <array>

#include "codegen/analysis/uses.h"
#include "ir/nvidia/machine.h"

namespace safecuda::codegen {

// A fragment of sums, and what one instruction of the tensor cores takes along k.
inline constexpr int kFragmentRows = 16;
inline constexpr int kFragmentColumns = 8;
inline constexpr int kStepBytes = 32;
// Fragments are made of matrices of this many lines, each of a wide access. A few lanes share a line.
inline constexpr int kMatrixLines = 8;
inline constexpr int kLanesInLine = 4;

inline constexpr int kLeastAsyncBytes = 4;  // Of a cp.async.

inline constexpr std::array kSwizzleBytes = {128, 64, 32};  // Of a panel's row, the widest first.

inline bool has_try_wait(const Target& target) { return target.capability >= 90; }
inline bool has_multicast(const Target& target) { return target.capability < 120; }

// Appends an instruction that has no attribute but its count, and gives its values.
inline Registers issue(Builder& builder, Instruction instruction, Registers operands = {}, int count = 0) {
  return add_instruction(builder, {.instruction = instruction, .count = count}, std::move(operands));
}

inline bool uses(const Function& kernel, Instruction instruction) {
  return contains(kernel, kernel.body, [&](OpId id) { return is_instruction(kernel[id], instruction); });
}

}  // namespace safecuda::codegen
