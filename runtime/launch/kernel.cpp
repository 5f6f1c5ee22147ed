#include "runtime/launch/kernel.h"

#include <fmt/format.h>

#include <algorithm>

#include "runtime/launch/known_facts.h"
#include "target/hardware.h"

namespace safecuda::runtime {

Kernel::Kernel(const EntryImage& image, std::shared_ptr<const Sources> sources, const Target& target,
               CompileVariant compile, const Backend& backend, FactTesters testers)
    : Entry(image.checked, std::move(sources), testers),
      image_(image),
      target_(target),
      compile_(std::move(compile)),
      on_gpu_(backend.adopt(*this)) {}

void Kernel::launch(std::span<const Argument> arguments, Queue& queue) const {
  if (!function().plan.facts.empty()) {
    KnownFacts known(arguments, queue);
    return launch(arguments, known);
  }
  Binding binding = launcher().bind(arguments, queue);
  if (std::ranges::count(binding.launch.grid, 0) == 0) queue.submit(*this, binding);
}

void Kernel::launch(std::span<const Argument> arguments, KnownFacts& known) const {
  Binding binding = launcher().bind(arguments, known.queue());
  if (std::ranges::count(binding.launch.grid, 0) == 0) return known.submit(*this, binding);
  known.require(*this, binding, arguments);
}

void Kernel::throw_failed_check() const {
  LaunchFault::throw_together(on_gpu_->take_failures());
  if (const Kernel* gate = fact_testers().gate) gate->throw_failed_check();
}

bool Kernel::is_aligned(const Binding& binding) const {
  uintptr_t bits = 0;
  for (const int base : image_.alignment.bases) {
    bits |= reinterpret_cast<uintptr_t>(binding.launch.arguments[base].data);
  }
  for (const auto [parameter, dimension] : image_.alignment.strides) {
    const ArrayLayout layout = launcher().layout(binding, parameter);
    bits |= layout.dimensions[dimension].stride * layout.element_bytes;
  }
  return bits % kWideAccessBytes == 0;
}

ir::Variant Kernel::variant_for(const Binding& binding) const {
  return is_aligned(binding) && on_gpu_->can_run_aligned(binding) ? ir::Variant::Aligned
                                                                  : ir::Variant::General;
}

const ir::CompiledKernel& Kernel::code(ir::Variant variant) const {
  const auto index = static_cast<size_t>(variant);
  if (const auto& ready = image_.variants[index]) return *ready;
  if (!compile_) throw LaunchError(fmt::format("`{}` was loaded without its GPU code", function().name));
  const std::scoped_lock lock(compiling_);
  std::optional<ir::CompiledKernel>& compiled = compiled_[index];
  if (!compiled) compiled = compile_(image_.lowered_as(variant), *sources(), target_, variant);
  return *compiled;
}

}  // namespace safecuda::runtime
