// Adds the run-time checks that no wrap reaches a position.
#include <algorithm>

#include "checker/positions/positions.h"
#include "checker/positions/shadow.h"
#include "ir/build/edit.h"
#include "ir/counted_loop.h"

namespace safecuda::checker {
namespace {

using ir::OpId;
using ir::OpKind;

// Gives each value between a wrap and a position a shadow, which is computed just after it.
class Instrumenter {
 public:
  Instrumenter(ir::Function& function, const PositionFlow& flow, const PositionFlow::Ops& accesses,
               const PositionFlow::Ops& may_wrap)
      : function_(function),
        flow_(flow),
        accesses_(accesses),
        may_wrap_(may_wrap),
        b_(function, function.body) {
    std::vector<OpId> ends;
    for (const OpId id : accesses)
      std::ranges::copy(flow.accesses().at(id).position(), std::back_inserter(ends));
    for (const auto& [id, arguments] : flow.launches())
      std::ranges::copy(arguments, std::back_inserter(ends));
    on_the_way_ = flow.upstream(std::move(ends));
    std::ranges::set_intersection(on_the_way_,
                                  flow.downstream(may_wrap, [&](OpId id) { return ends_shadows(id); }),
                                  std::inserter(shadowed_, shadowed_.end()));
  }

  void run(ir::Region& region) {
    const ir::Region old = std::exchange(region, {});
    b_.within(region, [&] {
      for (const OpId id : old) {
        b_.at(function_[id].span);
        before(id);
        region.push_back(id);
        inside(id);
        b_.at(function_[id].span);
        after(id);
      }
    });
  }

 private:
  // No shadow goes through memory or a float, or is combined with others, so nothing may have wrapped by
  // then.
  bool ends_shadows(OpId id) const {
    const ir::Op& op = function_[id];
    const bool makes_float =
        (op.kind == OpKind::Convert || op.kind == OpKind::BitCast) && ir::is_float(op.type);
    return makes_float || stored_value(function_, op) || op.kind == OpKind::Reduce ||
           op.kind == OpKind::Scan || op.kind == OpKind::Sort;
  }

  OpId shadow_of(OpId value) const {
    const auto found = shadows_.find(value);
    return found == shadows_.end() ? OpId{} : found->second;
  }

  OpId shadow_or_same(OpId value) {
    if (const OpId shadow = shadow_of(value)) return shadow;
    const OpId same = b_.i64(kSame);
    return function_[value].is_tile() ? map(function_[value].shape, {}, [&](const auto&) { return same; })
                                      : same;
  }

  OpId map(const ir::Shape& shape, const std::vector<OpId>& tiles,
           const std::function<OpId(const std::vector<OpId>&)>& rule) {
    const OpId id = b_.shaped(OpKind::Map, ir::Type::Void, shape, tiles);
    b_.within(id, 0, [&] {
      std::vector<OpId> elements;
      for (const OpId tile : tiles)
        elements.push_back(
            b_.add(OpKind::Element, function_[tile].type, {}, ir::Index{static_cast<int>(elements.size())}));
      const OpId result = rule(elements);
      function_[id].type = function_[result].type;
      b_.add(OpKind::Yield, ir::Type::Void, {result});
    });
    return id;
  }

  OpId refuse_where(OpId fault, std::string message) {
    return b_.add(OpKind::Check, ir::Type::Bool, {b_.negation(fault)},
                  ir::CheckInfo{.message = {std::move(message)},
                                .fix = "compute it in a wider type, as in `(long)a * b`, or in an unsigned "
                                       "one if it is meant to wrap",
                                .on_data = true});
  }

  void refuse_any_wrap(OpId value) {
    const OpId shadow = shadow_of(value);
    if (!shadow) return;
    const auto check = [&](const std::vector<OpId>& only) {
      return refuse_where(has_wrapped(b_, only[0]),
                          "an integer overflows and wraps on its way from here to a tile's position");
    };
    function_[shadow].is_tile() ? map(function_[shadow].shape, {shadow}, check) : check({shadow});
  }

