#include "frontend/statements/statements.h"

#include <algorithm>

#include "frontend/calls/calls.h"
#include "frontend/groups/hierarchy.h"
#include "frontend/groups/needs.h"
#include "frontend/groups/patterns.h"
#include "frontend/names/lookup.h"
#include "frontend/values/constants.h"
#include "frontend/values/conversions.h"
#include "frontend/values/places.h"
#include "frontend/values/storage.h"
#include "frontend/variables/variables.h"
#include "ir/evaluate/primitive.h"

namespace safecuda::frontend {
namespace {

bool ends_in_jump(const Statement& statement) {
  if (statement.kind == StatementKind::Braces)
    return !statement.statements.empty() && ends_in_jump(*statement.statements.back());
  return statement.kind == StatementKind::Break || statement.kind == StatementKind::Continue ||
         statement.kind == StatementKind::Return;
}

void execute_in_block(Context& cx, const Statement& body) {
  cx.ir.within(cx.ir.at(body.span).add(OpKind::Block), [&] { execute_body(cx, body); });
}

void execute_statement(Context& cx, const Statement& statement);

void execute_if(Context& cx, const Statement& statement) {
  if (statement.setup) {
    execute_statement(cx, *statement.setup);
    gap(cx, statement.value->span);
  }
  if (statement.is_constexpr) {
    const Statement* chosen = evaluate_truth(cx, *statement.value) ? statement.body : statement.otherwise;
    if (chosen) execute_in_block(cx, *chosen);
    return;
  }
  OpId test = cx.ir.boolean(true);
  attempt(cx, [&] { test = condition_of(cx, *statement.value); });
  const auto otherwise = [&] {
    if (statement.otherwise) execute_body(cx, *statement.otherwise);
  };
  cx.ir.at(statement.value->span).branch(test, [&] { execute_body(cx, *statement.body); }, otherwise);
}

// Each run of statements after a label is an If, which holds where its label matches or control falls in.
void execute_switch(Context& cx, const Statement& statement) {
  if (statement.setup) execute_statement(cx, *statement.setup);
  const Argument subject = operand_of(cx, *statement.value);
  const Type* type = subject.value.is<RValue>() && subject.value.type()->is_scoped
                         ? subject.value.type()
                         : type_of(cx, promoted(cx.ir[to_integer(cx, subject, "what `switch` tests")].type));
  const OpId value = convert(cx, subject.value, type, subject.span).scalar();
  const std::vector<const Statement*>& body = statement.body->statements;
  if (!body.empty() && body[0]->kind != StatementKind::Case)
    fail(cx, Code::Syntax, body[0]->span, "a `switch` starts with a label");

  std::map<const Statement*, OpId> matches;
  std::set<std::optional<ir::Bits>> labels;
  OpId any_matches = cx.ir.boolean(false);
  for (const Statement* label : body) {
    if (label->kind != StatementKind::Case) continue;
    std::optional<ir::Bits> bits;
    if (label->value) {
      bits = evaluate_constant(cx, *label->value, type).scalar().bits;
      const ir::Scalar given = evaluate_constant(cx, *label->value, nullptr).scalar();
      if (ir::size_of(given.type) > type->bytes && given.bits != *bits)
        reject(cx, Code::Type, label->value->span, "{} does not fit `{}`", ir::to_string(given), type);
      matches[label] =
          cx.ir.at(subject.span).binary(OpKind::Eq, value, cx.ir.constant({type->scalar, *bits}));
      any_matches = cx.ir.either(any_matches, matches[label]);
    }
    if (!labels.insert(bits).second)
      reject(cx, Code::Type, label->span, "the `switch` already has this label");
  }

  const OpId whole = cx.ir.at(statement.span).add(OpKind::Block);
  const Override on_break(cx.frame->on_break, {whole, cx.group});
  cx.ir.within(whole, [&] {
    OpId runs = cx.ir.boolean(false);
    const auto is_label = [](const Statement* inner) { return inner->kind == StatementKind::Case; };
    for (auto next = body.begin(); next != body.end();) {
      cx.ir.at(subject.span);
      for (; next != body.end() && is_label(*next); ++next)
        runs = cx.ir.either(runs, (*next)->value ? matches[*next] : cx.ir.negation(any_matches));
      const std::span<const Statement* const> run(next, std::find_if(next, body.end(), is_label));
      next += std::ssize(run);
      cx.ir.branch(runs, [&] {
        in_braces(cx, [&] { execute(cx, run, run.empty() ? statement.end : run.back()->end); });
      });
      if (!run.empty() && ends_in_jump(*run.back())) runs = cx.ir.boolean(false);
    }
  });
}

void execute_jump(Context& cx, const Statement& statement) {
  const bool is_break = statement.kind == StatementKind::Break;
  const std::string_view word = is_break ? "break" : "continue";
  const JumpTarget& target = is_break ? cx.frame->on_break : cx.frame->on_continue;
  if (!target.exit) fail(cx, Code::Syntax, statement.span, "this `{}` is not inside a loop", word);
  if (target.group != cx.group) {
    fail(cx, Code::Divergence, statement.span, "`{}` cannot leave an `invoke`", word,
         Fix{"set a variable inside, and test it after the `invoke`"});
  }
  cx.ir.at(statement.span).exit(target.exit);
}

void execute_invoke(Context& cx, const Statement& statement) {
  const Value* named = statement.name.empty() ? nullptr : find_name(cx, statement.name, NameOf::Group);
  if (!named && !statement.level.span.file) {
    fail(cx, Code::Name, statement.span, "no scope is named `{}`", statement.name,
         Fix{"declare it first: `at(warp:1) {};`", statement.name});
  }
  const Statement* const alone = &statement;
  const Cut chosen =
      named ? cut_of(cx, *named, statement.name, statement.span) : cut_pattern(cx, {&alone, 1})[0];
  const bool is_grid = chosen.group == cx.grid;
  if ((is_grid ? cx.grid : chosen.group->parent) != cx.group) {
    fail(cx, Code::Resource, statement.span, "`{}` cuts another group than the current one", statement.name,
         Fix{"invoke a name only in the scope that declares it"});
  }
  if (is_grid) return execute_in_block(cx, *statement.body);
  cx.ir.at(statement.span);
  enter(cx, chosen, [&] { execute_body(cx, *statement.body); });
}

void execute_with_slot(Context& cx, const Statement& statement) {
  const bool produces = statement.kind == StatementKind::Produce;
  const std::string_view word = produces ? "produce" : "consume";
  const Value pipeline = evaluate(cx, *statement.value);
  if (!pipeline.is<Pipeline>())
    fail(cx, statement.value->span, "`{}` takes a pipeline, and this is {}", word, pipeline);
  require_one_block(cx, word, statement.span);
  const OpId ring = pipeline.as<Pipeline>().ring;
  cx.ir.at(statement.span);
  const OpId holder = produces ? cx.ir.add(OpKind::Produce, ir::Type::Void, {ring})
                               : cx.ir.add(OpKind::Consume, ir::Type::Void, {ring}, ir::ConsumeInfo{});
  const auto body = [&] {
    const OpId storage = cx.ir.add(OpKind::Slot, ir::Type::Void, {ring});
    View slot = make_contents(cx, storage, std::string(statement.name), pipeline.type()->element);
    slot.is_const = !produces;
    declare(cx, statement.name, statement.span, std::move(slot));
    execute(cx, statement.body->statements, statement.body->end);
  };
  in_braces(cx, [&] { cx.ir.within(holder, body); });
}

void execute_statement(Context& cx, const Statement& statement) {
  const auto nested = nest(cx, statement.span);
  switch (statement.kind) {
    case StatementKind::Expression:
      if (statement.value) evaluate(cx, *statement.value);
      return;
    case StatementKind::Declarations:
      for (const Declaration* declaration : statement.declarations) declare_in_body(cx, *declaration);
      return;
    case StatementKind::Braces: return execute_in_block(cx, statement);
    case StatementKind::If: return in_braces(cx, [&] { execute_if(cx, statement); });
    case StatementKind::Do:
    case StatementKind::For:
    case StatementKind::ForEach: return in_braces(cx, [&] { execute_loop(cx, statement); });
    case StatementKind::Switch: return in_braces(cx, [&] { execute_switch(cx, statement); });
    case StatementKind::Case:
      fail(cx, Code::Syntax, statement.span, "this label does not stand directly in a `switch`");
    case StatementKind::Break:
    case StatementKind::Continue: return execute_jump(cx, statement);
    case StatementKind::Return: return execute_return(cx, statement);
    case StatementKind::At: return;  // Its list takes it with its neighbours.
    case StatementKind::Invoke: return execute_invoke(cx, statement);
    case StatementKind::Produce:
    case StatementKind::Consume: return execute_with_slot(cx, statement);
    case StatementKind::Unsafe: {
      if (cx.program.options.deny_unsafe)
        reject(cx, Code::Unproved, statement.span, "`unsafe` is forbidden by --deny-unsafe");
      const Override unsafe(cx.mode.safety, Safety::Unsafe);
      return execute_in_block(cx, *statement.body);
    }
    case StatementKind::Asm: return execute_asm(cx, statement);
  }
}

}  // namespace

void execute(Context& cx, std::span<const Statement* const> statements, Span end) {
  while (!statements.empty()) {
    const auto is_at = [](const Statement* statement) { return statement->kind == StatementKind::At; };
    const auto pattern =
        static_cast<size_t>(std::ranges::find_if_not(statements, is_at) - statements.begin());
    gap(cx, statements[0]->span);
    attempt(cx, [&] {
      pattern > 0 ? declare_pattern(cx, statements.first(pattern)) : execute_statement(cx, *statements[0]);
    });
    statements = statements.subspan(std::max<size_t>(pattern, 1));
  }
  gap(cx, end);
}

void execute_body(Context& cx, const Statement& body) {
  const Statement* const alone = &body;
  const auto statements =
      body.kind == StatementKind::Braces ? std::span(body.statements) : std::span(&alone, 1);
  in_braces(cx, [&] { execute(cx, statements, body.end); });
}

}  // namespace safecuda::frontend
