// Joins products with their sums, through variables, calls and the elements of tiles.
#include <algorithm>
#include <map>
#include <set>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "frontend/passes/pass.h"
#include "ir/build/edit.h"

namespace safecuda::frontend {
namespace {

using ir::Op;

bool is_float_sum(const Op& op) {
  return (op.kind == OpKind::Add || op.kind == OpKind::Sub) && ir::is_float(op.type);
}

// A value that is a product, perhaps negated, once variables and elements are seen through.
struct Product {
  OpId source;  // The Mul, or a Map that yields one.
  OpId scalar;  // The Mul, or the Element that stands for it in another Map.
  bool negated = false;
};

class Fusion {
 public:
  explicit Fusion(ir::Function& function) : function_(function) {}

  void run() {
    survey(function_.setup, {}, {});
    survey(function_.body, {}, {});
    forget_variables();
    for (const auto& [variable, source] : forgotten_) {
      if (read_blindly_.contains(variable)) needed_.insert(source);
    }
    for (const OpId element : elements_) {
      if (!needed_.contains(products_.at(element).source)) take_in(element);
    }
    for (const OpId sum : sums_) fuse(sum);
    keep_used_maps();
    splice(function_.setup);
    splice(function_.body);
  }

 private:
  struct Place {
    OpId parent;
    const Region* region = nullptr;
    OpId repeater;  // The innermost loop or tile operation.
  };

  const Product* product_in(OpId value) const {
    const auto found = products_.find(value);
    return found == products_.end() ? nullptr : &found->second;
  }

  bool yields_product(const Op& map) const {
    const Region& code = map.body();
    const OpId result = function_[code.back()].operand();
    return !map.operands.empty() && ir::is_float(map.type) && function_[result].kind == OpKind::Mul &&
           places_.at(result).region == &code && std::ranges::all_of(code, [&](OpId id) {
             const OpKind kind = function_[id].kind;
             return ir::is_primitive(kind) || kind == OpKind::Element || kind == OpKind::Yield;
           });
  }

  // The operation that holds `inner`, or is it, and stands in a region around `user`.
  OpId visible_from(OpId user, OpId inner) const {
    std::set<const Region*> around = {&function_.setup};
    for (; user; user = places_.at(user).parent) around.insert(places_.at(user).region);
    while (!around.contains(places_.at(inner).region)) inner = places_.at(inner).parent;
    return inner;
  }

  void forget_variables() {
    for (const auto& [variable, value] : std::exchange(held_, {})) {
      if (const Product* product = product_in(value)) forgotten_.emplace_back(variable, product->source);
    }
  }

  bool is_always_run_once(const Op& op) const {
    if (op.kind != OpKind::Invoke) return op.kind != OpKind::If && !ir::is_loop(op.kind);
    return ir::constant_of(function_, ir::invoke_parts(op).member).has_value();
  }

  void survey(const Region& region, OpId parent, OpId repeater) {
    for (const OpId id : region) {
      places_[id] = {parent, &region, repeater};
      const Op& op = function_[id];
      note_uses(id);
      if (op.kind == OpKind::Exit) left_.insert(op.info<ir::ExitInfo>().target);
      const bool branches = op.kind == OpKind::Exit || op.kind == OpKind::Asm || !is_always_run_once(op);
      if (branches) forget_variables();
      const bool repeats = ir::is_loop(op.kind) || op.kind == OpKind::Map || op.kind == OpKind::Reduce ||
                           op.kind == OpKind::Scan;
      for (const Region& inner : op.regions) {
        survey(inner, id, repeats ? id : repeater);
        if (branches || left_.contains(id)) forget_variables();
      }
      if (op.kind == OpKind::Map && yields_product(op)) products_[id] = {id, {}};
    }
  }

  void note_uses(OpId id) {
    const Op& op = function_[id];
    if (op.kind == OpKind::Var) {
      held_[id] = op.operand();
    } else if (op.kind == OpKind::Set) {
      held_[ir::set_parts(op).variable] = ir::set_parts(op).value;
    } else if (op.kind == OpKind::Get) {
      const auto value = held_.find(op.operand());
      if (value == held_.end()) read_blindly_.insert(op.operand());
      if (value != held_.end() && product_in(value->second)) products_[id] = *product_in(value->second);
    } else if (op.kind == OpKind::Neg) {
      if (const Product* product = product_in(op.operand()))
        products_[id] = {product->source, product->scalar, !product->negated};
    } else if (op.kind == OpKind::Element) {
      note_element(id);
    } else if (op.kind != OpKind::Map) {
      for (const OpId operand : op.operands) {
        if (op.kind == OpKind::Asm) read_blindly_.insert(operand);
        const Product* product = product_in(operand);
        if (product && (!is_float_sum(op) || places_.at(product->scalar).repeater != places_.at(id).repeater))
          needed_.insert(product->source);
      }
      if (is_float_sum(op)) sums_.push_back(id);
      if (op.kind == OpKind::Mul && ir::is_float(op.type)) products_[id] = {id, id};
    }
  }

