// A checked program as plain data: what the compiler makes, and what the runtime loads.
#pragma once

#include <optional>

#include "base/target.h"
#include "ir/abi.h"

namespace safecuda::runtime {

struct EntryImage {
  ir::Function checked;
  ir::Function lowered{};
  ir::AlignmentNeeds alignment{};
  // By ir::Variant. One that is missing is compiled on first use.
  std::array<std::optional<ir::CompiledKernel>, 2> variants{};
};

struct Image {
  Sources sources{};
  std::string arch{};
  std::vector<EntryImage> entries{};  // Callees come before their callers.
};

}  // namespace safecuda::runtime
