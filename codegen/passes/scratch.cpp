#include "codegen/passes/scratch.h"

#include "ir/memory/shared_memory.h"

namespace safecuda::codegen {

void add_uniform_gap(Builder& builder) { builder.add(OpKind::Gap, Type::Void, {}, GapInfo{.uniform = true}); }

OpId begin_scratch(Builder& builder, std::string name, int64_t bytes) {
  add_uniform_gap(builder);
  return builder.add(OpKind::Shared, Type::Void, {},
                     StorageInfo{.name = std::move(name), .bytes = bytes, .internal = true, .brief = true});
}

void end_scratch(Builder& builder) { add_uniform_gap(builder); }

void fit_scratch(const Lowering& lowering, std::span<const ScratchRequest> requests) {
  const auto give = [&](const ScratchRequest& request, int64_t bytes) {
    lowering.kernel[request.storage].info<StorageInfo>().bytes = bytes;
  };
  const auto fits = [&] {
    Diagnostics overruns;
    lay_out_lowered_shared_memory(lowering.kernel, lowering.target, overruns);
    return overruns.error_count() == 0;
  };
  for (const ScratchRequest& request : requests) give(request, request.sizes.front());
  if (requests.empty() || fits()) return;
  for (const ScratchRequest& request : requests) give(request, request.sizes.back());
  if (!fits()) return;
  for (const ScratchRequest& request : requests) {
    for (const int64_t bytes : request.sizes) {
      give(request, bytes);
      if (fits()) break;
    }
  }
}

}  // namespace safecuda::codegen
