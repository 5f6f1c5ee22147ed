// Reports errors where the user can mend them, and enforces the limits.
#include <fmt/format.h>

#include "frontend/elaborator.h"

namespace safecuda::frontend {

Elaborator::Elaborator(Program& program)
    : program_(program), scope_(program.top->scope), block_start_(scope_) {
  // Until a function says more, nothing is known of the launch.
  ir_.within(ir_.function().setup, [&] {
    const auto unfixed = [&](const char* name) {
      return ir_.add(OpKind::Unknown, ir::Type::I32, {}, ir::Named{name});
    };
    block_ = {unfixed("blockDim.x"), 1, kMaxBlockSize};
    group_ = grid_ =
        &groups_.emplace_back(Group{Unit::Grid, ir_.i32(0), {unfixed("size(block)"), 1, ir::kMaxBlocks}});
  });
}

// An error in the standard library, or in a function that passed alone, is the caller's doing.
void Elaborator::report(Diagnostic diagnostic) {
  if (mode_.is_muted) {
    last_muted_error_ = std::move(diagnostic.message);
    return;
  }
  failed_ = true;
  constexpr size_t kMostNotes = 6;
  for (const Frame* frame = frame_; frame; frame = frame->caller) {
    if (!frame->call.file) continue;
    Note note{frame->call, fmt::format("in this call to `{}`", frame->callee->name)};
    if (frame->checked_alone || program_.library_files.contains(diagnostic.span.file)) {
      note = {std::exchange(diagnostic.span, frame->call), fmt::format("here in `{}`", frame->callee->name)};
    }
    const bool is_outermost = !frame->caller || !frame->caller->call.file;
    if (diagnostic.notes.size() < kMostNotes || is_outermost) diagnostic.notes.push_back(std::move(note));
  }
  program_.reporter.report(std::move(diagnostic));
}

void Elaborator::reject(Code code, Span span, std::string message, std::string fix) {
  report(make_error(code, span, std::move(message), std::move(fix)));
}

void Elaborator::fail(Diagnostic diagnostic) {
  report(std::move(diagnostic));
  abandon();
}

void Elaborator::fail(Code code, Span span, std::string message, std::string fix) {
  fail(make_error(code, span, std::move(message), std::move(fix)));
}

void Elaborator::warn(Code code, Span span, std::string message, std::string fix) {
  if (mode_.is_muted || program_.library_files.contains(span.file)) return;
  Diagnostic warning = make_error(code, span, std::move(message), std::move(fix));
  warning.severity = Severity::Warning;
  program_.reporter.report(std::move(warning));
}

void Elaborator::abandon() {
  // Unwinding takes about as long as this many steps.
  constexpr int kStepsPerThrow = 20;
  program_.steps_left -= kStepsPerThrow;
  failed_ |= !mode_.is_muted;
  throw Abandon{};
}

bool Elaborator::attempt(const std::function<void()>& action) {
  try {
    action();
    return true;
  } catch (const Abandon&) {
    failed_ |= !mode_.is_muted;
    return false;
  }
}

bool Elaborator::attempt_muted(const std::function<void()>& action) {
  const Override muted(mode_.is_muted, true);
  bool succeeded = false;
  ir_.collect([&] { succeeded = attempt(action); });
  return succeeded;
}

void Elaborator::spend(Span span, int64_t steps) {
  const auto operations = static_cast<int64_t>(ir_.function().ops.size());
  program_.operations_left -= operations - std::exchange(counted_operations_, operations);
  program_.steps_left -= steps;
  if (program_.operations_left < 0) {
    program_.reporter.exceed(
        span, fmt::format("with its calls inlined, the program has over {} operations", kMaxOperations));
  }
  if (program_.steps_left < 0) {
    program_.reporter.exceed(span,
                             fmt::format("inlining the program takes over {} steps", kMaxElaborationSteps));
  }
}

Override<int> Elaborator::nest(Span span) {
  spend(span);
  if (program_.nesting >= kMaxInlinedNesting) {
    program_.reporter.exceed(
        span, fmt::format("with calls inlined, this is nested more than {} deep", kMaxInlinedNesting));
  }
  return {program_.nesting, program_.nesting + 1};
}

Override<int> Elaborator::nest_call(Span span) {
  if (program_.call_depth >= kMaxCallDepth) {
    program_.reporter.exceed(span,
                             fmt::format("calls and templates are nested more than {} deep", kMaxCallDepth));
  }
  return {program_.call_depth, program_.call_depth + 1};
}

// The source text on one line, cut short if it is very long.
std::string Elaborator::quote(Span span) const {
  constexpr size_t kLongest = 400;
  std::string text;
  bool at_line_start = false;
  for (const char c : program_.sources.text(span)) {
    if (text.size() >= kLongest && c >= ' ' && c <= '~') return text + "...";
    const bool is_indent = at_line_start && (c == ' ' || c == '\t');
    at_line_start = c == '\n' || is_indent;
    if (!is_indent) text += c == '\n' ? ' ' : c;
  }
  return text;
}

std::string Elaborator::describe(const Value& value) {
  if (value.kind == ValueKind::Type) return fmt::format("the type `{}`", value.type->name);
  if (value.is_array()) return fmt::format("an array of `{}`", value.type->name);
  const Type* type = type_of(value);
  return type->kind == TypeKind::Handle ? "a " + type->name : fmt::format("`{}`", type->name);
}

}  // namespace safecuda::frontend
