// The facts that a function's arrays might sensibly have, going by what their elements index.
#pragma once

#include "checker/explain/extents.h"

namespace safecuda::checker {

struct FactGuess {
  // Where several would do, an earlier kind is the better advice.
  enum class Kind : uint8_t { Ascending, Distinct, UpToExtent, BelowExtent, FarFromWrapping, NotNegative };

  ir::OpId array;
  Kind kind = Kind::Distinct;
  std::optional<Extent> extent{};

  auto operator<=>(const FactGuess&) const = default;
};

// Only of arrays whose elements steer something, and none that the plan has. They are in order.
std::vector<FactGuess> guess_facts(const ir::Function& function);

// Whether the array's elements go into the coordinates of that operation, which may be none.
bool places_access(const ir::Function& function, ir::OpId array, ir::OpId access);

// Adds them to the plan, with the bounds of each array joined into `within`s, and gives their text.
std::string add_facts(ir::Function& function, std::span<const FactGuess> guesses);

}  // namespace safecuda::checker
