#include <algorithm>
#include <unordered_set>
#include <utility>

#include "codegen/nvidia/engines/wgmma/steps.h"
#include "codegen/passes/rewrite.h"
#include "codegen/passes/shorthand.h"

namespace safecuda::codegen {
namespace {

// The tiles that are known to hold only zeros. A Var is among them until the first Set that may have run.
std::unordered_set<OpId> find_zeros(const Function& kernel) {
  std::unordered_set<OpId> zeros;
  const auto forget = [&](OpId id) {
    if (kernel[id].kind == OpKind::Set) zeros.erase(variable_of(kernel[id]));
  };
  walk(kernel, kernel.body, [&](OpId id) {
    const Op& op = kernel[id];
    forget(id);
    if (is_loop(op.kind)) walk(kernel, op.body(), forget);
    const bool is_zero =
        op.kind == OpKind::Map && constant_of(kernel, yield_of(kernel, op.body())) == Scalar{op.type, 0};
    const bool copies = op.kind == OpKind::Var || op.kind == OpKind::Get || op.kind == OpKind::Relayout;
    if (is_zero || (copies && zeros.contains(op.operand()))) zeros.insert(id);
  });
  return zeros;
}

class SumVariables {
 public:
  SumVariables(Function& kernel, const WgmmaPlans& plans)
      : kernel_(kernel), plans_(plans), zeros_(find_zeros(kernel)), users_(users_of(kernel)) {}

  AsyncProducts assign() {
    visit(kernel_.body);
    rewrite_ops(kernel_, [&](Builder& b, OpId id, const ThreadGroup&) {
      for (OpId& operand : kernel_[id].operands) {
        const auto async = in_flight_.find(operand);
        if (async != in_flight_.end() && async->second.output != id) operand = b.get(async->second.holder);
      }
      if (const auto async = in_flight_.find(id); async != in_flight_.end() && chained_.contains(id))
        async->second.input = accumulator_of(id) = b.get(async->second.holder);
      return id;
    });
    erase_ops(kernel_, kernel_.body, [&](OpId id) { return replaced_.contains(id); });
    return std::move(in_flight_);
  }

 private:
  OpId& accumulator_of(OpId mma) const { return kernel_[mma].operands.back(); }

  // Last first, so that an Mma can move in with the one that it feeds.
  void visit(Region& region) {
    Region declarations;
    for (size_t i = region.size(); i-- > 0;) {
      const OpId id = region[i];
      for (Region& inner : kernel_[id].regions) visit(inner);
      const auto plan = plans_.find(id);
      if (plan == plans_.end()) continue;
      const bool starts_at_zero = zeros_.contains(accumulator_of(id));
      if (plan->second.multiplies_fp8() && (!starts_at_zero || plan->second.steps() > kStepsInPartialSum))
        continue;
      AsyncProduct& async = in_flight_[id];
      async.starts_at_zero = starts_at_zero;
      async.holder = take_over_variable(region, id);
      if (!async.holder) async.holder = add_variable(declarations, id);
      async.output =
          kernel_.ops.add({.kind = OpKind::Set, .span = kernel_[id].span, .operands = {async.holder, id}});
      region.insert(region.begin() + static_cast<ptrdiff_t>(i) + 1, async.output);
      const OpId input = accumulator_of(id);
      if (!async.starts_at_zero && variable_of(kernel_[input]) == async.holder && users_[input].size() == 1 &&
          is_left_alone(region, input, id, async.holder)) {
        chain(id, async.holder);
        replaced_.insert(input);
      }
    }
    region.insert(region.begin(), declarations.begin(), declarations.end());
  }

  void chain(OpId mma, OpId holder) {
    chained_.insert(mma);
    accumulator_of(mma) = holder;
  }

  // The Var to which the result goes next anyway, if it may go there at once.
  OpId take_over_variable(const Region& region, OpId mma) {
    if (users_[mma].size() != 1) return {};
    const OpId id = users_[mma][0];
    const Op& user = kernel_[id];
    const bool is_added_to =
        in_flight_.contains(id) && accumulator_of(id) == mma && user.layout == kernel_[mma].layout;
    const OpId holder = is_added_to ? in_flight_.at(id).holder : variable_of(user);
    if (!holder || kernel_[holder].layout != plans_.at(mma).accumulator_layout() ||
        !is_left_alone(region, mma, id, holder))
      return {};
    if (is_added_to) {
      chain(id, holder);
    } else {
      replaced_.insert(id);
      kernel_[id].operands = {holder};
    }
    return holder;
  }

