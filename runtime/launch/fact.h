// A fact about the elements of one array in memory, and what shows it to be false.
#pragma once

#include "ir/launch/facts.h"
#include "runtime/launch/entry.h"
#include "runtime/launch/launch_fault.h"

namespace safecuda::runtime {

// Elements in row-major order. Dimensions of one element are left out, and those that continue each other are
// joined, so that two views of the same elements compare equal.
struct Elements {
  void* data = nullptr;
  int64_t bytes = 0;  // How far they reach.
  ir::Type type = ir::Type::Void;
  int64_t count = 0;
  std::vector<Dimension> dimensions{};  // None if the elements are adjacent.

  bool are_packed() const { return dimensions.empty(); }
  bool overlap(const void* start, int64_t length) const;
  bool operator==(const Elements&) const = default;
};

struct BoundFact {
  ir::FactKind kind = ir::FactKind::Ascending;
  Elements elements;
  int64_t low = 0;  // Both are 0 but for `within`.
  int64_t high = 0;

  bool holds_for_any_values() const;
  bool implies(const BoundFact& other) const;
  bool operator==(const BoundFact&) const = default;
};

// One for each fact of the entry point's plan.
std::vector<BoundFact> facts_of(const Entry& entry, const Binding& binding);

// Tests elements that are in the host's memory.
std::optional<ir::Witness> find_witness(const BoundFact& fact);

// The failure of the plan's fact of that index.
LaunchFault false_fact(const ir::Function& function, size_t index, const ir::Witness& witness,
                       const ir::FactArguments& bounds, std::shared_ptr<const Sources> sources);

}  // namespace safecuda::runtime
