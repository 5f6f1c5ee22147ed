#include "tools/cli/elements.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "ir/evaluate/primitive.h"
#include "tools/cli/json.h"

namespace safecuda::cli {
namespace {

constexpr int64_t kMostShownWhole = 256;
constexpr int64_t kShownAtEachEdge = 3;

// The shortest text that reads back as the same float or double.
std::string format_number(ir::Scalar number, Style style) {
  if (number.type == ir::Type::Bool) return number.bits != 0 ? "true" : "false";
  if (!ir::is_float(number.type)) return fmt::to_string(ir::integer_value(number));
  const double value = ir::float_value(number);
  if (style == Style::Json && std::isnan(value)) return "\"NaN\"";
  if (style == Style::Json && std::isinf(value)) return value > 0 ? "\"Infinity\"" : "\"-Infinity\"";
  const bool is_single =
      number.type == ir::Type::F32 || (number.type != ir::Type::F64 && style == Style::Short);
  const std::string text = is_single ? fmt::to_string(static_cast<float>(value)) : fmt::to_string(value);
  return style == Style::Json && text.find_first_of(".e") == std::string::npos ? text + ".0" : text;
}

// The text before each field of an element, and after the last.
std::vector<std::string> punctuation_of(const ir::Parameter& parameter, Style style) {
  const auto is_index = [](const std::string& step) { return step[0] >= '0' && step[0] <= '9'; };
  std::vector<std::string> pieces;
  std::vector<std::string> open;
  const auto close_to = [&](size_t depth) {
    std::string text;
    for (; open.size() > depth; open.pop_back()) text += is_index(open.back()) ? ']' : '}';
    return text;
  };
  for (const ir::Field& field : parameter.fields) {
    const std::vector<std::string> path = path_of_field(field.name);
    const size_t shared = std::ranges::mismatch(open, path).in1 - open.begin();
    const bool is_first = open.empty();
    std::string& text = pieces.emplace_back(is_first ? "" : close_to(shared + 1) + ", ");
    for (size_t depth = shared; depth < path.size(); depth++) {
      if (is_first || depth > shared) text += is_index(path[depth]) ? '[' : '{';
      if (!is_index(path[depth]))
        text += (style == Style::Json ? json_string(path[depth]) : path[depth]) + ": ";
    }
    open = path;
  }
  pieces.push_back(parameter.fields.empty() ? "{}" : close_to(0));
  return pieces;
}

struct ArrayWriter {
  std::span<const int64_t> shape;
  const ir::Parameter& parameter;
  Style style;
  size_t indent;
  bool abridged;
  std::vector<std::string> punctuation = punctuation_of(parameter, style);
  std::string text{};

  void write_list(size_t depth, std::string_view bytes) {
    if (depth == shape.size()) return write_element(bytes);
    const int64_t extent = shape[depth];
    const bool on_lines = style == Style::Short && depth + 1 < shape.size();
    const std::string separator = on_lines ? ",\n" + std::string(indent + depth + 1, ' ') : ", ";
    text += '[';
    for (int64_t i = 0; i < extent; i++) {
      if (i > 0) text += separator;
      if (abridged && i == kShownAtEachEdge && extent > 2 * kShownAtEachEdge + 1) {
        text += "..." + separator;
        i = extent - kShownAtEachEdge;
      }
      write_list(depth + 1, bytes.substr(bytes.size() / extent * i, bytes.size() / extent));
    }
    text += ']';
  }

  void write_element(std::string_view bytes) {
    for (size_t i = 0; const ir::Field& field : parameter.fields) {
      text += punctuation[i++];
      text += format_number(ir::load_scalar(field.type, &bytes[field.offset]), style);
    }
    text += punctuation.back();
  }
};

}  // namespace

std::optional<ir::Scalar> parse_number(std::string_view text) {
  if (text == "true" || text == "True") return ir::Scalar{ir::Type::Bool, 1};
  if (text == "false" || text == "False") return ir::Scalar{ir::Type::Bool, 0};
  if (text.starts_with('+')) text.remove_prefix(1);
  const auto natural =
      text.starts_with("0x") ? parse_whole<uint64_t>(text.substr(2), 16) : parse_whole<uint64_t>(text);
  if (natural) return ir::Scalar{ir::Type::U64, *natural};
  if (const auto integer = parse_whole<int64_t>(text)) return ir::integer_scalar(ir::Type::I64, *integer);
  if (const auto real = parse_whole<double>(text)) return ir::float_scalar(ir::Type::F64, *real);
  return std::nullopt;
}

std::vector<std::string> path_of_field(std::string_view name) {
  std::vector<std::string> path;
  while (!name.empty()) {
    const size_t end = std::min(name.find_first_of(".[]"), name.size());
    if (end > 0) path.emplace_back(name.substr(0, end));
    name.remove_prefix(std::max<size_t>(end, 1));
  }
  return path;
}

std::string format_array(const HostArray& array, const ir::Parameter& parameter, Style style, size_t indent) {
  int64_t items = 1;
  for (const int64_t extent : array.shape) items *= std::max<int64_t>(extent, 1);
  ArrayWriter writer{array.shape, parameter, style, indent, style == Style::Short && items > kMostShownWhole};
  writer.write_list(0, array.bytes);
  return std::move(writer.text);
}

}  // namespace safecuda::cli
