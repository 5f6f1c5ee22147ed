// Chooses the shape of a product's wgmmas, and runs the engine's steps.
#include <algorithm>
#include <utility>

#include "codegen/nvidia/engines/wgmma/steps.h"
#include "codegen/passes/shorthand.h"

namespace safecuda::codegen {
namespace {

// With narrower partial sums, wgmma would do little but read `a` again.
constexpr int kLeastPartialColumns = 32;

class WgmmaEngine final : public Engine {
 public:
  explicit WgmmaEngine(Function& kernel) : kernel_(kernel) {}

  bool take(const Product& product) override {
    std::optional<FragmentPlan> plan = plan_fragments(product);
    if (!plan || !product.group.is_made_of(kWarpgroupSize)) return false;
    std::optional<WgmmaPlan> fitted = fit({*plan});
    // wgmma asks much less of its first operand than of its second, so the transposed product may suit it.
    if (!fitted && plan->a.is_box && plan->b.is_box && !product.wants_whole_rows) {
      std::swap(plan->a, plan->b);
      std::swap(plan->a.is_a, plan->b.is_a);
      fitted = fit({*plan});
    }
    if (fitted) plans_.emplace(product.mma, *fitted);
    return fitted.has_value();
  }

  ProductLayouts layouts(OpId mma) const override { return plans_.at(mma).layouts(); }

  bool wants_staged(OpId mma, int operand, const Provenance& provenance) const override {
    return operand == 1 || provenance.is_loaded ||
           (provenance.is_reused && !plans_.at(mma).is_in_place(operand, provenance));
  }

  void prepare() override {
    if (plans_.empty()) return;
    in_flight_ = assign_sum_variables(kernel_, plans_);
    place_proxy_fences(kernel_, plans_);
    if (in_flight_.empty()) return;
    place_waits(kernel_, plans_, in_flight_);
    stagger_warpgroups(kernel_, in_flight_, numbers_);
  }

  OpId write(Builder& b, OpId mma) override {
    const WgmmaPlan& plan = plans_.at(mma);
    const Layout layout = plan.accumulator_layout();
    const bool is_async = in_flight_.contains(mma);
    Registers sums;
    if (!is_async || !in_flight_.at(mma).starts_at_zero)
      sums = add_split(b, mma_parts(kernel_[mma]).accumulator, layout);
    const OpId warpgroup = warpgroup_number(kernel_, numbers_, plan.group);
    sums = (is_async ? start_wgmmas : add_partial_sums)(b, plan, std::move(sums), warpgroup);
    return add_join(b, kernel_[mma], std::move(sums), layout);
  }

 private:
  // Whether a descriptor can name each `lines` of the factor, for each step of k.
  bool can_describe(const WgmmaPlan& plan, const FragmentFactor& factor, int lines) const {
    if (factor.stored != factor.multiplied || factor.lines % lines != 0) return false;
    if (plan.assumes_staging) return true;
    if (!factor.is_box) return false;
    const BoxParts box = box_parts(kernel_, factor.in(kernel_, plan.mma));
    const int swizzle = kernel_[box.array].info<ArrayInfo>().swizzle;
    const int size = size_of(factor.stored);
    const auto origin = box.origin.last(2);
    if (swizzle == 0 || known_multiple(kernel_, origin[0]) < kSwizzleRows) return false;
    const int64_t start_bytes = known_multiple(kernel_, origin[1]) * size;
    if (factor.is_k_major) return start_bytes >= kStepBytes;
    return size == 2 && start_bytes >= swizzle && lines * size % swizzle == 0;
  }

  std::optional<WgmmaPlan> fit(const WgmmaPlan& plan) const {
    if (plan.depth % plan.step_elements() != 0 || plan.a.lines <= kWarpgroupRows / 2) return std::nullopt;
    // ptxas holds each instruction to the registers that a thread starts with, whatever its group gains.
    const int launched = register_limit(kernel_.plan.threads, kernel_.plan.max_registers);
    const auto cost = [&](WgmmaPlan& trial) -> std::optional<int> {
      const int rows_at_once = trial.a.ways * kWarpgroupRows;
      trial.a.ways *= kWarpgroupSize / kWarpSize;
      trial.cut_into_fragments();
      trial.describes_a = trial.a.is_box && can_describe(trial, trial.a, rows_at_once);
      const int columns = trial.b.blocks * kFragmentColumns;
      const int held = trial.a.blocks * (columns / 2 + (trial.describes_a ? 0 : 4 * trial.steps()));
      if (!is_wgmma_width(columns, trial.a.multiplied) || columns * trial.b.ways != trial.b.lines ||
          held + kSpareRegisters > plan.registers || columns / 2 + kSpareRegisters > launched ||
          !can_describe(trial, trial.b, columns))
        return std::nullopt;
      if (!trial.multiplies_fp8()) return trial.a.blocks * (columns + kWarpgroupRows);
      const int room = (plan.registers - kSpareRegisters - held) * 2 / kFragmentColumns;  // In fragments.
      if (room * kFragmentColumns < std::min(columns, kLeastPartialColumns)) return std::nullopt;
      const int parts = ceil_div(trial.b.blocks, room);
      trial.partial_columns = ceil_div(trial.b.blocks, parts) * kFragmentColumns;
      return trial.a.blocks * (columns + parts * kWarpgroupRows);
    };
    return cheapest_split(plan, plan.group.threads / kWarpgroupSize, cost);
  }

  Function& kernel_;
  WarpgroupNumbers numbers_;
  WgmmaPlans plans_;
  AsyncProducts in_flight_;
};

}  // namespace

std::unique_ptr<Engine> wgmma_engine(Function& kernel) { return std::make_unique<WgmmaEngine>(kernel); }

}  // namespace safecuda::codegen
