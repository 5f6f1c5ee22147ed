#include "driver/passes.h"

#include <algorithm>

#include "checker/checker.h"
#include "codegen/codegen.h"
#include "driver/deep_stack.h"
#include "frontend/frontend.h"
#include "frontend/passes/passes.h"
#include "ir/verify/verifier.h"

namespace safecuda::driver {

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
    if (name == "check") return checker::check(module, options, diagnostics);
    for (ir::Function& function : module.functions) {
      if (std::ranges::count(frontend::pass_names(), name) > 0) {
        require_stage(name, ir::Stage::Source, function);
        for (Diagnostic& error : frontend::run_passes(function, *options.target, 0, name))
          diagnostics.report(std::move(error));
        if (diagnostics.error_count() == 0) ir::verify(function);
      } else if (function.kind != ir::FunctionKind::Kernel) {
        continue;
      } else if (name == "lower") {
        function = codegen::lower(function, *options.target, variant, diagnostics);
      } else {
        codegen::run_pass(name, function, *options.target, variant, diagnostics);
      }
    }
  });
}

}  // namespace safecuda::driver
