#include "frontend/tiles/elements.h"

#include <algorithm>

#include "frontend/groups/hierarchy.h"
#include "frontend/values/arithmetic.h"
#include "frontend/values/conversions.h"
#include "frontend/values/places.h"
#include "frontend/values/storage.h"
#include "ir/build/edit.h"

namespace safecuda::frontend {
namespace {

// A thread's own array that a region reads is compared between threads element by element.
constexpr int64_t kMaxCapturedElements = 1024;

// Any thread may compute any element, and several may compute one. So the code must give each the same
// result, and have no effect.
class ElementCode {
 public:
  ElementCode(Context& cx, const std::function<Value()>& produce, Span span)
      : cx_(cx), ir_(cx.ir), span_(span) {
    code_ = ir_.collect([&] {
      // One element's thread is a group of its own, so calls open no scopes and steps have no Gaps.
      const Override alone(cx.group, assume_group(cx, Unit::Thread, fixed_count(cx, 1), 1));
      const Override setting(cx.mode.setting, Setting::TileElement);
      result_ = produce();
      if (!result_.is<RValue>() || result_.type()->has_tile)
        fail(cx, span, "a tile holds numbers or structs of them, and this gives {}", result_);
      tile_type(cx, result_.type(), {1}, span);
      ir_.at(span).add(OpKind::Yield, ir::Type::Void, result_.scalars());
    });
  }

  Value add(OpKind kind, Shape shape, std::vector<OpId> operands, ir::Attribute attribute) {
    ir::walk(ir_.function(), code_, [&](OpId id) { inner_.insert(id); });
    ir::walk(ir_.function(), code_, [&](OpId id) { admit(id); });
    if (reads_memory_) gap(cx_, span_);
    const OpId id = add_tile_operation(cx_, kind, ir_[result_.scalar()].type, std::move(shape),
                                       std::move(operands), std::move(attribute), span_);
    ir_[id].body() = std::move(code_);
    std::vector<OpId> members = {id};
    while (members.size() < result_.scalars().size()) members.push_back(add_member(id, members.size()));
    if (kind == OpKind::Map) keep_member(id, 0);
    if (reads_memory_) gap(cx_, span_);
    Value tile = tile_of(cx_, result_.type(), std::move(members), span_);
    tile.set_untyped(result_.is_untyped());
    return tile;
  }

 private:
  // A Map gives one tile, so each member has a copy, of which only what it needs will be left.
  OpId add_member(OpId whole, size_t index) {
    if (ir_[whole].kind != OpKind::Map) {
      return add_tile_operation(cx_, OpKind::Member, ir_[result_.scalars()[index]].type, ir_[whole].shape,
                                {whole}, ir::Index{static_cast<int>(index)}, span_);
    }
    ir::Replacements copies;
    const OpId copy = ir::clone(cx_.function, whole, copies);
    keep_member(copy, index);
    ir_.append({copy});
    return copy;
  }

  void keep_member(OpId map, size_t index) {
    const OpId member = ir::yields_of(cx_.function, ir_[map])[index];
    ir_[ir_[map].body().back()].operands = {member};
    ir_[map].type = ir_[member].type;
  }

  void refuse(Code code, OpId culprit, std::string_view what, std::string fix) {
    if (std::exchange(is_refused_, true)) return;
    reject(cx_, code, span_, "a function of a tile's elements may not {}", what, Fix{std::move(fix)},
           Note{ir_[culprit].span, "it does so here"});
  }

  bool has_effect(const ir::Op& op) const {
    if (op.kind == OpKind::Set) return !inner_.contains(ir::set_parts(op).variable);
    if (op.kind == OpKind::Store) return !inner_.contains(ir::access_parts(cx_.function, op).storage);
    return op.kind == OpKind::Shared ||
           (ir::effect_of(op.kind) == ir::Effect::Writes && op.kind != OpKind::Check);
  }

