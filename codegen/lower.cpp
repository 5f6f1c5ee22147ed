// The table of passes, and the attempts that run it until the result fits its target.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "codegen/codegen.h"
#include "codegen/interfaces/backend.h"
#include "codegen/passes/passes.h"
#include "codegen/products/products.h"
#include "codegen/tiles/passes.h"
#include "ir/memory/shared_memory.h"
#include "ir/text/printer.h"
#include "ir/verify/verifier.h"

namespace safecuda::codegen {
namespace {

std::string_view lowered_earlier(OpKind kind) {
  return kind == OpKind::Mma ? "lower_mma" : is_of(kind, OpClass::Ring) ? "lower_pipelines" : "";
}

std::vector<Pass> passes_for(const Target& target) {
  using enum Stage;
  constexpr auto kAlways = Pass::Applies::Always;
  const BackendPasses own = backend_for(target).passes();
  std::vector<Pass> table;
  const auto add = [&](const std::vector<Pass>& more) {
    table.insert(table.end(), more.begin(), more.end());
  };
  // First, so that no other pass need know of proofs.
  add({{"drop_markers", drop_markers, Checked, Tiles, kAlways}});
  // The passes for tiles learn alignment and clipping from the shape of an index, so that must be plain.
  add({{"simplify", simplify, Tiles, Tiles, kAlways}});
  add(own.before_staging);
  // Which engine can take a product depends on where its operands are.
  add({{"stage_operands", stage_operands, Tiles, Tiles}});
  add(own.before_layouts);
  // Layouts follow the widths of accesses,
  add({{"find_index_runs", find_index_runs, Tiles, Tiles}});
  // and spread from what the engines want.
  add({{"assign_layouts", assign_layouts, Tiles, LaidOut}});
  // While rings are still operations, so that a product in flight can keep its slot.
  add({{"lower_mma", lower_mma, LaidOut, LaidOut}});
  add(own.before_expansion);
  // It takes every tile operation that is left.
  add({{"expand_tiles", expand_tiles, LaidOut, Lowered, Pass::Applies::ToTiles, lowered_earlier}});
  add(own.after_expansion);
  // After the last pass that adds shared memory.
  add({{"place_shared_memory", place_shared_memory, Lowered, Lowered}});
  // It clears whole storages, whose sizes are now final.
  add({{"clear_shared", clear_shared, Lowered, Lowered, kAlways}});
  // The passes above leave a variable for each register, and compute many an index twice.
  add({{"simplify_registers", simplify, Lowered, Lowered}});
  // A loop that is left with no check may merge its accesses.
  add({{"hoist_checks", hoist_checks, Lowered, Lowered, kAlways}});
  add({{"widen_ragged_loops", widen_ragged_loops, Lowered, Lowered, kAlways}});
  // These two make loops with a constant number of trips and plain accesses,
  add({{"split_full_trips", split_full_trips, Lowered, Lowered, kAlways}});
  add({{"split_aligned_runs", split_aligned_runs, Lowered, Lowered, kAlways}});
  // which this may then unroll.
  add({{"choose_unrolling", choose_unrolling, Lowered, Lowered, kAlways}});
  // Last, so that no pass need clear up after itself.
  add({{"remove_dead_code", remove_dead_code, Lowered, Lowered, kAlways}});
  return table;
}

void refuse(const Lowering& lowering, std::string message, std::vector<std::string> remarks) {
  lowering.diagnostics.report({.code = Code::Resource,
                               .span = lowering.kernel.span,
                               .message = std::move(message),
                               .remarks = std::move(remarks)});
}

// The barriers that live in shared memory may take it past the target's limit.
void check_shared_bytes(const Lowering& lowering) {
  const Target& target = lowering.target;
  const int64_t total = lowering.backend.shared_bytes(lowering.kernel);
  const int64_t arrays = lowering.kernel.plan.shared_bytes;
  if (total <= target.shared_bytes) return;
  refuse(lowering,
         fmt::format("`{}` needs {} bytes of shared memory, and {} has {}", lowering.kernel.name, total,
                     target.name, target.shared_bytes),
         {fmt::format("{} for arrays + {} for the barriers of groups", arrays, total - arrays),
          "use less shared memory, or groups of whole warps"});
}

// Some GPU of the target must hold all the blocks that a grid barrier needs.
void check_residence(const Lowering& lowering) {
  const Function& kernel = lowering.kernel;
  const Target& target = lowering.target;
  if (!kernel.plan.cooperative) return;
  const int each = std::min({target.blocks_per_multiprocessor, target.blocks_by_threads(kernel.plan.threads),
                             target.blocks_by_shared_bytes(lowering.backend.shared_bytes(kernel))});
  if (kernel.plan.min_blocks <= each * target.multiprocessors) return;
  refuse(lowering,
         fmt::format("the grid barrier of `{}` needs {} blocks to be resident together, and no {} GPU "
                     "holds more than {}",
                     kernel.name, kernel.plan.min_blocks, target.name, each * target.multiprocessors),
         {"ask for fewer blocks, and loop with a stride of the grid's size"});
}

void verify(const Lowering& lowering) {
  ir::verify(lowering.kernel);
  lowering.backend.verify(lowering.kernel);
}

// False if shared memory ran out.
bool run_passes(const Lowering& lowering, std::vector<PassResult>* results) {
  const bool has_tiles = has_tiles_or_teams(lowering.kernel);
  for (const Pass& pass : passes_for(lowering.target)) {
    if (has_tiles || pass.applies == Pass::Applies::Always) pass.run(lowering);
    if (lowering.diagnostics.error_count() > 0) return pass.run != place_shared_memory;
    lowering.kernel.stage = pass.leaves;
    if (results == nullptr) continue;
    verify(lowering);
    results->push_back({pass.name, ir::print(lowering.kernel)});
  }
  check_shared_bytes(lowering);
  return lowering.diagnostics.error_count() == 0;
}

}  // namespace

std::vector<std::string_view> pass_names() { return mapped(passes_for(default_target()), &Pass::name); }

void run_pass(std::string_view name, Function& kernel, const Target& target, Variant variant,
              Diagnostics& diagnostics) {
  const std::vector<Pass> passes = passes_for(target);
  const auto pass = std::ranges::find(passes, name, &Pass::name);
  if (pass == passes.end()) throw UsageError(fmt::format("there is no pass `{}`", name));
  require_stage(name, pass->needs, kernel);
  if (pass->refuses)
    walk(kernel, kernel.body, [&](OpId id) {
      if (const std::string_view first = pass->refuses(kernel[id].kind); !first.empty())
        throw UsageError(fmt::format("`{}` cannot take the `{}` in `{}`: run `{}` first", name,
                                     traits_of(kernel[id].kind).name, kernel.name, first));
    });
  const auto errors = diagnostics.error_count();
  const Lowering lowering{kernel, target, backend_for(target), variant, diagnostics};
  pass->run(lowering);
  if (diagnostics.error_count() > errors) return;
  kernel.stage = pass->leaves;
  verify(lowering);
}

Function lower(const Function& checked, const Target& target, Variant variant, Diagnostics& diagnostics,
               std::vector<PassResult>* results) {
  require_stage("lower", Stage::Checked, checked);
  Function source = checked;
  Allowance allowance;
  while (true) {
    Function kernel = source;
    Diagnostics attempt;
    if (results != nullptr) results->clear();
    const Lowering lowering{kernel, target, backend_for(target), variant, attempt, allowance};
    if (!run_passes(lowering, results) && !lowering.is_short_of_memory()) {
      // A ring of one slot would hide nothing.
      allowance.deepest_ring = allowance.deepest_ring > 2 ? allowance.deepest_ring - 1 : 0;
      continue;
    }
    if (attempt.error_count() == 0) {
      if (lowering.backend.ask_for_less(lowering, source, allowance)) continue;
      verify(lowering);
      check_residence(lowering);
    }
    for (const Diagnostic& diagnostic : attempt.all()) diagnostics.report(diagnostic);
    return kernel;
  }
}

}  // namespace safecuda::codegen
