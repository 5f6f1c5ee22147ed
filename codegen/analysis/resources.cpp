#include "codegen/analysis/resources.h"

#include <fmt/format.h>

#include <algorithm>

#include "codegen/mma/numbers.h"
#include "codegen/nvidia/barrier_plan.h"
#include "ir/nvidia/abi.h"

namespace safecuda::codegen {

using namespace ir;

namespace {

constexpr int64_t kHiddenParameterBytes = 64;

}  // namespace

int64_t parameter_bytes(const Plan& plan) {
  int64_t bytes = 0;
  const auto add = [&](Type type) { bytes = round_up(bytes, size_of(type)) + size_of(type); };
  for (const Parameter& parameter : plan.parameters) {
    if (parameter.is_array()) {
      add(Type::U64);
    } else {
      for (const Field& field : parameter.fields) add(field.type);
    }
  }
  bytes += kHiddenParameterBytes;
  // One more map's worth covers their alignment.
  return plan.tensor_maps.empty() ? bytes : bytes + (std::ssize(plan.tensor_maps) + 1) * kTensorMapBytes;
}

void check_launch(const Function& kernel, const Target& target, Diagnostics& diagnostics) {
  if (!kernel.plan.cooperative) return;
  const int blocks = kernel.plan.min_blocks;
  const int each = std::min({target.blocks_per_multiprocessor, target.blocks_by_threads(kernel.plan.threads),
                             target.blocks_by_shared_bytes(plan_barriers(kernel).shared_bytes)});
  if (blocks <= each * target.multiprocessors) return;
  diagnostics.report({.code = Code::Resource,
                      .span = kernel.span,
                      .message = fmt::format(
                          "the grid barrier of `{}` needs {} blocks to be resident together, and no {} GPU "
                          "holds more than {}",
                          kernel.name, blocks, target.name, each * target.multiprocessors),
                      .remarks = {"ask for fewer blocks, and loop with a stride of the grid's size"}});
}

}  // namespace safecuda::codegen
