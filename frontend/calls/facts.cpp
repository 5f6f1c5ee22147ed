#include "frontend/calls/facts.h"

#include <algorithm>

#include "frontend/calls/parameters.h"
#include "frontend/values/exact.h"
#include "frontend/values/places.h"

namespace safecuda::frontend {
namespace {

using ir::FactKind;

constexpr std::array kFactKinds = {FactKind::Ascending, FactKind::Distinct, FactKind::Within};

std::optional<FactKind> kind_of_fact(Context& cx, const Expr& expr) {
  if (expr.kind != ExprKind::Call) return std::nullopt;
  for (const FactKind kind : kFactKinds) {
    if (is_name(*expr.operands[0], name_of(kind)) && !find_name(cx, name_of(kind))) return kind;
  }
  return std::nullopt;
}

// The position of the parameter that a fact is about, which must be one that can have it.
int subject_of_fact(Context& cx, const FunctionSyntax& declaration, const Expr& fact, FactKind kind) {
  const bool has_bounds = kind == FactKind::Within;
  if (fact.operands.size() != (has_bounds ? 4 : 2)) {
    fail(cx, Code::Contract, fact.span, "`{}` takes an array{}", name_of(kind),
         has_bounds ? " and two bounds" : ", and nothing else",
         Fix{has_bounds ? "write `within(a, low, high)`, for `low <= a[i] < high`" : ""});
  }
  const Expr& subject = *fact.operands[1];
  const auto parameter = std::ranges::find_if(
      declaration.parameters, [&](const Variable& candidate) { return is_name(subject, candidate.name); });
  const Value* value = parameter == declaration.parameters.end() ? nullptr : find_name(cx, parameter->name);
  if (value && value->is<Poison>()) abandon(cx);
  if (!value || !value->is_array()) {
    fail(cx, Code::Contract, subject.span, "a fact is about a whole array parameter, and `{}` is not one",
         subject.span);
  }
  const View& array = value->view();
  if (!std::ranges::all_of(array.open_axes(),
                           [](const View::Axis& axis) { return bool(axis.own_extent()); })) {
    fail(cx, Code::Contract, subject.span, "a fact is about a whole array, and `{}` has no extent",
         array.name, Fix{"declare it `const {} {}[n]`", array.type->name, array.name});
  }
  if (!array.type->is_number() || !ir::is_integer(array.type->scalar))
    fail(cx, Code::Contract, subject.span, "a fact is about integers, and `{}` holds `{}`", array.name,
         array.type);
  if (!array.is_const) {
    fail(cx, Code::Contract, subject.span, "a fact is about a `const` array, and `{}` is writable",
         array.name, Fix{"declare `{}` const: a write could make the fact false", array.name});
  }
  if (kind == FactKind::Ascending && array.rank() != 1) {
    fail(cx, Code::Contract, subject.span, "`ascending` is about one dimension, and `{}` has {}", array.name,
         array.rank());
  }
  return static_cast<int>(parameter - declaration.parameters.begin());
}

// Any other error in it is reported when it is elaborated for good.
void check_bound_of_fact(Context& cx, const Expr& bound) {
  bool is_plain = true;
  attempt_muted(cx, [&] {
    const Override mode(cx.mode, cx.mode.apart(Exactly{}));
    const auto [value, span, code] = deferred(cx, bound.span, [&] { return rvalue(cx, bound); });
    is_plain = value.is_number() && !ir::is_float(value.type()->scalar) && is_speculable(cx, code);
  });
  if (is_plain) return;
  fail(cx, Code::Contract, bound.span,
       "a bound of `within` is an integer that is computed from scalar parameters and constants");
}

// Gives each fact, with its array and its bounds. `exactness` is how the bounds are held not to overflow,
// where no launcher computes them.
void for_each_fact(Context& cx, const Callee& callee, std::optional<OpKind> exactness, Span call,
                   const std::function<void(const StatedFact&)>& visit) {
  for_each_requirement(cx, callee, [&](const FunctionSyntax& declaration, const Expr& part) {
    if (!is_fact(cx, declaration, part)) return;
    const FactKind kind = *kind_of_fact(cx, part);
    const int position = subject_of_fact(cx, declaration, part, kind);
    StatedFact stated{{kind, position, {}, quote(cx, part.span), part.span},
                      find_name(cx, declaration.parameters[position].name)->view()};
    for (const Expr* bound : std::span(part.operands).subspan(2)) {
      check_bound_of_fact(cx, *bound);
      const Tested tested = exactness ? exactly_tested(cx, *bound, ir::Type::I64)
                                      : Tested{exactly(cx, *bound, ir::Type::I64).first, {}};
      if (exactness) require_exactness(cx, callee, part, *exactness, call, tested.is_exact);
      stated.fact.bounds.push_back({tested.value, quote(cx, bound->span)});
    }
    visit(stated);
  });
}

// A plan's bounds are values of the setup, and a Definition's parameters are not. Unknown ones stand in,
// which are at least as tight.
void move_bounds_to_setup(Context& cx, StatedFact& stated) {
  for (ir::Expression& bound : stated.fact.bounds) {
    if (cx.ir.constant_of(bound.value)) continue;
    const bool is_low = &bound == &stated.fact.bounds.front();
    const ir::Named name{fmt::format("the {} bound of {}", is_low ? "lower" : "upper", stated.array.name)};
    OpId tight;
    cx.ir.within(cx.function.setup, [&] { tight = cx.ir.add(OpKind::Unknown, ir::Type::I64, {}, name); });
    admit(cx, is_low ? cx.ir.binary(OpKind::Le, bound.value, tight)
                     : cx.ir.binary(OpKind::Le, tight, bound.value));
    bound.value = tight;
  }
}

// Those that can be read off a table of constants.
std::vector<ir::ArrayFact> facts_of_table(Context& cx, const View& array) {
  const std::string_view table = ir::table_of(cx.function, array.arrays()[0]);
  const ir::Type type = array.type->scalar;
  std::vector<ir::Wide> elements;
  for (size_t at = 0; at < table.size(); at += ir::size_of(type))
    elements.push_back(ir::integer_value(ir::load_scalar(type, &table[at])));
  std::vector<ir::ArrayFact> facts;
  if (std::ranges::is_sorted(elements)) facts.push_back({FactKind::Ascending});
  std::ranges::sort(elements);
  if (std::adjacent_find(std::ranges::lower_bound(elements, 0), elements.end()) == elements.end())
    facts.push_back({FactKind::Distinct});
  if (elements.back() < ir::max_of(ir::Type::I64)) {
    const OpId low = cx.ir.i64(elements.front());
    facts.push_back({FactKind::Within, 0, {{low, ""}, {cx.ir.i64(elements.back() + 1), ""}}});
  }
  return facts;
}

// What is known of all the array that a view lies in. Each kind of fact is true of any part as well.
std::vector<ir::ArrayFact> facts_around(Context& cx, const View& array) {
  if (array.is_member) return {};
  if (!ir::table_of(cx.function, array.arrays()[0]).empty()) return facts_of_table(cx, array);
  const auto* buffer = std::get_if<ir::ParamRef>(&cx.ir[array.storage()].attribute);
  std::vector<ir::ArrayFact> facts = cx.function.plan.facts;
  std::erase_if(facts,
                [&](const ir::ArrayFact& fact) { return !buffer || fact.parameter != buffer->parameter; });
  return facts;
}

// The condition under which the known facts and the elements' type imply the wanted one.
OpId follows_from(ir::Builder& ir, const StatedFact& wanted, const std::vector<ir::ArrayFact>& known) {
  if (wanted.fact.kind != FactKind::Within)
    return ir.boolean(std::ranges::count(known, wanted.fact.kind, &ir::ArrayFact::kind) > 0);
  const OpId low = wanted.fact.low();
  const OpId high = wanted.fact.high();
  const ir::Type type = wanted.array.type->scalar;
  OpId low_holds = ir.binary(OpKind::Le, low, ir::min_of(type));
  OpId high_holds =
      ir::width_of(type) < 64 ? ir.binary(OpKind::Lt, ir.i64(ir::max_of(type)), high) : ir.boolean(false);
  for (const ir::ArrayFact& fact : known) {
    if (fact.kind != FactKind::Within) continue;
    low_holds = ir.either(low_holds, ir.binary(OpKind::Le, low, fact.low()));
    high_holds = ir.either(high_holds, ir.binary(OpKind::Le, fact.high(), high));
  }
  return ir.both(low_holds, high_holds);
}

// Any fact is true of no elements, and one about pairs of elements is true of one.
OpId has_too_few_elements(ir::Builder& ir, const StatedFact& wanted) {
  OpId has_none = ir.negation(wanted.array.guard());
  OpId has_no_pair = ir.boolean(wanted.fact.kind != FactKind::Within);
  for (const View::Axis& axis : wanted.array.open_axes()) {
    has_none = ir.either(has_none, ir.binary(OpKind::Le, axis.extent, 0));
    has_no_pair = ir.both(has_no_pair, ir.binary(OpKind::Le, axis.extent, 1));
  }
  return ir.either(has_none, has_no_pair);
}

std::string fix_for_unproved_fact(Context& cx, const StatedFact& wanted) {
  const auto* buffer = std::get_if<ir::ParamRef>(&cx.ir[wanted.array.storage()].attribute);
  if (!buffer || wanted.array.is_member)
    return "a fact follows only from one about the caller's own `const` array parameter: pass a part of one";
  const ir::Parameter& source = cx.function.plan.parameters[buffer->parameter];
  if (source.writable)
    return fmt::format("`{}` is writable, so nothing is known of it: make it `const`, and state the fact",
                       source.name);
  if (wanted.fact.kind == FactKind::Within)
    return fmt::format("state `within` of `{}` in the caller's `requires`, with bounds that are no wider",
                       source.name);
  if (wanted.fact.kind == FactKind::Ascending && source.extents.size() > 1)
    return "a row of a larger array is not known to ascend: pass an array of one dimension";
  return fmt::format("state `{}({})` in the caller's `requires`", name_of(wanted.fact.kind), source.name);
}

// The place before the function's body. Nowhere if the program has taken the name of a fact for itself.
Span room_for_facts(Context& cx, const FunctionSyntax& function) {
  const bool is_taken =
      std::ranges::any_of(kFactKinds, [&](FactKind kind) { return find_name(cx, name_of(kind)); });
  if (is_taken || !function.body || cx.program.library_files.contains(function.span.file)) return {};
  return {function.body->span.file, function.body->span.begin, function.body->span.begin};
}

}  // namespace

bool is_fact(Context& cx, const FunctionSyntax& declaration, const Expr& part) {
  // An entry point's conditions are stated before its arrays have names.
  const std::optional<FactKind> kind = kind_of_fact(cx, part);
  return kind && std::ranges::count(declaration.parameters, name_of(*kind), &Variable::name) == 0;
}

void check_is_no_fact(Context& cx, const Expr& call) {
  const std::optional<FactKind> kind = kind_of_fact(cx, call);
  if (!kind || cx.program.has_missing_import || cx.program.tree.skipped_words.contains(name_of(*kind)))
    return;
  fail(cx, Code::Contract, call.span, "`{}` states a fact, and is no value", name_of(*kind),
       Fix{"a fact stands in a `requires`, joined to the rest by `&&`"});
}

void admit_facts(Context& cx, const Callee& callee) {
  cx.function.room_for_facts = room_for_facts(cx, *callee.syntax);
  const bool is_definition = cx.function.kind == ir::FunctionKind::Definition;
  const auto exactness = is_definition ? std::optional(OpKind::Admit) : std::nullopt;
  for_each_fact(cx, callee, exactness, {}, [&](StatedFact stated) {
    if (cx.mode.is_muted()) return;
    if (is_definition) move_bounds_to_setup(cx, stated);
    stated.fact.owner_axes = static_cast<int>(stated.array.indexed());
    cx.function.plan.facts.push_back(std::move(stated.fact));
  });
}

std::vector<StatedFact> require_facts(Context& cx, const Callee& callee, Span call) {
  std::vector<StatedFact> to_test;
  for_each_fact(cx, callee, OpKind::Require, call, [&](const StatedFact& wanted) {
    const OpId follows = follows_from(cx.ir.at(call), wanted, facts_around(cx, wanted.array));
    const OpId holds = cx.ir.either(follows, has_too_few_elements(cx.ir, wanted));
    if (cx.ir.integer_of(holds) == 1) return;
    if (callee.syntax->role == FunctionRole::Host) return to_test.push_back(wanted);
    require(cx, OpKind::Require, holds,
            {Code::Contract,
             {fmt::format("`{}` requires `{}`, which may not hold here", callee.name, wanted.fact.text)},
             fix_for_unproved_fact(cx, wanted),
             {wanted.fact.span, "the requirement"}});
  });
  if (!to_test.empty()) test_facts(cx, callee, to_test, call);
  return to_test;
}

void leave_requirements_to_the_host(Context& cx, OpId call, std::span<const StatedFact> tested) {
  if (tested.empty()) return;
  bool has_read_an_element = false;
  ir::walk(cx.function, cx.ir[call].body(), [&](OpId id) {
    ir::Op& op = cx.ir[id];
    if (op.kind == OpKind::Require && has_read_an_element) op.kind = OpKind::Admit;
    has_read_an_element |=
        op.kind == OpKind::Load && std::ranges::any_of(tested, [&](const StatedFact& fact) {
          return fact.array.storage() == ir::access_parts(cx.function, op).storage;
        });
  });
}

}  // namespace safecuda::frontend
