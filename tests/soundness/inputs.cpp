#include "tests/soundness/inputs.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <ranges>

#include "base/error.h"
#include "ir/evaluate/primitive.h"
#include "runtime/launch/argument.h"
#include "tests/soundness/fact_inputs.h"
#include "tests/soundness/specimen.h"

namespace safecuda::soundness {
namespace {

using runtime::Argument;

struct Limits {
  int64_t bytes;
  int64_t threads;
};

constexpr Limits kRandomLimits = {1 << 18, 1 << 11};
constexpr Limits kExampleLimits = {1 << 26, 1 << 22};
constexpr int64_t kGap = 256;
constexpr int kTries = 300;

ir::Scalar scalar_of(ir::Type type, ir::Wide value) {
  return ir::is_float(type) ? ir::float_scalar(type, static_cast<double>(value))
                            : ir::integer_scalar(type, value);
}

// Any bits at all, the smallest and the largest numbers, and those on which a rounding turns.
ir::Scalar corner_real(ir::Type type, Dice& dice) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  const ir::Bits sign = ir::Bits{1} << (8 * ir::size_of(type) - 1);
  if (dice.one_in(4)) return {type, dice.bits() & (sign | (sign - 1))};
  const ir::Bits near = ir::float_scalar(type, dice.among({0.0, 0.0, 1.0, 0.5, 2.5, 448.0, 65504.0, 0x1p-14,
                                                           0x1p-126, 0x1p24, 0x1p31, 0x1p63, kInfinity}))
                            .bits;
  return {type, ((near + dice.among({0, 0, 1, -1})) & (sign - 1)) | (dice.one_in(2) ? sign : 0)};
}

// One in `corners` is a corner value. The rest have up to `spread` powers of two between them and 1.
ir::Scalar random_real(ir::Type type, int corners, int spread, Dice& dice) {
  if (dice.one_in(corners)) return corner_real(type, dice);
  const double fraction = std::ldexp(static_cast<double>(static_cast<int64_t>(dice.bits())), -62);
  return ir::float_scalar(type, std::ldexp(fraction, dice.between(-spread, spread)));
}

ir::Scalar random_scalar(ir::Type type, InputStyle style, Dice& dice) {
  if (ir::is_float(type))
    return style.has_reals ? random_real(type, 6, 3, dice) : scalar_of(type, dice.between(-2, 4));
  switch (dice.below(8)) {
    case 0: return scalar_of(type, dice.between(-3, 0));
    case 1:
      return scalar_of(type,
                       dice.one_in(3) ? ir::min_of(type) + dice.below(2) : ir::max_of(type) - dice.below(3));
    case 2: return scalar_of(type, (1 << dice.between(2, 9)) * dice.between(1, 3));
    case 3: return scalar_of(type, (1 << dice.between(2, 8)) + dice.among({-1, 1}));
    case 4: return scalar_of(type, dice.below(300));
    default: return scalar_of(type, dice.between(1, 5));
  }
}

// Lays the arrays out, if the launch is within the limits.
bool allocate(Inputs& inputs, const ir::Function& kernel, const runtime::Binding& binding,
              int64_t chosen_blocks, Limits limits, bool is_aligned) {
  inputs.plan = &kernel.plan;
  inputs.launch = binding.launch;
  inputs.is_aligned = is_aligned;
  std::array<int64_t, 3>& grid = inputs.launch.grid;
  if (kernel.plan.grid.empty()) grid[0] = chosen_blocks;
  const int64_t blocks = grid[0] * grid[1] * grid[2];
  int64_t end = 0;
  for (size_t i = 0; i < inputs.arguments.size(); i++) {
    const ir::Parameter& parameter = kernel.plan.parameters[i];
    const ir::BoundArgument& bound = inputs.launch.arguments[i];
    inputs.offsets.push_back(end + (is_aligned ? 0 : parameter.alignment));
    if (parameter.is_array()) {
      end += (bound.bytes / kGap + 2) * kGap;
    } else if (!runtime::is_struct(parameter)) {
      inputs.description += fmt::format("{} = {}, ", parameter.name,
                                        ir::to_string({parameter.fields[0].type, bound.fields[0]}));
    }
  }
  if (end > limits.bytes || (blocks > 4 && blocks * kernel.plan.threads > limits.threads)) return false;
  inputs.description += fmt::format("in {} blocks", blocks);
  inputs.memory.resize(end);
  return true;
}

void fill_arrays(Inputs& inputs, const ir::Plan& plan, InputStyle style, Dice& dice) {
  for (size_t i = 0; i < plan.parameters.size(); i++) {
    const ir::Parameter& array = plan.parameters[i];
    if (!array.is_array() || array.name == kVerdictArray) continue;
    const int corners = dice.among({3, 16, 1000});
    const int spread = dice.among({0, 3, 12});
    const auto [low, high] =
        dice.among<std::pair<int, int>>({{0, 3}, {0, 3}, {0, 1}, {0, 15}, {-4, 4}, {-40, 300}});
    for (int64_t at = 0; at < inputs.launch.arguments[i].bytes; at += array.element_bytes) {
      for (const ir::Field& field : array.fields) {
        ir::store_scalar(style.has_reals && ir::is_float(field.type)
                             ? random_real(field.type, corners, spread, dice)
                             : scalar_of(field.type, dice.between(low, high)),
                         &inputs.memory[inputs.offsets[i] + at + field.offset]);
      }
    }
  }
}

// `make` gives each scalar of the parameters, from its full name and its type.
template <typename Make>
runtime::Binding measure(Inputs& inputs, const ir::Plan& plan, const runtime::Launcher& launcher, Make make) {
  std::vector<std::vector<std::byte>> structs;
  structs.reserve(plan.parameters.size());
  for (const ir::Parameter& parameter : plan.parameters) {
    Argument& argument = inputs.arguments.emplace_back();
    if (parameter.is_array()) continue;
    if (!runtime::is_struct(parameter)) {
      argument = Argument::of(make(parameter.name, parameter.fields[0].type));
      continue;
    }
    std::byte* const bytes = structs.emplace_back(parameter.element_bytes).data();
    for (const ir::Field& field : parameter.fields) {
      ir::store_scalar(make(parameter.name + "." + field.name, field.type), bytes + field.offset);
    }
    argument = {.kind = Argument::Kind::Bytes, .data = bytes, .bytes = parameter.element_bytes};
  }
  runtime::Binding binding = launcher.measure(inputs.arguments);
  for (Argument& argument : inputs.arguments) argument.data = nullptr;
  return binding;
}

// The launcher tests this only when it binds arrays.
bool overlaps_itself(const ir::Plan& plan, const runtime::Launcher& launcher,
                     const runtime::Binding& binding) {
  for (size_t i = 0; i < plan.parameters.size(); i++) {
    if (plan.parameters[i].writable && runtime::may_overlap_itself(launcher.layout(binding, i))) return true;
  }
  return false;
}

void place(const Example::Element& element, Inputs& inputs, const ir::Plan& plan,
           const runtime::Launcher& launcher, const runtime::Binding& binding) {
  for (size_t i = 0; i < plan.parameters.size(); i++) {
    const ir::Parameter& array = plan.parameters[i];
    for (const ir::Field& field : array.fields) {
      if (element.array != array.name + (field.name.empty() ? "" : ".") + field.name) continue;
      const runtime::ArrayLayout layout = launcher.layout(binding, i);
      int64_t at = 0;
      for (size_t d = 0; d < layout.dimensions.size(); d++) {
        const int64_t coordinate = element.coordinates.at(d);
        if (coordinate < 0 || coordinate >= layout.dimensions[d].extent) return;
        at += coordinate * layout.dimensions[d].stride * layout.element_bytes;
      }
      ir::store_scalar(scalar_of(field.type, element.value),
                       &inputs.memory[inputs.offsets[i] + at + field.offset]);
    }
  }
}

// Nothing if the plan states none of that parameter.
std::optional<Facts> facts_of_parameter(size_t parameter, const ir::Plan& plan,
                                        const runtime::Launcher& launcher, const runtime::Binding& binding) {
  std::optional<Facts> facts;
  for (const ir::ArrayFact& fact : plan.facts) {
    if (std::cmp_not_equal(fact.parameter, parameter)) continue;
    const ir::Type type = plan.parameters[parameter].fields[0].type;
    if (!facts) facts = {ir::min_of(type), ir::max_of(type)};
    facts->ascends |= fact.kind == ir::FactKind::Ascending;
    facts->is_distinct |= fact.kind == ir::FactKind::Distinct;
    if (fact.kind != ir::FactKind::Within) continue;
    const auto bound = [&](ir::OpId id) {
      return ir::Wide{static_cast<int64_t>(launcher.value(binding, id))};
    };
    facts->low = std::max(facts->low, bound(fact.low()));
    facts->high = std::min(facts->high, bound(fact.high()) - 1);
  }
  return facts;
}

// Fills each array that has facts with the elements that `make` gives for its parameter, facts and layout, in
// row-major order. False if the facts then do not hold, as where strides make two elements one.
template <typename Make>
bool fill_by_facts(Inputs& inputs, const ir::Plan& plan, const runtime::Launcher& launcher,
                   const runtime::Binding& binding, Make make) {
  for (size_t i = 0; i < plan.parameters.size(); i++) {
    const std::optional<Facts> facts = facts_of_parameter(i, plan, launcher, binding);
    if (!facts) continue;
    const runtime::ArrayLayout layout = launcher.layout(binding, i);
    const int64_t count = runtime::element_count(layout);
    if (count == 0) continue;
    if (count > kExampleLimits.bytes || !facts->have_room_for(count)) return false;
    const auto element = [&](int64_t position) {
      int64_t at = 0;
      for (const auto& [extent, stride] : layout.dimensions | std::views::reverse)
        at += std::exchange(position, position / extent) % extent * stride;
      return &inputs.memory[inputs.offsets[i] + at * layout.element_bytes];
    };
    const ir::Type type = plan.parameters[i].fields[0].type;
    std::vector<ir::Wide> elements = make(plan.parameters[i], *facts, layout);
    for (int64_t at = 0; at < count; at++) ir::store_scalar(scalar_of(type, elements[at]), element(at));
    for (int64_t at = 0; at < count; at++)
      elements[at] = ir::integer_value(ir::load_scalar(type, element(at)));
    if (!facts->hold_for(elements)) return false;
  }
  return true;
}

// Those of the example that are in the array, by their position in row-major order.
std::map<size_t, ir::Wide> elements_given(const Example& example, const ir::Parameter& array,
                                          const runtime::ArrayLayout& layout) {
  std::map<size_t, ir::Wide> given;
  for (const Example::Element& element : example.elements) {
    bool is_inside = element.array == array.name;
    int64_t position = 0;
    for (size_t d = 0; is_inside && d < layout.dimensions.size(); d++) {
      is_inside = element.coordinates.at(d) < layout.dimensions[d].extent;
      position = position * layout.dimensions[d].extent + (is_inside ? element.coordinates[d] : 0);
    }
    if (is_inside) given[position] = ir::integer_value(scalar_of(array.fields[0].type, element.value));
  }
  return given;
}

}  // namespace

