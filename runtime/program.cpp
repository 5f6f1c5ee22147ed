#include "runtime/program.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/error.h"
#include "runtime/devices.h"
#include "runtime/host/host_function.h"

namespace safecuda::runtime {

Program::Program(Image image, const CompileVariant& compile, const CompileFactKernel& compile_fact_kernel)
    : image_(std::make_shared<const Image>(std::move(image))), target_(find_target(image_->arch)) {
  if (target_ == nullptr) throw UsageError(fmt::format("unknown architecture `{}`", image_->arch));
  const std::shared_ptr<const Sources> sources(image_, &image_->sources);
  std::multimap<std::string_view, const Kernel*> kernels;
  const auto add_kernel = [&](const EntryImage& entry, FactTesters testers) {
    auto kernel = std::make_unique<Kernel>(entry, sources, *target_, compile, gpu_backend(), testers);
    return static_cast<const Kernel*>(functions_.emplace_back(std::move(kernel)).get());
  };
  for (const EntryImage& entry : image_->entries) {
    const ir::Function& function = entry.checked;
    if (!function.plan.facts.empty() && !fact_kernels_)
      fact_kernels_ =
          std::make_unique<FactKernels>(image_, *target_, compile, compile_fact_kernel, gpu_backend());
    FactTesters testers{fact_kernels_.get()};
    if (!entry.gate.empty()) testers.gate = add_kernel(entry.gate.front(), testers);
    if (function.kind == ir::FunctionKind::Kernel) {
      kernels.emplace(function.name, add_kernel(entry, testers));
      continue;
    }
    HostFunction::Callees callees;
    ir::walk(function, function.body, [&](ir::OpId id) {
      if (function[id].kind != ir::OpKind::Launch) return;
      const std::string& name = function[id].info<ir::LaunchInfo>().kernel;
      if (const size_t count = kernels.count(name); count != 1)
        throw InternalError(
            fmt::format("a host function launches `{}`, which names {} kernels", name, count));
      callees[id] = kernels.find(name)->second;
    });
    functions_.push_back(std::make_unique<HostFunction>(function, sources, std::move(callees), testers));
  }
  for (const auto& entry : functions_) {
    if (!entry->function().is_private) entries_.push_back(entry.get());
  }
}

const Entry& Program::entry(std::string_view name) const {
  if (entries_.empty()) throw UsageError("the program has no entry point");
  std::vector<const Entry*> matches;
  std::vector<std::string_view> names;
  for (const Entry* entry : entries_) {
    const std::string_view own = entry->function().name;
    if (own == name) return *entry;
    if (name.empty() || without_template_arguments(own) == name) matches.push_back(entry);
    names.push_back(own);
  }
  if (matches.size() == 1) return *matches[0];
  throw UsageError(
      fmt::format("{}: the entry points are `{}`",
                  matches.empty() ? fmt::format("there is no `{}`", name) : "name an entry point",
                  fmt::join(names, "`, `")));
}

void Program::wait(Queue& queue) const {
  queue.wait();
  for (const auto& entry : functions_) entry->throw_failed_check();
  if (queue.memory() != kHostMemory) LaunchFault::throw_together(gpu_backend().failures().take_orphans());
}

std::string_view without_template_arguments(std::string_view name) {
  return name.substr(0, name.find_first_of("< "));
}

}  // namespace safecuda::runtime
