// Elaborates loops. A `for` whose counter moves by an invariant step toward an invariant bound becomes a For.
#include <fmt/format.h>

#include <algorithm>

#include "frontend/elaborator.h"

namespace safecuda::frontend {

// The parts of a `for` that looks counted. Whether it is depends on what its body assigns.
struct CountedShape {
  std::string_view name;
  Value counter;
  OpId start;  // Before its conversion to the counter's type.
  Span start_span;
  const Expr* bound = nullptr;
  const Expr* step = nullptr;  // Null for `++` and `--`.
  bool subtracts = false;
  bool down = false;
  bool inclusive = false;
  std::vector<const Expr*> other_tests{};
  std::vector<const Expr*> earlier_steps{};
  std::vector<const Expr*> later_steps{};
};

namespace {

constexpr int64_t kMaxUnrollCount = 65536;

bool is_name(const Expr* expr, std::string_view name) {
  return expr->kind == ExprKind::Name && expr->name.is_plain() && expr->name.parts[0].text == name;
}

bool match_step(const Expr& step, CountedShape& shape) {
  if (step.operands.empty() || !is_name(step.operands[0], shape.name)) return false;
  shape.subtracts = step.text.starts_with('-');
  if (step.kind != ExprKind::Assign) return step.text == "++" || step.text == "--";
  shape.step = step.operands[1];
  if (!step.text.empty()) return step.text == "+" || step.text == "-";
  const Expr& sum = *step.operands[1];
  if (sum.kind != ExprKind::Binary || (sum.text != "+" && sum.text != "-")) return false;
  shape.subtracts = sum.text == "-";
  const bool comes_first = is_name(sum.operands[0], shape.name);
  shape.step = sum.operands[comes_first ? 1 : 0];
  return comes_first || (!shape.subtracts && is_name(sum.operands[1], shape.name));
}

// The variables and local storage that the code writes.
std::set<OpId> written_by(const ir::Function& function, const Region& code, int64_t& visited) {
  std::set<OpId> written;
  ir::walk(function, code, [&](OpId id) {
    const ir::Op& op = function[id];
    visited++;
    if (op.kind == OpKind::Set) written.insert(op.operands[0]);
    if (op.kind == OpKind::Asm)
      written.insert(op.operands.begin(), op.operands.begin() + op.info<ir::AsmInfo>().outputs);
    if (ir::is_access(op.kind) && op.kind != OpKind::Load)
      written.insert(ir::access_parts(function, op).storage);
  });
  return written;
}

bool reads_variable(const ir::Function& function, const Region& code, OpId variable) {
  bool reads = false;
  ir::walk(function, code,
           [&](OpId id) { reads |= std::ranges::count(function[id].operands, variable) > 0; });
  return reads;
}

// Whether the code has no effect and gives the same each time, while `written` changes.
bool is_invariant(const ir::Function& function, const Region& code, const std::set<OpId>& written) {
  std::set<OpId> own;
  bool invariant = true;
  ir::walk(function, code, [&](OpId id) {
    const ir::Op& op = function[id];
    const ir::Effect effect = ir::effect_of(op.kind);
    if (op.kind == OpKind::Var || op.kind == OpKind::Local) {
      own.insert(id);
    } else if (op.kind == OpKind::Get) {
      invariant &= !written.contains(op.operands[0]);
    } else if (op.kind == OpKind::Set) {
      invariant &= own.contains(op.operands[0]);
    } else if (op.kind == OpKind::Store) {
      invariant &= own.contains(ir::access_parts(function, op).storage);
    } else if (op.kind == OpKind::Load) {
      const OpId storage = ir::access_parts(function, op).storage;
      const ir::Op& root = function[storage];
      invariant &= root.kind == OpKind::Buffer
                       ? !function.plan.parameters[root.info<ir::ParamRef>().parameter].writable
                       : root.kind == OpKind::Local && !written.contains(storage);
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

}  // namespace

std::optional<CountedShape> Elaborator::counted_shape(const Statement& statement,
                                                      const std::map<std::string_view, OpId>& starts) {
  if (!statement.value || !statement.step) return std::nullopt;
  const std::vector<const Expr*> tests = chain_of(*statement.value, "&&");
  const Expr& test = *tests[0];
  if (test.kind != ExprKind::Binary ||
      (test.text != "<" && test.text != "<=" && test.text != ">" && test.text != ">="))
    return std::nullopt;
  for (const auto& [name, start] : starts) {
    const bool comes_first = is_name(test.operands[0], name);
    if (!comes_first && !is_name(test.operands[1], name)) continue;
    CountedShape shape{name, *find(name), start, statement.setup->span, test.operands[comes_first ? 1 : 0]};
    if (shape.counter.kind != ValueKind::Variable || shape.counter.type->kind != TypeKind::Scalar ||
        !ir::is_integer(shape.counter.type->scalar))
      continue;
    shape.down = test.text.starts_with('>') == comes_first;
    shape.inclusive = test.text.ends_with('=');
    shape.other_tests.assign(tests.begin() + 1, tests.end());
    const std::vector<const Expr*> steps = chain_of(*statement.step, ",");
    const auto own = std::ranges::find_if(steps, [&](const Expr* step) { return mentions(*step, name); });
    if (own == steps.end() || !match_step(**own, shape)) continue;
    shape.earlier_steps.assign(steps.begin(), own);
    shape.later_steps.assign(own + 1, steps.end());
    return shape;
  }
  return std::nullopt;
}

// Brings the bound to the counter's type, so that the two compare as they do in C++.
bool Elaborator::fit_to_counter(const CountedShape& shape, OpId& bound) {
  const ir::Type type = shape.counter.type->scalar;
  const auto require_fit = [&](OpId value, Span span, std::string_view what) {
    const ir::Type from = ir_[value].type;
    OpId fits = ir_.at(span).boolean(true);
    if (ir::min_of(from) < ir::min_of(type))
      fits = ir_.binary(OpKind::Le, ir_.integer(from, ir::min_of(type)), value);
    if (ir::max_of(from) > ir::max_of(type))
      fits = ir_.both(fits, ir_.binary(OpKind::Le, value, ir_.integer(from, ir::max_of(type))));
    require(
        OpKind::Require, fits,
        {Code::Overflow,
         {fmt::format("the loop's {} is ", what),
          fmt::format(", which does not fit its `{}` counter `{}`", ir::name_of(type), shape.name)},
         fmt::format("make `{}` a `{}`, or bound the sizes with `requires`", shape.name, ir::name_of(from))},
        {value});
  };
  const ir::Type compared = common_type(type, ir_[bound].type);
  // There a negative counter compares as a huge number, which ends a loop that goes up before it starts.
  const bool loses_sign = ir::is_signed_integer(type) && !ir::is_signed_integer(compared);
  const OpId start = ir_[shape.counter.scalar()].operands[0];
  const bool may_start_negative = ir_.integer_of(start).value_or(-1) < 0;
  if (loses_sign && (shape.down || (shape.inclusive && may_start_negative))) return false;
  if (shape.start && ir::is_integer(ir_[shape.start].type) &&
      ir::size_of(ir_[shape.start].type) > ir::size_of(type)) {
    require_fit(shape.start, shape.start_span, "start");
  }
  if (compared != type) require_fit(bound, shape.bound->span, "bound");
  bound = ir_.at(shape.bound->span).convert(bound, type);
  if (loses_sign && may_start_negative)
    bound = ir_.select(ir_.binary(OpKind::Lt, start, ir_.zero(type)), start, bound);
  return true;
}

// Emits what a For needs before it, and turns `loop` into one, if the shape's parts are invariant.
bool Elaborator::make_counted(OpId loop, CountedShape& shape, const Region& body) {
  int64_t visited = 0;
  std::set<OpId> written = written_by(ir_.function(), body, visited);
  spend(shape.bound->span, visited / 32);
  if (!written.insert(shape.counter.scalar()).second) return false;
  const ir::Type type = shape.counter.type->scalar;
  const auto invariant_integer = [&](const Expr& expr, Region& code) {
    Value value;
    ir_.within(code, [&] { value = rvalue(expr); });
    const bool is_integer =
        value.kind == ValueKind::Scalars && ir::is_integer(value.type->scalar) && !value.type->is_scoped;
    return is_integer && is_invariant(ir_.function(), code, written) ? value.scalar() : OpId{};
  };
  Region bound_code;
  Region step_code;
  OpId bound = invariant_integer(*shape.bound, bound_code);
  OpId step = shape.step ? invariant_integer(*shape.step, step_code) : ir_.integer(type, 1);
  if (!bound || !step) return false;
  if (shape.subtracts != shape.down) {
    const ir::Wide amount = ir_.integer_of(step).value_or(0);
    if (amount >= 0 || -amount > ir::max_of(ir_[step].type)) return false;
    step = ir_.integer(ir_[step].type, -amount);
  }
  bool fits = false;
  ir_.within(bound_code, [&] { fits = fit_to_counter(shape, bound); });
  if (!fits) return false;

  const OpId start = ir_[shape.counter.scalar()].operands[0];
  ir_.append(bound_code);
  if (ir_.is_speculable(step_code)) {
    ir_.append(step_code);
  } else {
    // A loop that never runs does not check its step.
    const OpId enters = ir_.binary(shape.inclusive ? OpKind::Le : OpKind::Lt, shape.down ? bound : start,
                                   shape.down ? start : bound);
    const auto evaluated = [&] {
      ir_.append(step_code);
      return number(step);
    };
    step = choose(
               enters, evaluated, [&] { return number(ir_.integer(ir_[step].type, 1)); }, shape.step->span)
               .scalar();
  }
  if (shape.counter.level && shape.step)
    require_uniform(step, *shape.counter.level, fmt::format("`{}`", shape.name), shape.step->span);
  ir::Op& op = ir_[loop];
  op.kind = OpKind::For;
  op.type = type;
  op.operands = {start, bound, step};
  auto& info = op.info<ir::LoopInfo>();
  info = {shape.down, shape.inclusive, std::string(shape.name), info.unroll, info.pingpong};
  return true;
}

void Elaborator::leave_unless(const Expr& test, OpId loop) {
  attempt([&] {
    const OpId holds = condition(test);
    ir_.branch(ir_.at(test.span).negation(holds), [&] { ir_.exit(loop); });
  });
}

void Elaborator::execute_iteration(const Statement& body, OpId loop) {
  const OpId block = ir_.at(body.span).add(OpKind::Block);
  const Override jumps(frame_->jumps, {loop, block, group_, group_});
  ir_.within(block, [&] { execute_body(body); });
  gap(body.end);
}

void Elaborator::execute_loop(const Statement& statement) {
  ir::LoopInfo info{.pingpong = statement.is_pingpong};
  if (statement.is_unrolled) {
    info.unroll =
        statement.unroll_count
            ? constant_integer(*statement.unroll_count, "the count of `#pragma unroll`", 1, kMaxUnrollCount)
            : 0;
  }
  if (statement.kind == StatementKind::ForEach) return execute_for_each(statement, std::move(info));

  std::map<std::string_view, OpId> starts;
  Region setup = ir_.collect([&] {
    if (!statement.setup) return;
    if (statement.setup->value) attempt([&] { evaluate(*statement.setup->value); });
    for (const Declaration* declaration : statement.setup->declarations) {
      if (declaration->variable && !declaration->variable->type.is_reference) {
        starts[declaration->name] = declare_variable(*declaration->variable);
      } else {
        declare_locally(*declaration);
      }
    }
  });
  std::optional<CountedShape> shape = counted_shape(statement, starts);
  OpId loop;
  const Region loop_code =
      ir_.collect([&] { loop = ir_.at(statement.span).add(OpKind::Loop, ir::Type::Void, {}, info); });
  const Region iteration = ir_.collect([&] { execute_iteration(*statement.body, loop); });

  if (shape) {
    Region later;
    const Region body = ir_.collect([&] {
      if (!shape->other_tests.empty()) gap(statement.value->span);
      for (const Expr* test : shape->other_tests) leave_unless(*test, loop);
      ir_.append(iteration);
      for (const Expr* step : shape->earlier_steps) evaluate(*step);
      ir_.within(later, [&] {
        for (const Expr* step : shape->later_steps) evaluate(*step);
      });
      ir_.append(later);
      gap(statement.end);
    });
    int64_t visited = 0;
    bool is_counted = false;
    const Region prelude = ir_.collect([&] {
      gap(statement.value->span);
      // A For moves its counter last, so the steps that follow its own must not see it, by any name.
      is_counted = !reads_variable(ir_.function(), later, shape->counter.scalar()) &&
                   !written_by(ir_.function(), setup, visited).contains(shape->counter.scalar()) &&
                   make_counted(loop, *shape, body);
    });
    if (is_counted) {
      // In the body, the counter's Var is a name for the For's value. The setup gets a Var of its own.
      const OpId counter = shape->counter.scalar();
      OpId outside;
      ir_.collect([&] {
        outside = ir_.at(ir_[counter].span).variable(std::string(shape->name), ir_[counter].operands[0]);
      });
      std::ranges::replace(setup, counter, outside);
      ir::walk(ir_.function(), setup,
               [&](OpId id) { std::ranges::replace(ir_[id].operands, counter, outside); });
      ir_[counter].operands = {loop};
      ir_[loop].regions[0] = {counter};
      ir_.within(loop, [&] { ir_.append(body); });
      for (const Region& code : {setup, prelude, loop_code}) ir_.append(code);
      return;
    }
  }
  ir_.append(setup);
  ir_.append(loop_code);
  ir_.within(loop, [&] {
    const bool tests_last = statement.kind == StatementKind::Do;
    if (tests_last) ir_.append(iteration);
    gap(statement.value ? statement.value->span : statement.span);
    if (statement.value) leave_unless(*statement.value, loop);
    if (!tests_last) ir_.append(iteration);
    if (statement.step) evaluate(*statement.step);
    gap(statement.end);
  });
}

void Elaborator::execute_for_each(const Statement& statement, ir::LoopInfo info) {
  const Span span = statement.value->span;
  const Value array = evaluate(*statement.value);
  if (array.kind == ValueKind::List)
    fail(Code::Type, span, "a loop over a list in braces is not supported",
         "name it first: `const int steps[] = {1, 2};`");
  const Axis* axis = array.is_array() ? &array.view->axes[array.view->indexed] : nullptr;
  if (!axis || axis->is_pointer) fail(Code::Type, span, "this loop needs an array with an extent");
  const Variable& variable = *statement.declarations[0]->variable;
  info.counter = fmt::format("the index of {}", variable.name);
  const OpId loop =
      ir_.at(statement.span)
          .add(OpKind::For, ir::Type::I64, {ir_.i64(0), axis->extent, ir_.i64(1)}, std::move(info));
  ir_.within(loop, [&] {
    gap(span);
    const Value element = subscript(array, loop, span);
    initialize_variable(variable, {variable.type.is_reference ? element : load(element, span), span});
    execute_iteration(*statement.body, loop);
  });
}

}  // namespace safecuda::frontend
