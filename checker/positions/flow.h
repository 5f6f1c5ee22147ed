// Where a function clips an access, and which integers flow into the position of each.
//
// An index that wraps leaves its array, where a check sees it. A position that wraps is clipped, which would
// hide it. So each operation on the way to a position must be shown not to wrap, or to do no harm.
#pragma once

#include <map>
#include <set>

#include "ir/effects.h"

namespace safecuda::checker {

// An access that drops what lies outside its array.
struct ClippedAccess {
  // The element is at origin + offset, and is kept in [low, high). All are I64.
  struct Axis {
    ir::OpId origin;
    ir::OpId low;
    ir::OpId high;
    ir::OpId offsets{};  // A tile, for a gather or a scatter.
  };

  ir::OpId box{};  // None for one element.
  std::vector<ir::OpId> guards{};
  std::vector<Axis> axes{};
  ir::Shape shape{};  // What it spans from there, along the last axes.

  std::vector<ir::OpId> position() const;
};

// By kernel: its parameters, and those of their fields that flow into a position.
using PositionParameters = std::map<std::string, std::pair<const ir::Plan*, std::vector<ir::ParamRef>>>;

class PositionFlow {
 public:
  using Ops = std::set<ir::OpId>;

  explicit PositionFlow(const ir::Function& function, const PositionParameters& kernels = {});

  const std::map<ir::OpId, ClippedAccess>& accesses() const { return accesses_; }
  // A host function's Launches, each with the arguments that its kernel makes positions of.
  const std::map<ir::OpId, std::vector<ir::OpId>>& launches() const { return launches_; }
  PositionParameters::mapped_type parameters() const;
  // All that flows into a position of the function.
  const Ops& all() const { return all_; }

  // The operations that a number is made of. Conditions and coordinates only choose among values,
  // and what comes from global memory is data. A load of other memory is made of the stores to it.
  std::vector<ir::OpId> sources_of(ir::OpId id) const;
  // These, and all that flows into them.
  Ops upstream(std::vector<ir::OpId> ends) const;
  // Those of `all` that these flow into, themselves included, without passing where `stops` holds.
  Ops downstream(const Ops& starts, const std::function<bool(ir::OpId)>& stops = {}) const;

  // The Map, Reduce or Scan of an Element.
  ir::OpId owner_of(ir::OpId element) const { return owners_.at(element); }

 private:
  using Place = std::pair<ir::OpId, int64_t>;  // A storage, and the offset of an Array in it.

  std::optional<Place> place_of(const ir::MemoryAccess& memory) const;
  std::vector<ir::OpId> sources_in_memory(const ir::Op& op) const;
  void survey(ir::OpId id);
  void add_box(ir::OpId id, const ir::MemoryAccess& memory);
  void add_guarded(ir::OpId id);

  const ir::Function& function_;
  std::map<ir::OpId, ClippedAccess> accesses_;
  std::map<ir::OpId, std::vector<ir::OpId>> launches_;
  std::map<ir::OpId, std::vector<ir::OpId>> assigned_;  // The values that each Var is set to.
  std::map<Place, std::vector<ir::OpId>> stores_;
  std::map<ir::OpId, ir::OpId> owners_;
  Ops all_;
};

// What a store, a scatter or an atomic writes or adds. Nothing for any other operation.
ir::OpId stored_value(const ir::Function& function, const ir::Op& op);

}  // namespace safecuda::checker
