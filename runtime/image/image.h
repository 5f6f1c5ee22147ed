// A checked program as plain data: what the compiler makes, and what the runtime loads.
#pragma once

#include <optional>

#include "base/io/source.h"
#include "ir/function.h"
#include "ir/launch/abi.h"

namespace safecuda::runtime {

struct EntryImage {
  ir::Function checked;
  // These four are a kernel's alone.
  ir::Function lowered{};
  ir::AlignmentNeeds alignment{};
  // By ir::Variant. One that is missing is compiled on first use.
  std::array<std::optional<ir::CompiledKernel>, 2> variants{};
  std::optional<ir::Function> general{};  // That variant's ir, where it is not `lowered`.
  // Of any entry point with facts: one kernel with its parameters and facts, and no body. It fails in the
  // entry point's place on a GPU, where no kernel with those facts is launched.
  std::vector<EntryImage> gate{};

  const ir::Function& lowered_as(ir::Variant variant) const {
    return variant == ir::Variant::General && general ? *general : lowered;
  }
};

// An instance of a template in driver/fact_kernels.scu.
struct FactKernelImage {
  std::string name;
  Sources sources;
  EntryImage entry;
};

struct Image {
  Sources sources{};
  std::string arch{};
  std::vector<EntryImage> entries{};            // Callees come before their callers.
  std::vector<FactKernelImage> fact_kernels{};  // One that is missing is compiled on first use.
};

}  // namespace safecuda::runtime
