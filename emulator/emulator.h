// The CPU device: runs a kernel's ir, checked or not, and watches for every fault that the checker rules out.
#pragma once

#include "emulator/common/settings.h"
#include "ir/function.h"
#include "ir/launch/launch.h"

namespace safecuda::emulator {

// Gives the first fault of each kind, in the order met. Only threads that can never go on end the run early.
// Shared memory must have been laid out. Throws LaunchError for a kernel that holds `asm`.
std::vector<Fault> run(const ir::Function& kernel, const ir::Launch& launch, const Settings& settings = {});

}  // namespace safecuda::emulator