  void note_element(OpId id) {
    const OpId map = places_.at(id).repeater;
    if (function_[map].kind != OpKind::Map) return;
    const Product* tile = product_in(function_[map].operands.at(function_[id].info<ir::Index>().value));
    if (!tile) return;
    if (places_.at(tile->source).repeater != places_.at(map).repeater ||
        visible_from(map, tile->source) != tile->source)
      needed_.insert(tile->source);
    products_[id] = {tile->source, id};
    elements_.push_back(id);
  }

  // The Element's Map takes the factors in place of the product, and the Element becomes their Mul.
  void take_in(OpId element) {
    const OpId source = products_.at(element).source;
    const Op maker = function_[source];
    std::vector<OpId>& tiles = function_[places_.at(element).repeater].operands;
    const int own = function_[element].info<ir::Index>().value;
    const int appended = static_cast<int>(tiles.size()) - 1;
    tiles[own] = maker.operands.front();
    tiles.insert(tiles.end(), maker.operands.begin() + 1, maker.operands.end());
    const OpId result = function_[maker.body().back()].operand();
    ir::Replacements copies;
    for (const OpId id : maker.body()) {
      const OpId copy = ir::clone(function_, id, copies);
      if (function_[copy].kind == OpKind::Element) {
        int& index = function_[copy].info<ir::Index>().value;
        index = index == 0 ? own : appended + index;
      }
      if (id == result) break;
      before_[element].push_back(copy);
    }
    function_[element] = function_[copies.at(result)];
    unused_.insert(source);
  }

  // A product that a call returns has its factors inside the call, so variables bring them out.
  OpId factor_at(OpId sum, OpId product, size_t side) {
    const OpId factor = function_[product].operands[side];
    const OpId holder = visible_from(sum, product);
    if (holder == product) return factor;
    const ir::Type type = function_[factor].type;
    ir::Builder outside = builder_before(holder);
    const OpId variable = outside.variable({}, outside.zero(type));
    builder_before(product).set(variable, factor);
    return builder_before(sum).get(variable);
  }

  void fuse(OpId sum) {
    const Op old = function_[sum];
    for (const size_t side : {0, 1}) {
      const Product* product = product_in(old.operands[side]);
      if (!product || needed_.contains(product->source)) continue;
      const auto with_sign = [&](OpId value, bool negated) {
        return negated ? builder_before(sum).primitive(OpKind::Neg, old.type, {value}) : value;
      };
      const bool subtracts = old.kind == OpKind::Sub;
      const OpId left =
          with_sign(factor_at(sum, product->scalar, 0), product->negated != (subtracts && side == 1));
      const OpId right = factor_at(sum, product->scalar, 1);
      const OpId addend = with_sign(old.operands[1 - side], subtracts && side == 0);
      function_[sum] = {OpKind::Math, old.type, old.span, {left, right, addend}, ir::MathFunction::Fma};
      return;
    }
  }

  ir::Builder builder_before(OpId id) { return {function_, before_[id], function_[id].span}; }

  void keep_used_maps() {
    if (unused_.empty()) return;
    ir::walk(function_, function_.body, [&](OpId id) {
      for (const OpId operand : function_[id].operands) unused_.erase(operand);
    });
  }

  void splice(Region& region) {
    for (const OpId id : std::exchange(region, {})) {
      if (const auto added = before_.find(id); added != before_.end())
        region.insert(region.end(), added->second.begin(), added->second.end());
      if (!unused_.contains(id)) region.push_back(id);
      for (Region& inner : function_[id].regions) splice(inner);
    }
  }

  ir::Function& function_;
  std::unordered_map<OpId, Place> places_;
  std::unordered_map<OpId, Product> products_;
  std::unordered_set<OpId> needed_;  // The sources that something other than a sum uses.
  std::vector<OpId> sums_;
  std::vector<OpId> elements_;  // Of tiles that are products.

  std::map<OpId, OpId> held_;                     // What each variable was given since control last branched.
  std::vector<std::pair<OpId, OpId>> forgotten_;  // A variable, and the source that it held at a branch.
  std::unordered_set<OpId> read_blindly_;         // The variables that are read after a branch.
  std::unordered_set<OpId> left_;                 // The targets of Exits.

  std::map<OpId, Region> before_;
  std::unordered_set<OpId> unused_;  // Maps that others have taken in.
};

}  // namespace

void fuse_products(PassRun& run) {
  if (std::ranges::any_of(run.function.ops, is_float_sum)) Fusion(run.function).run();
}

}  // namespace safecuda::frontend
