#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <utility>

#include "base/error.h"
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

using ir::Stage;

enum class Applies : uint8_t { Always, ToTiles };  // Or to pipelines and teams.

// More slots than these hide no more latency.
constexpr std::array kRingDepths = {6, 5, 4, 3, 2, 0};

struct Pass {
  std::string_view name;
  void (*run)(const Lowering&);
  Stage needs;
  Stage leaves;
  Applies applies = Applies::Always;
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
    // First, so that no other pass need know of proofs.
    Pass{"drop_markers", on_kernel<drop_markers>, Stage::Checked, Stage::Tiles},
    // The passes for tiles learn alignment and clipping from the shape of an index, so that must be plain.
    Pass{"simplify", tidy, Stage::Tiles, Stage::Tiles},
    // It takes the loads that are worth a ring, before `stage_operands` would give them one buffer.
    Pass{"pipeline_loops", pipeline_loops, Stage::Tiles, Stage::Tiles, Applies::ToTiles},
    // It decides which operands are in shared memory,
    Pass{"stage_operands", stage_operands, Stage::Tiles, Stage::Tiles, Applies::ToTiles},
    // this how they lie there, and the two together which engine can multiply them.
    Pass{"arrange_shared", arrange_shared, Stage::Tiles, Stage::Tiles, Applies::ToTiles},
    // Layouts spread from the products, whose engines are now settled.
    Pass{"assign_layouts", assign_layouts, Stage::Tiles, Stage::LaidOut, Applies::ToTiles},
    // While rings are still operations, so that a product in flight can keep its slot.
    Pass{"lower_mma", lower_mma, Stage::LaidOut, Stage::LaidOut, Applies::ToTiles},
    // A ring's protocol depends on what reads its slots, and a store by TMA on its tile's layout.
    Pass{"lower_pipelines", lower_pipelines, Stage::LaidOut, Stage::LaidOut, Applies::ToTiles},
    // It takes every tile operation that no engine has taken.
    Pass{"expand_tiles", expand_tiles, Stage::LaidOut, Stage::Lowered, Applies::ToTiles},
    // After the last pass that writes accesses to swizzled arrays,
    Pass{"flatten_swizzles", flatten_swizzles, Stage::Lowered, Stage::Lowered, Applies::ToTiles},
    // and after the last that adds shared memory.
    Pass{"place_shared_memory", place_shared_memory, Stage::Lowered, Stage::Lowered, Applies::ToTiles},
    // It clears whole storages, whose sizes are now final.
    Pass{"clear_shared", on_kernel<clear_shared>, Stage::Lowered, Stage::Lowered},
    // The passes above leave a variable for each register, and compute many an index twice.
    Pass{"simplify_registers", tidy, Stage::Lowered, Stage::Lowered, Applies::ToTiles},
    // It makes loops with a constant number of trips,
    Pass{"split_full_trips", on_kernel<split_full_trips>, Stage::Lowered, Stage::Lowered},
    // which this may then unroll.
    Pass{"choose_unrolling", on_kernel<choose_unrolling>, Stage::Lowered, Stage::Lowered},
    // Last, so that no pass need clear up after itself.
    Pass{"remove_dead_code", on_kernel<remove_dead_code>, Stage::Lowered, Stage::Lowered},
};

// False if shared memory ran out.
bool run_passes(const Lowering& lowering, std::vector<PassResult>* results) {
  const bool has_tiles = ir::has_tiles_or_teams(lowering.kernel);
  for (const Pass& pass : kPasses) {
    if (has_tiles || pass.applies == Applies::Always) pass.run(lowering);
    if (lowering.diagnostics.error_count() > 0) return pass.run != place_shared_memory;
    lowering.kernel.stage = pass.leaves;
    if (results == nullptr) continue;
    ir::verify(lowering.kernel);
    results->push_back({pass.name, ir::print(lowering.kernel)});
  }
  check_barrier_memory(lowering.kernel, lowering.target, lowering.diagnostics);
  return lowering.diagnostics.error_count() == 0;
}

}  // namespace

std::vector<std::string_view> pass_names() {
  std::vector<std::string_view> names(kPasses.size());
  std::ranges::transform(kPasses, names.begin(), &Pass::name);
  return names;
}

void run_pass(std::string_view name, ir::Function& kernel, const Target& target, ir::Variant variant,
              Diagnostics& diagnostics) {
  const auto* pass = std::ranges::find(kPasses, name, &Pass::name);
  if (pass == kPasses.end())
    throw UsageError(
        fmt::format("there is no pass `{}`; the passes are {}", name, fmt::join(pass_names(), ", ")));
  if (kernel.stage != pass->needs) {
    throw UsageError(fmt::format("`{}` needs a function at the stage `{}`, and `{}` is at `{}`", name,
                                 name_of(pass->needs), kernel.name, name_of(kernel.stage)));
  }
  const auto errors = diagnostics.error_count();
  pass->run({kernel, target, variant, diagnostics, kRingDepths.front()});
  if (diagnostics.error_count() > errors) return;
  kernel.stage = pass->leaves;
  ir::verify(kernel);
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
      ir::verify(kernel);
      check_launch(kernel, target, attempt);
    }
    for (const Diagnostic& diagnostic : attempt.all()) diagnostics.report(diagnostic);
    return kernel;
  }
}

}  // namespace safecuda::codegen