  void admit(OpId id) {
    ir::Op& op = ir_[id];
    const ir::Effect effect = ir::effect_of(op.kind);
    if (effect == ir::Effect::Collective || op.is_tile())
      return refuse(Code::Type, id, "use a tile or a collective", "pass each tile as an argument of `map`");
    if (has_effect(op))
      return refuse(Code::Type, id, "write memory, or a variable outside it",
                    "return the value, and `store` the tile");
    if (op.kind == OpKind::Call && op.info<ir::CallInfo>().has_body) {
      op.kind = OpKind::Block;
      op.attribute = {};
    }
    // The key of a level is made of the thread's number, whether or not anything comes of it.
    const bool varies = op.kind == OpKind::ThreadId ||
                        std::ranges::any_of(op.operands, [&](OpId used) { return varying_.contains(used); });
    if (varies && effect == ir::Effect::Pure) {
      varying_.insert(id);
    } else if (varies && op.kind != OpKind::Uniform) {
      refuse(Code::Level, id, "depend on the thread that runs it", "`iota` gives an element's position");
    }
    for (OpId& used : op.operands) {
      if (const auto hoisted = hoisted_.find(used); hoisted != hoisted_.end()) {
        used = hoisted->second;
      } else if (!inner_.contains(used) && op.kind != OpKind::Uniform) {
        capture(used, id);
      }
    }
  }

  void capture(OpId value, OpId user) {
    const OpKind kind = ir_[value].kind;
    if (kind == OpKind::Var) value = hoisted_[user] = ir_.at(span_).get(value);
    if (!captured_.insert(value).second) return;
    if (kind != OpKind::Array) return require_uniform(value);
    if (ir_[ir::storage_under(cx_.function, value)].kind != OpKind::Local) {
      reads_memory_ = true;
    } else if (ir::table_of(ir_.function(), value).empty() && !cx_.group->is_one_thread()) {
      capture_local_array(value, user);
    }
  }

  void capture_local_array(OpId array, OpId user) {
    std::vector<int64_t> extents;
    int64_t count = 1;
    for (const OpId extent : ir::array_parts(ir_[array]).extents)
      count *= extents.emplace_back(static_cast<int64_t>(*ir_.integer_of(extent)));
    if (count > kMaxCapturedElements) {
      return refuse(Code::Limit, user,
                    fmt::format("read a thread's own array of over {} elements", kMaxCapturedElements),
                    "make the array `constexpr` or `SHARED`");
    }
    for (int64_t i = 0; i < count; i++) {
      std::vector<OpId> operands = {array, ir_.boolean(true)};
      int64_t step = count;
      for (const int64_t extent : extents) operands.push_back(ir_.i64(i / (step /= extent) % extent));
      require_uniform(ir_.at(span_).add(OpKind::Load, ir_[array].info<ir::ArrayInfo>().element,
                                        std::move(operands), ir::AccessInfo{}));
    }
  }

  void require_uniform(OpId value) {
    require_uniform_for_tiles(cx_, value, "a number that is combined with a tile", span_);
  }

