// One kernel's code as the driver holds it: a module for each context and variant that has launched it.
#pragma once

#include <list>
#include <mutex>
#include <vector>

#include "runtime/cuda/failures.h"
#include "runtime/cuda/tensor_maps.h"

struct CUfunc_st;
struct CUmod_st;

namespace safecuda::runtime::cuda {

struct Module {
  FailureRecord* record = nullptr;
  ir::Variant variant = ir::Variant::Aligned;
  const ir::CompiledKernel* code = nullptr;
  CUmod_st* handle = nullptr;
  CUfunc_st* function = nullptr;
  int64_t resident_blocks = 0;  // How many the GPU can hold at once.
  TensorMapCache tensor_maps;
};

class Modules final : public GpuKernel {
 public:
  explicit Modules(const Kernel& kernel) : kernel_(kernel) {}
  ~Modules() override;  // What a graph has captured stays loaded.

  bool can_run_aligned(const Binding& binding) const override {
    return tensors_of(kernel_, binding).has_value();
  }
  std::vector<LaunchFault> take_failures() override;
  int64_t failures_taken() override;

  // The context must be current.
  Module& load(const Context& context, ir::Variant variant);

 private:
  const Kernel& kernel_;
  std::mutex mutex_;
  std::list<Module> modules_;
};

}  // namespace safecuda::runtime::cuda
