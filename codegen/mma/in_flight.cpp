#include "codegen/mma/in_flight.h"

#include <algorithm>
#include <utility>

#include "codegen/mma/numbers.h"
#include "codegen/mma/operands.h"
#include "codegen/passes/rewrite.h"
#include "ir/nvidia/machine.h"

namespace safecuda::codegen {

using namespace ir;

namespace {

// The tiles that are known to hold only zeros.
class Zeros {
 public:
  explicit Zeros(const Function& kernel) : kernel_(kernel) {
    walk(kernel, kernel.body, [&](OpId id) { note(id); });
  }

  bool contains(OpId tile) const { return zeros_.contains(tile); }

 private:
  // A Var is in the set until the first Set that may have run.
  void note(OpId id) {
    const Op& op = kernel_[id];
    if (op.kind == OpKind::Set) zeros_.erase(op.operands[0]);
    if (is_loop(op.kind)) {
      walk(kernel_, op.regions[0], [&](OpId inner) {
        if (kernel_[inner].kind == OpKind::Set) zeros_.erase(kernel_[inner].operands[0]);
      });
    }
    if (op.kind == OpKind::Map) {
      const auto value = constant_of(kernel_, kernel_[op.regions[0].back()].operands[0]);
      if (value && value->bits == 0) zeros_.insert(id);
    }
    const bool copies = op.kind == OpKind::Var || op.kind == OpKind::Get || op.kind == OpKind::Relayout;
    if (copies && contains(op.operands[0])) zeros_.insert(id);
  }

  const Function& kernel_;
  std::unordered_set<OpId> zeros_;
};

class Homes {
 public:
  Homes(Function& kernel, const Products& products) : kernel_(kernel), products_(products), zeros_(kernel) {
    walk(kernel, kernel.body, [&](OpId id) {
      for (const OpId operand : kernel[id].operands) {
        if (kernel[operand].is_tile()) users_[operand].push_back(id);
      }
    });
  }

  Flights give() {
    visit(kernel_.body);
    rewrite_ops(kernel_, [&](Builder& builder, OpId id, const Group&) {
      for (OpId& operand : kernel_[id].operands) {
        const auto flight = flights_.find(operand);
        if (flight != flights_.end() && flight->second.output != id)
          operand = add_get(builder, flight->second.home);
      }
      if (const auto flight = flights_.find(id); flight != flights_.end() && chained_.contains(id))
        flight->second.input = kernel_[id].operands[2] = add_get(builder, flight->second.home);
      return id;
    });
    erase_ops(kernel_, kernel_.body, [&](OpId id) { return replaced_.contains(id); });
    return std::move(flights_);
  }

 private:
  // Last first, so that an Mma can move in with the one that it feeds.
  void visit(Region& region) {
    Region declarations;
    for (size_t i = region.size(); i-- > 0;) {
      const OpId id = region[i];
      for (Region& inner : kernel_[id].regions) visit(inner);
      const auto product = products_.find(id);
      if (product == products_.end() || product->second.engine != Engine::Warpgroup) continue;
      const bool starts_at_zero = zeros_.contains(kernel_[id].operands[2]);
      if (product->second.multiplies_fp8() &&
          (!starts_at_zero || product->second.steps() > kStepsInPartialSum))
        continue;
      Flight& flight = flights_[id];
      flight.starts_at_zero = starts_at_zero;
      flight.home = take_over_home(region, id);
      if (!flight.home) flight.home = add_home(declarations, id);
      flight.output =
          kernel_.ops.add({.kind = OpKind::Set, .span = kernel_[id].span, .operands = {flight.home, id}});
      region.insert(region.begin() + static_cast<ptrdiff_t>(i) + 1, flight.output);
      const OpId input = kernel_[id].operands[2];
      if (!flight.starts_at_zero && kernel_[input].kind == OpKind::Get &&
          kernel_[input].operands[0] == flight.home && users_[input].size() == 1 &&
          is_left_alone(region, input, id, flight.home)) {
        chain(id, flight.home);
        replaced_.insert(input);
      }
    }
    region.insert(region.begin(), declarations.begin(), declarations.end());
  }

  void chain(OpId mma, OpId home) {
    chained_.insert(mma);
    kernel_[mma].operands[2] = home;
  }