  // `elements` stand for each axis's tile of offsets, and for its shadow if it has one.
  OpId check_element(const ClippedAccess& access, std::span<const OpId> elements) {
    OpId wrapped = b_.boolean(false);
    Inside inside{b_.boolean(true), b_.boolean(true)};
    size_t next = 0;
    for (size_t i = 0; i < access.axes.size(); i++) {
      const ClippedAccess::Axis& axis = access.axes[i];
      Shadowed coordinate{axis.origin, shadow_of(axis.origin)};
      if (axis.offsets) {
        Shadowed offset{elements[next++]};
        if (shadow_of(axis.offsets)) offset.shadow = elements[next++];
        const OpId sum = b_.add(OpKind::Add, ir::Type::I64, {coordinate.value, offset.value});
        coordinate = {sum, shadow_of_primitive(b_, sum, std::array{coordinate, offset}, false)};
      }
      const size_t from_end = access.axes.size() - i;
      const int length = from_end <= access.shape.size() ? access.shape[access.shape.size() - from_end] : 1;
      const Inside own = reaches_inside(b_, coordinate, length, axis.low, axis.high);
      inside = {b_.both(inside.as_it_is, own.as_it_is), b_.both(inside.unwrapped, own.unwrapped)};
      wrapped = b_.either(wrapped, has_wrapped(b_, coordinate.shadow));
    }
    OpId fault = b_.both(wrapped, b_.either(inside.as_it_is, inside.unwrapped));
    for (const OpId guard : access.guards) fault = b_.both(fault, guard);
    return refuse_where(fault, "an integer overflows and wraps on its way to the position of this access");
  }

  void check_access(const ClippedAccess& access) {
    if (std::ranges::none_of(access.position(), [&](OpId part) { return shadows_.contains(part); })) return;
    std::vector<OpId> tiles;
    for (const ClippedAccess::Axis& axis : access.axes) {
      if (axis.offsets) tiles.push_back(axis.offsets);
      if (const OpId shadow = shadow_of(axis.offsets)) tiles.push_back(shadow);
    }
    const auto check = [&](const std::vector<OpId>& elements) { return check_element(access, elements); };
    tiles.empty() ? check({}) : map(function_[tiles[0]].shape, tiles, check);
  }

  void before(OpId id) {
    const ir::Op& op = function_[id];
    if (accesses_.contains(id)) check_access(flow_.accesses().at(id));
    if (flow_.launches().contains(id)) {
      for (const OpId argument : flow_.launches().at(id)) refuse_any_wrap(argument);
    }
    if (on_the_way_.contains(id) && ends_shadows(id)) {
      std::vector<OpId> sources = op.regions.empty() ? flow_.sources_of(id) : op.operands;
      if (op.regions.empty() && sources.size() > 1) sources.resize(1);
      for (const OpId source : sources) refuse_any_wrap(source);
    }
    if (op.kind == OpKind::Yield && is_in_fold_) {
      for (const OpId member : op.operands) refuse_any_wrap(member);
    }
  }

  void inside(OpId id) {
    ir::Op& op = function_[id];
    const bool was_in_fold = is_in_fold_;
    if (op.kind == OpKind::Reduce || op.kind == OpKind::Scan) is_in_fold_ = on_the_way_.contains(id);
    if (op.kind == OpKind::For && shadowed_.contains(id)) {
      // The shadow of the counter is needed in the body, and is made there, where the counter is in sight.
      ir::Region first;
      b_.within(first, [&] { shadows_[id] = shadow_of_counter(id); });
      run(op.body());
      op.body().insert(op.body().begin(), first.begin(), first.end());
    } else {
      for (ir::Region& region : op.regions) run(region);
    }
    is_in_fold_ = was_in_fold;
  }

