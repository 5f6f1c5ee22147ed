// One kernel's code as the driver holds it: a module for each context and variant that has launched it.
#pragma once

#include <atomic>
#include <list>
#include <mutex>
#include <vector>

#include "runtime/cuda/tensor_map_cache.h"

struct CUctx_st;
struct CUfunc_st;
struct CUmod_st;

namespace safecuda::runtime {
class Kernel;
}

namespace safecuda::runtime::cuda {

struct Context {
  CUctx_st* handle = nullptr;
  unsigned long long id = 0;  // Unlike the handle, it is never used again.
  int gpu = 0;
};

struct Module {
  Context context;
  ir::Variant variant = ir::Variant::Aligned;
  CUmod_st* handle = nullptr;
  CUfunc_st* function = nullptr;
  unsigned shared_bytes = 0;
  bool starts_early = false;
  int64_t resident_blocks = 0;  // How many the GPU can hold at once.
  // In host memory that the GPU can write, so that a launch which passes its checks pays nothing to say so.
  ir::CheckFailure* failure = nullptr;
  // A CUDA graph may launch it at any later time, so it is never unloaded.
  std::atomic<bool> captured = false;
  TensorMapCache tensor_maps;

  bool has_failed() const;
};

struct Failure {
  ir::CheckFailure check;
  ir::Variant variant = ir::Variant::Aligned;
};

class Modules {
 public:
  // The context must be current.
  Module& load(const Kernel& kernel, const Context& context, ir::Variant variant);

  // The failed checks that have not been taken yet. Waits for the context of each.
  std::vector<Failure> take_failures();

  // After this, only `take_failures` may be called.
  void unload();

 private:
  std::mutex mutex_;
  std::list<Module> modules_;
  std::vector<Failure> left_by_unloaded_;
};

}  // namespace safecuda::runtime::cuda
