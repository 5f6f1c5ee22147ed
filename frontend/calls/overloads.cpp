#include "frontend/calls/overloads.h"

#include <algorithm>

#include "frontend/builtins/builtins.h"
#include "frontend/calls/calls.h"
#include "frontend/names/type_names.h"
#include "frontend/tiles/values.h"
#include "frontend/values/places.h"

namespace safecuda::frontend {
namespace {

// How well an argument suits a parameter. Less is better.
enum Cost : uint8_t { kExact, kAddsConst, kPromotes, kConverts, kMismatch };

size_t required_count(const Callee& callee) {
  size_t required = callee.syntax->parameters.size();
  for (const FunctionSyntax* declaration : callee.declarations()) {
    for (size_t i = 0; i < required; i++) {
      if (declaration->parameters[i].initializer) required = i;
    }
  }
  return required;
}

Cost cost_of(const TypeSyntax& syntax, const Type* wanted, const Value& argument, const Type* given) {
  if (argument.is<Latch>()) return !wanted || wanted == given ? kExact : kMismatch;
  const Value& target = argument.is<Address>() ? *argument.as<Address>().target : argument;
  if (syntax.is_array_or_pointer() ||
      (syntax.is_reference && !syntax.is_const && wanted && wanted->is_data())) {
    const bool has_shape =
        syntax.is_array_or_pointer() ? argument.is_array() || argument.is<Address>() : argument.is_place();
    if (!has_shape || (wanted && wanted != target.type()) ||
        (wanted && target.is_const() && !syntax.is_const))
      return kMismatch;
    const bool same_rank =
        !argument.is_array() || argument.view().rank() == std::max<size_t>(syntax.extents.size(), 1);
    return !same_rank ? kConverts : syntax.is_const != target.is_const() ? kAddsConst : kExact;
  }
  // As in C++, an array parameter suits an array no worse than a parameter that takes anything.
  if (argument.is_array() && (!wanted || wanted == given)) return kAddsConst;
  if (!wanted || wanted == given)
    return syntax.is_reference && syntax.is_const && !target.is_const() ? kAddsConst : kExact;
  if (argument.is_untyped() && given->is_number() && wanted->scalar >= ir::Type::F32) return kExact;
  if (argument.is<List>()) return wanted->is_data() ? kConverts : kMismatch;
  if (given->kind == TypeKind::Tile)
    return given->shape == wanted->shape && given->is_leaf() && wanted->is_leaf() ? kConverts : kMismatch;
  if (!given->is_number() || given->is_scoped || wanted->kind != TypeKind::Scalar) return kMismatch;
  const bool widens_float =
      ir::is_float(given->scalar) &&
      wanted->scalar == (given->scalar == ir::Type::F32 ? ir::Type::F64 : ir::Type::F32);
  return widens_float || promoted(given->scalar) == wanted->scalar ? kPromotes : kConverts;
}

struct Candidate {
  Callee callee;
  std::vector<int> costs;
  int retyped = 0;  // Untyped arguments suit `float` and `double`, and their own type only breaks a tie.
};

// Of two templates, the one with fewer parameters that take anything is taken as the more specialised.
std::tuple<bool, ptrdiff_t, size_t> generality(const FunctionSyntax& function) {
  const std::vector<TemplateParameter>& open = function.template_parameters;
  const auto takes_anything = [&](const Variable& parameter) {
    const TypeSyntax& type = parameter.type;
    const bool is_open = type.name.is_plain() &&
                         std::ranges::count(open, type.name.parts[0].text, &TemplateParameter::name) > 0;
    return !type.is_array_or_pointer() && (type.kind == TypeSyntax::Kind::Auto || is_open);
  };
  return {is_template(function), std::ranges::count_if(function.parameters, takes_anything), open.size()};
}

bool is_better(const Candidate& left, const Candidate& right) {
  if (!std::ranges::equal(left.costs, right.costs, std::less_equal())) return false;
  if (left.costs != right.costs) return true;
  if (left.retyped != right.retyped) return left.retyped < right.retyped;
  return generality(*left.callee.syntax) < generality(*right.callee.syntax);
}

void check_argument_count(Context& cx, const Callee& callee, size_t count, Span span) {
  const size_t most = callee.syntax->parameters.size();
  const size_t least = required_count(callee);
  if (count >= least && count <= most) return;
  const std::string range = least < most ? fmt::format("{} to {}", least, most) : std::to_string(most);
  fail(cx, span, "`{}` takes {} arguments, and is given {}", callee.name, range, count,
       Note{callee.syntax->span, "declared here"});
}

// Nothing if no overload suits at that cost.
std::optional<Callee> choose_overload(Context& cx, const Functions& function, const Arguments& arguments,
                                      Span span, Cost worst = kConverts) {
  std::vector<Candidate> viable;
  for (FunctionSymbol* symbol : function.overloads) {
    spend(cx, span, std::ssize(arguments));
    Candidate candidate{Callee::of(*symbol, function.object)};
    if (arguments.size() > symbol->syntax->parameters.size() ||
        arguments.size() < required_count(candidate.callee))
      continue;
    const bool resolved = attempt_muted(cx, [&] {
      candidate.callee = specialize(cx, candidate.callee, function.template_arguments, arguments, span);
      in_scope(cx, candidate.callee.scope, [&] {
        for (size_t i = 0; i < arguments.size(); i++) {
          const TypeSyntax& syntax = symbol->syntax->parameters[i].type;
          const Value& value = arguments[i].value;
          const Type* wanted = base_type(cx, syntax);
          candidate.costs.push_back(cost_of(syntax, wanted, value, type_of(cx, value)));
          candidate.retyped += value.is_untyped() && wanted && wanted != value.type() ? 1 : 0;
        }
      });
    });
    if (const Value* object = function.object.get())
      candidate.costs.push_back(symbol->syntax->is_const == object->is_const() ? kExact
                                : object->is_const()                           ? kConverts
                                                                               : kAddsConst);
    if (resolved && std::ranges::all_of(candidate.costs, [&](int cost) { return cost <= worst; }))
      viable.push_back(std::move(candidate));
  }
  if (viable.empty()) return std::nullopt;
  const Candidate* best = viable.data();
  for (const Candidate& candidate : viable) best = is_better(candidate, *best) ? &candidate : best;
  for (const Candidate& other : viable) {
    if (&other == best || is_better(*best, other)) continue;
    fail(cx, span, "two overloads of `{}` suit this call equally", function.name,
         Fix{"cast an argument to choose"}, Note{best->callee.syntax->span, "one"},
         Note{other.callee.syntax->span, "the other"});
  }
  return best->callee;
}

bool takes_numbers(const Builtin& builtin, const Arguments& arguments) {
  return builtin.kind == BuiltinKind::OnNumbers && arguments.size() >= builtin.least &&
         arguments.size() <= builtin.most;
}

// A function of the program's own is preferred wherever it suits the arguments. The library's is not, since
// it takes anything but means a thread's values.
bool means_tile_function(Context& cx, const Functions& function, const Arguments& arguments, Span span) {
  if (!tile_functions().contains(function.name)) return false;
  const auto is_of_library = [&](const FunctionSymbol* symbol) {
    return cx.program.library_files.contains(symbol->syntax->span.file);
  };
  if (const Builtin* scalar = find_builtin(function.name)) {
    if (!has_tile(arguments) || takes_numbers(*scalar, arguments)) return false;
  } else if (!function.overloads.empty() && !has_tile(arguments)) {
    const auto is_generic = [](const FunctionSymbol* symbol) { return is_template(*symbol->syntax); };
    const bool has_arguments = !function.template_arguments.empty();
    // With no tile among its arguments, only `load<...>` and `transpose` of an array can be the built-in one.
    if (std::ranges::all_of(function.overloads, is_of_library))
      return (has_arguments || arguments.size() == 1) && !choose_overload(cx, function, arguments, span);
    return has_arguments && std::ranges::none_of(function.overloads, is_generic);
  }
  const std::optional<Callee> own = choose_overload(cx, function, arguments, span);
  return !own || is_of_library(own->symbol);
}

Value call_functions(Context& cx, const Functions& function, Arguments arguments, Span span) {
  if (means_tile_function(cx, function, arguments, span))
    return call_builtin(cx, tile_functions().find(function.name)->second, function, std::move(arguments),
                        span);
  const bool is_member = !function.overloads.empty() && function.overloads[0]->owner;
  const Builtin* builtin = is_member ? nullptr : find_builtin(function.name);
  std::optional<Callee> callee;
  if (function.overloads.size() == 1 && !builtin) {
    // With one candidate, binding the parameters gives the more exact error.
    callee = Callee::of(*function.overloads[0], function.object);
    check_argument_count(cx, *callee, arguments.size(), span);
    callee = specialize(cx, *callee, function.template_arguments, arguments, span);
  } else {
    const auto is_number = [](const Argument& argument) {
      return argument.value.is_data() && argument.value.type()->is_number();
    };
    // Numbers that would have to convert are left to the built-in function.
    const bool prefers_builtin = builtin && !function.is_qualified && takes_numbers(*builtin, arguments) &&
                                 std::ranges::all_of(arguments, is_number);
    callee = choose_overload(cx, function, arguments, span, prefers_builtin ? kAddsConst : kConverts);
  }
  if (callee) return inline_call(cx, *callee, std::move(arguments), span);
  if (builtin) return call_builtin(cx, *builtin, function, std::move(arguments), span);
  std::string given;
  for (const Argument& argument : arguments)
    given += (given.empty() ? "" : ", ") + describe(cx, argument.value);
  Diagnostic error = worded(cx, Code::Type, span, "no overload of `{}` takes ({})", function.name, given);
  for (const FunctionSymbol* symbol : function.overloads)
    error.notes.push_back({symbol->syntax->span, "one overload"});
  report(cx, std::move(error));
  abandon(cx);
}

}  // namespace

std::optional<Value> call_operator(Context& cx, std::string_view spelling, const Arguments& operands,
                                   Span span) {
  if (std::ranges::none_of(operands, &Value::is_struct, &Argument::value)) return std::nullopt;
  const std::string name = "operator" + std::string(spelling);
  const Value& left = operands[0].value;
  if (const Value* found = left.is_struct() ? find_in(*left.type()->members, name) : nullptr) {
    const Functions method = with_object(*found, left).as<Functions>();
    Arguments rest(operands.begin() + 1, operands.end());
    if (const std::optional<Callee> callee = choose_overload(cx, method, rest, span))
      return inline_call(cx, *callee, std::move(rest), span);
  }
  std::vector<Scope> scopes = {cx.scope};
  for (const Argument& operand : operands) {
    if (operand.value.is_struct()) scopes.push_back(operand.value.type()->members->scope->outer);
  }
  for (const Scope scope : scopes) {
    const Value* found = in_scope(cx, scope, [&] { return find_name(cx, name); });
    const Functions* functions = found ? found->get_if<Functions>() : nullptr;
    if (!functions || functions->overloads[0]->owner) continue;
    if (const std::optional<Callee> callee = choose_overload(cx, *functions, operands, span))
      return inline_call(cx, *callee, operands, span);
  }
  return std::nullopt;
}

Value call_value(Context& cx, const Value& function, Arguments arguments, Span span) {
  if (const auto* closure = function.get_if<Closure>()) {
    const Captures& captures = *closure->captures;
    const Callee lambda{captures.syntax, nullptr, captures.scope, "lambda",
                        std::to_string(closure->type->id)};
    check_argument_count(cx, lambda, arguments.size(), span);
    const Callee callee = specialize(cx, lambda, {}, arguments, span);
    return inline_call(cx, callee, std::move(arguments), span);
  }
  if (const Value* found = function.is_struct() ? find_in(*function.type()->members, "operator()") : nullptr)
    return call_value(cx, with_object(*found, settle(cx, function, span)), std::move(arguments), span);
  if (!function.is<Functions>()) fail(cx, span, "{} cannot be called", function);
  return call_functions(cx, function.as<Functions>(), std::move(arguments), span);
}

Value with_object(Value member, Value object) {
  if (auto* functions = member.get_if<Functions>())
    functions->object = std::make_shared<Value>(std::move(object));
  return member;
}

}  // namespace safecuda::frontend
