// The arrays of one launch as TMA sees them.
#pragma once

#include <array>
#include <optional>

#include "ir/nvidia/abi.h"
#include "runtime/launcher.h"

namespace safecuda::runtime {

// The innermost dimension comes first.
struct Tensor {
  void* data = nullptr;
  std::array<uint64_t, ir::kMaxTensorRank> extents{};
  std::array<uint64_t, ir::kMaxTensorRank> strides{};  // In bytes.

  bool operator==(const Tensor&) const = default;
};

// Nothing where TMA cannot take the argument.
std::optional<Tensor> tensor_of(const ir::Function& kernel, const ir::TensorMap& map,
                                const Launcher& launcher, const Binding& binding);

}  // namespace safecuda::runtime
