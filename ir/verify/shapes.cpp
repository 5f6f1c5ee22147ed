// The operands and shapes of the operations on tiles and rings.
#include <algorithm>
#include <limits>
#include <utility>

#include "base/limits.h"
#include "base/lists.h"
#include "ir/verify/rules.h"

namespace safecuda::ir {
namespace {

class ShapeRules : Subject {
 public:
  using Subject::Subject;

  void verify() const {
    verify_size();
    const OpKind kind = op_.kind;
    if (kind == OpKind::Box) return verify_box();
    if (kind == OpKind::Copy) return verify_copy();
    if (is_tile_access(kind)) return verify_access();
    if (is_of(kind, OpClass::Variable)) return verify_variable();
    if (is_of(kind, OpClass::TileValue)) return verify_value();
    if (is_of(kind, OpClass::TileMove)) return verify_move();
    if (is_of(kind, OpClass::Ring, OpClass::Storage)) return verify_ring();
    expect(is(0, OpKind::Split) || is(0, OpKind::Machine), "its operand has no results");
    const auto* layout = std::get_if<Layout>(&operand(0).attribute);
    const int index = op_.info<Index>().value;
    expect(!layout || (index >= 0 && index < count_of(layout->registers) &&
                       op_.type == function_[operand(0).operand()].type),
           "the split has no such register");
  }

 private:
  bool is(size_t i, OpKind kind) const { return operand(i).kind == kind; }
  Type element_of(const Op& box) const { return function_[box.operand()].info<ArrayInfo>().element; }
  bool is_axis(int axis) const { return axis >= 0 && axis < std::ssize(operand(0).shape); }

  // Whether the operands from `first` are values of that shape, and of that type if one is given.
  bool all_are(size_t first, const Shape& shape, Type type = Type::Void) const {
    return first <= count() && std::ranges::all_of(Operands(op_.operands).subspan(first), [&](OpId id) {
             const Op& value = function_[id];
             return value.shape == shape && value.type != Type::Void && value.kind != OpKind::Var &&
                    (type == Type::Void || value.type == type);
           });
  }

  void verify_size() const {
    int64_t elements = 1;
    for (const int extent : op_.shape) {
      elements *= extent;
      expect(extent > 0 && elements <= std::numeric_limits<int>::max(), "its shape is empty, or too large");
    }
    expect(op_.shape.size() <= (op_.is_tile() ? kMaxTileRank : kMaxArrayRank), "its shape has too many axes");
    expect(!op_.is_tile() || op_.type != Type::Void, "a tile has a type");
  }

  void verify_variable() const {
    expect(operand(0).shape == (op_.kind == OpKind::Set ? operand(1) : op_).shape,
           "the value has another shape than the variable");
  }

  void verify_box() const {
    expect(is(0, OpKind::Array), "operand 0 is not an array");
    const size_t rank = operand(0).info<ArrayInfo>().rank;
    expect(count() == 2 + 3 * rank, "wrong operand count");
    expect(!op_.shape.empty() && op_.shape.size() <= rank && op_.type == Type::Void,
           "its shape does not suit the array");
    expect(operand(1).type == Type::Bool && all_are(1, {}) && all_are(2, {}, Type::I64),
           "it takes a Bool guard and I64 coordinates");
  }

  void verify_access() const {
    expect(is(0, OpKind::Box), "operand 0 is not a box");
    const Op& box = operand(0);
    const bool reads = traits_of(op_.kind).memory == Memory::Reads;
    const Op& tile = reads ? op_ : operand(1);
    expect(tile.is_tile() && tile.type == element_of(box), "the tile is not of the array's type");
    const AtomicKind atomic = op_.info<AccessInfo>().atomic;
    expect(atomic <= AtomicKind::Xor || atomic == AtomicKind::Store, "a tile's atomic gives no value");
    if (is_of(op_.kind, OpClass::BoxAccess)) {
      expect(tile.shape == box.shape, "the tile is not of the box's shape");
      return expect(all_are(1, reads ? Shape{} : tile.shape, tile.type), "operand 1 is not a value for it");
    }
    const size_t first = reads ? 1 : 2;
    expect(count() == first + box.shape.size() && all_are(1, tile.shape) &&
               all_are(first, tile.shape, Type::I64),
           "it takes a tile of offsets for each dimension");
  }

  void verify_copy() const {
    expect(count() >= 2 && is(0, OpKind::Box) && is(1, OpKind::Box), "it takes two boxes");
    const Shape& to = operand(0).shape;
    const Shape& from = operand(1).shape;
    if (count() > 2) {
      return expect(count() == 2 + from.size() && all_are(2, to, Type::I64),
                    "it takes a tile of offsets for each dimension");
    }
    expect(to == from ||
               (to.size() == 2 && to.back() == from.back() && element_count(to) == element_count(from)),
           "it takes two boxes of one shape");
  }

  void verify_ring() const {
    const bool is_over_storage = op_.kind == OpKind::Pipeline || op_.kind == OpKind::Part;
    expect(is(0, is_over_storage ? OpKind::Shared : OpKind::Pipeline),
           is_over_storage ? "operand 0 is not shared memory" : "its operand is not a pipeline");
    expect(op_.type == Type::Void && all_are(1, {}, Type::I32), "it has the wrong types");
  }