ir::Launch Inputs::launch_in(std::byte* base) const {
  ir::Launch placed = launch;
  for (size_t i = 0; i < offsets.size(); i++) placed.arguments[i].data = base + offsets[i];
  return placed;
}

std::vector<Argument> Inputs::arguments_in(std::byte* base, int device) const {
  std::vector<Argument> placed = arguments;
  for (size_t i = 0; i < placed.size(); i++) {
    if (placed[i].kind != Argument::Kind::Missing) continue;
    placed[i] = {.kind = Argument::Kind::Buffer,
                 .data = base + offsets[i],
                 .bytes = launch.arguments[i].bytes,
                 .memory = device};
  }
  return placed;
}

int32_t Inputs::verdict_in(const std::vector<std::byte>& after) const {
  const auto array = std::ranges::find(plan->parameters, kVerdictArray, &ir::Parameter::name);
  if (array == plan->parameters.end()) return 0;
  return static_cast<int32_t>(
      ir::load_scalar(ir::Type::I32, &after[offsets[array - plan->parameters.begin()]]).bits);
}

std::string Inputs::difference(const std::vector<std::byte>& one, const std::vector<std::byte>& other) const {
  const int64_t byte = std::ranges::mismatch(one, other).in1 - one.begin();
  if (byte == std::ssize(one)) return "";
  for (size_t i = 0; i < offsets.size(); i++) {
    const ir::Parameter& array = plan->parameters[i];
    const int64_t within = byte - static_cast<int64_t>(offsets[i]);
    if (!array.is_array() || runtime::is_struct(array) || within < 0 || within >= launch.arguments[i].bytes)
      continue;
    const auto value_in = [&](const std::vector<std::byte>& bytes) {
      const ir::Scalar value =
          ir::load_scalar(array.fields[0].type, &bytes[byte - within % array.element_bytes]);
      return fmt::format("{} ({:#x})", ir::to_string(value), value.bits);
    };
    return fmt::format("element {} of `{}` is {}, and not {},", within / array.element_bytes, array.name,
                       value_in(other), value_in(one));
  }
  return fmt::format("at byte {}", byte);
}

