#include "driver/emit.h"

#include <fmt/format.h>

#include "codegen/codegen.h"
#include "driver/deep_stack.h"
#include "ir/text/printer.h"

namespace safecuda::driver {
namespace {

std::string text_by(decltype(codegen::ptx_text) generate, const runtime::Image& image, ir::Variant variant) {
  std::vector<const ir::Function*> kernels;
  for (const runtime::EntryImage& entry : image.entries) {
    if (entry.checked.kind == ir::FunctionKind::Kernel) kernels.push_back(&entry.lowered_as(variant));
  }
  std::string text;
  on_deep_stack([&] { text = generate(kernels, image.sources, *find_target(image.arch), variant); });
  return text;
}

std::string after_pass(const ir::Function& checked, const Target& target, ir::Variant variant,
                       std::string_view pass) {
  std::vector<codegen::PassResult> results;
  Diagnostics none;
  on_deep_stack([&] { codegen::lower(checked, target, variant, none, &results); });
  std::string text;
  for (const codegen::PassResult& result : results) {
    if (pass == result.pass) return result.ir;
    text += fmt::format("// After {}\n{}", result.pass, result.ir);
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

std::string emit_ir(const runtime::Image& image, ir::Variant variant, std::string_view pass) {
  std::string text;
  for (const runtime::EntryImage& entry : image.entries) {
    if (!text.empty()) text += '\n';
    text += pass.empty() || entry.checked.kind != ir::FunctionKind::Kernel
                ? ir::print(entry.checked)
                : after_pass(entry.checked, *find_target(image.arch), variant, pass);
  }
  return text;
}

std::string emit_llvm(const runtime::Image& image, ir::Variant variant) {
  return text_by(codegen::llvm_text, image, variant);
}

std::string emit_ptx(const runtime::Image& image, ir::Variant variant) {
  return text_by(codegen::ptx_text, image, variant);
}

Assembled emit_cubin(const runtime::Image& image, ir::Variant variant) {
  return assemble(emit_ptx(image, variant), *find_target(image.arch));
}

}  // namespace safecuda::driver
