#include "frontend/builtins/builtins.h"

#include "frontend/tiles/elements.h"
#include "frontend/tiles/values.h"
#include "frontend/values/arithmetic.h"
#include "frontend/values/places.h"

namespace safecuda::frontend {

const Builtins& builtin_functions() {
  static const Builtins table = [] {
    Builtins all;
    add_math(all);
    add_collectives(all);
    add_arrivals(all);
    add_atomics(all);
    add_output(all);
    return all;
  }();
  return table;
}

Value call_builtin(Context& cx, const Builtin& builtin, const Functions& function, Arguments arguments,
                   Span span) {
  if (arguments.size() < builtin.least || arguments.size() > builtin.most) {
    const size_t nearest = arguments.size() < builtin.least ? builtin.least : builtin.most;
    fail(cx, span, "`{}` takes {} arguments, and is given {}", function.name, nearest, arguments.size());
  }
  for (Argument& argument : arguments) {
    cx.ir.append(std::exchange(argument.code, {}));
    argument.value = load(cx, argument.value, argument.span);
  }
  const auto run = [&](const Arguments& given) {
    cx.ir.at(span);
    return builtin.run(cx, {function.name, function.template_arguments, given, span});
  };
  const bool on_numbers = builtin.kind == BuiltinKind::OnNumbers;
  const bool is_by_element = (on_numbers || builtin.kind == BuiltinKind::OnBits) && has_tile(arguments);
  Value result = is_by_element ? by_element(cx, arguments, run, span) : run(arguments);
  const bool keeps_untyped =
      builtin.kind == BuiltinKind::MovesElements || (on_numbers && function.template_arguments.empty());
  return keeps_untyped ? keep_untyped(arguments, std::move(result)) : result;
}

const Builtin* find_builtin(std::string_view name) {
  const auto found = builtin_functions().find(name);
  return found == builtin_functions().end() ? nullptr : &found->second;
}

}  // namespace safecuda::frontend
