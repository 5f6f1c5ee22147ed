// The CPU device: runs a kernel's ir, checked or not, and watches for every fault that the checker rules out.
#pragma once

#include <functional>
#include <string_view>

#include "ir/function.h"
#include "runtime/fault.h"
#include "runtime/launch.h"

namespace safecuda::runtime::emulator {

struct Settings {
  std::function<void(std::string_view)> print{};  // Takes the output of `printf`.
};

// Gives the first fault of each kind, in the order met. Shared memory must have been laid out. Throws
// LaunchError for a kernel that holds `asm`.
std::vector<Fault> run(const ir::Function& kernel, const Launch& launch, const Settings& settings = {});

}  // namespace safecuda::runtime::emulator
