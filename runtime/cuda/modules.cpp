#include "runtime/cuda/modules.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <charconv>

#include "runtime/cuda/api.h"
#include "runtime/cuda/identify.h"
#include "runtime/cuda/older_drivers.h"
#include "runtime/launch/fact.h"

namespace safecuda::runtime::cuda {
namespace {

constexpr size_t kLogBytes = 4096;

// As `driver_version` counts. PTX x.y came with CUDA (x + 4).y, except that CUDA 12.6 brought none.
int driver_needed_by(std::string_view ptx) {
  constexpr std::string_view kDirective = "\n.version ";
  const size_t at = ptx.find(kDirective);
  if (at == std::string_view::npos) return 0;
  int major = 0;
  int minor = 0;
  const char* const end = std::to_address(ptx.end());
  std::from_chars(std::from_chars(&ptx[at + kDirective.size()], end, major).ptr + 1, end, minor);
  return 1000 * (major + 4) + 10 * (major == 8 && minor >= 6 ? minor + 1 : minor);
}

std::string cuda_named(int version) { return fmt::format("CUDA {}.{}", version / 1000, version % 1000 / 10); }

CUmodule assemble(const std::string& ptx, std::string_view name) {
  std::string log(kLogBytes, '\0');
  std::array options = {CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES};
  std::array<void*, 2> values = {log.data(), std::bit_cast<void*>(kLogBytes - 1)};
  CUmodule module = nullptr;
  const CUresult result =
      api().cuModuleLoadDataEx(&module, ptx.c_str(), options.size(), options.data(), values.data());
  log.resize(log.find('\0'));
  if (result == CUDA_SUCCESS) return module;
  if (const int needed = driver_needed_by(ptx); needed > driver_version()) {
    throw LaunchError(fmt::format("`{}` needs a driver for {} or later, and this one is for {}: update it",
                                  name, cuda_named(needed), cuda_named(driver_version())));
  }
  fail(result, fmt::format("load `{}`{}", name, log.empty() ? "" : " (" + log + ")"));
}

int64_t resident_blocks(const Module& module, const ir::Plan& plan, int gpu) {
  const auto shared_bytes = static_cast<unsigned>(module.code->shared_bytes);
  int count = 0;
  if (plan.cluster_size == 1) {
    int multiprocessors = 0;
    check(api().cuDeviceGetAttribute(&multiprocessors, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, gpu),
          "query the GPU");
    check(api().cuOccupancyMaxActiveBlocksPerMultiprocessor(&count, module.function, plan.threads,
                                                            shared_bytes),
          "find a kernel's occupancy");
    return int64_t{count} * multiprocessors;
  }
  const auto size = static_cast<unsigned>(plan.cluster_size);
  const auto threads = static_cast<unsigned>(plan.threads);
  CUlaunchAttribute cluster{.id = CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION,
                            .value = {.clusterDim = {size, 1, 1}}};
  const CUlaunchConfig config{size, 1, 1, threads, 1, 1, shared_bytes, nullptr, &cluster, 1};
  check(api().cuOccupancyMaxActiveClusters(&count, module.function, &config), "find a kernel's occupancy");
  return int64_t{count} * plan.cluster_size;
}

void fill(Module& module, const Kernel& kernel, int gpu) {
  const ir::Function& function = kernel.image().lowered;
  if (const auto [capability, name] = identify_gpu(gpu); !kernel.target().runs_on(capability)) {
    throw LaunchError(fmt::format("`{}` was compiled for {}, which this GPU ({}, sm_{}) cannot run",
                                  function.name, kernel.target().name, name.data(), capability));
  }
  const ir::CompiledKernel& code = kernel.code(module.variant);
  module.code = &code;
  module.handle = assemble(ptx_for_driver(code.ptx, driver_version()), function.name);
  check(api().cuModuleGetFunction(&module.function, module.handle, code.symbol.c_str()),
        "find a kernel's code");
  check(api().cuFuncSetAttribute(module.function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                                 static_cast<int>(code.shared_bytes)),
        fmt::format("give `{}` {} bytes of shared memory", function.name, code.shared_bytes));
  module.resident_blocks = resident_blocks(module, function.plan, gpu);
}

LaunchFault fault_in(const ir::Function& kernel, const std::shared_ptr<const Sources>& sources,
                     const ir::CheckFailure& failure) {
  if (const size_t fact = failure.check - ir::kFirstFactFailure; fact < kernel.plan.facts.size()) {
    const auto [first, second, third, fourth] = failure.shown;
    const ir::FactArguments bounds{.low = static_cast<int64_t>(third), .high = static_cast<int64_t>(fourth)};
    return false_fact(kernel, fact, {first, second, third}, bounds, sources);
  }
  const ir::OpId id{static_cast<int32_t>(failure.check - 1)};
  // Only a stray store by `unsafe` code can leave another number.
  if (failure.check > kernel.ops.size() || kernel[id].kind != ir::OpKind::Check)
    return LaunchFault::of_check({}, "its record was overwritten", place_in_grid(0, 0, kernel.name), sources);
  const auto next_shown = [&, i = 0](ir::OpId) mutable { return failure.shown.at(i++); };
  return LaunchFault::of_check(kernel[id].span, ir::message_of(kernel, kernel[id], next_shown),
                               place_in_grid(failure.block, failure.thread, kernel.name), sources);
}

}  // namespace

Module& Modules::load(const Context& context, ir::Variant variant) {
  const std::scoped_lock lock(mutex_);
  for (Module& module : modules_) {
    if (module.record->context.id == context.id && module.variant == variant) return module;
  }
  const OutsideCapture outside;
  Module& module = modules_.emplace_back();
  module.variant = variant;
  try {
    fill(module, kernel_, context.gpu);
    DescribeFailure describe;
    if (module.code->reports_failures)
      describe = std::bind_front(fault_in, std::cref(kernel_.image().lowered_as(variant)), kernel_.sources());
    module.record = &FailureRecords::of_process().open(context, this, std::move(describe));
  } catch (...) {
    if (module.handle != nullptr) api().cuModuleUnload(module.handle);
    modules_.pop_back();
    throw;
  }
  return module;
}

std::vector<LaunchFault> Modules::take_failures() {
  const auto has_failed = [](const Module& module) { return module.record->has_failed(); };
  if (const std::scoped_lock lock(mutex_); std::ranges::none_of(modules_, has_failed)) return {};
  return FailureRecords::of_process().take(this);
}

int64_t Modules::failures_taken() {
  const std::scoped_lock lock(mutex_);
  int64_t count = 0;
  for (const Module& module : modules_) count += module.record->taken;
  return count;
}

// The driver finishes a module's launches before it unloads it, so the record is final by then.
Modules::~Modules() {
  FailureRecords& failures = FailureRecords::of_process();
  if (modules_.empty() || failures.is_inherited()) return;
  for (const Module& module : modules_) {
    FailureRecord& record = *module.record;
    try {
      if (const ContextScope context(record); context && !record.captured) {
        const OutsideCapture outside;
        api().cuModuleUnload(module.handle);
      }
      failures.close(record);
    } catch (const std::exception& error) {
      std::fprintf(stderr, "%s\n", error.what());
    }
  }
}

}  // namespace safecuda::runtime::cuda
