// Elaborates statements other than loops, with the Gaps between them.
#include <fmt/format.h>

#include <algorithm>

#include "frontend/elaborator.h"
#include "ir/primitive.h"

namespace safecuda::frontend {
namespace {

bool ends_in_jump(const Statement& statement) {
  if (statement.kind == StatementKind::Braces)
    return !statement.statements.empty() && ends_in_jump(*statement.statements.back());
  return statement.kind == StatementKind::Break || statement.kind == StatementKind::Continue ||
         statement.kind == StatementKind::Return;
}

}  // namespace

void Elaborator::gap(Span span) {
  if (!group_->is_one_thread() && !mode_.is_constant) ir_.at(span).gap();
}

void Elaborator::execute(std::span<const Statement* const> statements, Span end) {
  while (!statements.empty()) {
    const auto is_at = [](const Statement* statement) { return statement->kind == StatementKind::At; };
    const auto pattern =
        static_cast<size_t>(std::ranges::find_if_not(statements, is_at) - statements.begin());
    gap(statements[0]->span);
    attempt([&] { pattern > 0 ? declare_pattern(statements.first(pattern)) : execute(*statements[0]); });
    statements = statements.subspan(std::max<size_t>(pattern, 1));
  }
  gap(end);
}

// The body of a control statement, whose region bounds its storage.
void Elaborator::execute_body(const Statement& body) {
  const Statement* const alone = &body;
  in_scope([&] {
    execute(body.kind == StatementKind::Braces ? std::span(body.statements) : std::span(&alone, 1), body.end);
  });
}

void Elaborator::execute(const Statement& statement) {
  const auto nested = nest(statement.span);
  switch (statement.kind) {
    case StatementKind::Expression:
      if (statement.value) evaluate(*statement.value);
      return;
    case StatementKind::Declarations:
      for (const Declaration* declaration : statement.declarations) declare_locally(*declaration);
      return;
    case StatementKind::Braces: return execute_in_block(statement);
    case StatementKind::If: return in_scope([&] { execute_if(statement); });
    case StatementKind::While:
    case StatementKind::Do:
    case StatementKind::For:
    case StatementKind::ForEach: return in_scope([&] { execute_loop(statement); });
    case StatementKind::Switch: return in_scope([&] { execute_switch(statement); });
    case StatementKind::Case:
      fail(Code::Syntax, statement.span, "this label does not stand directly in a `switch`");
    case StatementKind::Break:
    case StatementKind::Continue: return execute_jump(statement);
    case StatementKind::Return: return execute_return(statement);
    case StatementKind::At: return;  // Its list takes it with its neighbours.
    case StatementKind::Invoke: return invoke(statement);
    case StatementKind::Produce:
    case StatementKind::Consume: return execute_with_slot(statement);
    case StatementKind::Unsafe: {
      if (program_.options.deny_unsafe) {
        reject(Code::Unproved, statement.span, "`unsafe` is forbidden by --deny-unsafe");
      }
      const Override unsafe(mode_.is_unsafe, true);
      return execute_in_block(*statement.body);
    }
    case StatementKind::Asm: return execute_asm(statement);
  }
}

void Elaborator::execute_in_block(const Statement& body) {
  ir_.within(ir_.at(body.span).add(OpKind::Block), [&] { execute_body(body); });
}

void Elaborator::execute_if(const Statement& statement) {
  if (statement.setup) {
    execute(*statement.setup);
    gap(statement.value->span);
  }
  if (statement.is_constexpr) {
    const Statement* chosen = constant_condition(*statement.value) ? statement.body : statement.otherwise;
    if (chosen) execute_in_block(*chosen);
    return;
  }
  OpId test = ir_.boolean(true);
  attempt([&] { test = condition(*statement.value); });
  const OpId branch = ir_.at(statement.value->span).add(OpKind::If, ir::Type::Void, {test});
  ir_.within(branch, [&] { execute_body(*statement.body); });
  if (statement.otherwise) ir_.within(ir_[branch].regions[1], [&] { execute_body(*statement.otherwise); });
}

// Each run of statements after a label is an If, which holds where its label matches or control falls in.
void Elaborator::execute_switch(const Statement& statement) {
  if (statement.setup) execute(*statement.setup);
  const Argument subject{rvalue(*statement.value), statement.value->span};
  const Type* type = subject.value.kind == ValueKind::Scalars && subject.value.type->is_scoped
                         ? subject.value.type
                         : type_of(promoted(ir_[integer(subject, "what `switch` tests")].type));
  const OpId value = convert(subject.value, type, subject.span).scalar();
  const std::vector<const Statement*>& body = statement.body->statements;
  if (!body.empty() && body[0]->kind != StatementKind::Case)
    fail(Code::Syntax, body[0]->span, "a `switch` starts with a label");

  std::map<const Statement*, OpId> matches;
  std::set<std::optional<ir::Bits>> labels;
  OpId any_matches = ir_.boolean(false);
  for (const Statement* label : body) {
    if (label->kind != StatementKind::Case) continue;
    std::optional<ir::Bits> bits;
    if (label->value) {
      bits = constant(*label->value, type).constants->front().bits;
      const ir::Scalar given = constant(*label->value, nullptr).constants->front();
      if (ir::size_of(given.type) > type->bytes && given.bits != *bits)
        reject(Code::Type, label->value->span,
               fmt::format("{} does not fit `{}`", ir::to_string(given), type->name));
      matches[label] = ir_.at(subject.span).binary(OpKind::Eq, value, ir_.constant({type->scalar, *bits}));
      any_matches = ir_.binary(OpKind::Or, any_matches, matches[label]);
    }
    if (!labels.insert(bits).second) reject(Code::Type, label->span, "the `switch` already has this label");
  }

  const OpId whole = ir_.at(statement.span).add(OpKind::Block);
  const Override on_break(frame_->jumps.on_break, whole);
  const Override break_group(frame_->jumps.break_group, group_);
  ir_.within(whole, [&] {
    OpId runs = ir_.boolean(false);
    const auto is_label = [](const Statement* inner) { return inner->kind == StatementKind::Case; };
    for (auto next = body.begin(); next != body.end();) {
      ir_.at(subject.span);
      for (; next != body.end() && is_label(*next); ++next) {
        runs = ir_.binary(OpKind::Or, runs, (*next)->value ? matches[*next] : ir_.negation(any_matches));
      }
      const std::span<const Statement* const> run(next, std::find_if(next, body.end(), is_label));
      next += std::ssize(run);
      ir_.branch(runs,
                 [&] { in_scope([&] { execute(run, run.empty() ? statement.end : run.back()->end); }); });
      if (!run.empty() && ends_in_jump(*run.back())) runs = ir_.boolean(false);
    }
  });
}

void Elaborator::execute_jump(const Statement& statement) {
  const bool is_break = statement.kind == StatementKind::Break;
  const std::string_view word = is_break ? "break" : "continue";
  const JumpTargets& jumps = frame_->jumps;
  const OpId target = is_break ? jumps.on_break : jumps.on_continue;
  if (!target) fail(Code::Syntax, statement.span, fmt::format("this `{}` is not inside a loop", word));
  if ((is_break ? jumps.break_group : jumps.continue_group) != group_) {
    fail(Code::Divergence, statement.span, fmt::format("`{}` cannot leave an `invoke`", word),
         "set a variable inside, and test it after the `invoke`");
  }
  ir_.at(statement.span).exit(target);
}

}  // namespace safecuda::frontend
