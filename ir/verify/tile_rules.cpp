#include "ir/verify/tile_rules.h"

#include <algorithm>
#include <utility>

#include "ir/nvidia/machine_rules.h"

namespace safecuda::ir {
namespace {

class Rules {
 public:
  Rules(const Function& function, const Op& op) : function_(function), op_(op) {}

  std::string_view broken() {
    const OpKind kind = op_.kind;
    if (kind == OpKind::Box) {
      check_box();
    } else if (is_tile_access(kind)) {
      check_access();
    } else if (kind == OpKind::Map || kind == OpKind::Reduce || kind == OpKind::Scan) {
      check_region();
    } else if (kind == OpKind::Mma) {
      check_mma();
    } else if (kind == OpKind::Copy) {
      expect(is(0, OpKind::Box) && is(1, OpKind::Box) && operand(0).shape == operand(1).shape,
             "it takes two boxes of one shape");
    } else if (kind == OpKind::Machine) {
      return broken_machine_rule(function_, op_);
    } else if (kind == OpKind::Result) {
      expect(is(0, OpKind::Split) || is(0, OpKind::Machine), "its operand has no results");
    } else if (kind == OpKind::Pipeline || kind == OpKind::Part) {
      expect(is(0, OpKind::Shared), "operand 0 is not shared memory");
    } else if (is_of(kind, OpClass::Ring) || kind == OpKind::Slot) {
      expect(is(0, OpKind::Pipeline), "its operand is not a pipeline");
    } else {
      check_shapes();
    }
    return broken_;
  }

 private:
  const Op& operand(size_t i) const { return function_[op_.operands[i]]; }
  bool is(size_t i, OpKind kind) const { return i < op_.operands.size() && operand(i).kind == kind; }

  bool expect(bool holds, std::string_view rule) {
    if (!holds && broken_.empty()) broken_ = rule;
    return holds;
  }

  bool all_have(size_t first, const Shape& shape) const {
    return std::ranges::all_of(std::span(op_.operands).subspan(first),
                               [&](OpId id) { return function_[id].shape == shape; });
  }

  void check_box() {
    if (!expect(is(0, OpKind::Array), "operand 0 is not an array")) return;
    const size_t rank = operand(0).info<ArrayInfo>().rank;
    if (!expect(op_.operands.size() == 2 + 3 * rank, "wrong operand count")) return;
    expect(!op_.shape.empty() && op_.shape.size() <= rank, "its shape does not suit the array");
    expect(operand(1).type == Type::Bool && all_have(1, {}), "its guard and coordinates are scalars");
    for (size_t i = 2; i < op_.operands.size(); i++)
      expect(operand(i).type == Type::I64, "a coordinate is not I64");
  }

  void check_access() {
    if (!expect(is(0, OpKind::Box) && op_.operands.size() > 1, "operand 0 is not a box")) return;
    const Op& box = operand(0);
    const Op& tile = op_.kind == OpKind::LoadTile || op_.kind == OpKind::Gather ? op_ : operand(1);
    expect(tile.is_tile() && tile.type == function_[box.operands[0]].info<ArrayInfo>().element,
           "the tile is not of the array's type");
    if (op_.kind != OpKind::Gather && op_.kind != OpKind::Scatter) {
      expect(tile.shape == box.shape, "the tile is not of the box's shape");
      return;
    }
    const size_t first = op_.kind == OpKind::Gather ? 1 : 2;
    expect(op_.operands.size() == first + box.shape.size() && all_have(first, tile.shape),
           "it takes a tile of offsets for each dimension");
  }

  void check_region() {
    const Region& body = op_.regions[0];
    expect(!body.empty() && function_[body.back()].kind == OpKind::Yield &&
               function_[function_[body.back()].operands[0]].type == op_.type,
           "its region does not yield its type");
    if (op_.kind != OpKind::Reduce) {
      expect(op_.is_tile() && all_have(0, op_.shape), "an operand has another shape");
      return;
    }
    Shape reduced;
    if (const std::optional<int> axis = op_.info<FoldInfo>().axis) {
      reduced = operand(0).shape;
      reduced.at(*axis) = 1;
    }
    expect(operand(0).is_tile() && op_.shape == reduced, "the result has the wrong shape");
  }

  void check_mma() {
    const auto& info = op_.info<MmaInfo>();
    Shape a = operand(0).shape;
    Shape b = operand(1).shape;
    if (info.a_transposed) std::ranges::reverse(a);
    if (info.b_transposed) std::ranges::reverse(b);
    expect(a.size() == 2 && b.size() == 2 && a[1] == b[0] && op_.shape == Shape{a[0], b[1]} &&
               all_have(2, op_.shape) && operand(2).type == op_.type,
           "its shapes disagree");
  }

  void check_shapes() {
    const OpKind kind = op_.kind;
    if (kind == OpKind::Var || kind == OpKind::Get || kind == OpKind::Sort || kind == OpKind::Relayout) {
      expect(all_have(0, op_.shape), "its operand has another shape");
    } else if (kind == OpKind::Set) {
      expect(all_have(0, operand(0).shape), "the value has another shape than the variable");
    } else if (kind == OpKind::Split) {
      expect(operand(0).is_tile(), "its operand is not a tile");
    } else if (kind == OpKind::Join) {
      expect(op_.is_tile() && all_have(0, {}) &&
                 std::cmp_equal(op_.operands.size(), count_of(op_.info<Layout>().registers)),
             "it takes a scalar for each register");
    } else if (is_of(kind, OpClass::TileMove)) {
      if (!expect(op_.is_tile() && operand(0).is_tile() && operand(0).type == op_.type,
                  "it moves a tile's elements"))
        return;
      expect(kind == OpKind::Reshape ? element_count(op_.shape) == element_count(operand(0).shape)
                                     : op_.shape.size() == operand(0).shape.size(),
             "the result has the wrong shape");
    } else {
      expect(op_.shape.empty() && all_have(0, {}), "it takes no tiles");
    }
  }

  const Function& function_;
  const Op& op_;
  std::string_view broken_;
};

}  // namespace

std::string_view broken_tile_rule(const Function& function, const Op& op) {
  return Rules(function, op).broken();
}

}  // namespace safecuda::ir
