#include "tools/cli/values.h"

#include <fmt/format.h>
#include <strings.h>

#include <algorithm>
#include <random>

#include "base/error.h"
#include "base/io/files.h"
#include "ir/evaluate/primitive.h"
#include "runtime/launch/argument.h"
#include "tools/cli/elements.h"
#include "tools/cli/json.h"
#include "tools/cli/npy.h"

namespace safecuda::cli {
namespace {

using ir::Type;

constexpr int kRandomIntegers = 100;

// The one type of all the fields, where they fill the element. Else it can only be seen as bytes.
Type plain_type_of(const ir::Parameter& parameter) {
  const Type first = parameter.fields.empty() ? Type::U8 : parameter.fields[0].type;
  const bool plain = std::ranges::count(parameter.fields, first, &ir::Field::type) * ir::size_of(first) ==
                     parameter.element_bytes;
  return plain ? first : Type::U8;
}

ir::Scalar converted(ir::Scalar number, Type type) {
  const std::optional<ir::Scalar> result = runtime::convert_checked(number, type);
  if (!result) throw UsageError(fmt::format("{} cannot hold {}", ir::name_of(type), ir::to_string(number)));
  return *result;
}

HostArray converted(const HostArray& array, Type type) {
  const size_t count = array.bytes.size() / ir::size_of(array.element);
  HostArray result{type, array.shape, std::string(count * ir::size_of(type), '\0')};
  for (size_t i = 0; i < count; i++) {
    const ir::Scalar number = ir::load_scalar(array.element, &array.bytes[i * ir::size_of(array.element)]);
    ir::store_scalar(converted(number, type), &result.bytes[i * ir::size_of(type)]);
  }
  return result;
}

// NumPy has no bfloat16 or fp8, so float stands for them.
HostArray read_npy(const std::string& bytes, const ir::Parameter& parameter) {
  const Type wanted = plain_type_of(parameter);
  HostArray array = parse_npy(bytes, numpy_has(wanted) ? Type::Void : wanted);
  const bool is_number = !parameter.is_array() && array.shape.empty();
  return is_number || (array.element == Type::F32 && !numpy_has(wanted)) ? converted(array, wanted) : array;
}

HostArray read_number(ir::Scalar number, const ir::Parameter& parameter) {
  if (runtime::is_struct(parameter))
    throw UsageError(fmt::format("{} is a struct: give it as JSON", parameter.type_name));
  HostArray array{parameter.fields[0].type, {}, std::string(parameter.element_bytes, '\0')};
  ir::store_scalar(converted(number, array.element), array.bytes.data());
  return array;
}

std::optional<Fill> fill_named(std::string_view text) {
  if (text == "zeros") return Fill::Zeros;
  if (text == "ones") return Fill::Ones;
  if (text == "iota") return Fill::Iota;
  if (text == "random") return Fill::Random;
  return std::nullopt;
}

ir::Scalar scalar_of(Type type, int64_t value) {
  if (type == Type::Bool) value %= 2;
  return ir::is_float(type) ? ir::float_scalar(type, static_cast<double>(value))
                            : ir::integer_scalar(type, value);
}

ir::Scalar random_scalar(Type type, uint64_t bits) {
  if (!ir::is_float(type)) return scalar_of(type, static_cast<int64_t>(bits % kRandomIntegers));
  return ir::float_scalar(type, static_cast<double>(bits >> 11) * 0x1p-53);
}

}  // namespace

bool has_ending(const std::string& path, const char* ending) {
  return strcasecmp(std::filesystem::path(path).extension().c_str(), ending) == 0;
}

bool names_a_file(const std::string& value) {
  return has_ending(value, ".npy") || has_ending(value, ".npz") || has_ending(value, ".json");
}

Value read_value(const ir::Parameter& parameter, const std::string& text) {
  const bool is_inline = text.find_first_of("[{") != std::string::npos;
  const bool is_file = names_a_file(text);
  const std::string contents = is_file ? read_file(text) : "";
  try {
    if (is_file)
      return has_ending(text, ".json") ? parse_json(contents, parameter) : read_npy(contents, parameter);
    if (is_inline) return parse_json(text, parameter);
    if (const auto number = parse_number(text)) return read_number(*number, parameter);
    if (const auto fill = fill_named(text); fill && parameter.is_array()) return *fill;
    throw UsageError(fmt::format("`{}` is not {}", text,
                                 parameter.is_array()
                                     ? "a JSON array, a .json or .npy file, or zeros, ones, iota or random"
                                     : "a value of type " + parameter.type_name));
  } catch (const UsageError& error) {
    throw UsageError(
        fmt::format("bad value for `{}`{}: {}", parameter.name, is_file ? " in " + text : "", error.what()));
  }
}

std::string generate(Fill fill, const ir::Parameter& parameter, int64_t count) {
  std::string bytes(count * parameter.element_bytes, '\0');
  if (fill == Fill::Zeros) return bytes;
  std::seed_seq seed(parameter.name.begin(), parameter.name.end());
  std::mt19937_64 random(seed);
  for (int64_t i = 0; i < count; i++) {
    for (const ir::Field& field : parameter.fields) {
      const ir::Scalar value = fill == Fill::Random ? random_scalar(field.type, random())
                                                    : scalar_of(field.type, fill == Fill::Iota ? i : 1);
      ir::store_scalar(value, &bytes[i * parameter.element_bytes + field.offset]);
    }
  }
  return bytes;
}

std::string file_of(HostArray array, const ir::Parameter& parameter, const std::string& path) {
  if (has_ending(path, ".json")) return format_array(array, parameter, Style::Json) + "\n";
  array.element = plain_type_of(parameter);
  if (runtime::is_struct(parameter))
    array.shape.push_back(parameter.element_bytes / ir::size_of(array.element));
  return numpy_has(array.element) ? format_npy(array) : format_npy(converted(array, Type::F32));
}

}  // namespace safecuda::cli
