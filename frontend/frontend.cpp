#include "frontend/frontend.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/error.h"
#include "frontend/elaborator.h"
#include "frontend/loader.h"

namespace safecuda::frontend {
namespace {

bool is_entry_point(const FunctionSymbol& symbol) { return symbol.syntax->role != FunctionRole::Device; }

bool lacks_default(const TemplateParameter& parameter) {
  return !parameter.fallback.type && !parameter.fallback.value;
}

void elaborate_entry_point(Program& program, const Callee& entry) {
  const FunctionSyntax& syntax = *entry.syntax;
  if (syntax.is_broken) return;
  if (syntax.role == FunctionRole::Host) {
    return program.reporter.report(make_error(Code::Type, syntax.span,
                                              "`__host__` functions are not supported yet",
                                              "launch each kernel by itself"));
  }
  if (!syntax.body)
    return program.reporter.report(
        make_error(Code::Name, syntax.span, fmt::format("the kernel `{}` has no body", entry.name)));
  Elaborator(program).elaborate_kernel(entry);
}

void elaborate_all(Program& program, FileId file, Elaborator& outside) {
  // Elaboration may add member functions, which are no entry points.
  const size_t count = program.functions.size();
  for (size_t i = 0; i < count; i++) {
    FunctionSymbol& symbol = program.functions[i];
    const FunctionSyntax& syntax = *symbol.syntax;
    if (!is_entry_point(symbol) || syntax.span.file != file || !syntax.body) continue;
    if (std::ranges::any_of(syntax.template_parameters, lacks_default)) {
      Diagnostic warning = make_error(
          Code::Unproved, syntax.span, fmt::format("the template `{}` was not checked", symbol.name),
          fmt::format("give its parameters defaults, or name an instance with --kernel '{}<...>'",
                      symbol.name));
      warning.severity = Severity::Warning;
      program.reporter.report(std::move(warning));
      continue;
    }
    outside.attempt(
        [&] { elaborate_entry_point(program, outside.specialize(callee_of(symbol), {}, {}, syntax.span)); });
  }
}

void elaborate_named(Program& program, const Name& name, Elaborator& outside, bool has_errors) {
  std::optional<Callee> entry;
  bool exists = false;
  const bool resolved = outside.attempt_muted([&] {
    Name bare = name;
    bare.parts.back().arguments.reset();
    const Value found = outside.resolve(bare);
    if (found.functions.empty() || !is_entry_point(*found.functions[0])) return;
    exists = true;
    entry = outside.specialize(callee_of(*found.functions[0]), outside.template_arguments(name.parts.back()),
                               {}, name.span);
  });
  if (resolved && entry) return elaborate_entry_point(program, *entry);
  if (has_errors) return;
  if (exists)
    throw UsageError(fmt::format("--kernel {}: {}", program.options.kernel, outside.last_muted_error()));
  std::string known;
  for (const FunctionSymbol& symbol : program.functions) {
    if (is_entry_point(symbol)) known += fmt::format("{}`{}`", known.empty() ? "" : ", ", symbol.name);
  }
  throw UsageError(fmt::format("there is no kernel `{}`; the file has {}", program.options.kernel,
                               known.empty() ? "none" : known));
}

}  // namespace

ir::Module elaborate(Sources& sources, FileId file, const Options& options, Diagnostics& diagnostics) {
  Reporter reporter(diagnostics);
  Program program(sources, options, reporter);
  declare_prelude(program);
  try {
    Loader loader(sources, program);
    const Declarations declarations = loader.load(file);
    Elaborator outside(program);
    outside.declare_members(declarations, *program.top, nullptr);
    outside.check_members(declarations, *program.top);
    for (size_t i = 0; i < program.functions.size(); i++) {
      FunctionSymbol& symbol = program.functions[i];
      if (!is_entry_point(symbol) && !program.library_files.contains(symbol.syntax->span.file))
        Elaborator::check_definition(program, symbol);
    }
    if (options.kernel.empty()) {
      elaborate_all(program, file, outside);
    } else {
      elaborate_named(program, loader.parse_entry_name(options.kernel), outside,
                      diagnostics.error_count() > 0);
    }
  } catch (const LimitReached&) {
    return {};
  }
  if (program.has_left_out && diagnostics.error_count() == 0)
    throw InternalError("a function was left out, with no error to say why");
  return std::move(program.module);
}

}  // namespace safecuda::frontend
