#include "driver/emit.h"

#include "codegen/codegen.h"
#include "driver/deep_stack.h"
#include "ir/printer.h"

namespace safecuda::driver {
namespace {

std::string text_by(decltype(codegen::ptx_text) generate, const runtime::Image& image, ir::Variant variant) {
  std::vector<const ir::Function*> kernels;
  for (const runtime::EntryImage& entry : image.entries) {
    if (entry.checked.kind == ir::FunctionKind::Kernel) kernels.push_back(&entry.lowered);
  }
  std::string text;
  on_deep_stack([&] { text = generate(kernels, image.sources, *find_target(image.arch), variant); });
  return text;
}

}  // namespace

std::string emit_ir(const runtime::Image& image, bool lowered) {
  std::string text;
  for (const runtime::EntryImage& entry : image.entries) {
    text +=
        (text.empty() ? "" : "\n") +
        ir::print(lowered && entry.checked.kind == ir::FunctionKind::Kernel ? entry.lowered : entry.checked);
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
