#include "frontend/frontend.h"

#include <algorithm>

#include "base/error.h"
#include "frontend/builtins/builtins.h"
#include "frontend/calls/overloads.h"
#include "frontend/entry/kernels.h"
#include "frontend/names/declarations.h"
#include "frontend/names/loader.h"
#include "frontend/names/lookup.h"
#include "frontend/names/type_names.h"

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

void add_entry_point(Program& program, const Callee& entry) {
  const FunctionSyntax& syntax = *entry.syntax;
  // An editor wants what can be known of half-typed code, and shows none of these errors.
  if (syntax.is_broken && !program.listener) return;
  if (!syntax.body)
    return report(program.diagnostics,
                  {Code::Name, syntax.span, fmt::format("`{}` has no body", entry.name)});
  if (const std::optional<size_t> position = instantiate_entry_point(program, entry, nullptr))
    program.module.functions[*position].is_private = false;
}

void elaborate_all(Context& cx, FileId file) {
  std::vector<FunctionSymbol*> left_to_calls;
  // Elaborating declares more functions, but no entry point.
  for (size_t i = 0, count = cx.program.functions.size(); i < count; i++) {
    FunctionSymbol* symbol = &cx.program.functions[i];
    const FunctionSyntax& syntax = *symbol->syntax;
    if (!is_entry_point(*symbol) || syntax.span.file != file || !syntax.body) continue;
    if (needs_arguments(syntax) || is_host_helper(syntax)) {
      left_to_calls.push_back(symbol);
    } else {
      attempt(cx,
              [&] { add_entry_point(cx.program, specialize(cx, Callee::of(*symbol), {}, {}, syntax.span)); });
    }
  }
  for (const FunctionSymbol* symbol : left_to_calls) {
    if (symbol->is_called) continue;
    const Fix fix =
        needs_arguments(*symbol->syntax)
            ? Fix{"give its template parameters defaults, or name an instance with --kernel '{}<...>'",
                  symbol->name}
            : Fix{"call it from a host function that returns `void` and takes no reference"};
    Diagnostic warning =
        worded(cx, Code::Unproved, symbol->syntax->span, "`{}` was not checked", symbol->name, fix);
    warning.severity = Severity::Warning;
    warning.unchecked = symbol->name;
    report(cx.program.diagnostics, std::move(warning));
  }
}

void elaborate_named(Context& cx, const Name& name) {
  const bool has_errors = cx.program.diagnostics.error_count() > 0;
  std::optional<Callee> entry;
  bool exists = false;
  const bool resolved = attempt_muted(cx, [&] {
    Name bare = name;
    bare.parts.back().arguments.reset();
    const Value value = resolve_name(cx, bare);
    const auto* found = value.get_if<Functions>();
    if (!found || found->overloads.empty() || !is_entry_point(*found->overloads[0])) return;
    exists = true;
    if (found->overloads.size() > 1)
      fail(cx, Code::Name, name.span, "it is overloaded, so call it from a host function");
    entry = specialize(cx, Callee::of(*found->overloads[0]), template_arguments(cx, name.parts.back()), {},
                       name.span);
  });
  if (resolved && entry) return add_entry_point(cx.program, *entry);
  if (has_errors) return;
  const std::string& asked = cx.program.options.kernel;
  if (exists) throw UsageError(fmt::format("--kernel {}: {}", asked, cx.last_muted_error));
  std::string known;
  for (const FunctionSymbol& symbol : cx.program.functions) {
    if (is_entry_point(symbol)) known += fmt::format("{}`{}`", known.empty() ? "" : ", ", symbol.name);
  }
  throw UsageError(
      fmt::format("there is no kernel `{}`; the file has {}", asked, known.empty() ? "none" : known));
}

}  // namespace

ir::Module elaborate(Sources& sources, FileId file, const Options& options, Diagnostics& diagnostics,
                     Listener* listener) {
  Program program{sources, options, diagnostics, listener};
  declare_prelude(program);
  try {
    const Declarations declarations = load_program(program, file);
    Context cx(program);  // For what stands outside every function.
    declare_members(cx, declarations, *program.top, nullptr);
    check_members(cx, declarations, *program.top);
    for (size_t i = 0; i < program.functions.size(); i++) {
      FunctionSymbol& symbol = program.functions[i];
      if (!is_entry_point(symbol) && !program.library_files.contains(symbol.syntax->span.file))
        check_definition(program, symbol);
    }
    if (options.kernel.empty()) {
      elaborate_all(cx, file);
    } else {
      elaborate_named(cx, parse_entry_name(program));
    }
    if (listener) listener->conclude(program);
  } catch (const LimitReached&) {
    return {};
  }
  if (program.has_left_out && diagnostics.error_count() == 0)
    throw InternalError("a function was left out, with no error to say why");
  return std::move(program.module);
}

}  // namespace safecuda::frontend