  OpId add_variable(Region& declarations, OpId mma) {
    const Op& op = kernel_[mma];
    const Layout layout = plans_.at(mma).accumulator_layout();
    Builder b(kernel_, declarations, op.span);
    const std::vector zeros(count_of(layout.registers), b.zero(op.type));
    const OpId holder = b.variable("sums", add_join(b, op, zeros, layout));
    kernel_[holder].layout = layout;
    return holder;
  }

  // Whether both stand in the region, and nothing between them leaves it or touches the Var.
  bool is_left_alone(const Region& region, OpId first, OpId last, OpId variable) const {
    const auto from = std::ranges::find(region, first);
    const auto to = std::find(from, region.end(), last);
    const auto disturbs = [&](OpId id) {
      const Op& op = kernel_[id];
      return id == variable || op.kind == OpKind::Exit ||
             (!replaced_.contains(id) && std::ranges::count(op.operands, variable) > 0);
    };
    return to != region.end() && !contains(kernel_, Operands(from + 1, to), disturbs);
  }

  Function& kernel_;
  const WgmmaPlans& plans_;
  std::unordered_set<OpId> zeros_;
  Users users_;
  std::unordered_set<OpId> chained_;
  std::unordered_set<OpId> replaced_;
  AsyncProducts in_flight_;
};

// One fence serves all the writes of a stretch in which no thread can learn of them.
void fence_writes(Function& kernel, Region& region, const std::unordered_set<OpId>& described) {
  const auto is_write = [&](OpId id) {
    return writes(kernel, id, [&](OpId storage) { return described.contains(storage); });
  };
  const auto publishes = [&](OpId id) {
    const OpKind kind = kernel[id].kind;
    return is_meeting(kernel[id]) || kind == OpKind::Exit || kind == OpKind::Mma;
  };
  Builder b(kernel, region);
  bool is_owed = false;
  const auto settle = [&] {
    if (std::exchange(is_owed, false)) issue(b, Instruction::FenceProxy);
  };
  for (const OpId id : std::exchange(region, {})) {
    if (contains(kernel, id, publishes)) {
      settle();
      for (Region& inner : kernel[id].regions) fence_writes(kernel, inner, described);
    } else if (contains(kernel, id, is_write)) {
      is_owed = true;
      b.at(kernel[id].span);
    }
    region.push_back(id);
  }
  settle();
}

}  // namespace

std::vector<OpId> storages_described(const Function& kernel, const WgmmaPlan& plan) {
  const auto storage_of = [&](const Factor& factor) {
    return box_parts(kernel, factor.in(kernel, plan.mma)).storage;
  };
  if (plan.describes_a) return {storage_of(plan.a), storage_of(plan.b)};
  return {storage_of(plan.b)};
}

AsyncProducts assign_sum_variables(Function& kernel, const WgmmaPlans& plans) {
  return SumVariables(kernel, plans).assign();
}

void place_proxy_fences(Function& kernel, const WgmmaPlans& plans) {
  std::unordered_set<OpId> described;
  for (const auto& [mma, plan] : plans) {
    for (const OpId storage : storages_described(kernel, plan)) {
      if (kernel[storage].kind == OpKind::Shared) described.insert(storage);
    }
  }
  if (!described.empty()) fence_writes(kernel, kernel.body, described);
}

OpId warpgroup_number(Function& kernel, WarpgroupNumbers& known, const ThreadGroup& group) {
  OpId& number = known[group.invoke];
  if (number) return number;
  const int count = group.threads / kWarpgroupSize;
  insert_at(kernel, group.invoke ? kernel[group.invoke].body() : kernel.body, 0, kernel.span,
            [&](Builder& b) {
              number = digit_of(b, add_rank(b, group), kWarpgroupSize, count);
              if (count > 1) number = shuffle_number(b, ShuffleKind::Index, number, count);
            });
  return number;
}

}  // namespace safecuda::codegen
