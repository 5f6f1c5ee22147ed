// Arguments that a kernel's launcher admits, with all their arrays in one stretch of host memory.
#pragma once

#include "runtime/launch/launcher.h"
#include "tests/soundness/dice.h"

namespace safecuda::soundness {

struct Inputs {
  std::vector<runtime::Argument> arguments;  // The scalars. Arrays are Missing.
  ir::Launch launch;                         // With no addresses.
  std::vector<size_t> offsets;               // Of each array in `memory`, which has gaps between them.
  std::vector<std::byte> memory;
  std::string description;  // "n = 3, in 2 blocks"
  bool is_aligned = true;   // Each array starts at a multiple of 16 bytes.

  const ir::Plan* plan = nullptr;

  ir::Launch launch_in(std::byte* base) const;
  std::vector<runtime::Argument> arguments_in(std::byte* base, int device) const;

  // These take the memory after a run.
  int32_t verdict_in(const std::vector<std::byte>& after) const;  // What was written to the kVerdictArray.
  // The first element in which the two differ, with both values. Empty if there is none.
  std::string difference(const std::vector<std::byte>& one, const std::vector<std::byte>& other) const;
};

struct InputStyle {
  bool has_reals = false;  // Floats are random reals and corner values, and not small integers.
  bool is_aligned = true;
};

// Small sizes, those beside a multiple of a warp, and the ends of each integer type. Arrays have their facts.
// Nothing if the launcher refuses every try.
std::optional<Inputs> random_inputs(const ir::Function& kernel, const runtime::Launcher& launcher,
                                    InputStyle style, Dice& dice);

// Nothing if they are too large to run. Throws LaunchError if the launcher refuses them.
std::optional<Inputs> inputs_of(const Example& example, const ir::Function& kernel,
                                const runtime::Launcher& launcher);

}  // namespace safecuda::soundness
