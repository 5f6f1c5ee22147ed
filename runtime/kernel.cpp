#include "runtime/kernel.h"

#include <fmt/format.h>

#include <algorithm>

#include "ir/primitive.h"
#include "runtime/launch_fault.h"
#include "runtime/tensor_maps.h"

namespace safecuda::runtime {
namespace {

Fault fault_of(const ir::CheckFailure& failure, const ir::Function& lowered) {
  const ir::OpId id{static_cast<int32_t>(failure.check - 1)};
  if (failure.check > lowered.ops.size() || lowered[id].kind != ir::OpKind::Check) {
    throw InternalError(
        fmt::format("`{}` reported a failure of a check that it does not have", lowered.name));
  }
  const ir::Op& check = lowered[id];
  std::vector<ir::Wide> shown;
  for (size_t i = 1; i < check.operands.size(); i++) {
    shown.push_back(ir::integer_value({lowered[check.operands[i]].type, failure.shown[i - 1]}));
  }
  return {.span = check.span,
          .message = ir::format_message(check.info<ir::CheckInfo>().message, shown),
          .block = failure.block,
          .thread = static_cast<int>(failure.thread)};
}

}  // namespace

Kernel::Kernel(const EntryImage& image, std::shared_ptr<const Sources> sources, const Target& target,
               CompileVariant compile)
    : Entry(image.checked, std::move(sources)),
      image_(image),
      target_(target),
      compile_(std::move(compile)) {}

// Nobody is left to throw to, and a failed check is never lost.
Kernel::~Kernel() {
  try {
    modules_.unload();
    throw_failed_check();
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
  }
}

void Kernel::launch(std::span<const Argument> arguments, Queue& queue) const {
  Binding binding = launcher().bind(arguments, queue);
  if (std::ranges::count(binding.launch.grid, 0) == 0) queue.submit(*this, binding);
}

void Kernel::throw_failed_check() const {
  std::vector<Diagnostic> failures;
  for (const auto& [failure, variant] : modules_.take_failures()) {
    failures.push_back(describe(fault_of(failure, image_.lowered_as(variant)), function().name));
  }
  if (!failures.empty()) throw LaunchFault(std::move(failures), sources());
}

ir::Variant Kernel::variant_for(const Binding& binding) const {
  uintptr_t bits = 0;
  for (const int base : image_.alignment.bases) {
    bits |= reinterpret_cast<uintptr_t>(binding.launch.arguments[base].data);
  }
  for (const auto [parameter, dimension] : image_.alignment.strides) {
    const Layout layout = launcher().layout(binding, parameter);
    bits |= layout.dimensions[dimension].stride * layout.element_bytes;
  }
  const auto is_taken = [&](const ir::TensorMap& map) {
    return tensor_of(image_.lowered, map, launcher(), binding).has_value();
  };
  return bits % ir::kWideAccessBytes == 0 && std::ranges::all_of(image_.lowered.plan.tensor_maps, is_taken)
             ? ir::Variant::Aligned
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

std::vector<ir::Variant> variants_of(const EntryImage& image) {
  if (image.alignment.bases.empty() && image.alignment.strides.empty()) return {ir::Variant::Aligned};
  return {ir::Variant::Aligned, ir::Variant::General};
}

}  // namespace safecuda::runtime
