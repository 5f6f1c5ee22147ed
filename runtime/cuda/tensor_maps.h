// The arrays of a launch as TMA sees them, and their encodings.
#pragma once

#include <mutex>
#include <vector>

#include "runtime/launch/kernel.h"
#include "target/hardware.h"

namespace safecuda::runtime::cuda {

// The innermost dimension comes first.
struct Tensor {
  void* data = nullptr;
  std::array<uint64_t, kMaxTensorRank> extents{};
  std::array<uint64_t, kMaxTensorRank> strides{};  // In bytes.

  bool operator==(const Tensor&) const = default;
};

struct alignas(kTensorMapBytes) MappedTensor {
  std::array<uint64_t, kTensorMapBytes / sizeof(uint64_t)> encoding{};
  Tensor tensor;
  size_t index = 0;  // Among the plan's tensor maps.
};

// One for each tensor map of the aligned variant, not yet encoded. Nothing where TMA cannot take an argument.
std::optional<std::vector<MappedTensor>> tensors_of(const Kernel& kernel, const Binding& binding);

// Keeps the encodings of one module's latest launches.
class TensorMapCache {
 public:
  void encode(const ir::Function& kernel, MappedTensor& mapped);

 private:
  std::mutex mutex_;
  std::vector<MappedTensor> entries_;
  size_t next_ = 0;  // The oldest, once it is full.
};

}  // namespace safecuda::runtime::cuda
