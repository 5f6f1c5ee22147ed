#include "frontend/calls/calls.h"

#include <algorithm>

#include "frontend/calls/facts.h"
#include "frontend/calls/parameters.h"
#include "frontend/groups/hierarchy.h"
#include "frontend/groups/needs.h"
#include "frontend/names/type_names.h"
#include "frontend/values/arithmetic.h"
#include "frontend/values/constants.h"
#include "frontend/values/conversions.h"
#include "frontend/values/places.h"
#include "frontend/variables/variables.h"

namespace safecuda::frontend {
namespace {

void check_callable(Context& cx, const Callee& callee, Span span) {
  const FunctionSyntax& function = *callee.syntax;
  const bool is_entry_point = function.role == FunctionRole::Kernel || function.role == FunctionRole::Host;
  if (is_entry_point &&
      (!is_in_host_function(cx) || (cx.mode.is_exact() && function.role == FunctionRole::Kernel))) {
    fail(cx, span, "`{}` is an entry point, which device code cannot call", callee.name,
         Fix{"move what they share to a `__device__` function"});
  }
  if (function.is_broken && !cx.program.listener) abandon(cx);
  FunctionSymbol* symbol = callee.symbol;
  bool recurs = symbol && symbol->state == FunctionSymbol::State::Running;
  for (const Frame* frame = cx.frame; frame; frame = frame->caller) {
    recurs |= frame->callee->syntax == &function && frame->callee->identity == callee.identity &&
              frame->callee->argument_types == callee.argument_types;
  }
  if (recurs)
    fail(cx, span, "`{}` calls itself, and there is no recursion", callee.name, Fix{"write a loop"});
  if (symbol) symbol->is_called = true;
  if (!symbol || is_entry_point) return;
  if (symbol->owner && !function.is_static && !callee.object)
    fail(cx, span, "`{}` needs an object", callee.name);
  check_definition(cx.program, *symbol);
  if (symbol->state == FunctionSymbol::State::Failed) abandon(cx);
}

// Evaluates the arguments in order, with the defaults, and converts those that are passed by value.
void pass_arguments(Context& cx, const Callee& callee, Arguments& arguments) {
  const std::vector<Variable>& parameters = callee.syntax->parameters;
  for (size_t i = 0; i < parameters.size(); i++) {
    for (const FunctionSyntax* declaration : callee.declarations()) {
      const Expr* fallback = declaration->parameters[i].initializer;
      if (i == arguments.size() && fallback)
        in_scope(cx, callee.scope, [&] { arguments.push_back({evaluate(cx, *fallback), fallback->span}); });
    }
    if (i == arguments.size())
      fail(cx, parameters[i].span, "a parameter after one with a default needs a default too");
    Argument& argument = arguments[i];
    cx.ir.append(std::exchange(argument.code, {}));
    const TypeSyntax& syntax = parameters[i].type;
    if (syntax.is_array_or_pointer() && argument.value.is_place()) {
      fail(cx, argument.span, "`{}` is one `{}`, and `{}` is an array", argument.span, argument.value.type(),
           parameters[i].name, Fix{"pass `&{}`", quote(cx, argument.span)});
    }
    if (syntax.is_array_or_pointer() || syntax.is_reference) continue;
    const Type* type = in_scope(cx, callee.scope, [&] { return base_type(cx, syntax); });
    argument.value = load(cx, argument.value, argument.span);
    if (type) argument.value = convert(cx, argument.value, type, argument.span);
    argument.value.set_untyped(false);
  }
}

// A call in a body whose needs are being inferred.
Value call_on_trial(Context& cx, const Callee& callee, const Arguments& arguments, const Needs& known,
                    bool is_known, Span span) {
  Value result = Poison{};
  const Needs found = [&] {
    // The callee may rely on a size that it fixes.
    const bool fixes_threads = known.threads && known.threads->is_exact;
    const Count threads = fixes_threads ? fixed_count(cx, known.threads->least) : cx.block;
    const Override block(cx.block, known.blocks ? threads : cx.block);
    const Override group(
        cx.group, fixes_threads && !known.blocks ? assume_group(cx, Unit::Thread, threads, 0) : cx.group);
    return infer_needs(cx, callee, &arguments, span, &result);
  }();
  infer(cx, needs_of_caller(is_known ? known : found));
  if (result.is<Poison>()) abandon(cx);
  return result;
}

[[noreturn]] void fail_early_reference(Context& cx, Span span) {
  fail(cx, span, "a function that returns a reference must end in its only `return`",
       Fix{"choose an index first, or return a value"});
}

// The body stands in the caller's own region and group, so what the reference names is in sight after it.
void run_for_reference(Context& cx, Frame& frame, const Needs* needs) {
  const FunctionSyntax& function = *frame.callee->syntax;
  if (function.is_broken) abandon(cx);
  if (!function.body || !function.clauses.empty() || function.result.level || (needs && needs->any())) {
    fail(cx, function.span,
         "returning a reference is not supported for a prototype, or with an annotation, a level or a group",
         Fix{"return an index or a value"});
  }
  frame.needs_nothing = needs && !needs->writes_from && frame.callee->symbol;
  const std::vector<const Statement*>& statements = function.body->statements;
  if (statements.empty() || statements.back()->kind != StatementKind::Return || !statements.back()->value)
    fail_early_reference(cx, function.span);
  execute(cx, statements, function.body->end);
  if (!frame.result) abandon(cx);
}

void give_result(Context& cx, const Value& given, Span value_span, Span span) {
  Frame& frame = *cx.frame;
  if (!frame.result_type) frame.result_type = type_of(cx, given);
  const Type* type = frame.result_type;
  if (type->kind == TypeKind::Array ||
      (type->kind == TypeKind::Handle && (!given.is<Closure>() || given.holds_state() || frame.result))) {
    fail(
        cx, value_span, "a function cannot return {}", given,
        Fix{given.is<Closure>() ? "return one lambda that captures nothing" : "return a number or a struct"});
  }
  if (type->has_tile) use_tiles(cx, span);
  const Value value = convert(cx, given, type, value_span);
  const auto declare_variables = [&] {
    const std::string name = fmt::format("the result of {}", frame.callee->name);
    RValue variables{type};
    for (const OpId scalar : value.scalars())
      variables.scalars.push_back(cx.ir.at(span).variable(name, cx.ir.zero_like(scalar)));
    frame.result = value.is<RValue>() ? variables : value;
  };
  if (!frame.result) cx.ir.within(frame.result_variables, declare_variables);
  for (size_t i = 0; i < value.scalars().size(); i++) {
    const OpId variable = frame.result->scalars()[i];
    if (frame.result_level)
      require_uniform(cx, value.scalars()[i], *frame.result_level,
                      fmt::format("the result of `{}`", frame.callee->name), value_span, variable);
    cx.ir.at(span).set(variable, value.scalars()[i]);
  }
}

// A prototype may write what it is lent, and may return anything.
void stand_in_for_body(Context& cx, Frame& frame) {
  const FunctionSyntax& function = *frame.callee->syntax;
  for (const Variable& parameter : function.parameters) {
    if (parameter.type.is_array_or_pointer() && parameter.type.level && !parameter.type.is_const)
      infer_level(cx, resolve_level(cx, *parameter.type.level), parameter.span);
  }
  if (!frame.result_type) fail(cx, function.span, "a prototype cannot deduce its result");
  if (frame.result_type->kind == TypeKind::Void) return;
  const Span span = cx.ir.span();
  const Level level = std::exchange(frame.result_level, std::nullopt).value_or(thread_level(cx));
  give_result(cx, unknown(cx, frame.result_type, frame.callee->name + "(...)", level, span), span, span);
}

void run_body(Context& cx, Frame& frame, const Arguments* arguments, const Needs* needs) {
  const Callee& callee = *frame.callee;
  const FunctionSyntax& function = *callee.syntax;
  frame.group = cx.group;
  {
    // What goes wrong with an argument is shown in the caller, though it adds to the callee's needs.
    const Override at_call(frame.call, Span{});
    const Setting plain = cx.mode.is_contract() ? Setting::Body : cx.mode.setting;
    const Override proved(cx.mode.setting, function.role == FunctionRole::Host ? Setting::Contract : plain);
    const Override inner(cx.frame, &frame);
    bind_parameters(cx, callee, arguments);
  }
  const Override inner(cx.frame, &frame);
  state_requirements(cx, callee, arguments ? OpKind::Require : OpKind::Admit, frame.call);
  if (!arguments) admit_facts(cx, callee);
  const std::vector<StatedFact> tested =
      arguments ? require_facts(cx, callee, frame.call) : std::vector<StatedFact>{};
  check_registers(cx, frame);
  if (function.result.is_pointer) {
    fail(cx, function.result.span, "a function cannot return a pointer",
         Fix{"return an index, a value or a reference"});
  }
  if (function.result.is_reference) return run_for_reference(cx, frame, needs);
  if (function.result.kind != TypeSyntax::Kind::Auto) frame.result_type = full_type(cx, function.result);
  if (function.result.level) frame.result_level = resolve_level(cx, *function.result.level);

  const std::optional<ir::SharedBudget> budget = declared_amount(cx, callee, Clause::Kind::SharedMemory);
  const bool is_in_place =
      needs && needs->is_inferred && !callee.symbol && !budget && !cx.group->is_one_thread();
  frame.needs_nothing = needs && !needs->any() && !needs->writes_from && callee.symbol;
  cx.ir.at(frame.call.file ? frame.call : function.span);
  const ir::CallInfo info{callee.name, budget, frame.checked_alone, function.body != nullptr,
                          needs && needs->is_of_warps && !budget};
  frame.exit = is_in_place ? cx.ir.add(OpKind::Block) : cx.ir.add(OpKind::Call, ir::Type::Void, {}, info);
  cx.ir.within(frame.exit, [&] {
    function.body ? execute(cx, function.body->statements, function.body->end) : stand_in_for_body(cx, frame);
  });
  leave_requirements_to_the_host(cx, frame.exit, tested);
  if (!frame.result && frame.result_type && frame.result_type->kind != TypeKind::Void) {
    // On trial, the caller goes on to show its own needs.
    if (cx.mode.is_inferring() && frame.result_type->is_data())
      return give_result(cx, zero(cx, frame.result_type, function.span), function.span, function.span);
    if (cx.failed || cx.mode.is_muted()) abandon(cx);
    fail(cx, function.span, "`{}` never returns the `{}` that it declares", callee.name, frame.result_type);
  }
  if (!frame.result && !frame.result_type && cx.failed) abandon(cx);
}

void return_reference(Context& cx, const Statement& statement) {
  const FunctionSyntax& function = *cx.frame->callee->syntax;
  if (&statement != function.body->statements.back()) fail_early_reference(cx, statement.span);
  const Argument target{evaluate(cx, *statement.value), statement.value->span};
  if (target.value.is_array() && function.result.kind == TypeSyntax::Kind::Auto) {
    cx.frame->result = target.value;
    cx.frame->result->add_const(function.result.is_const);
    return;
  }
  if (!target.value.is_data()) fail(cx, target.span, "a function cannot return {}", target.value);
  const std::string name = fmt::format("{}(...)", cx.frame->callee->name);
  cx.frame->result = bind_reference(cx, {function.result, name, function.span}, target);
}

// All that a deduced result is given has one type, except that untyped numbers take that of a float.
void settle_result_type(Context& cx, const Value& given, Span span) {
  Frame& frame = *cx.frame;
  const Type* type = type_of(cx, given);
  const bool are_floats = ir::is_float(type->scalar) && ir::is_float(frame.result_type->scalar);
  if (type != frame.result_type && !(are_floats && (given.is_untyped() || !frame.untyped_results.empty()))) {
    fail(cx, span, "this returns {}, and an earlier `return` gave `{}`", given, frame.result_type,
         Fix{"state the result's type"});
  }
  if (frame.untyped_results.empty() || (given.is_untyped() && type->scalar <= frame.result_type->scalar))
    return;
  frame.result_type = type;
  frame.result.reset();
  frame.result_variables.clear();
  for (const auto& [block, earlier] : frame.untyped_results) {
    cx.ir[block].body().clear();
    cx.ir.within(block, [&] { give_result(cx, number(cx, earlier), cx.ir[block].span, cx.ir[block].span); });
  }
  if (!given.is_untyped()) frame.untyped_results.clear();
}

Value run_exactly(Context& cx, std::span<const Statement* const> statements, Span span) {
  const auto nested = nest(cx, span);
  for (; !statements.empty() && statements[0]->kind == StatementKind::Declarations;
       statements = statements.subspan(1)) {
    for (const Declaration* declaration : statements[0]->declarations) declare_in_body(cx, *declaration);
  }
  const Statement* first = statements.empty() ? nullptr : statements[0];
  if (first && first->kind == StatementKind::Return && first->value) {
    const Value value = rvalue(cx, *first->value);
    return cx.frame->result_type ? convert(cx, value, cx.frame->result_type, first->value->span) : value;
  }
  const auto run = [&](std::span<const Statement* const> inner) {
    return [&cx, inner, span] { return in_braces(cx, [&] { return run_exactly(cx, inner, span); }); };
  };
  if (first && first->kind == StatementKind::Braces) return run(first->statements)();
  if (first && first->kind == StatementKind::If && !first->setup) {
    const auto then = run({&first->body, 1});
    const auto otherwise = run(first->otherwise ? std::span(&first->otherwise, 1) : statements.subspan(1));
    if (first->is_constexpr) return evaluate_truth(cx, *first->value) ? then() : otherwise();
    return choose(cx, condition_of(cx, *first->value), then, otherwise, span);
  }
  fail(cx, first ? first->span : span,
       "a function that an extent, the grid or `requires` calls holds only declarations, `if` and `return`",
       Fix{"pass the number as a parameter"});
}

// A call in an extent, the grid or `requires`, where the code has no control flow.
Value call_exactly(Context& cx, Frame& frame, const Arguments& arguments) {
  const Callee& callee = *frame.callee;
  frame.lender = cx.group;
  const Override inner(cx.frame, &frame);
  Value result = in_scope(cx, callee.scope, [&] {
    bind_parameters(cx, callee, &arguments);
    if (callee.syntax->result.kind != TypeSyntax::Kind::Auto)
      frame.result_type = full_type(cx, callee.syntax->result);
    const Statement* const body = callee.syntax->body;
    return run_exactly(cx, {&body, body ? 1U : 0U}, frame.call);
  });
  result.set_untyped(false);
  return result;
}

}  // namespace

Value inline_call(Context& cx, const Callee& callee, Arguments arguments, Span span) {
  const auto nested = nest_call(cx, span);
  check_callable(cx, callee, span);
  pass_arguments(cx, callee, arguments);
  if (callee.syntax->role == FunctionRole::Kernel) return launch(cx, callee, arguments, span);
  const bool has_passed = callee.symbol && callee.symbol->state == FunctionSymbol::State::Passed;
  const bool checked_alone = has_passed && callee.symbol->has_definition;
  Frame frame{.callee = &callee, .call = span, .caller = cx.frame, .checked_alone = checked_alone};
  if (cx.mode.is_constant()) return run_function(cx, frame, &arguments, nullptr);

  const auto is_constant = [&](const Argument& argument) {
    return argument.value.is<RValue>() && known_scalars(cx, argument.value.scalars());
  };
  if (callee.syntax->is_constexpr && std::ranges::all_of(arguments, is_constant)) {
    Frame trial = frame;
    const auto run = [&] { return run_function(cx, trial, &arguments, nullptr); };
    if (std::optional<Value> folded = try_to_fold(cx, run)) return *folded;
  }
  if (cx.mode.is_exact()) return call_exactly(cx, frame, arguments);

  Needs needs = has_passed ? *callee.symbol->needs : declared_needs(cx, callee);
  if (cx.function.kind == ir::FunctionKind::Host) {
    if (needs.any())
      fail(cx, Code::Resource, span, "`{}` needs a group of threads, and a host function has none",
           callee.name, Fix{"call it from a kernel"});
    return run_function(cx, frame, &arguments, nullptr);
  }
  if (cx.mode.is_inferring())
    return call_on_trial(cx, callee, arguments, needs, has_passed || !needs.is_inferred, span);
  if (needs.is_inferred && !has_passed) needs = infer_needs(cx, callee, &arguments, span);
  gap(cx, span);
  return run_function(cx, frame, &arguments, &needs);
}

Value run_function(Context& cx, Frame& frame, const Arguments* arguments, const Needs* needs) {
  const Callee& callee = *frame.callee;
  const Span span = frame.call.file ? frame.call : callee.syntax->span;
  frame.lender = cx.group;
  const auto run = [&] { in_scope(cx, callee.scope, [&] { run_body(cx, frame, arguments, needs); }); };
  if (callee.syntax->result.is_reference) {
    run();
    gap(cx, span);
    return *frame.result;
  }
  const bool is_cut = needs && arguments && !keeps_wide_group(cx, *needs, callee, *arguments);
  const Region code = cx.ir.collect([&] { is_cut ? in_needed_group(cx, *needs, callee, span, run) : run(); });
  cx.ir.append(frame.result_variables);
  cx.ir.append(code);
  gap(cx, span);
  if (!frame.result || !frame.result->is<RValue>()) return frame.result.value_or(Value{});
  RValue result = frame.result->as<RValue>();
  for (OpId& scalar : result.scalars) scalar = cx.ir.at(span).get(scalar);
  return result;
}

void execute_return(Context& cx, const Statement& statement) {
  if (cx.frame->callee->syntax->result.is_reference) return return_reference(cx, statement);
  const Value value = statement.value ? rvalue(cx, *statement.value) : Value{};
  const Type* wanted = cx.frame->result_type;
  if (wanted && (wanted->kind == TypeKind::Void) != value.is<Nothing>())
    fail(cx, statement.span, "`{}` returns `{}`, and this gives {}", cx.frame->callee->name, wanted, value);
  const bool is_deduced = cx.frame->callee->syntax->result.kind == TypeSyntax::Kind::Auto;
  if (wanted && is_deduced) settle_result_type(cx, value, statement.span);
  const auto give = [&] {
    give_result(cx, value, statement.value ? statement.value->span : statement.span, statement.span);
  };
  if (is_deduced && value.is_untyped() && value.type()->is_number() &&
      (!wanted || !cx.frame->untyped_results.empty())) {
    const OpId block = cx.ir.at(statement.span).add(OpKind::Block);
    cx.frame->untyped_results.emplace_back(block, value.scalar());
    cx.ir.within(block, give);
  } else {
    give();
  }
  cx.ir.at(statement.span).exit(cx.frame->exit);
}

Needs infer_needs(Context& cx, const Callee& callee, const Arguments* arguments, Span span, Value* result) {
  Needs needs{.is_inferred = true};
  const Override inferring(cx.mode.purpose, Purpose::InferNeeds);
  const bool narrows = arguments && cx.group->may_span_blocks() && !result;
  const Override group(cx.group, narrows ? assume_group(cx, Unit::Block, fixed_count(cx, 1), 1) : cx.group);
  Frame frame{.callee = &callee, .call = span, .caller = cx.frame, .inferred = &needs};
  attempt_muted(cx, [&] {
    const Value value = run_function(cx, frame, arguments, nullptr);
    if (result) *result = value;
  });
  if (needs.writes_from >= frame.depth) needs.writes_from.reset();
  // One that shares out work by `rank` or `size` would do only a part of it.
  needs.is_of_warps &= callee.symbol && !needs.writes_from && !needs.counts_group;
  if (needs.stays_in_block && needs.blocks && needs.blocks->least == 1 && !needs.grid)
    needs.blocks->is_exact = true;
  return needs;
}

}  // namespace safecuda::frontend
