#include "driver/passes.h"

#include <fmt/format.h>

#include <algorithm>

#include "checker/checker.h"
#include "codegen/codegen.h"
#include "driver/deep_stack.h"
#include "frontend/frontend.h"
#include "frontend/passes/passes.h"
#include "ir/text/printer.h"
#include "ir/verify/verifier.h"

namespace safecuda::driver {
namespace {

void require_stage(std::string_view pass, ir::Stage stage, const ir::Function& function) {
  if (function.stage == stage) return;
  throw UsageError(fmt::format("`{}` needs a function at the stage `{}`, and `{}` is at `{}`", pass,
                               name_of(stage), function.name, name_of(function.stage)));
}

void require_no_engine_work(const ir::Function& kernel) {
  ir::walk(kernel, kernel.body, [&](ir::OpId id) {
    const ir::OpKind kind = kernel[id].kind;
    if (kind != ir::OpKind::Mma && !is_of(kind, ir::OpClass::Ring)) return;
    throw UsageError(fmt::format("`expand_tiles` cannot take the `{}` in `{}`: run `{}` first",
                                 traits_of(kind).name, kernel.name,
                                 kind == ir::OpKind::Mma ? "lower_mma" : "lower_pipelines"));
  });
}

}  // namespace

ir::Module source_ir(Sources& sources, FileId file, const Options& options, Diagnostics& diagnostics) {
  ir::Module module;
  on_deep_stack([&] { module = frontend::elaborate(sources, file, options, diagnostics); });
  return module;
}

std::vector<std::string> single_passes() {
  std::vector<std::string> names;
  for (const std::string_view name : frontend::pass_names()) names.emplace_back(name);
  names.emplace_back("check");
  for (const std::string_view name : codegen::pass_names()) names.emplace_back(name);
  names.emplace_back("lower");
  return names;
}

void run_single_pass(std::string_view name, ir::Module& module, const Options& options, ir::Variant variant,
                     Diagnostics& diagnostics) {
  on_deep_stack([&] {
    if (name == "check") {
      for (const ir::Function& function : module.functions) require_stage(name, ir::Stage::Source, function);
      return checker::check(module, options, diagnostics);
    }
    for (ir::Function& function : module.functions) {
      if (std::ranges::count(frontend::pass_names(), name) > 0) {
        require_stage(name, ir::Stage::Source, function);
        for (Diagnostic& error : frontend::run_passes(function, *options.target, 0, name))
          diagnostics.report(std::move(error));
        if (diagnostics.error_count() == 0) ir::verify(function);
      } else if (function.kind != ir::FunctionKind::Kernel) {
        continue;
      } else if (name == "lower") {
        require_stage(name, ir::Stage::Checked, function);
        function = codegen::lower(function, *options.target, variant, diagnostics);
      } else {
        if (name == "expand_tiles") require_no_engine_work(function);
        codegen::run_pass(name, function, *options.target, variant, diagnostics);
      }
    }
  });
}

}  // namespace safecuda::driver
