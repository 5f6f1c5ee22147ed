// `printf` and `assert`.
#include "frontend/builtins/builtins.h"
#include "frontend/values/conversions.h"

namespace safecuda::frontend {
namespace {

constexpr size_t kMaxPrintfValues = 32;  // The device's limit.
constexpr size_t kMaxFieldDigits = 4;

// One `%...` of a format.
struct Specifier {
  std::string_view flags, width, point, precision, length, letter;

  // Takes it, less its `%`, from the front of `rest`.
  explicit Specifier(std::string_view& rest) {
    const auto take = [&](size_t count) {
      const std::string_view taken = rest.substr(0, count);
      rest.remove_prefix(taken.size());
      return taken;
    };
    flags = take(rest.find_first_not_of("-+ #0"));
    width = take(rest.find_first_not_of("0123456789"));
    point = take(rest.starts_with('.') ? 1 : 0);
    precision = take(rest.find_first_not_of("0123456789"));
    length = take(rest.find_first_not_of("hlzjt"));
    letter = take(1);
  }
  bool is_one_of(std::string_view letters) const { return letter.find_first_of(letters) == 0; }
};

// What stands for the specifier in the device's format: a string itself, or one with the width of its value.
std::string rewrite(Context& cx, const Specifier& wanted, const Argument& argument,
                    std::vector<OpId>& values) {
  const auto& [flags, width, point, precision, length, letter] = wanted;
  const Value& value = argument.value;
  const bool wants_float = wanted.is_one_of("fFeEgGaA");
  if (letter == "s" ? !value.is<Text>()
                    : !value.is_number() || ir::is_float(value.type()->scalar) != wants_float) {
    const char* fix = "print a thread's share from `from_tile`, or see tiles with `run --trace`";
    fail(cx, argument.span, "`%{}` does not print {}", letter, value, Fix{value.is_tile() ? fix : ""});
  }
  if (letter == "s") {
    const auto count = [](std::string_view digits) { return std::stoul("0" + std::string(digits)); };
    std::string text(value.as<Text>().text.substr(0, point.empty() ? SIZE_MAX : count(precision)));
    const size_t padding = count(width) - std::min(count(width), text.size());
    text.insert(flags.find('-') == std::string_view::npos ? 0 : text.size(), padding, ' ');
    std::string escaped;
    for (const char c : text) escaped.append(c == '%' ? 2 : 1, c);
    return escaped;
  }
  const ir::Type type = wants_float     ? ir::Type::F64
                        : letter == "c" ? ir::Type::I32
                                        : promoted(value.type()->scalar);
  values.push_back(convert(cx, value, type_of(cx, type), argument.span, Conversion::Explicit).scalar());
  const std::string_view stated = wants_float || letter == "c"      ? ""
                                  : ir::size_of(type) == 8          ? "ll"
                                  : length == "h" || length == "hh" ? length
                                                                    : "";
  return fmt::format("%{}{}{}{}{}{}", flags, width, point, precision, stated, letter);
}

Value print(Context& cx, const BuiltinCall& call) {
  const Argument& first = call.arguments[0];
  if (!first.value.is<Text>()) fail(cx, first.span, "the format must be a string");
  std::string_view rest = first.value.as<Text>().text;
  spend(cx, call.span, std::ssize(rest) / 32);
  std::string format;
  std::vector<OpId> values;
  auto next = call.arguments.begin() + 1;
  while (!rest.empty()) {
    const std::string_view plain = rest.substr(0, rest.starts_with("%%") ? 2 : rest.find('%'));
    format += plain;
    rest.remove_prefix(std::max<size_t>(plain.size(), 1));
    if (!plain.empty()) continue;
    const Specifier wanted(rest);
    if (!wanted.is_one_of("diuoxXcfFeEgGaAs") ||
        std::max(wanted.width.size(), wanted.precision.size()) > kMaxFieldDigits) {
      fail(cx, first.span, "the format has a conversion that `printf` lacks",
           Fix{"it has d, i, u, o, x, c, f, e, g, a and s, with a width and precision in digits"});
    }
    if (next == call.arguments.end()) fail(cx, call, "no argument is left for `%{}`", wanted.letter);
    format += rewrite(cx, wanted, *next++, values);
  }
  if (next != call.arguments.end()) fail(cx, next->span, "the format has no conversion for this argument");
  cx.ir.at(call.span).add(OpKind::Printf, ir::Type::Void, values, ir::PrintfInfo{std::move(format)});
  return {};
}

Value check_assertion(Context& cx, const BuiltinCall& call) {
  const Argument& condition = call.arguments[0];
  const OpId holds = convert(cx, condition, ir::Type::Bool);
  cx.ir.at(call.span);
  check(cx, holds, {ir::CheckKind::Assert, {words(cx, "assertion failed: `{}`", condition.span)}});
  return {};
}

}  // namespace

void add_output(Builtins& builtins) {
  builtins["printf"] = {1, 1 + kMaxPrintfValues, print};
  builtins["assert"] = {1, 1, check_assertion};
}

}  // namespace safecuda::frontend
