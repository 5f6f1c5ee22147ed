// Fills index arrays so that they have their facts, and as little else as may be: values repeat, go negative
// and meet their bounds wherever the facts let them.
#pragma once

#include <map>
#include <span>

#include "ir/plan.h"
#include "tests/soundness/dice.h"

namespace safecuda::soundness {

// All that a plan says of one array.
struct Facts {
  ir::Wide low = 0;  // These two are inclusive, and within the type.
  ir::Wide high = 0;
  bool ascends = false;
  bool is_distinct = false;

  bool have_room_for(int64_t count) const;  // Of one or more elements.
  bool hold_for(std::span<const ir::Wide> elements) const;
};

// The caller tests what these give, since there may be no such elements.
std::vector<ir::Wide> random_elements(const Facts& facts, size_t count, Dice& dice);
std::vector<ir::Wide> elements_around(const Facts& facts, size_t count,
                                      const std::map<size_t, ir::Wide>& given);

}  // namespace safecuda::soundness