std::optional<Inputs> random_inputs(const ir::Function& kernel, const runtime::Launcher& launcher,
                                    InputStyle style, Dice& dice) {
  for (int tries = 0; tries < kTries; tries++) {
    try {
      Inputs inputs;
      const runtime::Binding binding =
          measure(inputs, kernel.plan, launcher,
                  [&](const std::string&, ir::Type type) { return random_scalar(type, style, dice); });
      const bool is_empty = std::ranges::count(binding.launch.grid, 0) > 0;
      if (is_empty || overlaps_itself(kernel.plan, launcher, binding)) continue;
      if (!allocate(inputs, kernel, binding, launcher.choose_blocks(dice.between(1, 5)), kRandomLimits,
                    style.is_aligned))
        continue;
      fill_arrays(inputs, kernel.plan, style, dice);
      const auto make = [&](const ir::Parameter&, const Facts& facts, const runtime::ArrayLayout& layout) {
        return random_elements(facts, runtime::element_count(layout), dice);
      };
      if (fill_by_facts(inputs, kernel.plan, launcher, binding, make)) return inputs;
    } catch (const LaunchError&) {
      continue;
    }
  }
  return std::nullopt;
}

std::optional<Inputs> inputs_of(const Example& example, const ir::Function& kernel,
                                const runtime::Launcher& launcher) {
  Inputs inputs;
  const runtime::Binding binding =
      measure(inputs, kernel.plan, launcher, [&](const std::string& name, ir::Type type) {
        const auto given = std::ranges::find(example.scalars, name, &Example::Scalar::name);
        return scalar_of(type, given == example.scalars.end() ? 0 : given->value);
      });
  if (!allocate(inputs, kernel, binding, example.blocks, kExampleLimits, true)) return std::nullopt;
  for (const Example::Element& element : example.elements)
    place(element, inputs, kernel.plan, launcher, binding);
  const auto make = [&](const ir::Parameter& array, const Facts& facts, const runtime::ArrayLayout& layout) {
    return elements_around(facts, runtime::element_count(layout), elements_given(example, array, layout));
  };
  if (!fill_by_facts(inputs, kernel.plan, launcher, binding, make))
    launcher.refuse(kernel.span, "no arrays with the example's elements have the facts", &binding);
  return inputs;
}

}  // namespace safecuda::soundness
