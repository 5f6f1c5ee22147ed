#include "ir/text/values.h"

#include <algorithm>

#include "base/limits.h"
#include "ir/evaluate/primitive.h"

namespace safecuda::ir::text {
namespace {

// Lowering adds operations to a function that the front end's limit let through.
constexpr int kMostIds = 4 * kMaxOperations;

bool is_numbered(std::string_view name) {
  return name.size() > 1 && name[0] == '%' && name.find_first_not_of("0123456789", 1) == name.npos &&
         (name[1] != '0' || name.size() == 2);
}

}  // namespace

Names::Names(Function& function, Tokens rest) : function_(function) {
  int most = -1;
  for (int depth = 0; !rest.peek().empty();) {
    if (is_numbered(rest.peek())) {
      const Span span = rest.span();
      most = std::max(most, rest.take_number<int>("%"));
      if (most >= kMostIds) fail(Code::Limit, span, fmt::format("a value's number is below {}", kMostIds));
      continue;
    }
    const std::string_view token = rest.take();
    depth += (token == "{") - (token == "}");
    if (depth == 0 && token == "}") break;
  }
  for (int id = 0; id <= most; id++) unnamed();
}

Names::Entry& Names::entry(Tokens& tokens) {
  const std::string_view name = tokens.peek();
  if (name.size() < 2 || name[0] != '%') tokens.fail_to_find("a value, such as `%0`");
  Entry& found = entries_.try_emplace(name, Entry{{}, tokens.span()}).first->second;
  if (is_numbered(name)) {
    found.id = {tokens.take_number<int>("%")};
  } else {
    if (!found.id) found.id = unnamed();
    tokens.take();
  }
  return found;
}

OpId Names::use(Tokens& tokens) { return entry(tokens).id; }

OpId Names::define(Tokens& tokens) {
  const Span span = tokens.span();
  const std::string_view name = tokens.peek();
  Entry& found = entry(tokens);
  if (std::exchange(found.is_defined, true))
    fail(Code::Name, span, fmt::format("`{}` is defined twice", name));
  return found.id;
}

void Names::require_all_defined() const {
  for (const auto& [name, found] : entries_) {
    if (!found.is_defined) fail(Code::Name, found.first_use, fmt::format("`{}` is not defined", name));
  }
}

void ValueReader::read(Expression& expression) {
  expression.text = tokens_.peek();
  read(expression.value);
}

void ValueReader::read(bool& flag) {
  flag = tokens_.accept("true");
  if (!flag && !tokens_.accept("false")) tokens_.fail_to_find("`true` or `false`");
}

void ValueReader::read(Digit& digit) {
  read(digit.size);
  tokens_.expect(":");
  if (tokens_.accept("copies")) return;
  const std::string_view word = tokens_.peek();
  const char* const end = std::from_chars(word.begin(), word.end(), digit.step).ptr;
  if (end == word.begin() || end + 1 != word.end() || *end < 'i' ||
      *end >= 'i' + static_cast<int>(kMaxTileRank))
    tokens_.fail_to_find("`copies`, or a step and an axis such as `2j`");
  digit.axis = *end - 'i';
  tokens_.take();
}

Bits ValueReader::read_constant(Type type) {
  if (type == Type::Bool) {
    bool flag = false;
    read(flag);
    return flag ? 1 : 0;
  }
  if (tokens_.peek().starts_with("0x")) return tokens_.take_number<Bits>("0x", 16);
  if (is_signed_integer(type)) return tokens_.take_number<int64_t>();
  if (!is_float(type)) return tokens_.take_number<Bits>();
  const std::string_view word = tokens_.peek();
  // The printer gives the fewest digits that tell one `float` from another, which suit no wider type.
  const auto as = [&](auto number) {
    const auto [end, error] = std::from_chars(word.begin(), word.end(), number);
    if (error != std::errc() || end != word.end()) tokens_.fail_to_find("a number that fits");
    tokens_.take();
    return float_scalar(type, number).bits;
  };
  return type == Type::F64 ? as(0.0) : as(0.0F);
}

}  // namespace safecuda::ir::text
