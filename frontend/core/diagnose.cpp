#include "frontend/core/diagnose.h"

namespace safecuda::frontend {

void report(Context& cx, Diagnostic diagnostic) {
  if (cx.mode.is_muted()) {
    cx.last_muted_error = std::move(diagnostic.message);
    return;
  }
  cx.failed = true;
  constexpr size_t kMostNotes = 6;
  for (const Frame* frame = cx.frame; frame; frame = frame->caller) {
    if (!frame->call.file) continue;
    Note note{frame->call, fmt::format("in this call to `{}`", frame->callee->name)};
    if (frame->checked_alone || cx.program.library_files.contains(diagnostic.span.file))
      note = {std::exchange(diagnostic.span, frame->call), fmt::format("here in `{}`", frame->callee->name)};
    const bool is_outermost = !frame->caller || !frame->caller->call.file;
    if (diagnostic.notes.size() < kMostNotes || is_outermost) diagnostic.notes.push_back(std::move(note));
  }
  report(cx.program.diagnostics, std::move(diagnostic));
}

void attach(Diagnostic& diagnostic, const Fix& fix) {
  if (!fix.text.empty()) diagnostic.remarks.push_back(fix.text);
}

void attach(Diagnostic& diagnostic, const Note& note) {
  if (!note.message.empty()) diagnostic.notes.push_back(note);
}

void abandon(Context& cx) {
  // Unwinding takes about as long as this many steps.
  constexpr int kStepsPerThrow = 20;
  cx.program.steps_left -= kStepsPerThrow;
  throw Abandon{};
}

bool attempt(Context& cx, const std::function<void()>& action) {
  try {
    action();
    return true;
  } catch (const Abandon&) {
    cx.failed |= !cx.mode.is_muted();
    return false;
  }
}

bool attempt_muted(Context& cx, const std::function<void()>& action) {
  const Override muted(cx.mode.purpose, cx.mode.is_muted() ? cx.mode.purpose : Purpose::Try);
  bool succeeded = false;
  cx.ir.collect([&] { succeeded = attempt(cx, action); });
  return succeeded;
}

void spend(Context& cx, Span span, int64_t steps) {
  const auto operations = static_cast<int64_t>(cx.function.ops.size());
  cx.program.operations_left -= operations - std::exchange(cx.counted_operations, operations);
  cx.program.steps_left -= steps;
  if (cx.program.operations_left < 0)
    exceed(cx, span, "with its calls inlined, the program has over {} operations", kMaxOperations);
  if (cx.program.steps_left < 0)
    exceed(cx, span, "inlining the program takes over {} steps", kMaxElaborationSteps);
}

Override<int> nest(Context& cx, Span span) {
  spend(cx, span);
  if (cx.program.nesting >= kMaxInlinedNesting)
    exceed(cx, span, "with calls inlined, this is nested more than {} deep", kMaxInlinedNesting);
  return {cx.program.nesting, cx.program.nesting + 1};
}

Override<int> nest_call(Context& cx, Span span) {
  if (cx.program.call_depth >= kMaxCallDepth)
    exceed(cx, span, "calls and templates are nested more than {} deep", kMaxCallDepth);
  return {cx.program.call_depth, cx.program.call_depth + 1};
}

std::string quote(Context& cx, Span span) {
  constexpr size_t kLongest = 400;
  std::string text;
  bool at_line_start = false;
  for (const char c : cx.program.sources.text(span)) {
    if (text.size() >= kLongest && c >= ' ' && c <= '~') return text + "...";
    const bool is_indent = at_line_start && (c == ' ' || c == '\t');
    at_line_start = c == '\n' || is_indent;
    if (!is_indent) text += c == '\n' ? ' ' : c;
  }
  return text;
}

std::string describe(Context& cx, const Value& value) {
  if (value.is<TypeName>()) return fmt::format("the type `{}`", value.type()->name);
  if (value.is_array()) return fmt::format("an array of `{}`", value.type()->name);
  const Type* type = type_of(cx, value);
  return type->kind == TypeKind::Handle ? "a " + type->name : fmt::format("`{}`", type->name);
}

void check_copyable(Context& cx, const Type* type, Span span) {
  if (type->scalar_count > kMaxValueScalars)
    exceed(cx, span, "`{}` has over {} numbers, which is too many to copy", type, kMaxValueScalars);
  // Each number's name grows with the depth of the type.
  spend(cx, span, type->scalar_count * (1 + type->depth * type->depth / 8));
}

OpId check(Context& cx, OpId condition, ir::CheckInfo info, std::vector<OpId> shown) {
  const bool is_waived = cx.mode.is_unsafe() && info.kind == ir::CheckKind::Bounds;
  if (is_waived || cx.ir.integer_of(condition) == 1) return cx.ir.boolean(true);
  if (cx.mode.is_contract()) {
    require(cx, OpKind::Require, condition,
            {Code::Contract, std::move(info.message),
             "pass an array of that size, or state the sizes in `requires`"},
            std::move(shown));
    return cx.ir.boolean(true);
  }
  shown.insert(shown.begin(), condition);
  return cx.ir.add(OpKind::Check, ir::Type::Bool, std::move(shown), std::move(info));
}

void require(Context& cx, OpKind kind, OpId condition, ir::RequireInfo info, std::vector<OpId> shown) {
  if (cx.ir.integer_of(condition) == 1) return;
  shown.insert(shown.begin(), condition);
  cx.ir.add(kind, ir::Type::Void, std::move(shown), std::move(info));
}

}  // namespace safecuda::frontend
