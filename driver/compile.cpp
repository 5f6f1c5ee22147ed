#include "driver/compile.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/error.h"
#include "base/interruption.h"
#include "checker/checker.h"
#include "codegen/codegen.h"
#include "driver/deep_stack.h"
#include "driver/facts.h"
#include "frontend/frontend.h"
#include "ir/memory/shared_memory.h"
#include "ir/verify/verifier.h"
#include "runtime/devices.h"

namespace safecuda::driver {
namespace {

// Says whether the function calls any prototype. That is an error only if it is to run.
bool calls_a_prototype(const ir::Function& function, Goal goal, Diagnostics& diagnostics) {
  bool found = false;
  for (const ir::Region* region : {&function.setup, &function.body}) {
    ir::walk(function, *region, [&](ir::OpId id) {
      const auto* call = std::get_if<ir::CallInfo>(&function[id].attribute);
      if (call == nullptr || call->has_body) return;
      found = true;
      if (goal == Goal::Check) return;
      diagnostics.report(
          {.code = Code::Name,
           .span = function[id].span,
           .message = fmt::format("`{}` is declared, but has no body", call->name),
           .remarks = {"a prototype is enough only to check a call: define the function, or import "
                       "the file that does"}});
    });
  }
  return found;
}

void lower(runtime::EntryImage& entry, const Target& target, Diagnostics& diagnostics) {
  const int errors = diagnostics.error_count();
  entry.lowered = codegen::lower(entry.checked, target, ir::Variant::Aligned, diagnostics);
  if (diagnostics.error_count() > errors) return;
  entry.alignment = codegen::alignment_needs(entry.lowered);
  if (!entry.alignment.bases.empty() && ir::has_tiles_or_teams(entry.checked)) {
    entry.general = codegen::lower(entry.checked, target, ir::Variant::General, diagnostics);
  }
}

void run_passes(const Input& input, const Options& options, Goal goal, Compilation& result) {
  Sources& sources = result.image.sources;
  Diagnostics& diagnostics = result.diagnostics;
  const FileId file = input.text ? sources.add(input.path, *input.text) : sources.read(input.path);

  // The front end leaves out what has an error, and the rest is still worth checking.
  ir::Module module = frontend::elaborate(sources, file, options, diagnostics);
  poll_interruption();
  checker::check(module, options, diagnostics);
  if (!result.accepted()) return;
  verify(module);

  for (ir::Function& function : module.functions) {
    if (function.kind == ir::FunctionKind::Definition) continue;
    runtime::EntryImage& entry = result.image.entries.emplace_back(runtime::EntryImage{std::move(function)});
    if (calls_a_prototype(entry.checked, goal, diagnostics)) continue;
    poll_interruption();
    if (entry.checked.kind == ir::FunctionKind::Kernel) lower(entry, *options.target, diagnostics);
    if (goal == Goal::Run && result.accepted() && !entry.checked.plan.facts.empty())
      lower(entry.gate.emplace_back(runtime::EntryImage{gate_of(entry.checked)}), *options.target,
            diagnostics);
  }
  if (!result.accepted()) result.image.entries.clear();
}

}  // namespace

Compilation compile(const Input& input, const Options& options, Goal goal) {
  Compilation result{.image = {.arch = std::string(options.target->name)}};
  run_interruptibly([&](const std::stop_token& token) {
    on_deep_stack([&] {
      const Stoppable stoppable(token);
      run_passes(input, options, goal, result);
    });
  });
  return result;
}

ir::CompiledKernel compile_variant(const ir::Function& lowered, const Sources& sources, const Target& target,
                                   ir::Variant variant) {
  ir::CompiledKernel code;
  on_deep_stack([&] { code = codegen::compile(lowered, sources, target, variant); });
  return code;
}

// What was selected comes after all that it calls, under a name whose template arguments are spelled in full.
const runtime::Entry& selected_entry(const runtime::Program& program, const Options& options) {
  return options.kernel.empty() || program.entries().empty() ? program.entry("") : *program.entries().back();
}

const Target& choose_target(std::string_view arch) {
  const Target* target = arch.empty() ? runtime::present_target() : find_target(arch);
  if (target != nullptr) return *target;
  if (arch.empty()) return default_target();
  const std::vector<std::string_view> names = mapped(targets(), &Target::name);
  throw UsageError(fmt::format("unknown architecture `{}`: choose one of {}", arch, fmt::join(names, ", ")));
}

}  // namespace safecuda::driver
