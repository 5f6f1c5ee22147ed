// Reports errors where the user can mend them, enforces the limits, and writes what is to be checked later.
#pragma once

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "frontend/core/context.h"

namespace safecuda::frontend {

// An error in the standard library, or in a function that passed alone, is shown as the caller's doing.
void report(Context& cx, Diagnostic diagnostic);
// For an error that is already reported.
[[noreturn]] void abandon(Context& cx);
// Both give false if an error ended the action. The second throws its code and its errors away.
bool attempt(Context& cx, const std::function<void()>& action);
bool attempt_muted(Context& cx, const std::function<void()>& action);
// These three stop at the limits on work, on nesting, and on the depth of calls.
void spend(Context& cx, Span span, int64_t steps = 1);
Override<int> nest(Context& cx, Span span);
Override<int> nest_call(Context& cx, Span span);
std::string quote(Context& cx, Span span);  // The source text on one line, cut short if it is very long.
std::string describe(Context& cx, const Value& value);
void check_copyable(Context& cx, const Type* type, Span span);

// Gives whether it holds, to guard what rests on it. `shown` are the numbers in its message.
OpId check(Context& cx, OpId condition, ir::CheckInfo info, std::vector<OpId> shown = {});
// A Require or an Admit.
void require(Context& cx, OpKind kind, OpId condition, ir::RequireInfo info, std::vector<OpId> shown = {});

// A message is a format of {fmt}, in which a Span shows as its source text, a type as its name, and a value,
// a group or a level as its description. After the format's own arguments may come a Fix, and Notes.
struct Fix {
  explicit Fix(std::string text) : text(std::move(text)) {}
  template <typename First, typename... Rest>
  Fix(fmt::format_string<const First&, const Rest&...> wording, const First& first, const Rest&... rest)
      : text(fmt::format(wording, first, rest...)) {}

  std::string text;
};

template <typename Part>
auto shown(Context& cx, const Part& part) {
  if constexpr (std::same_as<Part, Span>) return quote(cx, part);
  if constexpr (std::same_as<Part, const Type*>) return part->name;
  if constexpr (std::same_as<Part, Value>) return describe(cx, part);
  if constexpr (std::same_as<Part, StaticGroup>) return describe(part);
  if constexpr (std::same_as<Part, Level>) return spell(part);
  if constexpr (std::same_as<Part, ir::Shape>) return fmt::format("{}", fmt::join(part, " x "));
  if constexpr (std::same_as<Part, Fix> || std::same_as<Part, Note>) return std::string();
  if constexpr (std::is_convertible_v<Part, std::string_view>) return std::string_view(part);
  if constexpr (std::is_arithmetic_v<Part> || std::same_as<Part, ir::Wide>) return part;
}

template <typename... Parts>
using Wording =
    fmt::format_string<decltype(shown(std::declval<Context&>(), std::declval<const Parts&>()))...>;

// A Fix or a Note with no text is left out.
void attach(Diagnostic& diagnostic, const Fix& fix);
void attach(Diagnostic& diagnostic, const Note& note);
void attach(Diagnostic&, const auto&) {}

template <typename... Parts>
std::string words(Context& cx, Wording<Parts...> wording, const Parts&... parts) {
  return fmt::format(wording, shown(cx, parts)...);
}
template <typename... Parts>
Diagnostic worded(Context& cx, Code code, Span span, Wording<Parts...> wording, const Parts&... parts) {
  Diagnostic diagnostic{code, span, words(cx, wording, parts...)};
  (attach(diagnostic, parts), ...);
  return diagnostic;
}

// Elaboration goes on after `warn` and `reject`. `fail` leaves the statement, and `exceed` the program.
// An error that names no code is one of type.
template <typename... Parts>
void warn(Context& cx, Code code, Span span, Wording<Parts...> wording, const Parts&... parts) {
  if (cx.mode.is_muted() || cx.program.library_files.contains(span.file)) return;
  Diagnostic warning = worded(cx, code, span, wording, parts...);
  warning.severity = Severity::Warning;
  report(cx.program.diagnostics, std::move(warning));
}
template <typename... Parts>
void reject(Context& cx, Code code, Span span, Wording<Parts...> wording, const Parts&... parts) {
  report(cx, worded(cx, code, span, wording, parts...));
}
template <typename... Parts>
[[noreturn]] void fail(Context& cx, Code code, Span span, Wording<Parts...> wording, const Parts&... parts) {
  reject(cx, code, span, wording, parts...);
  abandon(cx);
}
template <typename... Parts>
[[noreturn]] void fail(Context& cx, Span span, Wording<Parts...> wording, const Parts&... parts) {
  fail(cx, Code::Type, span, wording, parts...);
}
template <typename... Parts>
[[noreturn]] void exceed(Context& cx, Span span, Wording<Parts...> wording, const Parts&... parts) {
  exceed(cx.program.diagnostics, span, "{}", words(cx, wording, parts...));
}

}  // namespace safecuda::frontend