  void verify_value() const {
    if (op_.kind == OpKind::Mma) return verify_mma();
    if (op_.kind == OpKind::Member) return verify_member();
    if (op_.kind == OpKind::Join) {
      return expect(op_.is_tile() && all_are(0, {}, op_.type) &&
                        std::cmp_equal(count(), count_of(op_.info<Layout>().registers)),
                    "it takes a scalar for each register");
    }
    if (!op_.regions.empty()) verify_yields();
    if (op_.kind == OpKind::Map)
      return expect(op_.is_tile() && all_are(0, op_.shape), "an operand has another shape");
    const Op& tile = operand(0);
    expect(tile.is_tile() && all_are(0, tile.shape), "its operand is not a tile");
    if (op_.kind == OpKind::Split) return;
    const auto* fold = std::get_if<FoldInfo>(&op_.attribute);
    const std::optional<int> axis = fold != nullptr            ? fold->axis
                                    : op_.kind == OpKind::Sort ? std::optional(op_.info<Index>().value)
                                                               : std::nullopt;
    expect(!axis || is_axis(*axis), "the tile has no such axis");
    Shape shape = op_.kind == OpKind::Reduce && !axis ? Shape{} : tile.shape;
    if (op_.kind == OpKind::Reduce && axis) shape[*axis] = 1;
    expect(op_.shape == shape && op_.type == tile.type, "the result has the wrong shape or type");
  }

  void verify_yields() const {
    const auto type_of = [&](OpId id) { return function_[id].type; };
    const std::vector<Type> types =
        op_.kind == OpKind::Map ? std::vector{op_.type} : mapped(op_.operands, type_of);
    expect(!types.empty() && !op_.body().empty() && function_[op_.body().back()].kind == OpKind::Yield &&
               mapped(yields_of(function_, op_), type_of) == types,
           "its region does not yield its type");
  }

  void verify_member() const {
    const Op& fold = operand(0);
    const auto index = static_cast<size_t>(op_.info<Index>().value);
    expect((is(0, OpKind::Reduce) || is(0, OpKind::Scan)) && index < fold.operands.size() &&
               op_.type == function_[fold.operands[index]].type && op_.shape == fold.shape,
           "its operand is not a fold with such a member");
  }

  void verify_mma() const {
    const auto& info = op_.info<MmaInfo>();
    Shape a = operand(0).shape;
    Shape b = operand(1).shape;
    if (info.a_transposed) std::ranges::reverse(a);
    if (info.b_transposed) std::ranges::reverse(b);
    expect(a.size() == 2 && b.size() == 2 && a[1] == b[0] && op_.shape == Shape{a[0], b[1]} &&
               all_are(2, op_.shape, op_.type) && !is(0, OpKind::Var) && !is(1, OpKind::Var),
           "its shapes disagree");
  }

  void verify_move() const {
    const Op& tile = operand(0);
    expect(op_.is_tile() && tile.is_tile() && tile.type == op_.type && tile.kind != OpKind::Var,
           "it moves a tile's elements");
    if (op_.kind == OpKind::Reshape)
      return expect(element_count(op_.shape) == element_count(tile.shape), "the result has the wrong shape");
    expect(op_.shape.size() == tile.shape.size(), "the result has the wrong rank");
    if (op_.kind == OpKind::Extract)
      return expect(count() == 1 + tile.shape.size() && all_are(1, {}, Type::I64),
                    "it takes an I64 for each axis");
    expect(op_.shape == moved_shape(), "the result has the wrong shape");
  }

  Shape moved_shape() const {
    Shape shape = operand(0).shape;
    if (op_.kind == OpKind::Permute) {
      const std::vector<int>& axes = op_.info<AxisOrder>().axes;
      expect(axes.size() == shape.size(), "it orders each axis");
      for (size_t d = 0; d < axes.size(); d++) {
        expect(is_axis(axes[d]) && std::ranges::count(axes, axes[d]) == 1, "it orders each axis");
        shape[d] = operand(0).shape[axes[d]];
      }
    } else if (op_.kind == OpKind::Cat) {
      const int axis = op_.info<Index>().value;
      expect(is_axis(axis), "the tile has no such axis");
      shape[axis] = op_.shape[axis] - shape[axis];
      expect(all_are(1, shape, op_.type), "its second tile is not the rest");
      shape[axis] = op_.shape[axis];
    } else if (op_.kind == OpKind::Pick) {
      const int axis = op_.info<Index>().value;
      expect(is_axis(axis) && all_are(1, op_.shape, Type::I32), "it takes an I32 place along an axis");
      shape[axis] = op_.shape[axis];
    } else {
      for (size_t d = 0; d < shape.size(); d++) shape[d] = shape[d] == 1 ? op_.shape[d] : shape[d];
    }
    return shape;
  }
};

}  // namespace

void verify_shapes(const Function& function, OpId id) { ShapeRules(function, id).verify(); }

}  // namespace safecuda::ir
