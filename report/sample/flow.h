// What can be said of a kernel's values without running it: which steer it, and which come from data.
#pragma once

#include <unordered_map>

#include "ir/effects.h"

namespace safecuda::report {

// The Buffer, State, Shared or Local that a storage is, or lies in.
ir::OpId root_of(const ir::Function& kernel, ir::OpId storage);

enum class Action : uint8_t { Load, Store, Atomic };

// An access by coordinates: to one element, or from it on for a wide one.
struct ElementAccess : ir::AccessParts {
  ir::OpId root;
  ir::MemoryAccess::Mode mode;
  Action action;  // What it costs as: an atomic load is a Load.
};

// The `address` that an instruction of target/instructions.def starts with.
inline ir::PartParts address_parts(const ir::Op& machine) { return {machine.left(), machine.right()}; }

// What an operation's regions hold, at any depth.
struct RegionSummary {
  int operations = 0;   // That become instructions.
  bool leaves = false;  // An Exit from the operation, or past it.
  bool memory = false;  // An access to global or shared memory.
  bool loops = false;   // A loop that is not asked to unroll.
  bool collectives = false;
  bool waits_on_memory = false;      // An atomic read of global memory, with no counter to take work from.
  bool updates = false;              // A load and a store of one storage.
  std::vector<ir::OpId> assigned{};  // The variables from outside that are set.
};

class Flow {
 public:
  explicit Flow(const ir::Function& kernel);

  const std::optional<ElementAccess>& access_of(ir::OpId id) const { return accesses_[id.index]; }
  // Whether an address or a branch depends on the value, the variable or what the root storage holds.
  bool steers(ir::OpId id) const { return steers_[id.index]; }

  // An Array from whose data the value is computed, if there is one.
  ir::OpId data_of(ir::OpId id) const { return data_[id.index]; }

  const RegionSummary& summary_of(ir::OpId id) const { return summaries_.at(id); }

 private:
  RegionSummary survey(ir::OpId id) const;
  void find_steering(const std::vector<ir::OpId>& ops);
  void trace_data(const ir::Region& region, ir::OpId control);
  void mark_data(ir::OpId id, ir::OpId array);

  const ir::Function& kernel_;
  std::vector<std::optional<ElementAccess>> accesses_;
  std::vector<bool> steers_;
  std::vector<ir::OpId> data_;
  std::vector<ir::OpId> declared_under_;  // The data that controls a variable's declaration.
  std::unordered_map<ir::OpId, RegionSummary> summaries_;
  bool changed_ = false;
};

}  // namespace safecuda::report
