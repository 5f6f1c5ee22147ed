#include <fmt/format.h>

#include "base/error.h"
#include "base/io/files.h"
#include "driver/emit.h"
#include "driver/ptxas.h"
#include "tools/cli/commands.h"
#include "tools/cli/depfile.h"
#include "tools/cli/outputs.h"
#include "tools/cli/terminal.h"

namespace safecuda::cli {
namespace {

namespace fs = std::filesystem;

Form form_of(const Request& request) {
  if (request.emit != Form::ByEnding) return request.emit;
  const fs::path ending = fs::path(request.output).extension();
  if (!request.after.empty() || ending == ".ir") return Form::Ir;
  if (ending == ".cubin") return Form::Cubin;
  if (ending == ".ll") return Form::Llvm;
  return ending == ".h" || ending == ".hpp" || ending == ".cuh" ? Form::Header : Form::Ptx;
}

std::string emit(const runtime::Image& image, Form form, const Request& request) {
  const ir::Variant variant = request.variant;
  if (form == Form::Ir) {
    if (request.lowered) return driver::emit_lowered_ir(image, variant);
    if (request.after.empty()) return driver::emit_checked_ir(image);
    return driver::emit_ir_after(image, variant, request.after);
  }
  if (form == Form::Header) {
    const bool has_name = !request.output.empty() && request.output != "-";
    return driver::emit_header(image, fs::path(has_name ? request.output : request.files[0]).stem().string());
  }
  if (form == Form::Llvm) return driver::emit_code(ir::Language::Llvm, image, variant);
  std::string ptx = driver::emit_code(ir::Language::Assembly, image, variant);
  if (form == Form::Ptx) return ptx;
  const driver::Assembled assembled = driver::assemble(ptx, *request.options.target);
  print_message(assembled.complaints());
  return assembled.cubin;
}

}  // namespace

Status build(const Request& request) {
  const std::string& file = request.files[0];
  const driver::Compilation compilation = driver::compile({file}, request.options);
  if (!report(compilation)) return Status::Rejected;
  if (compilation.image.entries.empty())
    throw UsageError(fmt::format("{} has no entry point to build", file));

  const Form form = form_of(request);
  std::string output = request.output;
  if (output.empty())
    output = form == Form::Cubin ? fs::path(file).filename().replace_extension(".cubin") : "-";
  Outputs outputs(compilation.image.sources);
  output == "-" ? outputs.claim_standard_output() : outputs.claim(output, "the output " + output);
  std::string rule;
  if (!request.depfile.empty()) {
    if (output == "-") throw UsageError("--depfile needs -o to name a file, which is its rule's target");
    outputs.claim(request.depfile, "--depfile " + request.depfile);
    rule = depfile_of(output, compilation.image.sources);
  }

  const std::string result = emit(compilation.image, form, request);
  // A new output beside an old rule would pass for up to date.
  if (!request.depfile.empty()) write_file(request.depfile, rule);
  output == "-" ? print_result(result) : write_file(output, result);
  return Status::Done;
}

}  // namespace safecuda::cli
