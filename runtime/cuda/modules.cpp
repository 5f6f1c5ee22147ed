#include "runtime/cuda/modules.h"

#include <fmt/format.h>

#include <bit>
#include <utility>

#include "base/error.h"
#include "runtime/cuda/api.h"
#include "runtime/cuda/gpu.h"
#include "runtime/kernel.h"

namespace safecuda::runtime::cuda {
namespace {

constexpr size_t kLogBytes = 4096;

// Makes a module's context current. False if it is gone, and its modules and host memory with it.
class Within {
 public:
  explicit Within(const Context& context) {
    unsigned long long id = 0;
    entered_ = api().cuCtxGetId(context.handle, &id) == CUDA_SUCCESS && id == context.id &&
               api().cuCtxPushCurrent(context.handle) == CUDA_SUCCESS;
  }
  Within(const Within&) = delete;
  Within& operator=(const Within&) = delete;
  ~Within() {
    CUcontext left = nullptr;
    if (entered_) api().cuCtxPopCurrent(&left);
  }
  explicit operator bool() const { return entered_; }

 private:
  bool entered_ = false;
};

CUmodule assemble(const std::string& ptx, std::string_view name) {
  std::string log(kLogBytes, '\0');
  std::array options = {CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES};
  std::array<void*, 2> values = {log.data(), std::bit_cast<void*>(kLogBytes - 1)};
  CUmodule module = nullptr;
  const CUresult result =
      api().cuModuleLoadDataEx(&module, ptx.c_str(), options.size(), options.data(), values.data());
  log.resize(log.find('\0'));
  if (result != CUDA_SUCCESS)
    fail(result, fmt::format("load `{}`{}", name, log.empty() ? "" : " (" + log + ")"));
  return module;
}

int64_t resident_blocks(const Module& module, const ir::Plan& plan) {
  int count = 0;
  if (plan.cluster_size == 1) {
    check(api().cuOccupancyMaxActiveBlocksPerMultiprocessor(&count, module.function, plan.threads,
                                                            module.shared_bytes),
          "find a kernel's occupancy");
    return int64_t{count} * attribute_of(module.context.gpu, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
  }
  const auto size = static_cast<unsigned>(plan.cluster_size);
  CUlaunchAttribute cluster{.id = CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION,
                            .value = {.clusterDim = {size, 1, 1}}};
  const CUlaunchConfig config{
      size, 1, 1, static_cast<unsigned>(plan.threads), 1, 1, module.shared_bytes, nullptr, &cluster, 1};
  check(api().cuOccupancyMaxActiveClusters(&count, module.function, &config), "find a kernel's occupancy");
  return int64_t{count} * plan.cluster_size;
}

void fill(Module& module, const Kernel& kernel) {
  const ir::Function& function = kernel.image().lowered;
  if (const int capability = capability_of(module.context.gpu); !runs_on(kernel.target(), capability)) {
    throw LaunchError(fmt::format("`{}` was compiled for {}, which this GPU ({}, sm_{}) cannot run",
                                  function.name, kernel.target().name, name_of_gpu(module.context.gpu),
                                  capability));
  }
  const ir::CompiledKernel& code = kernel.code(module.variant);
  module.handle = assemble(code.ptx, function.name);
  module.starts_early = code.starts_early;
  module.shared_bytes = static_cast<unsigned>(code.shared_bytes);
  check(api().cuModuleGetFunction(&module.function, module.handle, code.symbol.c_str()),
        "find a kernel's code");
  check(api().cuFuncSetAttribute(module.function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                                 static_cast<int>(code.shared_bytes)),
        fmt::format("give `{}` {} bytes of shared memory", function.name, code.shared_bytes));
  module.resident_blocks = resident_blocks(module, function.plan);
  if (code.reports_failures) {
    void* memory = nullptr;
    check(api().cuMemHostAlloc(&memory, sizeof(ir::CheckFailure), CU_MEMHOSTALLOC_DEVICEMAP),
          "allocate host memory");
    module.failure = new (memory) ir::CheckFailure;
  }
}

}  // namespace

bool Module::has_failed() const {
  return failure != nullptr && std::atomic_ref(failure->check).load(std::memory_order_relaxed) != 0;
}

Module& Modules::load(const Kernel& kernel, const Context& context, ir::Variant variant) {
  const std::scoped_lock lock(mutex_);
  for (Module& module : modules_) {
    if (module.context.id == context.id && module.variant == variant) return module;
  }
  const OutsideCapture outside;
  Module& module = modules_.emplace_back();
  module.context = context;
  module.variant = variant;
  try {
    fill(module, kernel);
  } catch (...) {
    if (module.handle != nullptr) api().cuModuleUnload(module.handle);
    modules_.pop_back();
    throw;
  }
  return module;
}

std::vector<Failure> Modules::take_failures() {
  const std::scoped_lock lock(mutex_);
  std::vector<Failure> failures = std::exchange(left_by_unloaded_, {});
  for (Module& module : modules_) {
    if (module.failure == nullptr) continue;
    const Within context(module.context);
    if (!context || !module.has_failed()) continue;
    // The thread that claimed the record may still be filling it.
    check(api().cuCtxSynchronize(), "wait for the GPU");
    failures.push_back({std::exchange(*module.failure, {}), module.variant});
  }
  return failures;
}

// The driver finishes a module's launches before it unloads it, so the record is final by then.
void Modules::unload() {
  const std::scoped_lock lock(mutex_);
  for (Module& module : modules_) {
    const Within context(module.context);
    if (!context) continue;
    const OutsideCapture outside;
    if (!module.captured) api().cuModuleUnload(module.handle);
    if (module.has_failed()) left_by_unloaded_.push_back({*module.failure, module.variant});
    if (!module.captured && module.failure != nullptr) api().cuMemFreeHost(module.failure);
  }
  modules_.clear();
}

}  // namespace safecuda::runtime::cuda
