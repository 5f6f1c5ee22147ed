#include "driver/emit.h"

#include "codegen/codegen.h"
#include "driver/deep_stack.h"
#include "driver/ptxas.h"
#include "ir/printer.h"

namespace safecuda::driver {

std::string emit_ir(const runtime::Image& image, bool lowered) {
  std::string text;
  for (const runtime::EntryImage& entry : image.entries) {
    text += (text.empty() ? "" : "\n") + ir::print(lowered ? entry.lowered : entry.checked);
  }
  return text;
}

std::string emit_llvm(const runtime::Image& image, ir::Variant variant) {
  std::string text;
  on_deep_stack([&] {
    text = codegen::llvm_text(image.entries[0].lowered, image.sources, *find_target(image.arch), variant);
  });
  return text;
}

std::string emit_ptx(const runtime::Image& image, ir::Variant variant) {
  std::string text;
  on_deep_stack([&] {
    text = codegen::compile(image.entries[0].lowered, image.sources, *find_target(image.arch), variant).ptx;
  });
  return text;
}

std::string emit_cubin(const runtime::Image& image, ir::Variant variant) {
  return assemble(emit_ptx(image, variant), *find_target(image.arch)).cubin;
}

}  // namespace safecuda::driver
