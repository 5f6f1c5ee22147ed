#include <fmt/format.h>

#include "base/error.h"
#include "base/files.h"
#include "driver/emit.h"
#include "driver/header.h"
#include "tools/cli/commands.h"
#include "tools/cli/terminal.h"

namespace safecuda::cli {
namespace {

namespace fs = std::filesystem;

std::string form_of(const Request& request) {
  if (!request.emit.empty()) return request.emit;
  if (!request.after.empty()) return "ir";
  const fs::path ending = fs::path(request.output).extension();
  if (ending == ".cubin") return "cubin";
  if (ending == ".ll") return "llvm";
  if (ending == ".ir") return "ir";
  if (ending == ".h" || ending == ".hpp" || ending == ".cuh") return "header";
  return "ptx";
}

std::string escaped_for_make(const std::string& path) {
  std::string escaped;
  for (const char c : fs::absolute(path).string()) {
    if (c == ' ' || c == '#' || c == ':') escaped += '\\';
    if (c == '$') escaped += '$';
    escaped += c;
  }
  return escaped;
}

std::string make_rule(const std::string& output, const Sources& sources) {
  std::string rule = escaped_for_make(output) + ": " + escaped_for_make(sources[FileId{0}].name);
  for (const SourceFile* file : driver::imports_of(sources)) rule += " " + escaped_for_make(file->name);
  return rule + "\n";
}

std::string emit(const runtime::Image& image, std::string_view form, const Request& request) {
  const ir::Variant variant = request.variant == "aligned" ? ir::Variant::Aligned : ir::Variant::General;
  if (form == "ir") {
    const std::vector<std::string> passes = driver::pass_choices();
    return driver::emit_ir(image, variant, request.lowered ? passes[passes.size() - 2] : request.after);
  }
  if (form == "header") {
    const bool has_name = !request.output.empty() && request.output != "-";
    return driver::emit_header(image, fs::path(has_name ? request.output : request.files[0]).stem().string());
  }
  if (form == "llvm") return driver::emit_llvm(image, variant);
  if (form == "ptx") return driver::emit_ptx(image, variant);
  const driver::Assembled assembled = driver::emit_cubin(image, variant);
  print_message(assembled.complaints());
  return assembled.cubin;
}

}  // namespace

Status build(const Request& request) {
  Options options = request.options;
  options.target = &driver::choose_target(request.arch);
  const std::string& file = request.files[0];
  const driver::Compilation compilation = driver::compile({file}, options);
  if (!report(compilation)) return Status::Rejected;
  if (compilation.image.entries.empty())
    throw UsageError(fmt::format("{} has no entry point to build", file));

  const std::string form = form_of(request);
  std::string output = request.output;
  if (output.empty()) output = form == "cubin" ? fs::path(file).filename().replace_extension(".cubin") : "-";
  if (output == "-") {
    print_result(emit(compilation.image, form, request));
  } else {
    refuse_to_replace_a_source(output, compilation.image.sources);
    write_file(output, emit(compilation.image, form, request));
  }
  if (!request.depfile.empty()) {
    refuse_to_replace_a_source(request.depfile, compilation.image.sources);
    write_file(request.depfile, make_rule(output, compilation.image.sources));
  }
  return Status::Done;
}

}  // namespace safecuda::cli
