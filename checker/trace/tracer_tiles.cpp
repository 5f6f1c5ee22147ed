// Tiles and boxes. Any thread of a group may hold or touch any element, so the arbitrary thread gets an
// arbitrary element too: a tile's term is that of the element at the symbols that `place_in` gives.
#include <algorithm>

#include "checker/logic/rewrite.h"
#include "checker/trace/tracer.h"

namespace safecuda::checker {
namespace {

using ir::OpKind;

// Past this size an element's term is not worth following.
constexpr int kMaxElementSize = 200;

// Only proofs from facts, and of a scatter's lanes, repay following elements through branches and variables.
bool needs_exact_elements(const ir::Function& function) {
  return !function.plan.facts.empty() || std::ranges::count(function.ops, OpKind::Scatter, &ir::Op::kind) > 0;
}

// Then a result is a function of the operands' elements, the coordinates and what is outside the region.
bool is_straight(const ir::Function& function, const ir::Region& region) {
  using enum ir::OpClass;
  bool is_function = true;
  ir::walk(function, region, [&](ir::OpId id) {
    const OpKind kind = function[id].kind;
    if (!is_function || ir::is_primitive(kind) || kind == OpKind::Check || is_of(kind, TilePart)) return;
    const bool branches = (is_of(kind, Control, Variable) && !ir::is_loop(kind)) || kind == OpKind::Gap;
    is_function = kind == OpKind::Load
                      ? !facts_about(function, access_parts(function, function[id]).array).empty()
                      : branches && needs_exact_elements(function);
  });
  return is_function;
}

// Whether a tile's variable can be taken for one that holds its arbitrary element. No loop may carry it,
// since a loop's summary knows nothing of places.
bool is_followed(const ir::Function& function, ir::OpId variable) {
  if (!follows_elements(function[variable]) || !needs_exact_elements(function)) return false;
  bool is_carried = false;
  ir::walk(function, function.body, [&](ir::OpId loop) {
    if (!ir::is_loop(function[loop].kind)) return;
    bool is_declared = false;
    ir::walk(function, function[loop].body(), [&](ir::OpId id) {
      is_declared |= id == variable;
      is_carried |=
          !is_declared && function[id].kind == OpKind::Set && set_parts(function[id]).variable == variable;
    });
  });
  return !is_carried;
}

// Whether the result is always one of the two elements.
bool picks_one(const ir::Function& function, const ir::Region& region) {
  const ir::Op& result = function[yield_of(function, region)];
  return (result.kind == OpKind::Min || result.kind == OpKind::Max) &&
         std::ranges::all_of(result.operands,
                             [&](ir::OpId id) { return function[id].kind == OpKind::Element; });
}

}  // namespace

// The second thread of a question has its own copies of these symbols, as of its number.
std::vector<Term> Tracer::place_among(Places& places, const ir::Shape& shape) {
  std::vector<Term> place;
  for (const int extent : shape) {
    Term& symbol = places[{place.size(), extent}];
    if (!symbol)
      symbol = extent == 1 ? t_.constant(0) : t_.symbol({Role::Thread, {0, extent - 1}, "element"});
    place.push_back(symbol);
  }
  return place;
}

// A tile, or a number, on which the threads that hold it agree.
Term Tracer::opaque_tile(OpId id, Interval range) {
  const Op& op = function_[id];
  const Interval whole = range_of(op.type);
  std::vector<Term> keys = place_in(op.shape);
  keys.push_back(tile_holder().first);
  return opaque(id, range.within(whole) ? range : whole, std::move(keys));
}

// An arbitrary one, or one that the tiles of offsets name.
std::vector<Term> Tracer::element_of_box(const ir::MemoryAccess& memory) {
  const Op& box = function_[memory.box];
  const std::vector<Term> place =
      memory.offsets.empty() ? place_in(box.shape) : trace_.values_of(memory.offsets);
  std::vector<Term> coordinates = trace_.values_of(ir::box_parts(function_, box).origin);
  const std::span<Term> spanned = std::span(coordinates).last(place.size());
  for (size_t i = 0; i < place.size(); i++) spanned[i] = t_.add(spanned[i], place[i]);
  return coordinates;
}

// Of every partial sum of a Reduce or Scan that adds, if none can wrap.
std::optional<Interval> Tracer::range_of_sums(const Op& fold) const {
  if (fold.kind != OpKind::Reduce && fold.kind != OpKind::Scan) return std::nullopt;
  const Op& sum = function_[yield_of(function_, fold.body())];
  const auto is_element = [&](size_t i) {
    const Op& operand = function_[sum.operands[i]];
    return operand.kind == OpKind::Element && operand.info<ir::Index>().value == static_cast<int>(i);
  };
  if (sum.kind != OpKind::Add || !ir::is_integer(sum.type) || !is_element(0) || !is_element(1))
    return std::nullopt;
  const ir::Shape& shape = function_[fold.operand()].shape;
  const std::optional<int> axis = fold.info<ir::FoldInfo>().axis;
  const Interval sums =
      t_.range(value(fold.operand())) * Interval{1, axis ? shape[*axis] : ir::element_count(shape)};
  return sums.within(range_of(fold.type)) ? std::optional(sums) : std::nullopt;
}

// What is learned of one element says nothing after the region.
void Tracer::run_elements(OpId id) {
  const FactId outer_facts = facts_;
  const Term entry = state_.condition;
  elements_of_ = id;
  run(function_[id].body());
  elements_of_ = {};
  state_.condition = entry;
  facts_ = outer_facts;
}

Term Tracer::element(OpId id) {
  const Op& op = function_[id];
  if (op.kind == OpKind::Result) {
    const Interval held = t_.range(value(function_[op.operand()].operand()));
    return opaque(id, held.within(range_of(op.type)) ? held : range_of(op.type), {trace_.thread});
  }
  const Op& owner = function_[elements_of_];
  const int index = op.info<ir::Index>().value;
  if (op.kind == OpKind::Coordinate) return place_in(owner.shape).at(index);
  if (owner.kind == OpKind::Map) return value(owner.operands.at(index));
  return opaque(id, range_of(op.type), {trace_.thread});
}

// The operand's element at another place.
Term Tracer::element_at(OpId tile, const std::vector<Term>& place) {
  const std::vector<Term> own = place_in(function_[tile].shape);
  Rewriter moved(t_, kThread);
  for (size_t axis = 0; axis < own.size(); axis++) {
    if (!t_.value_of(own[axis])) moved.replace(own[axis], place[axis]);
  }
  return moved(value(tile));
}

Term Tracer::moved_element(const Op& op) {
  const std::vector<Term> place = place_in(op.shape);
  const ir::Shape& shape = function_[op.operand()].shape;
  std::vector<Term> source(shape.size());
  if (op.kind == OpKind::Permute) {
    for (size_t axis = 0; axis < place.size(); axis++)
      source[op.info<ir::AxisOrder>().axes[axis]] = place[axis];
  } else {
    Term flat = t_.constant(0);
    for (size_t axis = 0; axis < place.size(); axis++)
      flat = t_.add(t_.scale(flat, op.shape[axis]), place[axis]);
    for (size_t axis = shape.size(); axis-- > 0;) {
      source[axis] = shape[axis] == 1 ? t_.constant(0) : t_.mod(flat, shape[axis]);
      if (shape[axis] > 1) flat = t_.div(flat, shape[axis]);
    }
  }
  return element_at(op.operand(), source);
}

// Only of an array with facts is there anything to know. They do not cover the fill.
Term Tracer::loaded_element(OpId id) {
  const Op& op = function_[id];
  const ir::MemoryAccess memory = ir::accesses_of(function_, op).front();
  if (facts_about(function_, memory.array).empty()) return opaque_tile(id, range_of(op.type));
  const std::vector<Term> coordinates = element_of_box(memory);
  const Term element = loaded(id, memory.array, coordinates);
  const Term fill =
      op.kind == OpKind::Gather ? t_.constant(0) : value(ir::tile_access_parts(function_, op).value);
  return t_.choice(happens(memory, coordinates), element, fill);
}

Term Tracer::tile_value(OpId id) {
  const Op& op = function_[id];
  Interval range = range_of(op.type);
  const OpKind kind = op.kind;
  if (kind == OpKind::Get && variables_.contains(op.operand())) return held_by(op.operand());
  if (!follows_elements(op) || ir::is_of(kind, ir::OpClass::Variable)) return opaque_tile(id, range);
  // Each member of a fold may be made of any of the others.
  const bool is_fold = kind == OpKind::Reduce || kind == OpKind::Scan;
  const bool has_members = kind == OpKind::Member || (is_fold && op.operands.size() > 1);
  if (has_members) return opaque_tile(id, range);
  if (ir::is_tile_access(kind)) return loaded_element(id);
  if (kind == OpKind::Broadcast) return value(op.operand());
  if (kind == OpKind::Permute || kind == OpKind::Reshape) return moved_element(op);
  if (kind == OpKind::Map) {
    const Term result = is_straight(function_, op.body()) ? value(yield_of(function_, op.body())) : Term{};
    if (result && t_[result].size <= kMaxElementSize) return result;
    return opaque_tile(id, result ? t_.range(result) : range);
  }
  if (const std::optional<Interval> sums = range_of_sums(op)) {
    trace_.may_wrap.erase(yield_of(function_, op.body()));
    return opaque_tile(id, *sums);
  }
  if (op.regions.empty() || picks_one(function_, op.body())) {
    const bool takes_places = kind == OpKind::Extract || kind == OpKind::Pick;
    range = takes_places ? Interval{0, 0} : t_.range(value(op.operand()));
    for (const OpId part : std::span(op.operands).first(takes_places ? 1 : op.operands.size()))
      range = hull(range, t_.range(value(part)));
  }
  return opaque_tile(id, range);
}

void Tracer::run_tile(OpId id) {
  const Op& op = function_[id];
  // Assigning a tile may move its elements between threads, so that is a collective too.
  if (!probing_ && op.kind != OpKind::Get) trace_.collectives.push_back(here_together(id, tile_holder()));
  if (!op.regions.empty()) run_elements(id);
  if (op.kind == OpKind::Var && relevant_[id.index] && is_followed(function_, id)) return run_variable(id);
  if (op.kind == OpKind::Set && variables_.contains(ir::set_parts(op).variable)) return run_variable(id);
  if (relevant_[id.index] && op.type != ir::Type::Void) trace_.values[id.index] = tile_value(id);
}

}  // namespace safecuda::checker
