#include "tools/cli/json.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "driver/figures.h"
#include "ir/evaluate/primitive.h"
#include "report/json.h"
#include "runtime/launch/argument.h"
#include "tools/cli/elements.h"
#include "tools/json_depth.h"

namespace safecuda::cli {
namespace {

using report::dump;
using report::Json;

// Python and JavaScript write these numbers bare, though JSON has no such words.
std::string with_non_finite_quoted(std::string_view text) {
  std::string quoted;
  bool in_string = false;
  while (!text.empty()) {
    size_t length = in_string && text[0] == '\\' ? std::min<size_t>(2, text.size()) : 1;
    in_string ^= text[0] == '"';
    std::string_view quote;
    for (const std::string_view word : {"NaN", "Infinity", "-Infinity"}) {
      if (in_string || !text.starts_with(word)) continue;
      length = word.size();
      quote = "\"";
    }
    quoted.append(quote).append(text.substr(0, length)).append(quote);
    text.remove_prefix(length);
  }
  return quoted;
}

Json parse(std::string_view text) {
  if (is_too_deep(text)) throw UsageError(fmt::format("it is nested more than {} deep", kMaxJsonDepth));
  try {
    const bool plain = text.find_first_of("NI") == std::string_view::npos;
    return plain ? Json::parse(text) : Json::parse(with_non_finite_quoted(text));
  } catch (const Json::exception& error) {
    const std::string_view message = error.what();
    throw UsageError(fmt::format("it is not JSON: {}", message.substr(message.find("] ") + 2, 300)));
  }
}

std::optional<ir::Scalar> number_of(const Json& json) {
  if (json.is_boolean()) return ir::Scalar{ir::Type::Bool, json.get<bool>()};
  if (json.is_number_unsigned()) return ir::Scalar{ir::Type::U64, json.get<uint64_t>()};
  if (json.is_number_integer()) return ir::integer_scalar(ir::Type::I64, json.get<int64_t>());
  if (json.is_number_float()) return ir::float_scalar(ir::Type::F64, json.get<double>());
  if (json == "NaN" || json == "Infinity" || json == "-Infinity")
    return parse_number(json.get<std::string>());
  return std::nullopt;
}

std::string describe(const Json& json) {
  if (json.is_array()) return fmt::format("a list of {}", json.size());
  if (json.is_object()) return "an object";
  return json.is_string() ? "a string" : dump(json);
}

class ArrayReader {
 public:
  explicit ArrayReader(const ir::Parameter& parameter) : parameter_(parameter) {}

  HostArray read(const Json& json) {
    const bool of_structs = runtime::is_struct(parameter_);
    const size_t most = of_structs ? parameter_.extents.size() : kMaxRank;
    const Json* first = &json;
    while (first != nullptr && first->is_array() && array_.shape.size() < most) {
      array_.shape.push_back(static_cast<int64_t>(first->size()));
      first = first->empty() ? nullptr : &first->front();
    }
    if (first != nullptr && !of_structs) array_.element = parameter_.fields[0].type;
    if (first != nullptr && of_structs && array_.shape.size() < most) array_.shape.resize(most, 1);
    read_list(json);
    return std::move(array_);
  }

 private:
  [[noreturn]] void fail(const Json& json, std::string_view wanted, std::string_view field = "") const {
    std::string place = parameter_.name;
    for (const size_t index : path_) place += fmt::format("[{}]", index);
    throw UsageError(fmt::format("{}{}{} is {}, but must be {}", place, field.empty() ? "" : ".", field,
                                 describe(json), wanted));
  }

  void read_list(const Json& json) {
    if (path_.size() == array_.shape.size()) return read_element(json);
    const auto extent = static_cast<size_t>(array_.shape[path_.size()]);
    if (!json.is_array()) fail(json, "a list");
    if (json.size() != extent) fail(json, fmt::format("a list of {}, like the first", extent));
    for (path_.push_back(0); path_.back() < extent; path_.back()++) read_list(json[path_.back()]);
    path_.pop_back();
  }

  void read_element(const Json& json) {
    const size_t start = array_.bytes.size();
    array_.bytes.resize(start + parameter_.element_bytes);
    for (size_t i = 0; i < parameter_.fields.size(); i++) {
      const ir::Field& field = parameter_.fields[i];
      const Json& given = runtime::is_struct(parameter_) ? member(json, i) : json;
      std::optional<ir::Scalar> number = number_of(given);
      if (number) number = runtime::convert_checked(*number, field.type);
      if (!number) fail(given, fmt::format("a number that {} can hold", ir::name_of(field.type)), field.name);
      ir::store_scalar(*number, &array_.bytes[start + field.offset]);
    }
  }

  const Json& member(const Json& json, size_t field) const {
    if (json.is_array() && json.size() == parameter_.fields.size()) return json[field];
    const std::string& name = parameter_.fields[field].name;
    const Json::json_pointer pointer(fmt::format("/{}", fmt::join(path_of_field(name), "/")));
    if (!json.is_object() || !json.contains(pointer)) {
      fail(json, fmt::format("an object with `{}`, or a list of the {} scalars of {}", name,
                             parameter_.fields.size(), parameter_.type_name));
    }
    return json.at(pointer);
  }

  const ir::Parameter& parameter_;
  HostArray array_;
  std::vector<size_t> path_;
};

}  // namespace

std::string json_string(std::string_view text) { return dump(text); }

std::string json_report(std::span<const driver::Compilation> compilations) {
  Json report = {{"diagnostics", Json::array()}, {"kernels", Json::array()}};
  for (const driver::Compilation& compilation : compilations) {
    for (const Diagnostic& diagnostic : compilation.diagnostics.all()) {
      report["diagnostics"].push_back(report::json_of(diagnostic, compilation.image.sources));
    }
    for (const runtime::EntryImage& entry : compilation.image.entries) {
      if (entry.checked.kind != ir::FunctionKind::Kernel) continue;
      const driver::Figures figures = driver::figures_of(entry.checked);
      report["kernels"].push_back({{"name", entry.checked.name},
                                   {"threads", entry.checked.plan.threads},
                                   {"shared_bytes", entry.checked.plan.budgeted_shared_bytes},
                                   {"barriers", figures.barriers},
                                   {"runtime_checks", figures.runtime_checks}});
    }
  }
  return dump(report);
}

HostArray parse_json(std::string_view text, const ir::Parameter& parameter) {
  return ArrayReader(parameter).read(parse(text));
}

}  // namespace safecuda::cli
