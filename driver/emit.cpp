#include "driver/emit.h"

#include <fmt/format.h>

#include "codegen/codegen.h"
#include "driver/deep_stack.h"
#include "ir/text/printer.h"

namespace safecuda::driver {
namespace {

// A host function is never lowered.
template <typename TextOf>
std::string ir_by(const runtime::Image& image, const TextOf& text_of_kernel) {
  std::string text;
  for (const runtime::EntryImage& entry : image.entries) {
    if (!text.empty()) text += '\n';
    text += entry.checked.kind == ir::FunctionKind::Kernel ? text_of_kernel(entry) : ir::print(entry.checked);
  }
  return text;
}

}  // namespace

std::vector<std::string> pass_choices() {
  const std::vector<std::string_view> names = codegen::pass_names();
  std::vector<std::string> choices(names.begin(), names.end());
  choices.emplace_back("all");
  return choices;
}

std::string emit_checked_ir(const runtime::Image& image) {
  return ir_by(image, [](const runtime::EntryImage& entry) { return ir::print(entry.checked); });
}

std::string emit_lowered_ir(const runtime::Image& image, ir::Variant variant) {
  return ir_by(image, [&](const runtime::EntryImage& entry) { return ir::print(entry.lowered_as(variant)); });
}

std::string emit_ir_after(const runtime::Image& image, ir::Variant variant, std::string_view pass) {
  return ir_by(image, [&](const runtime::EntryImage& entry) {
    std::vector<codegen::PassResult> results;
    Diagnostics none;
    on_deep_stack([&] { codegen::lower(entry.checked, *find_target(image.arch), variant, none, &results); });
    std::string text;
    for (const codegen::PassResult& result : results) {
      if (pass == result.pass) return result.ir;
      text += fmt::format("// After {}\n{}", result.pass, result.ir);
    }
    return text;
  });
}

std::string emit_code(ir::Language language, const runtime::Image& image, ir::Variant variant) {
  std::vector<const ir::Function*> kernels;
  for (const runtime::EntryImage& entry : image.entries) {
    if (entry.checked.kind == ir::FunctionKind::Kernel) kernels.push_back(&entry.lowered_as(variant));
  }
  std::string text;
  on_deep_stack(
      [&] { text = codegen::text_in(language, kernels, image.sources, *find_target(image.arch), variant); });
  return text;
}

}  // namespace safecuda::driver
