#include <algorithm>
#include <array>
#include <utility>

#include "codegen/analysis/resources.h"
#include "codegen/codegen.h"
#include "codegen/nvidia/barrier_plan.h"
#include "codegen/passes/passes.h"
#include "codegen/pipelines/steps.h"
#include "ir/shared_memory.h"
#include "ir/text/printer.h"
#include "ir/verify/verifier.h"

namespace safecuda::codegen {
namespace {

// More slots than these hide no more latency.
constexpr std::array kRingDepths = {6, 5, 4, 3, 2, 0};

struct Pass {
  std::string_view name;
  void (*run)(const Lowering&);
  bool is_for_tiles = false;  // It has nothing to do in a kernel with no tile, pipeline or team.
};

template <void (*Run)(ir::Function&)>
void on_kernel(const Lowering& lowering) {
  Run(lowering.kernel);
}

void tidy(const Lowering& lowering) {
  forward_variables(lowering.kernel);
  simplify(lowering.kernel);
}

constexpr std::array kPasses = {
    Pass{"drop_markers", on_kernel<drop_markers>},
    Pass{"simplify", tidy},
    Pass{"pipeline_loops", pipeline_loops, true},
    Pass{"stage_operands", stage_operands, true},
    Pass{"arrange_shared", arrange_shared, true},
    Pass{"assign_layouts", assign_layouts, true},
    Pass{"lower_mma", lower_mma, true},
    Pass{"lower_pipelines", lower_pipelines, true},
    Pass{"expand_tiles", expand_tiles, true},
    Pass{"flatten_swizzles", flatten_swizzles, true},
    Pass{"place_shared_memory", place_shared_memory, true},
    Pass{"clear_shared", on_kernel<clear_shared>},
    Pass{"simplify_registers", tidy, true},
    Pass{"split_full_trips", on_kernel<split_full_trips>},
    Pass{"choose_unrolling", on_kernel<choose_unrolling>},
    Pass{"remove_dead_code", on_kernel<remove_dead_code>},
};

// False if shared memory ran out.
bool run_passes(const Lowering& lowering, std::vector<PassResult>* results) {
  const bool has_tiles = ir::has_tiles_or_teams(lowering.kernel);
  for (const Pass& pass : kPasses) {
    if (has_tiles || !pass.is_for_tiles) pass.run(lowering);
    if (lowering.diagnostics.error_count() > 0) return pass.run != place_shared_memory;
    if (results != nullptr) results->push_back({pass.name, ir::print(lowering.kernel)});
    if (has_tiles && pass.is_for_tiles) ir::verify(lowering.kernel);
  }
  ir::verify(lowering.kernel);
  check_barrier_memory(lowering.kernel, lowering.target, lowering.diagnostics);
  return lowering.diagnostics.error_count() == 0;
}

}  // namespace

std::vector<std::string_view> pass_names() {
  std::vector<std::string_view> names(kPasses.size());
  std::ranges::transform(kPasses, names.begin(), &Pass::name);
  return names;
}

ir::Function lower(const ir::Function& checked, const Target& target, ir::Variant variant,
                   Diagnostics& diagnostics, std::vector<PassResult>* results) {
  ir::Function source = checked;
  const auto* depth = kRingDepths.begin();
  bool makes_tensor_maps = true;
  // Each attempt that asks for too much of something makes the next one do with less.
  while (true) {
    ir::Function kernel = source;
    Diagnostics attempt;
    if (results != nullptr) results->clear();
    const bool wants_less_memory =
        !run_passes({kernel, target, variant, attempt, *depth, makes_tensor_maps}, results);
    if (wants_less_memory && *depth != kRingDepths.back()) {
      depth++;
      continue;
    }
    if (attempt.error_count() == 0) {
      if (parameter_bytes(kernel.plan) > kLongParameterBytes && std::exchange(makes_tensor_maps, false))
        continue;
      if (target.has_wgmma() && forget_unmoved_registers(kernel, source)) continue;
      check_launch(kernel, target, attempt);
    }
    for (const Diagnostic& diagnostic : attempt.all()) diagnostics.report(diagnostic);
    return kernel;
  }
}

}  // namespace safecuda::codegen
