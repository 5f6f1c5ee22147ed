#include "checker/explain/fact_guesses.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "checker/trace/trace.h"
#include "ir/build/builder.h"

namespace safecuda::checker {
namespace {

using GuessKind = FactGuess::Kind;

int parameter_under(const ir::Function& function, ir::OpId array) {
  return function[ir::storage_under(function, array)].info<ir::ParamRef>().parameter;
}

// A Definition's array has an axis of this size for each id that tells its owners apart.
int owner_axes_of(const ir::Function& function, ir::OpId array) {
  if (function.kind != ir::FunctionKind::Definition) return 0;
  return static_cast<int>(
      std::ranges::count(ir::array_parts(function[array]).extents, ir::kMaxBlocks,
                         [&](ir::OpId extent) { return ir::constant_integer(function, extent); }));
}

bool can_have_facts(const ir::Function& function, ir::OpId array) {
  if (function[array].kind != ir::OpKind::Array || space_of(function, array) != ir::OpKind::Buffer)
    return false;
  const ir::Parameter& parameter = function.plan.parameters[parameter_under(function, array)];
  const auto& info = function[array].info<ir::ArrayInfo>();
  // In a Definition, that is the unknown size of a pointer's source.
  const bool is_pointer =
      function.kind == ir::FunctionKind::Definition &&
      std::ranges::count(ir::array_parts(function[array]).extents, parameter.extents[0].value) > 0;
  return !parameter.writable && !is_pointer && info.name == parameter.name && ir::is_integer(info.element);
}

// All that is computed from the array's elements, through variables, tiles and local arrays.
std::set<ir::OpId> computed_from(const ir::Function& function, ir::OpId array) {
  std::set<ir::OpId> reached{array};
  const auto is_reached = [&](ir::OpId id) { return reached.contains(id); };
  const auto visit = [&](ir::OpId id) {
    const ir::Op& op = function[id];
    const bool has_reached_operand = std::ranges::any_of(op.operands, is_reached);
    for (const ir::MemoryAccess& memory : ir::accesses_of(function, op)) {
      if (!memory.may_write() && is_reached(memory.array)) reached.insert(id);
      if (op.kind == ir::OpKind::Store && function[memory.storage].kind == ir::OpKind::Local &&
          is_reached(op.operands.back()))
        reached.insert(memory.array);
    }
    if (ir::touches_memory(op.kind) || ir::is_memory(op.kind)) return;
    if (has_reached_operand) reached.insert(op.kind == ir::OpKind::Set ? ir::set_parts(op).variable : id);
    if (op.kind != ir::OpKind::Map) return;
    if (is_reached(op.body().back())) reached.insert(id);
    ir::walk(function, op.body(), [&](ir::OpId inner) {
      if (function[inner].kind == ir::OpKind::Element &&
          is_reached(op.operands[function[inner].info<ir::Index>().value]))
        reached.insert(inner);
    });
  };
  for (size_t before = 0; std::exchange(before, reached.size()) < reached.size();)
    ir::walk(function, function.body, visit);
  return reached;
}

// The extents of the axes that an access takes at a place which is among the values.
void add_indexed_extents(const ir::Function& function, const ir::MemoryAccess& memory,
                         const std::set<ir::OpId>& values, std::set<Extent>& found) {
  if (!memory.array) return;
  const ir::Operands extents = ir::array_parts(function[memory.array]).extents;
  const ir::Operands origin =
      memory.box ? ir::box_parts(function, function[memory.box]).origin : memory.coordinates;
  for (const ir::Operands places : {origin, memory.offsets}) {
    for (size_t d = 0; d < places.size(); d++) {
      const ir::OpId extent = extents.last(places.size())[d];
      if (values.contains(places[d]) && ir::constant_integer(function, extent) != ir::kMaxBlocks)
        found.merge(extents_for(function, values, places[d], extent));
    }
  }
}

// Whether the operation is an `if` on the sign of one of the values, as it was loaded.
bool branches_on_sign(const ir::Function& function, const ir::Op& op, const std::set<ir::OpId>& values) {
  if (op.kind != ir::OpKind::If) return false;
  const ir::Op& test = function[op.operand()];
  if (test.kind != ir::OpKind::Lt && test.kind != ir::OpKind::Le) return false;
  const auto [value, zero] = test.kind == ir::OpKind::Lt ? std::pair(test.left(), test.right())
                                                         : std::pair(test.right(), test.left());
  return values.contains(value) && !ir::is_primitive(function[value].kind) &&
         ir::constant_integer(function, zero) == 0;
}

void guess_for_array(const ir::Function& function, ir::OpId array, std::vector<FactGuess>& guesses) {
  const std::set<ir::OpId> values = computed_from(function, array);
  std::set<Extent> extents;
  bool steers = false;
  bool expects_negatives = false;  // Ruling them out would only remove the code that copes with them.
  ir::walk(function, function.body, [&](ir::OpId id) {
    expects_negatives |= branches_on_sign(function, function[id], values);
    for (const ir::MemoryAccess& memory : ir::accesses_of(function, function[id])) {
      add_indexed_extents(function, memory, values, extents);
      steers |= std::ranges::any_of(memory.offsets, [&](ir::OpId tile) { return values.contains(tile); });
    }
    steers |=
        values.contains(id) && ir::is_of(function[id].kind, ir::OpClass::Control, ir::OpClass::Obligation);
  });
  if (!steers && extents.empty()) return;
  const auto lacks = [&](ir::FactKind kind) {
    return std::ranges::count(facts_about(function, array), kind, &ir::ArrayFact::kind) == 0;
  };
  const auto& info = function[array].info<ir::ArrayInfo>();
  if (lacks(ir::FactKind::Ascending) && info.rank == owner_axes_of(function, array) + 1)
    guesses.push_back({array, GuessKind::Ascending});
  if (lacks(ir::FactKind::Distinct)) guesses.push_back({array, GuessKind::Distinct});
  for (const GuessKind kind : {GuessKind::UpToExtent, GuessKind::BelowExtent}) {
    for (const Extent& extent : extents) guesses.push_back({array, kind, extent});
  }
  if (ir::size_of(info.element) >= 4) guesses.push_back({array, GuessKind::FarFromWrapping});
  if (ir::is_signed_integer(info.element) && !expects_negatives)
    guesses.push_back({array, GuessKind::NotNegative});
}

ir::Expression upper_bound_of(ir::Builder& setup, const FactGuess& guess) {
  if (guess.kind == GuessKind::FarFromWrapping) return {setup.i64(1 << 30), "1 << 30"};
  if (!guess.extent) return {setup.i64(INT32_MAX), "INT_MAX"};
  const std::string text = text_of(setup.function(), *guess.extent);
  const ir::OpId extent = value_of(setup, *guess.extent);
  if (guess.kind == GuessKind::BelowExtent) return {extent, text};
  const ir::OpId next = setup.plus(extent, 1);
  if (guess.extent->factors.empty()) return {next, fmt::to_string(guess.extent->scale + 1)};
  const bool binds_loosely = text.find_first_of("<>=&|^?") != std::string::npos;
  return {next, binds_loosely ? fmt::format("({}) + 1", text) : text + " + 1"};
}

}  // namespace

std::vector<FactGuess> guess_facts(const ir::Function& function) {
  std::vector<FactGuess> guesses;
  for (const ir::Region* region : {&function.setup, &function.body}) {
    ir::walk(function, *region, [&](ir::OpId id) {
      if (can_have_facts(function, id)) guess_for_array(function, id, guesses);
    });
  }
  return guesses;
}

bool places_access(const ir::Function& function, ir::OpId array, ir::OpId access) {
  if (!access || !ir::is_access(function[access].kind)) return false;
  const std::set<ir::OpId> values = computed_from(function, array);
  return std::ranges::any_of(ir::access_parts(function, function[access]).coordinates,
                             [&](ir::OpId coordinate) { return values.contains(coordinate); });
}

std::string add_facts(ir::Function& function, std::span<const FactGuess> guesses) {
  ir::Builder setup(function, function.setup);
  std::vector<std::string> texts;
  for (const FactGuess& guess : guesses) {
    const auto has = [&](GuessKind kind, const std::optional<Extent>& extent) {
      return std::ranges::count(guesses, FactGuess{guess.array, kind, extent}) > 0;
    };
    const bool has_upper_bound =
        has(GuessKind::FarFromWrapping, {}) || std::ranges::any_of(guesses, [&](const FactGuess& other) {
          return other.array == guess.array && other.extent;
        });
    if ((guess.kind == GuessKind::NotNegative && has_upper_bound) ||
        (guess.kind == GuessKind::UpToExtent && has(GuessKind::BelowExtent, guess.extent)))
      continue;
    const ir::ArrayInfo array = function[guess.array].info<ir::ArrayInfo>();
    ir::ArrayFact fact{.kind = guess.kind == GuessKind::Distinct    ? ir::FactKind::Distinct
                               : guess.kind == GuessKind::Ascending ? ir::FactKind::Ascending
                                                                    : ir::FactKind::Within,
                       .parameter = parameter_under(function, guess.array),
                       .owner_axes = owner_axes_of(function, guess.array)};
    std::string arguments = array.name;
    if (fact.kind == ir::FactKind::Within) {
      // A program that copes with a negative index has -1 as its padding.
      const int low = has(GuessKind::NotNegative, {}) || !ir::is_signed_integer(array.element) ? 0 : -1;
      fact.bounds.push_back({setup.i64(low), fmt::to_string(low)});
      fact.bounds.push_back(upper_bound_of(setup, guess));
      arguments += fmt::format(", {}, {}", low, fact.bounds[1].text);
    }
    fact.text = texts.emplace_back(fmt::format("{}({})", name_of(fact.kind), arguments));
    function.plan.facts.push_back(std::move(fact));
  }
  return fmt::to_string(fmt::join(texts, " && "));
}

}  // namespace safecuda::checker
