// Elaborates loops. A `for` whose counter moves by an invariant step toward an invariant bound becomes a For.
#include <algorithm>

#include "frontend/groups/hierarchy.h"
#include "frontend/statements/statements.h"
#include "frontend/values/arithmetic.h"
#include "frontend/values/conversions.h"
#include "frontend/values/places.h"
#include "frontend/variables/variables.h"
#include "ir/counted_loop.h"
#include "ir/effects.h"

namespace safecuda::frontend {
namespace {

// The parts of a `for` that looks counted. Whether it is depends on what its body assigns.
struct CountedShape {
  std::string_view name;
  VariableRef counter;
  OpId start;  // Before its conversion to the counter's type.
  Span start_span;
  const Expr* bound = nullptr;
  const Expr* step = nullptr;  // Null for `++` and `--`.
  bool subtracts = false;
  ir::LoopInfo direction{};
  std::vector<const Expr*> other_tests{};
  std::vector<const Expr*> earlier_steps{};
  std::vector<const Expr*> later_steps{};
};

constexpr int64_t kMaxUnrollCount = 65536;

bool match_step(const Expr& step, CountedShape& shape) {
  const auto is_sum = [](const Expr& expr) {
    return expr.op == Operator::Plus || expr.op == Operator::Minus;
  };
  if (step.operands.empty() || !is_name(*step.operands[0], shape.name)) return false;
  shape.subtracts = step.op == Operator::Minus || step.op == Operator::Decrement;
  if (step.kind != ExprKind::Assign) return step.op == Operator::Increment || step.op == Operator::Decrement;
  shape.step = step.operands[1];
  if (step.op != Operator::None) return is_sum(step);
  const Expr& sum = *step.operands[1];
  if (sum.kind != ExprKind::Binary || !is_sum(sum)) return false;
  shape.subtracts = sum.op == Operator::Minus;
  const bool comes_first = is_name(*sum.operands[0], shape.name);
  shape.step = sum.operands[comes_first ? 1 : 0];
  return comes_first || (!shape.subtracts && is_name(*sum.operands[1], shape.name));
}

// The variables and storage that the code writes.
std::set<OpId> written_by(Context& cx, const Region& code, Span span) {
  std::set<OpId> written;
  int64_t visited = 0;
  ir::walk(cx.function, code, [&](OpId id) {
    const ir::Op& op = cx.ir[id];
    visited++;
    if (op.kind == OpKind::Set) written.insert(ir::set_parts(op).variable);
    if (op.kind == OpKind::Asm)
      written.insert(op.operands.begin(), op.operands.begin() + op.info<ir::AsmInfo>().outputs);
    for (const ir::MemoryAccess& access : ir::accesses_of(cx.function, op)) {
      if (access.may_write()) written.insert(access.storage);
    }
  });
  spend(cx, span, visited / 32);
  return written;
}

bool reads_variable(const ir::Function& function, const Region& code, OpId variable) {
  ptrdiff_t uses = 0;
  ir::walk(function, code, [&](OpId id) { uses += std::ranges::count(function[id].operands, variable); });
  return uses > 0;
}

// Whether the code has no effect and gives the same each time, while `written` changes.
bool is_invariant(const ir::Function& function, const Region& code, const std::set<OpId>& written) {
  const auto is_steady = [&](OpId storage) {
    const ir::Op& root = function[storage];
    if (root.kind == OpKind::Buffer)
      return !function.plan.parameters[root.info<ir::ParamRef>().parameter].writable;
    return root.kind == OpKind::Local && !written.contains(storage);
  };
  std::set<OpId> own;
  bool invariant = true;
  ir::walk(function, code, [&](OpId id) {
    const ir::Op& op = function[id];
    const ir::Effect effect = ir::effect_of(op.kind);
    if (op.kind == OpKind::Var || op.kind == OpKind::Local) {
      own.insert(id);
    } else if (op.kind == OpKind::Get) {
      invariant &= !written.contains(op.operand());
    } else if (op.kind == OpKind::Set) {
      invariant &= own.contains(ir::set_parts(op).variable);
    } else if (ir::is_access(op.kind)) {
      for (const ir::MemoryAccess& access : ir::accesses_of(function, op)) {
        invariant &= access.mode == ir::MemoryAccess::Mode::Write
                         ? own.contains(access.storage)
                         : !access.may_write() && is_steady(access.storage);
      }
    } else if (op.kind == OpKind::Call) {
      invariant &= op.info<ir::CallInfo>().has_body;
    } else {
      invariant &= effect == ir::Effect::Pure || effect == ir::Effect::Control ||
                   effect == ir::Effect::Marker || op.kind == OpKind::Check || op.kind == OpKind::Invoke ||
                   op.kind == OpKind::Array;
    }
  });
  return invariant;
}

std::optional<CountedShape> counted_shape(Context& cx, const Statement& statement,
                                          const std::map<std::string_view, OpId>& starts) {
  if (!statement.value || !statement.step) return std::nullopt;
  const std::vector<const Expr*> tests = chain_of(*statement.value, Operator::LogicalAnd);
  const Expr& test = *tests[0];
  const bool is_greater = test.op == Operator::Greater || test.op == Operator::GreaterEqual;
  if (!is_greater && test.op != Operator::Less && test.op != Operator::LessEqual) return std::nullopt;
  for (const auto& [name, start] : starts) {
    const bool comes_first = is_name(*test.operands[0], name);
    if (!comes_first && !is_name(*test.operands[1], name)) continue;
    const auto* counter = find_name(cx, name)->get_if<VariableRef>();
    if (!counter || counter->type->kind != TypeKind::Scalar || !ir::is_integer(counter->type->scalar))
      continue;
    CountedShape shape{name, *counter, start, statement.setup->span, test.operands[comes_first ? 1 : 0]};
    shape.direction = {is_greater == comes_first,
                       test.op == Operator::LessEqual || test.op == Operator::GreaterEqual};
    shape.other_tests.assign(tests.begin() + 1, tests.end());
    const std::vector<const Expr*> steps = chain_of(*statement.step, Operator::Comma);
    const auto own = std::ranges::find_if(steps, [&](const Expr* step) { return mentions(*step, name); });
    if (own == steps.end() || !match_step(**own, shape)) continue;
    shape.earlier_steps.assign(steps.begin(), own);
    shape.later_steps.assign(own + 1, steps.end());
    return shape;
  }
  return std::nullopt;
}

// Brings the bound to the counter's type, so that the two compare as they do in C++.
bool fit_to_counter(Context& cx, const CountedShape& shape, OpId& bound) {
  const ir::Type type = shape.counter.type->scalar;
  const auto require_fit = [&](OpId value, Span span, std::string_view what) {
    const ir::Type from = cx.ir[value].type;
    OpId fits = cx.ir.at(span).boolean(true);
    if (ir::min_of(from) < ir::min_of(type))
      fits = cx.ir.binary(OpKind::Le, cx.ir.integer(from, ir::min_of(type)), value);
    if (ir::max_of(from) > ir::max_of(type))
      fits = cx.ir.both(fits, cx.ir.binary(OpKind::Le, value, ir::max_of(type)));
    const ir::Message message = {
        fmt::format("the loop's {} is ", what),
        fmt::format(", which does not fit its `{}` counter `{}`", ir::name_of(type), shape.name)};
    const std::string fix =
        fmt::format("make `{}` a `{}`, or bound the sizes with `requires`", shape.name, ir::name_of(from));
    require(cx, OpKind::Require, fits, {Code::Overflow, message, fix}, {value});
  };
  const ir::Type compared = common_type(type, cx.ir[bound].type);
  // There a negative counter compares as a huge number, which ends a loop that goes up before it starts.
  const bool loses_sign = ir::is_signed_integer(type) && !ir::is_signed_integer(compared);
  const OpId start = cx.ir[shape.counter.var].operand();
  const bool may_start_negative = cx.ir.integer_of(start).value_or(-1) < 0;
  if (loses_sign && (shape.direction.down || (shape.direction.inclusive && may_start_negative))) return false;
  if (shape.start && ir::is_integer(cx.ir[shape.start].type) &&
      ir::size_of(cx.ir[shape.start].type) > ir::size_of(type)) {
    require_fit(shape.start, shape.start_span, "start");
  }
  if (compared != type) require_fit(bound, shape.bound->span, "bound");
  bound = cx.ir.at(shape.bound->span).convert(bound, type);
  if (loses_sign && may_start_negative)
    bound = cx.ir.select(cx.ir.binary(OpKind::Lt, start, cx.ir.zero(type)), start, bound);
  return true;
}

// Emits what a For needs before it, and turns `loop` into one, if the shape's parts are invariant.
bool make_counted(Context& cx, OpId loop, const CountedShape& shape, const Region& body) {
  std::set<OpId> written = written_by(cx, body, shape.bound->span);
  if (!written.insert(shape.counter.var).second) return false;
  const ir::Type type = shape.counter.type->scalar;
  const auto invariant_integer = [&](const Expr& expr, Region& code) {
    Value value;
    cx.ir.within(code, [&] { value = rvalue(cx, expr); });
    const bool is_integer =
        value.is_number() && ir::is_integer(value.type()->scalar) && !value.type()->is_scoped;
    return is_integer && is_invariant(cx.function, code, written) ? value.scalar() : OpId{};
  };
  Region bound_code;
  Region step_code;
  OpId bound = invariant_integer(*shape.bound, bound_code);
  OpId step = shape.step ? invariant_integer(*shape.step, step_code) : cx.ir.integer(type, 1);
  if (!bound || !step) return false;
  if (shape.subtracts != shape.direction.down) {
    const ir::Wide amount = cx.ir.integer_of(step).value_or(0);
    if (amount >= 0 || -amount > ir::max_of(cx.ir[step].type)) return false;
    step = cx.ir.integer(cx.ir[step].type, -amount);
  }
  bool fits = false;
  cx.ir.within(bound_code, [&] { fits = fit_to_counter(cx, shape, bound); });
  if (!fits) return false;

  const OpId start = cx.ir[shape.counter.var].operand();
  ir::Op& op = cx.ir[loop];
  op.kind = OpKind::For;
  op.type = type;
  op.operands = {start, bound, step};
  auto& info = op.info<ir::LoopInfo>();
  info = {shape.direction.down, shape.direction.inclusive, std::string(shape.name), info.unroll,
          info.pingpong};
  cx.ir.append(bound_code);
  if (is_speculable(cx, step_code)) {
    cx.ir.append(step_code);
  } else {
    // A loop that never runs does not check its step.
    const ir::CountedLoop rule(op);
    const auto [low, high] = rule.in_order(start, bound);
    const auto evaluated = [&] {
      cx.ir.append(step_code);
      return number(cx, step);
    };
    const auto one = [&] { return number(cx, cx.ir.integer(cx.ir[step].type, 1)); };
    step = choose(cx, cx.ir.binary(rule.test(), low, high), evaluated, one, shape.step->span).scalar();
    op.operands = {start, bound, step};
  }
  if (shape.counter.level && shape.step)
    require_uniform(cx, step, *shape.counter.level, fmt::format("`{}`", shape.name), shape.step->span);
  return true;
}

void leave_unless(Context& cx, const Expr& test, OpId loop) {
  attempt(cx, [&] {
    const OpId holds = condition_of(cx, test);
    cx.ir.branch(cx.ir.at(test.span).negation(holds), [&] { cx.ir.exit(loop); });
  });
}

void execute_iteration(Context& cx, const Statement& body, OpId loop) {
  const OpId block = cx.ir.at(body.span).add(OpKind::Block);
  const Override on_break(cx.frame->on_break, {loop, cx.group});
  const Override on_continue(cx.frame->on_continue, {block, cx.group});
  cx.ir.within(block, [&] { execute_body(cx, body); });
  gap(cx, body.end);
}

void execute_for_each(Context& cx, const Statement& statement, ir::LoopInfo info) {
  const Span span = statement.value->span;
  const Value array = evaluate(cx, *statement.value);
  if (array.is<List>())
    fail(cx, span, "a loop over a list in braces is not supported",
         Fix{"name it first: `const int steps[] = {1, 2};`"});
  const View::Axis* axis = array.is_array() ? &array.view().open_axes()[0] : nullptr;
  if (!axis || axis->is_pointer) fail(cx, span, "this loop needs an array with an extent");
  const Variable& variable = *statement.declarations[0]->variable;
  info.counter = fmt::format("the index of {}", variable.name);
  cx.ir.at(statement.span);
  const OpId loop =
      cx.ir.add(OpKind::For, ir::Type::I64, {cx.ir.i64(0), axis->extent, cx.ir.i64(1)}, std::move(info));
  cx.ir.within(loop, [&] {
    gap(cx, span);
    const Value element = subscript(cx, array, loop, span);
    const Argument initial{variable.type.is_reference ? element : load(cx, element, span), span};
    declare(cx, variable.name, variable.span, initialize_variable(cx, variable, initial));
    execute_iteration(cx, *statement.body, loop);
  });
}

// If the loop is counted: makes it a For, and appends all that stands before it.
bool write_counted(Context& cx, const Statement& statement, const CountedShape& shape, Region setup,
                   OpId loop, const Region& iteration) {
  const OpId counter = shape.counter.var;
  Region later;
  const Region body = cx.ir.collect([&] {
    if (!shape.other_tests.empty()) gap(cx, statement.value->span);
    for (const Expr* test : shape.other_tests) leave_unless(cx, *test, loop);
    cx.ir.append(iteration);
    for (const Expr* step : shape.earlier_steps) evaluate(cx, *step);
    cx.ir.within(later, [&] {
      for (const Expr* step : shape.later_steps) evaluate(cx, *step);
    });
    cx.ir.append(later);
    gap(cx, statement.end);
  });
  bool is_counted = false;
  const Region prelude = cx.ir.collect([&] {
    gap(cx, statement.value->span);
    // A For moves its counter last, so the steps that follow its own must not see it, by any name.
    is_counted = !reads_variable(cx.function, later, counter) &&
                 !written_by(cx, setup, shape.bound->span).contains(counter) &&
                 make_counted(cx, loop, shape, body);
  });
  if (!is_counted) return false;
  // In the body, the counter's Var is a name for the For's value. The setup gets a Var of its own.
  const OpId outside = cx.function.ops.add(ir::Op(cx.ir[counter]));
  std::ranges::replace(setup, counter, outside);
  ir::walk(cx.function, setup, [&](OpId id) { std::ranges::replace(cx.ir[id].operands, counter, outside); });
  cx.ir[counter].operands = {loop};
  cx.ir[loop].body() = {counter};
  cx.ir.within(loop, [&] { cx.ir.append(body); });
  cx.ir.append(setup);
  cx.ir.append(prelude);
  return true;
}

}  // namespace

void execute_loop(Context& cx, const Statement& statement) {
  ir::LoopInfo info{.pingpong = statement.is_pingpong};
  if (statement.is_unrolled) info.unroll = 0;
  if (const Expr* count = statement.unroll_count)
    info.unroll = evaluate_integer(cx, *count, "the count of `#pragma unroll`", 1, kMaxUnrollCount);
  if (statement.kind == StatementKind::ForEach) return execute_for_each(cx, statement, std::move(info));

  std::map<std::string_view, OpId> starts;
  const Region setup = cx.ir.collect([&] {
    if (!statement.setup) return;
    if (statement.setup->value) attempt(cx, [&] { evaluate(cx, *statement.setup->value); });
    for (const Declaration* declaration : statement.setup->declarations) {
      const OpId start = declare_in_body(cx, *declaration);
      if (declaration->variable && !declaration->variable->type.is_reference)
        starts[declaration->name] = start;
    }
  });
  std::optional<CountedShape> shape = counted_shape(cx, statement, starts);
  OpId loop;
  const Region loop_code =
      cx.ir.collect([&] { loop = cx.ir.at(statement.span).add(OpKind::Loop, ir::Type::Void, {}, info); });
  const Region iteration = cx.ir.collect([&] { execute_iteration(cx, *statement.body, loop); });

  if (shape && write_counted(cx, statement, *shape, setup, loop, iteration)) return cx.ir.append(loop_code);
  cx.ir.append(setup);
  cx.ir.append(loop_code);
  cx.ir.within(loop, [&] {
    const bool tests_last = statement.kind == StatementKind::Do;
    if (tests_last) cx.ir.append(iteration);
    gap(cx, statement.value ? statement.value->span : statement.span);
    if (statement.value) leave_unless(cx, *statement.value, loop);
    if (!tests_last) cx.ir.append(iteration);
    if (statement.step) evaluate(cx, *statement.step);
    gap(cx, statement.end);
  });
}

}  // namespace safecuda::frontend
