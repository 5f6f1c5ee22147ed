#include "runtime/cuda/modules.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <charconv>
#include <map>
#include <utility>

#include "base/error.h"
#include "runtime/cuda/api.h"
#include "runtime/cuda/identify.h"
#include "runtime/cuda/older_drivers.h"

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
  int count = 0;
  if (plan.cluster_size == 1) {
    check(api().cuOccupancyMaxActiveBlocksPerMultiprocessor(&count, module.function, plan.threads,
                                                            module.shared_bytes),
          "find a kernel's occupancy");
    return int64_t{count} * attribute_of(gpu, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
  }
  const auto size = static_cast<unsigned>(plan.cluster_size);
  CUlaunchAttribute cluster{.id = CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION,
                            .value = {.clusterDim = {size, 1, 1}}};
  const CUlaunchConfig config{
      size, 1, 1, static_cast<unsigned>(plan.threads), 1, 1, module.shared_bytes, nullptr, &cluster, 1};
  check(api().cuOccupancyMaxActiveClusters(&count, module.function, &config), "find a kernel's occupancy");
  return int64_t{count} * plan.cluster_size;
}

void fill(Module& module, const Kernel& kernel, int gpu) {
  const ir::Function& function = kernel.image().lowered;
  if (const int capability = capability_of(gpu); !kernel.target().runs_on(capability)) {
    throw LaunchError(fmt::format("`{}` was compiled for {}, which this GPU ({}, sm_{}) cannot run",
                                  function.name, kernel.target().name, identify_gpu(gpu).name.data(),
                                  capability));
  }
  const ir::CompiledKernel& code = kernel.code(module.variant);
  module.handle = assemble(ptx_for_driver(code.ptx, driver_version()), function.name);
  module.starts_early = code.starts_early;
  module.shared_bytes = static_cast<unsigned>(code.shared_bytes);
  check(api().cuModuleGetFunction(&module.function, module.handle, code.symbol.c_str()),
        "find a kernel's code");
  check(api().cuFuncSetAttribute(module.function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                                 static_cast<int>(code.shared_bytes)),
        fmt::format("give `{}` {} bytes of shared memory", function.name, code.shared_bytes));
  module.resident_blocks = resident_blocks(module, function.plan, gpu);
  module.reports_failures = code.reports_failures;
}

struct CheckSite {
  Span span;
  ir::Message message;
  std::vector<ir::Type> shown{};
};

// It keeps copies, since it may outlive the kernel.
DescribeFailure describer_of(const Kernel& kernel, ir::Variant variant) {
  const ir::Function& lowered = kernel.image().lowered_as(variant);
  std::map<uint32_t, CheckSite> sites;  // By the number that the GPU reports.
  ir::walk(lowered, lowered.body, [&](ir::OpId id) {
    if (lowered[id].kind != ir::OpKind::Check) return;
    const ir::ObligationParts check = obligation_parts(lowered[id]);
    CheckSite& site = sites[id.index + 1] = {lowered[id].span, check.message};
    for (const ir::OpId value : check.shown) site.shown.push_back(lowered[value].type);
  });
  return [sites = std::move(sites), name = kernel.function().name,
          sources = kernel.sources()](const ir::CheckFailure& failure) {
    const auto site = sites.find(failure.check);
    // Only a stray store by `unsafe` code can leave another number.
    if (site == sites.end())
      return LaunchFault::of_check({}, "its record was overwritten", place_in_grid(0, 0, name), sources);
    std::vector<ir::Wide> shown;
    for (const ir::Type type : site->second.shown)
      shown.push_back(ir::integer_value({type, failure.shown.at(shown.size())}));
    return LaunchFault::of_check(site->second.span, ir::format_message(site->second.message, shown),
                                 place_in_grid(failure.block, static_cast<int>(failure.thread), name),
                                 sources);
  };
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
    module.record = &FailureRecords::of_process().open(
        context, this, module.reports_failures ? describer_of(kernel_, variant) : nullptr);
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
