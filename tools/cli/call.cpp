#include "tools/cli/call.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <utility>

#include "base/error.h"

namespace safecuda::cli {
namespace {

using runtime::Argument;

bool is_packed(const runtime::ArrayLayout& layout) {
  int64_t stride = 1;
  for (size_t d = layout.dimensions.size(); d-- > 0; stride *= layout.dimensions[d].extent) {
    if (layout.dimensions[d].stride != stride) return false;
  }
  return true;
}

// The inverse of `gather`. The gaps are zero.
std::string scatter(std::string_view packed, const runtime::ArrayLayout& layout, int64_t bytes) {
  std::string memory(bytes, '\0');
  for_each_offset(layout.dimensions, [&](int64_t offset) {
    packed.remove_prefix(packed.copy(&memory[offset * layout.element_bytes], layout.element_bytes));
  });
  return memory;
}

Argument argument_of(const ir::Parameter& parameter, HostArray& given) {
  if (!parameter.is_array() && given.shape.empty()) return Argument::of_bytes(given.bytes);
  const Argument::Kind kind = given.shape.empty() ? Argument::Kind::Number : Argument::Kind::Shape;
  return {.kind = kind, .element = given.element, .shape = given.shape};
}

}  // namespace

Assignment parse_assignment(const runtime::Entry& entry, const std::string& assignment) {
  const size_t equals = assignment.find('=');
  if (equals == std::string::npos)
    throw UsageError(fmt::format("`{}` is not of the form NAME=VALUE", assignment));
  const std::string name = assignment.substr(0, equals);
  std::vector<std::string_view> names;
  for (const ir::Parameter& parameter : entry.parameters()) {
    if (parameter.name == name) return {names.size(), assignment.substr(equals + 1)};
    names.push_back(parameter.name);
  }
  throw UsageError(
      fmt::format("`{}({})` has no parameter `{}`", entry.function().name, fmt::join(names, ", "), name));
}

Call::Call(const runtime::Entry& entry, const std::vector<std::string>& assignments, runtime::Queue& queue,
           Purpose purpose)
    : entry_(entry),
      queue_(queue),
      purpose_(purpose),
      values_(entry.parameters().size()),
      arguments_(entry.parameters().size()) {
  read_values(assignments);
  if (purpose == Purpose::Report) choose_defaults();
  measured_ = entry.launcher().measure(arguments_);
  for (size_t i = 0; i < arguments_.size(); i++) {
    if (entry.parameters()[i].is_array()) {
      place_array(i);
    } else if (arguments_[i].kind == Argument::Kind::Missing) {
      // Buffers have no shapes to infer it from again.
      const ir::Type type = entry.parameters()[i].fields[0].type;
      arguments_[i] = Argument::of({type, measured_.launch.arguments[i].fields[0]});
    }
  }
}

void Call::read_values(const std::vector<std::string>& assignments) {
  for (const std::string& assignment : assignments) {
    const auto [index, text] = parse_assignment(entry_, assignment);
    const ir::Parameter& parameter = entry_.parameters()[index];
    if (values_[index]) throw UsageError(fmt::format("`{}` is given twice", parameter.name));
    Value& value = values_[index].emplace(read_value(parameter, text));
    if (auto* given = std::get_if<HostArray>(&value)) arguments_[index] = argument_of(parameter, *given);
  }
  for (size_t i = 0; i < values_.size(); i++) {
    const ir::Parameter& parameter = entry_.parameters()[i];
    if (values_[i] || !parameter.is_array() || parameter.writable || purpose_ == Purpose::Report) continue;
    throw UsageError(
        fmt::format("`{0}` needs the array `{1}`: give it as {1}=random, {1}='[1, 2]' or {1}=FILE.npy",
                    entry_.function().name, parameter.name));
  }
}

// The launcher first refuses what is wrong with the values given, and says what is missing if no default
// serves.
void Call::choose_defaults() {
  try {
    entry_.launcher().measure(arguments_);
  } catch (const UsageError&) {
    std::optional<std::vector<report::Default>> defaults =
        report::choose_defaults(entry_.function(), arguments_);
    if (!defaults) throw;
    defaults_ = std::move(*defaults);
    for (report::Default& chosen : defaults_) arguments_[chosen.parameter] = chosen.argument();
  }
}

std::vector<std::string> Call::defaults() const { return mapped(defaults_, &report::Default::text); }

void Call::place_array(size_t index) {
  const ir::Parameter& parameter = entry_.parameters()[index];
  const runtime::ArrayLayout layout = entry_.launcher().layout(measured_, index);
  const int64_t bytes = measured_.launch.arguments[index].bytes;
  void* data = memory_.emplace_back(queue_.allocate(bytes)).get();
  arguments_[index] = {
      .kind = Argument::Kind::Buffer, .data = data, .bytes = bytes, .memory = queue_.memory()};

  Value value = std::exchange(values_[index], std::nullopt)
                    .value_or(purpose_ == Purpose::Run ? Fill::Zeros : Fill::Random);
  const Fill* fill = std::get_if<Fill>(&value);
  if (purpose_ == Purpose::Report && fill != nullptr && *fill == Fill::Random) return;
  if (bytes == 0 || (fill != nullptr && *fill == Fill::Zeros)) return queue_.zero(data, bytes);
  const std::string packed = fill != nullptr ? generate(*fill, parameter, element_count(layout))
                                             : std::move(std::get<HostArray>(value).bytes);
  if (is_packed(layout)) return queue_.write(data, packed.data(), bytes);

  const std::string memory = scatter(packed, layout, bytes);
  if (fill == nullptr && !parameter.writable && gather(memory, layout) != packed) {
    throw UsageError(
        fmt::format("the strides of `{}` put elements with different values in one place", parameter.name));
  }
  queue_.write(data, memory.data(), bytes);
}

bool Call::has_no_blocks() const { return std::ranges::count(measured_.launch.grid, 0) != 0; }

HostArray Call::fetch(size_t parameter) {
  const runtime::ArrayLayout layout = entry_.launcher().layout(measured_, parameter);
  HostArray array{.bytes = std::string(arguments_[parameter].bytes, '\0')};
  queue_.read(array.bytes.data(), arguments_[parameter].data, arguments_[parameter].bytes);
  if (!is_packed(layout)) array.bytes = gather(array.bytes, layout);
  for (const runtime::Dimension& dimension : layout.dimensions) array.shape.push_back(dimension.extent);
  return array;
}

int64_t Call::array_bytes() const {
  int64_t bytes = 0;
  for (size_t i = 0; i < arguments_.size(); i++) {
    const runtime::ArrayLayout layout = entry_.launcher().layout(measured_, i);
    if (entry_.parameters()[i].is_array()) bytes += element_count(layout) * layout.element_bytes;
  }
  return bytes;
}

}  // namespace safecuda::cli
