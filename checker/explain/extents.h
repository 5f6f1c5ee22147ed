// The bound that an index array would need, going by the array that its elements index.
#pragma once

#include <set>

#include "ir/build/builder.h"

namespace safecuda::checker {

// A number of elements, or of a flat array's rows: a constant times some values of the setup.
struct Extent {
  int64_t scale = 1;
  std::multiset<ir::OpId> factors{};

  auto operator<=>(const Extent&) const = default;
};

// `values` are all that is computed from an array's elements, and `place` is a coordinate among them. In
// `a[e * heads + h]` of `a[m * heads]`, that gives `m`. Each has a text.
std::set<Extent> extents_for(const ir::Function& function, const std::set<ir::OpId>& values, ir::OpId place,
                             ir::OpId extent);

std::string text_of(const ir::Function& function, const Extent& extent);  // As a `requires` can say it.
ir::OpId value_of(ir::Builder& setup, const Extent& extent);

}  // namespace safecuda::checker
