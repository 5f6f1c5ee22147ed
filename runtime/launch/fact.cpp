#include "runtime/launch/fact.h"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>

#include "base/interruption.h"

namespace safecuda::runtime {
namespace {

using ir::FactKind;

constexpr int64_t kElementsBetweenPolls = int64_t{1} << 20;

Elements elements_of(const Entry& entry, const Binding& binding, int parameter) {
  const ArrayLayout layout = entry.launcher().layout(binding, parameter);
  const ir::BoundArgument& array = binding.launch.arguments[parameter];
  Elements elements{array.data, array.bytes, entry.parameters()[parameter].fields[0].type,
                    element_count(layout)};
  if (elements.count == 0) return elements;
  std::vector<Dimension>& kept = elements.dimensions;
  for (const auto [extent, stride] : layout.dimensions) {
    if (extent == 1) continue;
    if (!kept.empty() && kept.back().stride == extent * stride) {
      kept.back() = {kept.back().extent * extent, stride};
    } else {
      kept.push_back({extent, stride});
    }
  }
  if (kept.size() == 1 && kept[0].stride == 1) kept.clear();
  return elements;
}

ir::Wide element_at(const Elements& elements, int64_t place) {
  if (place % kElementsBetweenPolls == kElementsBetweenPolls - 1) poll_interruption();
  int64_t offset = elements.are_packed() ? place : 0;
  for (const auto [extent, stride] : std::views::reverse(elements.dimensions)) {
    offset += place % extent * stride;
    place /= extent;
  }
  const char* element = static_cast<const char*>(elements.data) + offset * ir::size_of(elements.type);
  return ir::integer_value(ir::load_scalar(elements.type, element));
}

ir::Witness witness_of(ir::Wide first, ir::Wide second, ir::Wide third = 0) {
  return {static_cast<ir::Bits>(first), static_cast<ir::Bits>(second), static_cast<ir::Bits>(third)};
}

std::optional<ir::Witness> find_descent(const Elements& elements) {
  for (int64_t i = 0; i + 1 < elements.count; i++) {
    const ir::Wide x = element_at(elements, i);
    if (const ir::Wide next = element_at(elements, i + 1); x > next) return witness_of(i, x, next);
  }
  return std::nullopt;
}

std::optional<ir::Witness> find_outlier(const BoundFact& fact) {
  for (int64_t i = 0; i < fact.elements.count; i++) {
    if (const ir::Wide x = element_at(fact.elements, i); x < fact.low || x >= fact.high)
      return witness_of(i, x);
  }
  return std::nullopt;
}

// By sorting, which no choice of values makes slow.
std::optional<ir::Witness> find_repeat(const Elements& elements) {
  using Placed = std::pair<ir::Bits, int64_t>;
  std::vector<Placed> values;
  // Strides can name far more elements than the memory holds, and past that many some value has come twice.
  const int64_t enough = elements.bytes / ir::size_of(elements.type) + 1;
  for (int64_t i = 0; i < elements.count && std::ssize(values) < enough; i++) {
    if (const ir::Wide x = element_at(elements, i); x >= 0) values.emplace_back(static_cast<ir::Bits>(x), i);
  }
  std::ranges::sort(values);
  const auto repeat = std::ranges::adjacent_find(values, {}, &Placed::first);
  if (repeat == values.end()) return std::nullopt;
  return witness_of(repeat->second, std::next(repeat)->second, repeat->first);
}

std::string reason_for(FactKind kind, const ir::Parameter& array, const ir::Witness& witness,
                       const ir::FactArguments& bounds) {
  const auto element = [&](ir::Bits place) {
    return array.extents.size() == 1 ? fmt::format("{}[{}]", array.name, place)
                                     : fmt::format("element {}", place);
  };
  const auto value = [&](ir::Bits bits) { return ir::integer_value({array.fields[0].type, bits}); };
  const auto [first, second, third] = witness;
  switch (kind) {
    case FactKind::Ascending:
      return fmt::format("{} is {}, and {} is {}", element(first), value(second), element(first + 1),
                         value(third));
    case FactKind::Distinct:
      return fmt::format("{} and {} are both {}", element(std::min(first, second)),
                         element(std::max(first, second)), value(third));
    case FactKind::Within:
      return fmt::format("{} is {}, outside [{}, {})", element(first), value(second), bounds.low,
                         bounds.high);
  }
  throw InternalError("a fact has no kind");
}

}  // namespace

bool Elements::overlap(const void* start, int64_t length) const {
  const auto distance =
      static_cast<int64_t>(reinterpret_cast<uintptr_t>(start) - reinterpret_cast<uintptr_t>(data));
  return length > 0 && distance < bytes && distance > -length;
}

bool BoundFact::holds_for_any_values() const {
  if (kind != FactKind::Within) return elements.count <= 1;
  return elements.count == 0 || (low <= ir::min_of(elements.type) && high > ir::max_of(elements.type));
}

bool BoundFact::implies(const BoundFact& other) const {
  return kind == other.kind && elements == other.elements && low >= other.low && high <= other.high;
}

std::vector<BoundFact> facts_of(const Entry& entry, const Binding& binding) {
  std::vector<BoundFact> facts;
  facts.reserve(entry.function().plan.facts.size());
  for (const ir::ArrayFact& stated : entry.function().plan.facts) {
    BoundFact& fact =
        facts.emplace_back(BoundFact{stated.kind, elements_of(entry, binding, stated.parameter)});
    if (stated.kind != FactKind::Within) continue;
    fact.low = static_cast<int64_t>(entry.launcher().value(binding, stated.low()));
    fact.high = static_cast<int64_t>(entry.launcher().value(binding, stated.high()));
  }
  return facts;
}

std::optional<ir::Witness> find_witness(const BoundFact& fact) {
  switch (fact.kind) {
    case FactKind::Ascending: return find_descent(fact.elements);
    case FactKind::Distinct: return find_repeat(fact.elements);
    case FactKind::Within: return find_outlier(fact);
  }
  throw InternalError("a fact has no kind");
}

LaunchFault false_fact(const ir::Function& function, size_t index, const ir::Witness& witness,
                       const ir::FactArguments& bounds, std::shared_ptr<const Sources> sources) {
  const ir::ArrayFact& fact = function.plan.facts.at(index);
  const ir::Parameter& array = function.plan.parameters[fact.parameter];
  return LaunchFault::of_check(
      fact.span, fmt::format("`{}` is false: {}", fact.text, reason_for(fact.kind, array, witness, bounds)),
      fmt::format("at the launch of `{}`{}", function.name,
                  array.extents.size() == 1 ? "" : ", counting elements in row-major order"),
      std::move(sources));
}

}  // namespace safecuda::runtime
