// Turns scalar code into the region of a Map, a Reduce or a Scan, and broadcasts a Map's operands.
#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "frontend/tiles/tiles.h"

namespace safecuda::frontend {
namespace {

// A thread's own array that a region reads is compared between threads element by element.
constexpr int64_t kMaxCapturedElements = 1024;

// Any thread may compute any element, and several may compute one. So the code must give each the same
// result, and have no effect.
class ElementCode {
 public:
  ElementCode(Elaborator& elaborator, const std::function<Value()>& produce, Span span)
      : elaborator_(elaborator), ir_(elaborator.ir()), span_(span) {
    code_ = ir_.collect([&] {
      elaborator.for_one_element([&] { result_ = produce(); });
      if (result_.kind != ValueKind::Scalars || result_.type->kind != TypeKind::Scalar) {
        elaborator.fail(Code::Type, span,
                        fmt::format("a tile holds numbers, and this gives {}", elaborator.describe(result_)));
      }
      ir_.at(span).add(OpKind::Yield, ir::Type::Void, {result_.scalar()});
    });
  }

  Value add(OpKind kind, Shape shape, std::vector<OpId> operands, ir::Attribute attribute) {
    ir::walk(ir_.function(), code_, [&](OpId id) { inner_.insert(id); });
    ir::walk(ir_.function(), code_, [&](OpId id) { admit(id); });
    if (reads_memory_) elaborator_.gap(span_);
    const OpId id = add_tile_operation(elaborator_, kind, result_.type->scalar, std::move(shape),
                                       std::move(operands), std::move(attribute), span_);
    ir_[id].regions[0] = std::move(code_);
    if (reads_memory_) elaborator_.gap(span_);
    Value tile = tile_value(elaborator_, id);
    tile.is_untyped = result_.is_untyped;
    return tile;
  }

 private:
  void refuse(Code code, OpId culprit, std::string_view what, std::string fix) {
    if (std::exchange(is_refused_, true)) return;
    Diagnostic error = make_error(
        code, span_, fmt::format("a function of a tile's elements may not {}", what), std::move(fix));
    error.notes.push_back({ir_[culprit].span, "it does so here"});
    elaborator_.report(std::move(error));
  }

