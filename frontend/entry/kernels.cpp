#include "frontend/entry/kernels.h"

#include <algorithm>

#include "base/numbers.h"
#include "frontend/calls/facts.h"
#include "frontend/calls/parameters.h"
#include "frontend/groups/hierarchy.h"
#include "frontend/groups/needs.h"
#include "frontend/names/type_names.h"
#include "frontend/passes/passes.h"
#include "frontend/tiles/values.h"
#include "frontend/values/exact.h"
#include "frontend/values/storage.h"
#include "frontend/variables/closures.h"
#include "frontend/variables/memory.h"
#include "ir/evaluate/primitive.h"

namespace safecuda::frontend {
namespace {

constexpr int64_t kDefaultBlockSize = 256;
constexpr int64_t kMaxParameterBytes = 4000;

bool is_block_clause(const Clause& clause) {
  return clause.level == LevelName::Block && clause.is_on_group();
}

// The declaration whose annotation counts.
const FunctionSyntax& annotated(const Callee& kernel) {
  if (!kernel.syntax->clauses.empty()) return *kernel.syntax;
  return **std::ranges::max_element(kernel.symbol->declarations, {},
                                    [](const FunctionSyntax* one) { return one->clauses.size(); });
}

// Whether the launcher and a device are sure to compute the same.
bool is_reproducible(const ir::Builder& ir, const ir::Op& op) {
  if (std::ranges::any_of(op.operands, [&](OpId id) { return ir[id].kind == OpKind::Unknown; })) return false;
  if (op.kind == OpKind::Math) return ir::is_reproducible(op.info<ir::MathFunction>());
  return ir::is_primitive(op.kind) || op.kind == OpKind::Param || op.kind == OpKind::Admit ||
         op.kind == OpKind::Buffer || op.kind == OpKind::Array;
}

// An expression that the launcher evaluates. `what` names it in errors.
ir::Expression plan_expression(Context& cx, const Expr& expr, std::string_view what) {
  const auto [value, code] = exactly(cx, expr, ir::Type::I64, what);
  for (const OpId id : code) {
    if (!ir::is_float(cx.ir[id].type)) continue;
    fail(cx, cx.ir[id].span, "extents, strides and the grid are computed with integers only",
         Fix{"write `ceil_div(n, d)` to round a quotient up"});
  }
  return {value, quote(cx, expr.span)};
}

void plan_threads(Context& cx, const FunctionSyntax& annotation) {
  std::vector<Clause> clauses = annotation.clauses;
  std::erase_if(clauses, is_block_clause);
  const Need need = needs_of_clauses(cx, clauses).threads.value_or(Need{});
  const int64_t threads = need.is_exact ? need.least : std::max(need.least, kDefaultBlockSize);
  cx.block = fixed_count(cx, threads);
  cx.function.plan.threads = static_cast<int>(threads);
}

void plan_grid(Context& cx, const FunctionSyntax& annotation) {
  ir::Plan& plan = cx.function.plan;
  const auto clause = std::ranges::find_if(annotation.clauses, is_block_clause);
  const auto end = annotation.clauses.end();
  if (clause != end && std::any_of(clause + 1, end, is_block_clause))
    fail(cx, Code::Resource, clause->span, "a kernel has one `block` clause");
  cx.launcher_picks_grid = clause == end || clause->kind == Clause::Kind::AtLeast;
  if (cx.launcher_picks_grid) {
    const int64_t least = clause == end ? 1 : level_size(cx, {LevelName::Block, clause->value, clause->span});
    if (least > ir::kMaxChosenBlocks)
      fail(cx, Code::Resource, clause->span, "the launcher picks at most {} blocks", ir::kMaxChosenBlocks,
           Fix{"state the grid with `block == ...`"});
    plan.min_blocks = static_cast<int>(least);
    cx.grid->size = {{}, least, ir::kMaxChosenBlocks};
    return;
  }
  const std::vector<const Expr*> extents = chain_of(*clause->value, Operator::Comma);
  if (extents.size() > 3) fail(cx, Code::Resource, clause->span, "a grid has at most three dimensions");
  ir::Wide blocks = 1;
  bool is_fixed = true;
  for (const Expr* extent : extents) {
    plan.grid.push_back(plan_expression(cx, *extent, "the size of the grid"));
    const std::optional<ir::Wide> known = cx.ir.integer_of(plan.grid.back().value);
    is_fixed &= known.value_or(0) > 0;
    blocks *= known.value_or(1);
    if (blocks < 0 || blocks > ir::kMaxBlocks)
      fail(cx, Code::Resource, extent->span, "a grid has from 0 to {} blocks", ir::kMaxBlocks);
  }
  cx.grid->size = is_fixed ? fixed_count(cx, static_cast<int64_t>(blocks)) : Count{{}, 1, ir::kMaxBlocks};
}

// Adds a value's numbers to a parameter of the plan, and gives them.
Value add_fields(Context& cx, size_t position, const std::string& name, const Type* type, Span span) {
  check_holds_no_tile(cx, type, span);
  check_copyable(cx, type, span);
  ir::Parameter& planned = cx.function.plan.parameters[position];
  const int64_t start = round_up(planned.element_bytes, type->alignment);
  planned.element_bytes = start + type->bytes;
  planned.alignment = std::max(planned.alignment, type->alignment);
  RValue value{type};
  for (const ir::Field& field : scalar_fields(*type)) {
    const ir::ParamRef reference{static_cast<int>(position), static_cast<int>(planned.fields.size())};
    planned.fields.push_back({name + (name.empty() || field.name.empty() ? "" : ".") + field.name, field.type,
                              start + field.offset});
    value.scalars.push_back(cx.ir.at(span).add(OpKind::Param, field.type, {}, reference));
  }
  return value;
}

// In the kernel: the same lambda, with those numbers as the fields of a parameter. They cannot be assigned,
// but those that it owns can in a copy of it.
Value receive_captures(Context& cx, const Value& handle, size_t position, const std::string& prefix,
                       Span span) {
  const auto nested = nest(cx, span);
  if (!handle.is<Closure>()) return handle.holds_state() ? Uncaptured::OnHost : handle;
  Captures captures = *handle.as<Closure>().captures;
  std::erase_if(captures.entries, [](const Captured& captured) { return captured.value.is<GroupName>(); });
  for (auto& [name, value, is_copy, kind] : captures.entries) {
    const std::string path = prefix + std::string(name);
    const bool is_const = !is_copy || value.is_const();
    value = value.is_data() ? add_fields(cx, position, path, value.type(), span)
                            : receive_captures(cx, value, position, path + ".", span);
    value.add_const(is_const);
    kind = Binding::Kind::Name;
  }
  return close_over(cx, std::move(captures), handle.type());
}

// Describes a parameter in the plan. A scalar's value is ready at once.
Value plan_parameter(Context& cx, const Variable& parameter, size_t position) {
  const TypeSyntax& syntax = parameter.type;
  if (syntax.is_pointer || std::ranges::count(syntax.extents, nullptr) > 0) {
    fail(cx, parameter.span, "an entry point's array needs its extents, and `{}` has none", parameter.name,
         Fix{"write `{}{} {}[n]`, where `n` is a parameter", syntax.is_const ? "const " : "",
             quote(cx, syntax.span), parameter.name});
  }
  const Type* type = base_type(cx, syntax);
  ir::Parameter& planned = cx.function.plan.parameters[position];
  if (cx.launch_arguments && syntax.extents.empty() && !syntax.is_reference) {
    const Value& given = (*cx.launch_arguments)[position].value;
    if (!type) type = type_of(cx, given);
    if (given.is<Closure>() || (given.is<Functions>() && !given.holds_state())) {
      planned = {std::string(parameter.name), parameter.span, "a " + type->name, 0, 1};
      planned.is_lambda = true;
      return receive_captures(cx, given, position, "", parameter.span);
    }
  }
  if (!type || !type->is_data() || type->kind == TypeKind::Array || syntax.is_reference ||
      parameter.is_shared || parameter.name.empty()) {
    fail(cx, parameter.span,
         "an entry point's parameter has a name, and is a number, a struct or an array of them");
  }
  if (syntax.level && syntax.level->name != LevelName::Grid && !syntax.extents.empty()) {
    fail(cx, Code::Level, syntax.level->span, "a kernel's arrays belong to the grid",
         Fix{"lower the array in the body, with `<>`"});
  }
  if (syntax.extents.empty() && (!parameter.strides.empty() || parameter.is_streaming))
    fail(cx, parameter.span, "only an array has strides, or is `streaming`");
  planned = {std::string(parameter.name), parameter.span, type->name, 0, 1};
  if (syntax.extents.empty())
    return RValue{type, add_fields(cx, position, "", type, parameter.span).scalars(), true};
  check_copyable(cx, type, parameter.span);
  planned.element_bytes = type->bytes;
  planned.alignment = type->alignment;
  planned.fields = scalar_fields(*type);
  planned.writable = !syntax.is_const;
  return {};
}

Value plan_array(Context& cx, const Variable& parameter, size_t position) {
  if (!parameter.strides.empty() && parameter.strides.size() != parameter.type.extents.size()) {
    fail(cx, parameter.span, "`{}` needs one stride for each of its {} dimensions", parameter.name,
         parameter.type.extents.size());
  }
  const auto plan_all = [&](const std::vector<const Expr*>& syntax, std::vector<ir::Expression>& planned) {
    std::vector<OpId> values;
    for (const Expr* expr : syntax) {
      planned.push_back(plan_expression(cx, *expr, "an extent or a stride"));
      values.push_back(planned.back().value);
      if (cx.ir.integer_of(values.back()).value_or(0) < 0)
        fail(cx, expr->span, "an extent or a stride cannot be negative");
    }
    return values;
  };
  ir::Parameter& planned = cx.function.plan.parameters[position];
  const std::vector<OpId> extents = plan_all(parameter.type.extents, planned.extents);
  const std::vector<OpId> strides = plan_all(parameter.strides, planned.strides);
  return make_buffer(cx, parameter, position, extents, strides);
}

// Leaves the parameters bound, the scalars as the values that the launcher gives.
void plan_launch(Context& cx, const Callee& kernel) {
  const std::vector<Variable>& parameters = kernel.syntax->parameters;
  cx.function.plan.parameters.resize(parameters.size());
  if (kernel.syntax->role == FunctionRole::Kernel) plan_threads(cx, annotated(kernel));
  int64_t bytes = 0;
  for (size_t i = 0; i < parameters.size(); i++) {
    attempt(cx, [&] {
      const Value value = plan_parameter(cx, parameters[i], i);
      bytes += parameters[i].type.extents.empty() ? cx.function.plan.parameters[i].element_bytes
                                                  : ir::size_of(ir::Type::U64);
      if (parameters[i].type.extents.empty()) declare(cx, parameters[i].name, parameters[i].span, value);
    });
  }
  if (cx.failed) abandon(cx);
  const bool is_host = kernel.syntax->role == FunctionRole::Host;
  if (bytes > kMaxParameterBytes && !is_host) {
    reject(cx, Code::Resource, kernel.syntax->span,
           "the parameters take {} bytes, and a launch carries at most {}", bytes, kMaxParameterBytes,
           Fix{"pass the large ones as arrays"});
  }
  bool names_arrays = false;
  for_each_requirement(cx, kernel, [&](const FunctionSyntax& declaration, const Expr& part) {
    if (is_fact(cx, declaration, part)) return;
    for (const Variable& parameter : parameters)
      names_arrays |= !parameter.type.extents.empty() && mentions(part, parameter.name);
  });
  // A condition such as `d > 0` comes first where it can, so that it is what a refused launch quotes.
  if (!names_arrays) state_requirements(cx, kernel, OpKind::Admit, {});
  for (size_t i = 0; i < parameters.size(); i++) {
    if (!parameters[i].type.extents.empty())
      declare(cx, parameters[i].name, parameters[i].span, plan_array(cx, parameters[i], i));
  }
  if (names_arrays) state_requirements(cx, kernel, OpKind::Admit, {});
  admit_facts(cx, kernel);
  if (!is_host) with_names_of(cx, annotated(kernel), kernel, [&] { plan_grid(cx, annotated(kernel)); });
}

void check_same_launch(Context& cx, const Callee& kernel) {
  const auto text_of = [&](const FunctionSyntax& declaration) {
    std::multiset<std::string> clauses;
    for (const Clause& clause : declaration.clauses) {
      if (!clause.is_on_group()) continue;
      std::string text = quote(cx, clause.span);
      std::erase(text, ' ');
      clauses.insert(std::move(text));
    }
    return clauses;
  };
  const FunctionSyntax& chosen = annotated(kernel);
  for (const FunctionSyntax* declaration : kernel.symbol->declarations) {
    if (!declaration->clauses.empty() && text_of(*declaration) != text_of(chosen))
      fail_differing(cx, chosen, *declaration);
  }
}

void run_entry_point(Context& cx, const Callee& kernel) {
  const FunctionSyntax& syntax = *kernel.syntax;
  ir::Function& function = cx.function;
  Frame frame{.callee = &kernel, .group = cx.grid, .result_type = type_of(cx, ir::Type::Void)};
  const Override inner(cx.frame, &frame);
  if (base_type(cx, syntax.result) != frame.result_type || syntax.result.is_reference)
    fail(cx, syntax.result.span, "an entry point returns `void`", Fix{"write the result to an array"});
  check_same_launch(cx, kernel);
  const Region setup = cx.ir.collect([&] { plan_launch(cx, kernel); });
  for (const OpId id : setup) {
    if (is_reproducible(cx.ir, cx.ir[id])) continue;
    fail(cx, cx.ir[id].span, "the launcher cannot compute this exactly as a device would",
         Fix{"use integer arithmetic on the parameters, or pass the result as a parameter"});
  }
  function.setup = setup;
  if (!cx.grid->size.value)
    cx.grid->size.value = cx.ir.at(syntax.span).add(OpKind::BlockCount, ir::Type::I32);
  function.shared_budget = declared_amount(cx, kernel, Clause::Kind::SharedMemory);
  check_registers(cx, frame);
  if (frame.registers) function.plan.max_registers = static_cast<int>(*frame.registers);

  frame.exit = cx.ir.at(syntax.span).add(OpKind::Block);
  cx.ir.within(frame.exit, [&] {
    for (const Variable& parameter : syntax.parameters) {
      Value value = *find_name(cx, parameter.name);
      if (auto* view = value.get_if<View>()) {
        view->level = resolve_level(cx, {LevelName::Grid});
      } else if (value.is<RValue>()) {
        value = make_variable(cx, std::string(parameter.name), value, parameter.type.is_const, parameter.span,
                              stated_level(cx, parameter.type));
      } else {
        value = copy_handle(cx, value, parameter.span);
      }
      bind_name(cx, parameter.name, std::move(value));
    }
    execute(cx, syntax.body->statements, syntax.body->end);
  });
  if (cx.uses_block_id && !cx.uses_grid_size &&
      std::ranges::none_of(annotated(kernel).clauses, is_block_clause)) {
    reject(cx, Code::Resource, syntax.span,
           "`{}` uses its block's number but does not state its grid, so it could skip work", kernel.name,
           Fix{"state it, as in `@ {block == ceil_div(n, 256), thread == 256}`, or loop with a stride of the "
               "grid's size"},
           Note{*cx.uses_block_id, "the block's number"});
  }
}

std::optional<size_t> elaborate_entry_point(Program& program, const Callee& entry,
                                            const Arguments* launch_arguments) {
  const auto context = std::make_unique<Context>(program);  // Instances nest, and it would fill the stack.
  Context& cx = *context;
  cx.launch_arguments = launch_arguments;
  ir::Function& function = cx.function;
  function.name = entry.name;
  function.span = entry.syntax->span;
  function.is_private = cx.launch_arguments != nullptr;
  if (entry.syntax->role == FunctionRole::Host) {
    function.kind = ir::FunctionKind::Host;
    function.plan.threads = 1;
    cx.block = cx.grid->size = fixed_count(cx, 1);
    cx.group = assume_group(cx, Unit::Thread, cx.block, 0);
    if (!entry.syntax->clauses.empty())
      reject(cx, Code::Resource, entry.syntax->clauses[0].span, "a host function has no annotation",
             Fix{"each kernel that it calls states its own"});
  }
  attempt(cx, [&] { in_scope(cx, entry.scope, [&] { run_entry_point(cx, entry); }); });
  finish_function(cx);
  return cx.failed ? std::nullopt : std::optional(program.module.functions.size() - 1);
}

}  // namespace

void finish_function(Context& cx) {
  ir::Function& function = cx.function;
  spend(cx, function.span);
  if (!cx.failed) check_tile_uses(cx);
  cx.program.has_left_out |= cx.failed;
  if (cx.failed) return;
  function.block_size = cx.block.value;
  function.body.insert(function.body.begin(), cx.table_code.begin(), cx.table_code.end());
  function.setup.insert(function.setup.begin(), cx.constants.constants.begin(), cx.constants.constants.end());
  for (Diagnostic& error : run_passes(function, *cx.program.options.target, cx.largest_copy)) {
    if (error.severity == Severity::Error) {
      report(cx, std::move(error));
    } else if (!cx.program.library_files.contains(error.span.file)) {
      report(cx.program.diagnostics, std::move(error));
    }
  }
  if (!cx.failed) cx.program.module.functions.push_back(std::move(function));
}

std::string unique_entry_name(Program& program, const std::string& name) {
  const int namesakes = program.entry_names[name]++;
  return namesakes == 0 ? name : fmt::format("{} #{}", name, namesakes + 1);
}

std::optional<size_t> instantiate_entry_point(Program& program, const Callee& entry,
                                              const Arguments* arguments) {
  std::string key = entry.identity;
  for (size_t i = 0; arguments && i < arguments->size(); i++) {
    const Value& value = (*arguments)[i].value;
    const bool is_open = entry.syntax->parameters[i].type.kind == TypeSyntax::Kind::Auto;
    if (value.is<Functions>() || is_open)
      key += fmt::format(";{}{}", value.type() ? value.type()->id : 0, identity_of_function(value));
  }
  const auto [instance, is_new] = program.entry_points.try_emplace({entry.symbol, key});
  if (!is_new) return instance->second;
  Callee named = entry;
  named.name = unique_entry_name(program, entry.name);
  return instance->second = elaborate_entry_point(program, named, arguments);
}

}  // namespace safecuda::frontend
