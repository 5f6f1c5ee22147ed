#include "codegen/passes/scratch.h"

#include <algorithm>

#include "ir/shared_memory.h"

namespace safecuda::codegen {

using namespace ir;

void add_uniform_gap(Builder& builder) { builder.add(OpKind::Gap, Type::Void, {}, GapInfo{.uniform = true}); }

OpId begin_scratch(Builder& builder, std::string name, int64_t bytes) {
  add_uniform_gap(builder);
  return builder.add(OpKind::Shared, Type::Void, {},
                     StorageInfo{.name = std::move(name), .bytes = bytes, .internal = true, .brief = true});
}

void end_scratch(Builder& builder) { add_uniform_gap(builder); }

void fit_scratch(const Lowering& lowering, std::span<const ScratchWish> wishes) {
  const auto give = [&](const ScratchWish& wish, int64_t bytes) {
    lowering.kernel[wish.storage].info<StorageInfo>().bytes = bytes;
  };
  const auto fits = [&] {
    Diagnostics overruns;
    lay_out_lowered_shared_memory(lowering.kernel, lowering.target, overruns);
    return overruns.error_count() == 0;
  };
  for (const ScratchWish& wish : wishes) give(wish, wish.sizes.front());
  if (wishes.empty() || fits()) return;
  for (const ScratchWish& wish : wishes) give(wish, wish.sizes.back());
  if (!fits()) return;
  for (const ScratchWish& wish : wishes) {
    for (const int64_t bytes : wish.sizes) {
      give(wish, bytes);
      if (fits()) break;
    }
  }
}

}  // namespace safecuda::codegen