  Context& cx_;
  ir::Builder& ir_;
  Span span_;
  Region code_;
  Value result_;
  std::set<OpId> inner_;
  std::set<OpId> varying_;
  std::set<OpId> captured_;
  std::map<OpId, OpId> hoisted_;  // Each Get of an outer variable, and the one before the region.
  bool reads_memory_ = false;
  bool is_refused_ = false;
};

// The Elements of its members are numbered from `first`, `step` apart.
Argument element(Context& cx, const Value& tile, int first, int step, Span span) {
  RValue value{tile.type()->element};
  for (const OpId member : tile.scalars()) {
    const ir::Index index{first + step * static_cast<int>(value.scalars.size())};
    value.scalars.push_back(cx.ir.at(span).add(OpKind::Element, cx.ir[member].type, {}, index));
  }
  return {value, span};
}

bool is_fp8(const Value& value) {
  return value.is<RValue>() && ir::is_float(value.type()->scalar) && value.type()->bytes == 1;
}

}  // namespace

Shape with_rank(Shape shape, size_t rank) {
  shape.insert(shape.begin(), rank - std::min(rank, shape.size()), 1);
  return shape;
}

Shape common_shape(Context& cx, const Arguments& arguments, Span span) {
  Shape common;
  for (const Argument& argument : arguments) {
    if (!argument.value.is_tile()) continue;
    const Shape& own = argument.value.type()->shape;
    Shape joint = with_rank(common, own.size());
    const Shape padded = with_rank(own, joint.size());
    for (size_t axis = 0; axis < joint.size(); axis++) {
      if (joint[axis] != padded[axis] && joint[axis] != 1 && padded[axis] != 1) {
        fail(
            cx, span, "tiles of {} and of {} do not broadcast to one shape", common, own,
            Fix{"from the last dimension on, each pair of extents must be equal or have a 1: use `reshape`"});
      }
      joint[axis] = std::max(joint[axis], padded[axis]);
    }
    common = tile_type(cx, argument.value.type()->element, joint, span)->shape;
  }
  return common;
}

OpId reshape(Context& cx, OpId tile, const Shape& shape, Span span) {
  const ir::Op& op = cx.ir[tile];
  return op.shape == shape ? tile : add_tile_operation(cx, OpKind::Reshape, op.type, shape, {tile}, {}, span);
}

OpId broadcast_to(Context& cx, OpId tile, const Shape& shape, Span span) {
  const ir::Op& op = cx.ir[tile];
  const Shape padded = with_rank(op.shape, shape.size());
  if (!std::ranges::equal(padded, shape, [](int from, int to) { return from == to || from == 1; }))
    fail(cx, span, "a tile of {} does not broadcast to {}", op.shape, shape);
  tile = reshape(cx, tile, padded, span);
  return padded == shape ? tile : add_tile_operation(cx, OpKind::Broadcast, op.type, shape, {tile}, {}, span);
}

Value reshape(Context& cx, const Value& tile, const Shape& shape, Span span) {
  const auto each = [&](OpId member) { return reshape(cx, member, shape, span); };
  return tile_of(cx, tile.type()->element, mapped(tile.scalars(), each), span);
}

Value broadcast_to(Context& cx, const Value& tile, const Shape& shape, Span span) {
  const auto each = [&](OpId member) { return broadcast_to(cx, member, shape, span); };
  return tile_of(cx, tile.type()->element, mapped(tile.scalars(), each), span);
}

Value by_element(Context& cx, const Arguments& arguments, const ElementRule& rule, Span span, Shape shape) {
  if (shape.empty()) shape = common_shape(cx, arguments, span);
  std::vector<OpId> tiles;
  for (const Argument& argument : arguments) {
    if (!argument.value.is_tile()) continue;
    for (const OpId member : argument.value.scalars()) tiles.push_back(broadcast_to(cx, member, shape, span));
  }
  const auto produce = [&] {
    Arguments elements;
    int next = 0;
    for (const Argument& argument : arguments) {
      elements.push_back(argument.value.is_tile() ? element(cx, argument.value, next, 1, argument.span)
                                                  : argument);
      elements.back().value.set_untyped(argument.value.is_untyped());
      next += argument.value.is_tile() ? static_cast<int>(argument.value.scalars().size()) : 0;
    }
    cx.ir.at(span);
    return load(cx, rule(elements), span);
  };
  return ElementCode(cx, produce, span).add(OpKind::Map, std::move(shape), tiles, {});
}

// The parts have an axis of their own for a while. Those that one thread holds share the code that they have
// in common.
Value by_parts(Context& cx, const Arguments& arguments, int count, int axis, const PartsRule& rule,
               Span span) {
  if (!has_tile(arguments)) {
    const std::function<OpId(OpId)> part_at = rule(arguments);
    RValue parts;
    for (int i = 0; i < count; i++) parts.scalars.push_back(part_at(cx.ir.i32(i)));
    parts.type = array_type(cx, type_of(cx, cx.ir[parts.scalars.front()].type), count, span);
    return parts;
  }
  Shape whole = common_shape(cx, arguments, span);
  Shape cut = whole;
  cut.insert(cut.begin() + axis + 1, 1);
  Arguments columns = arguments;
  for (Argument& column : columns) {
    if (column.value.is_tile())
      column.value = reshape(cx, broadcast_to(cx, column.value, whole, span), cut, span);
  }
  cut[axis + 1] = count;
  whole[axis] *= count;
  const auto each = [&](const Arguments& elements) {
    const std::function<OpId(OpId)> part_at = rule(elements);
    return number(cx, part_at(cx.ir.add(OpKind::Coordinate, ir::Type::I32, {}, ir::Index{axis + 1})));
  };
  return reshape(cx, by_element(cx, columns, each, span, cut), whole, span);
}

Value fold(Context& cx, OpKind kind, const Value& tile, ir::FoldInfo info, const ElementRule& rule,
           Span span) {
  Shape shape = info.axis ? tile.type()->shape : Shape{};
  if (kind == OpKind::Reduce && info.axis) shape.at(*info.axis) = 1;
  const auto produce = [&] {
    const Arguments pair = {element(cx, tile, 0, 2, span), element(cx, tile, 1, 2, span)};
    return convert(cx, load(cx, rule(pair), span), tile.type()->element, span);
  };
  return ElementCode(cx, produce, span).add(kind, std::move(shape), tile.scalars(), info);
}

Value convert_elements(Context& cx, const Value& tile, const Type* element, Span span) {
  if (tile.type()->element == element) return tile;
  const auto rule = [&](const Arguments& x) {
    return convert(cx, x[0].value, element, span, Conversion::Explicit);
  };
  return by_element(cx, {{tile, span}}, rule, span);
}

Value convert_to_tile(Context& cx, const Value& value, const Type* type, Span span) {
  if (!value.is_tile()) {
    Value each = convert(cx, value, type->element, span);
    return by_element(cx, {}, [&](const Arguments&) { return each; }, span, type->shape);
  }
  if (value.type()->shape != type->shape) {
    fail(cx, span, "this is a tile of {}, and one of {} is needed here", value.type()->shape, type->shape,
         Fix{"`reshape`, `broadcast_to` and `transpose` change a tile's shape"});
  }
  return convert_elements(cx, value, type->element, span);
}

ElementRule primitive_rule(Context& cx, OpKind kind) {
  return [&cx, kind](const Arguments& pair) {
    using enum ir::Type;
    const ir::Type own = pair[0].value.type()->scalar;
    const ir::Type type = own == E4M3 || own == E5M2 ? F32 : own;
    const OpKind combiner = own != Bool ? kind : kind == OpKind::Min ? OpKind::And : OpKind::Or;
    const OpId left = cx.ir.convert(pair[0].value.scalar(), type);
    return number(cx, cx.ir.binary(combiner, left, cx.ir.convert(pair[1].value.scalar(), type)));
  };
}

Value where(Context& cx, const Arguments& arguments, Span span) {
  const auto rule = [&](const Arguments& x) {
    // fp8 has no arithmetic, and so no common type with another: a constant takes its type.
    const auto side = [&](const Value& own, const Value& other) {
      return [&] {
        const bool yields = (is_known_number(cx, own) || own.is_untyped()) && is_fp8(other);
        return yields ? convert(cx, own, other.type(), span) : own;
      };
    };
    return choose(cx, convert(cx, x[0], ir::Type::Bool), side(x[1].value, x[2].value),
                  side(x[2].value, x[1].value), span);
  };
  return has_tile(arguments) ? by_element(cx, arguments, rule, span) : rule(arguments);
}

}  // namespace safecuda::frontend