  bool has_effect(const ir::Op& op) const {
    if (op.kind == OpKind::Set) return !inner_.contains(op.operands[0]);
    if (op.kind == OpKind::Store) return !inner_.contains(ir_[op.operands[0]].operands[0]);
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
    if (ir_[ir_[value].operands[0]].kind != OpKind::Local) {
      reads_memory_ = true;
    } else if (ir::table_of(ir_.function(), value).empty() && !elaborator_.group().is_one_thread()) {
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
    require_uniform_for_tiles(elaborator_, value, "a number that is combined with a tile", span_);
  }

  Elaborator& elaborator_;
  Emitter& ir_;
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

Argument element(Elaborator& elaborator, OpId tile, size_t position, Span span) {
  Emitter& ir = elaborator.ir();
  return {elaborator.number(
              ir.at(span).add(OpKind::Element, ir[tile].type, {}, ir::Index{static_cast<int>(position)})),
          span};
}

Shape with_rank(Shape shape, size_t rank) {
  shape.insert(shape.begin(), rank - std::min(rank, shape.size()), 1);
  return shape;
}

bool is_fp8(const Value& value) {
  return value.kind == ValueKind::Scalars && ir::is_float(value.type->scalar) && value.type->bytes == 1;
}

}  // namespace

Shape common_shape(Elaborator& elaborator, const Arguments& arguments, Span span) {
  Shape common;
  for (const Argument& argument : arguments) {
    if (!is_tile(argument.value)) continue;
    const Shape& own = argument.value.type->shape;
    Shape joint = with_rank(common, own.size());
    const Shape padded = with_rank(own, joint.size());
    for (size_t axis = 0; axis < joint.size(); axis++) {
      if (joint[axis] != padded[axis] && joint[axis] != 1 && padded[axis] != 1) {
        elaborator.fail(
            Code::Type, span,
            fmt::format("tiles of {} and of {} do not broadcast to one shape", spell(common), spell(own)),
            "from the last dimension on, each pair of extents must be equal or have a 1: use `reshape`");
      }
      joint[axis] = std::max(joint[axis], padded[axis]);
    }
    common = tile_type(elaborator, argument.value.type->element, joint, span)->shape;
  }
  return common;
}

OpId reshape(Elaborator& elaborator, OpId tile, const Shape& shape, Span span) {
  const ir::Op& op = elaborator.ir()[tile];
  return op.shape == shape
             ? tile
             : add_tile_operation(elaborator, OpKind::Reshape, op.type, shape, {tile}, {}, span);
}

OpId broadcast_to(Elaborator& elaborator, OpId tile, const Shape& shape, Span span) {
  const ir::Op& op = elaborator.ir()[tile];
  const Shape padded = with_rank(op.shape, shape.size());
  if (!std::ranges::equal(padded, shape, [](int from, int to) { return from == to || from == 1; })) {
    elaborator.fail(Code::Type, span,
                    fmt::format("a tile of {} does not broadcast to {}", spell(op.shape), spell(shape)));
  }
  tile = reshape(elaborator, tile, padded, span);
  return padded == shape
             ? tile
             : add_tile_operation(elaborator, OpKind::Broadcast, op.type, shape, {tile}, {}, span);
}

Value by_element(Elaborator& elaborator, const Arguments& arguments, const ElementRule& rule, Span span,
                 Shape shape) {
  if (shape.empty()) shape = common_shape(elaborator, arguments, span);
  std::vector<OpId> tiles;
  for (const Argument& argument : arguments) {
    if (is_tile(argument.value))
      tiles.push_back(broadcast_to(elaborator, argument.value.scalar(), shape, span));
  }
  const auto produce = [&] {
    Arguments elements;
    size_t next = 0;
    for (const Argument& argument : arguments) {
      elements.push_back(is_tile(argument.value) ? element(elaborator, tiles[next], next, argument.span)
                                                 : argument);
      elements.back().value.is_untyped = argument.value.is_untyped;
      next += is_tile(argument.value) ? 1 : 0;
    }
    elaborator.ir().at(span);
    return elaborator.load(rule(elements), span);
  };
  return ElementCode(elaborator, produce, span).add(OpKind::Map, std::move(shape), tiles, {});
}

Value fold(Elaborator& elaborator, OpKind kind, const Value& tile, ir::FoldInfo info, const ElementRule& rule,
           Span span) {
  Shape shape = info.axis ? tile.type->shape : Shape{};
  if (kind == OpKind::Reduce && info.axis) shape.at(*info.axis) = 1;
  const auto produce = [&] {
    const Arguments pair = {element(elaborator, tile.scalar(), 0, span),
                            element(elaborator, tile.scalar(), 1, span)};
    return elaborator.convert(elaborator.load(rule(pair), span), tile.type->element, span);
  };
  return ElementCode(elaborator, produce, span).add(kind, std::move(shape), {tile.scalar()}, info);
}

Value convert_elements(Elaborator& elaborator, const Value& tile, const Type* element, Span span) {
  if (tile.type->element == element) return tile;
  const auto rule = [&](const Arguments& x) { return elaborator.convert(x[0].value, element, span, true); };
  return by_element(elaborator, {{tile, span}}, rule, span);
}

Value convert_to_tile(Elaborator& elaborator, const Value& value, const Type* type, Span span) {
  if (!is_tile(value)) {
    Value number = elaborator.convert(value, type->element, span);
    return by_element(elaborator, {}, [&](const Arguments&) { return number; }, span, type->shape);
  }
  if (value.type->shape != type->shape) {
    elaborator.fail(Code::Type, span,
                    fmt::format("this is a tile of {}, and one of {} is needed here",
                                spell(value.type->shape), spell(type->shape)),
                    "`reshape`, `broadcast_to` and `transpose` change a tile's shape");
  }
  return convert_elements(elaborator, value, type->element, span);
}

Value where(Elaborator& elaborator, const Arguments& arguments, Span span) {
  const auto rule = [&](const Arguments& x) {
    // fp8 has no arithmetic, and so no common type with another: a constant takes its type.
    const auto side = [&](const Value& own, const Value& other) {
      return [&] {
        const bool is_constant = own.kind == ValueKind::Scalars && own.type->is_number() &&
                                 elaborator.ir().constant_of(own.scalar());
        return (is_constant || own.is_untyped) && is_fp8(other) ? elaborator.convert(own, other.type, span)
                                                                : own;
      };
    };
    return elaborator.choose(elaborator.convert(x[0], ir::Type::Bool), side(x[1].value, x[2].value),
                             side(x[2].value, x[1].value), span);
  };
  return has_tile(arguments) ? by_element(elaborator, arguments, rule, span) : rule(arguments);
}

}  // namespace safecuda::frontend
