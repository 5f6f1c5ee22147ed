// `printf` and `assert`.
#include <fmt/format.h>

#include "frontend/builtins/builtins.h"
#include "frontend/tiles/tiles.h"

namespace safecuda::frontend {
namespace {

constexpr size_t kMaxPrintfValues = 32;  // The device's limit.
constexpr size_t kMaxFieldDigits = 4;

// Rewrites a format so that each conversion has the width of its value, and strings are in place.
class Formatter {
 public:
  explicit Formatter(const BuiltinCall& call) : call_(call), rest_(call.arguments[0].value.text) {}

  Value run() {
    while (!rest_.empty()) {
      const std::string_view plain = take(rest_.find('%'));
      format_ += plain;
      if (rest_.starts_with("%%")) {
        format_ += take(2);
      } else if (!rest_.empty()) {
        convert_next();
      }
    }
    if (next_ < call_.arguments.size())
      call_.elaborator.fail(Code::Type, call_.arguments[next_].span,
                            "the format has no conversion for this argument");
    call_.ir.at(call_.span)
        .add(OpKind::Printf, ir::Type::Void, std::move(values_), ir::PrintfInfo{std::move(format_)});
    return {};
  }

 private:
  std::string_view take(size_t count) {
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(taken.size());
    return taken;
  }
  std::string_view take_all(std::string_view letters) { return take(rest_.find_first_not_of(letters)); }

  void convert_next() {
    take(1);
    const std::string_view flags = take_all("-+ #0");
    const std::string_view width = take_all("0123456789");
    const std::string_view point = take(rest_.starts_with('.') ? 1 : 0);
    const std::string_view precision = take_all("0123456789");
    const std::string_view length = take_all("hlzjt");
    const std::string_view letter = take(1);
    if (letter.empty() || std::string_view("diuoxXcfFeEgGaAs").find(letter) == std::string_view::npos ||
        std::max(width.size(), precision.size()) > kMaxFieldDigits) {
      call_.elaborator.fail(
          Code::Type, call_.arguments[0].span, "the format has a conversion that `printf` lacks",
          "it has d, i, u, o, x, c, f, e, g, a and s, with a width and precision in digits");
    }
    if (next_ == call_.arguments.size())
      call_.elaborator.fail(Code::Type, call_.span, fmt::format("no argument is left for `%{}`", letter));
    const Argument& argument = call_.arguments[next_++];
    const Value& value = argument.value;
    const bool wants_float = std::string_view("fFeEgGaA").find(letter) != std::string_view::npos;
    const bool suits = letter == "s" ? value.kind == ValueKind::Text
                                     : value.kind == ValueKind::Scalars && value.type->is_number() &&
                                           ir::is_float(value.type->scalar) == wants_float;
    if (!suits)
      call_.elaborator.fail(
          Code::Type, argument.span,
          fmt::format("`%{}` does not print {}", letter, call_.elaborator.describe(value)),
          is_tile(value) ? "print a thread's share from `from_tile`, or see tiles with `run --trace`" : "");
    if (letter == "s")
      return place_text(value.text.substr(0, point.empty() ? value.text.size() : number(precision)),
                        number(width), flags.find('-') != std::string_view::npos);

    const ir::Type type = wants_float     ? ir::Type::F64
                          : letter == "c" ? ir::Type::I32
                                          : promoted(value.type->scalar);
    values_.push_back(
        call_.elaborator.convert(value, call_.elaborator.type_of(type), argument.span, true).scalar());
    const std::string_view stated = wants_float || letter == "c"      ? ""
                                    : ir::size_of(type) == 8          ? "ll"
                                    : length == "h" || length == "hh" ? length
                                                                      : "";
    format_ += fmt::format("%{}{}{}{}{}{}", flags, width, point, precision, stated, letter);
  }

  static size_t number(std::string_view digits) {
    return digits.empty() ? 0 : std::stoul(std::string(digits));
  }

  void place_text(std::string_view text, size_t width, bool pads_right) {
    const std::string padding(width - std::min(width, text.size()), ' ');
    for (const char c : pads_right ? std::string(text) + padding : padding + std::string(text))
      format_.append(c == '%' ? 2 : 1, c);
  }

  const BuiltinCall& call_;
  std::string_view rest_;
  size_t next_ = 1;
  std::string format_;
  std::vector<OpId> values_;
};

Value print(const BuiltinCall& call) {
  if (call.arguments[0].value.kind != ValueKind::Text)
    call.elaborator.fail(Code::Type, call.arguments[0].span, "the format must be a string");
  call.elaborator.spend(call.span, static_cast<int64_t>(call.arguments[0].value.text.size() / 32));
  return Formatter(call).run();
}

Value check_assertion(const BuiltinCall& call) {
  const Argument& condition = call.arguments[0];
  const OpId holds = call.elaborator.convert(condition, ir::Type::Bool);
  call.ir.at(call.span);
  call.elaborator.check(
      holds,
      {ir::CheckKind::Assert, {fmt::format("assertion failed: `{}`", call.elaborator.quote(condition.span))}},
      {});
  return {};
}

}  // namespace

void add_output(Builtins& builtins) {
  builtins["printf"] = {1, 1 + kMaxPrintfValues, print};
  builtins["assert"] = {1, 1, check_assertion};
}

}  // namespace safecuda::frontend