  OpId shadow_of_counter(OpId loop) {
    const ir::CountedLoop header(function_[loop]);
    const OpId has_moved = b_.binary(OpKind::Ne, loop, header.start);
    const OpId wrapped = b_.either(has_wrapped(b_, shadow_of(header.start)),
                                   b_.both(has_moved, has_wrapped(b_, shadow_of(header.step))));
    return b_.primitive(OpKind::Select, ir::Type::I64, {wrapped, b_.i64(kLost), b_.i64(kSame)});
  }

  void after(OpId id) {
    const ir::Op& op = function_[id];
    if (op.kind == OpKind::Set) {
      const auto [variable, value] = ir::set_parts(op);
      if (shadowed_.contains(variable)) b_.set(shadows_.at(variable), shadow_or_same(value));
    }
    if (shadowed_.contains(id) && op.kind != OpKind::For) shadows_[id] = make_shadow(id);
  }

  OpId make_shadow(OpId id) {
    const ir::Op& op = function_[id];
    if (ir::is_primitive(op.kind)) {
      const auto operands = mapped(op.operands, [&](OpId used) { return Shadowed{used, shadow_of(used)}; });
      return shadow_of_primitive(b_, id, operands, may_wrap_.contains(id));
    }
    if (op.kind == OpKind::Element) {
      std::vector<OpId>& tiles = function_[flow_.owner_of(id)].operands;
      tiles.push_back(shadows_.at(tiles.at(op.info<ir::Index>().value)));
      return b_.add(OpKind::Element, ir::Type::I64, {}, ir::Index{static_cast<int>(tiles.size() - 1)});
    }
    if (op.kind == OpKind::Map) return shadow_of_map(id);
    // The rest only move values, and move the shadows alike.
    std::vector<OpId> operands = op.operands;
    const size_t moved = op.kind == OpKind::Cat || op.kind == OpKind::Join ? operands.size() : 1;
    for (OpId& operand : std::span(operands).first(moved)) operand = shadow_or_same(operand);
    const ir::Type type = op.kind == OpKind::Split ? ir::Type::Void : ir::Type::I64;
    return b_.shaped(op.kind, type, op.shape, std::move(operands), op.attribute);
  }

  // A Map gives one tile, so a copy of it gives the shadows.
  OpId shadow_of_map(OpId id) {
    ir::Replacements copies;
    const OpId copy = ir::clone(function_, id, copies);
    ir::Region& body = function_[copy].body();
    function_[copy].type = ir::Type::I64;
    function_[body.back()].operands = {shadows_.at(yield_of(function_, function_[id].body()))};
    ir::replace_operands(function_[body.back()], copies);
    // The original has made its checks.
    ir::Replacements conditions;
    ir::walk(function_, body, [&](OpId inner) {
      function_[inner].span = function_[id].span;
      ir::replace_operands(function_[inner], conditions);
      if (function_[inner].kind == OpKind::Check)
        conditions[inner] = ir::obligation_parts(function_[inner]).condition;
    });
    ir::erase_ops(function_, body, [&](OpId inner) { return conditions.contains(inner); });
    b_.append({copy});
    return copy;
  }

  ir::Function& function_;
  const PositionFlow& flow_;
  const PositionFlow::Ops& accesses_;
  const PositionFlow::Ops& may_wrap_;
  ir::Builder b_;
  PositionFlow::Ops on_the_way_;
  PositionFlow::Ops shadowed_;
  std::map<OpId, OpId> shadows_;
  bool is_in_fold_ = false;  // Of one whose result is on the way.
};

}  // namespace

void check_positions_at_run_time(ir::Function& function, const PositionFlow& flow,
                                 const PositionFlow::Ops& accesses, const PositionFlow::Ops& may_wrap) {
  Instrumenter(function, flow, accesses, may_wrap).run(function.body);
}

}  // namespace safecuda::checker
