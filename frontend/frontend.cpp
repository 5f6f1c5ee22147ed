#include "frontend/frontend.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/error.h"
#include "frontend/elaborator.h"
#include "frontend/inquiry.h"
#include "frontend/loader.h"

namespace safecuda::frontend {
namespace {

bool is_entry_point(const FunctionSymbol& symbol) { return symbol.syntax->role != FunctionRole::Device; }

// A host function that returns a value or takes a reference serves only other host functions.
bool is_host_helper(const FunctionSyntax& syntax) {
  const bool is_void =
      syntax.result.kind == TypeSyntax::Kind::Builtin && syntax.result.builtin == ir::Type::Void;
  return syntax.role == FunctionRole::Host &&
         (!is_void || std::ranges::any_of(syntax.parameters, [](const Variable& parameter) {
           return parameter.type.is_reference;
         }));
}

void elaborate_entry_point(Program& program, const Callee& entry) {
  const FunctionSyntax& syntax = *entry.syntax;
  // An editor wants what can be known of half-typed code, and shows none of these errors.
  if (syntax.is_broken && !program.inquiry) return;
  if (!syntax.body)
    return program.reporter.report(
        make_error(Code::Name, syntax.span, fmt::format("`{}` has no body", entry.name)));
  if (syntax.role == FunctionRole::Host) return Elaborator(program).elaborate_entry_point(entry);
  const KernelInstance& instance = Elaborator::instantiate_kernel(program, entry, nullptr);
  if (instance.position) program.module.functions[*instance.position].is_private = false;
}

void elaborate_all(Program& program, FileId file, Elaborator& outside) {
  std::vector<FunctionSymbol*> entries;
  for (FunctionSymbol& symbol : program.functions) {
    if (is_entry_point(symbol) && symbol.syntax->span.file == file && symbol.syntax->body)
      entries.push_back(&symbol);
  }
  for (FunctionSymbol* symbol : entries) {
    if (needs_arguments(*symbol->syntax) || is_host_helper(*symbol->syntax)) continue;
    outside.attempt([&] {
      elaborate_entry_point(program, outside.specialize(callee_of(*symbol), {}, {}, symbol->syntax->span));
    });
  }
  for (const FunctionSymbol* symbol : entries) {
    if (symbol->is_called || !(needs_arguments(*symbol->syntax) || is_host_helper(*symbol->syntax))) continue;
    Diagnostic warning = make_error(
        Code::Unproved, symbol->syntax->span, fmt::format("`{}` was not checked", symbol->name),
        needs_arguments(*symbol->syntax)
            ? fmt::format(
                  "give its template parameters defaults, or name an instance with --kernel '{}<...>'",
                  symbol->name)
            : "call it from a host function that returns `void` and takes no reference");
    warning.severity = Severity::Warning;
    warning.unchecked = symbol->name;
    program.reporter.report(std::move(warning));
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
    if (found.functions.size() > 1)
      outside.fail(Code::Name, name.span, "it is overloaded, so call it from a host function");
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

ir::Module elaborate(Sources& sources, FileId file, const Options& options, Diagnostics& diagnostics,
                     Inquiry* inquiry) {
  Reporter reporter(diagnostics);
  Program program(sources, options, reporter);
  program.inquiry = inquiry;
  declare_prelude(program, *options.target);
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
    if (inquiry) inquiry->conclude(program);
  } catch (const LimitReached&) {
    return {};
  }
  if (program.has_left_out && diagnostics.error_count() == 0)
    throw InternalError("a function was left out, with no error to say why");
  return std::move(program.module);
}

}  // namespace safecuda::frontend
