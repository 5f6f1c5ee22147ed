#include "tests/soundness/fact_inputs.h"

#include <algorithm>
#include <set>

namespace safecuda::soundness {

using ir::Wide;

bool Facts::have_room_for(int64_t count) const {
  return low <= high && (!is_distinct || low < 0 || count <= high - low + 1);
}

bool Facts::hold_for(std::span<const Wide> elements) const {
  std::set<Wide> seen;
  for (const Wide element : elements) {
    if (element < low || element > high) return false;
    if (is_distinct && element >= 0 && !seen.insert(element).second) return false;
  }
  return !ascends || std::ranges::is_sorted(elements);
}

std::vector<Wide> random_elements(const Facts& facts, size_t count, Dice& dice) {
  constexpr int kNarrow = 4096;
  const auto length = static_cast<Wide>(count);
  // Bounds that a program states are met. Otherwise the values stay small enough to be indices.
  const bool is_narrow = facts.high - facts.low < kNarrow;
  const Wide low =
      is_narrow ? facts.low : std::clamp<Wide>(dice.among({0, 0, -1, -3}), facts.low, facts.high);
  const Wide wanted = dice.among<Wide>({length, length + 3, 2 * length, 5, 300});
  const Wide high = is_narrow ? facts.high : std::clamp(low + wanted, low, facts.high);
  const bool has_low_bytes_alike = dice.one_in(4);
  const int padded = dice.among({2, 4, 1000});
  std::set<Wide> used;
  Wide spare = std::max<Wide>(low, 0);  // All below it are used.
  std::vector<Wide> elements;
  while (elements.size() < count) {
    Wide value =
        dice.one_in(4) ? dice.among({low, high}) : low + dice.below(static_cast<int64_t>(high - low + 1));
    if (low < 0 && dice.one_in(padded)) value = std::min<Wide>(-1, high);
    if (has_low_bytes_alike && !elements.empty() && dice.one_in(3))
      value = std::min(dice.among(elements) + 256, facts.high);
    if (facts.is_distinct && value >= 0 && !used.insert(value).second) {
      while (!used.insert(spare).second) spare++;
      value = spare <= facts.high ? spare : low;  // That may be padding.
    }
    elements.push_back(value);
  }
  if (facts.ascends) std::ranges::sort(elements);
  return elements;
}

// Each free element is as small as it can be.
std::vector<Wide> elements_around(const Facts& facts, size_t count, const std::map<size_t, Wide>& given) {
  std::set<Wide> used;
  for (const auto& [position, value] : given) used.insert(value);
  const Wide first_given = given.empty() ? facts.high : given.begin()->second;
  const Wide usual = std::min<Wide>(facts.is_distinct ? -1 : 0, facts.ascends ? first_given : facts.high);
  Wide next = std::max(facts.low, usual);
  std::vector<Wide> elements;
  for (size_t position = 0; position < count; position++) {
    if (const auto found = given.find(position); found != given.end()) {
      elements.push_back(found->second);
      if (facts.ascends) next = found->second;
      continue;
    }
    while (facts.is_distinct && next >= 0 && !used.insert(next).second) next++;
    elements.push_back(next);
  }
  return elements;
}

}  // namespace safecuda::soundness
