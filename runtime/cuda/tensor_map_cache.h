// The encoded tensor maps of one module's latest launches.
#pragma once

#include <mutex>
#include <vector>

#include "ir/nvidia/abi.h"
#include "runtime/tensor_maps.h"

namespace safecuda::runtime::cuda {

struct alignas(ir::kTensorMapBytes) EncodedTensorMap {
  std::array<uint64_t, ir::kTensorMapBytes / sizeof(uint64_t)> words{};
};

class TensorMapCache {
 public:
  // `index` is into the kernel's plan.
  EncodedTensorMap encode(const ir::Function& kernel, size_t index, const Tensor& tensor);

 private:
  struct Entry {
    EncodedTensorMap encoded;
    size_t index = 0;
    Tensor tensor;
  };

  std::mutex mutex_;
  std::vector<Entry> entries_;
  size_t next_ = 0;  // The oldest, once it is full.
};

}  // namespace safecuda::runtime::cuda