  // The Var to which the result goes next anyway, if it may go there at once.
  OpId take_over_home(const Region& region, OpId mma) {
    if (users_[mma].size() != 1) return {};
    const OpId id = users_[mma][0];
    const Op& user = kernel_[id];
    const bool is_added_to =
        flights_.contains(id) && user.operands[2] == mma && user.layout == kernel_[mma].layout;
    const OpId home = is_added_to                ? flights_.at(id).home
                      : user.kind == OpKind::Set ? user.operands[0]
                                                 : OpId{};
    if (!home || kernel_[home].layout != accumulator_layout(products_.at(mma)) ||
        !is_left_alone(region, mma, id, home))
      return {};
    if (is_added_to) {
      chain(id, home);
    } else {
      replaced_.insert(id);
      kernel_[id].operands = {home};
    }
    return home;
  }

  OpId add_home(Region& declarations, OpId mma) {
    const Op& op = kernel_[mma];
    const Layout layout = accumulator_layout(products_.at(mma));
    Builder builder(kernel_, declarations);
    builder.at(op.span);
    const std::vector zeros(count_of(layout.registers), builder.constant({op.type, 0}));
    const OpId home =
        builder.shaped(OpKind::Var, op.type, op.shape, {add_join(builder, op, zeros, layout)}, Named{"sums"});
    kernel_[home].layout = layout;
    return home;
  }

  // Whether both stand in the region, and nothing between them leaves it or touches the Var.
  bool is_left_alone(const Region& region, OpId first, OpId last, OpId variable) const {
    const auto from = std::ranges::find(region, first);
    const auto to = std::find(from, region.end(), last);
    const auto touches = [&](OpId id) {
      const Op& op = kernel_[id];
      return id == variable || op.kind == OpKind::Exit ||
             (!replaced_.contains(id) && std::ranges::count(op.operands, variable) > 0);
    };
    return to != region.end() &&
           std::none_of(from + 1, to, [&](OpId id) { return contains(kernel_, id, touches); });
  }

  Function& kernel_;
  const Products& products_;
  Zeros zeros_;
  std::unordered_map<OpId, std::vector<OpId>> users_;
  std::unordered_set<OpId> chained_;
  std::unordered_set<OpId> replaced_;
  Flights flights_;
};

// One fence serves all the writes of a stretch in which no thread can learn of them.
void fence_writes(Function& kernel, Region& region, const std::unordered_set<OpId>& described) {
  const auto writes = [&](OpId id) { return described.contains(storage_written(kernel, kernel[id])); };
  const auto publishes = [&](OpId id) {
    const OpKind kind = kernel[id].kind;
    return kind == OpKind::Barrier || kind == OpKind::Exit || kind == OpKind::Mma;
  };
  Builder builder(kernel, region);
  bool is_owed = false;
  const auto settle = [&] {
    if (std::exchange(is_owed, false)) add_instruction(builder, {.instruction = Instruction::FenceProxy});
  };
  for (const OpId id : std::exchange(region, {})) {
    if (contains(kernel, id, publishes)) {
      settle();
      for (Region& inner : kernel[id].regions) fence_writes(kernel, inner, described);
    } else if (contains(kernel, id, writes)) {
      is_owed = true;
      builder.at(kernel[id].span);
    }
    region.push_back(id);
  }
  settle();
}

}  // namespace

std::vector<OpId> storages_described(const Function& kernel, OpId mma, const Product& product) {
  std::vector<OpId> storages;
  for (const Factor* factor : {&product.a, &product.b}) {
    if (factor->has_descriptor)
      storages.push_back(box_parts(kernel, kernel[kernel[mma].operands[factor->operand]]).storage);
  }
  return storages;
}

Flights give_homes(Function& kernel, const Products& products) { return Homes(kernel, products).give(); }

void place_proxy_fences(Function& kernel, const Products& products) {
  std::unordered_set<OpId> described;
  for (const auto& [mma, product] : products) {
    for (const OpId storage : storages_described(kernel, mma, product)) {
      if (kernel[storage].kind == OpKind::Shared) described.insert(storage);
    }
  }
  if (!described.empty()) fence_writes(kernel, kernel.body, described);
}

OpId WarpgroupNumbers::in(const Group& group) {
  OpId& number = numbers_[group.invoke];
  if (number) return number;
  Region made;
  Writer builder(kernel_, made, kernel_.span);
  number = digit_of(builder, add_rank(builder, group), kWarpgroupSize, group.threads / kWarpgroupSize);
  if (group.threads > kWarpgroupSize) number = builder.of_first_lane(number, group.threads / kWarpgroupSize);
  Region& start = group.invoke ? kernel_[group.invoke].regions[0] : kernel_.body;
  start.insert(start.begin(), made.begin(), made.end());
  return number;
}

}  // namespace safecuda::codegen
