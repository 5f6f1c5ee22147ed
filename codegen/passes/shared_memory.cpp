// The last steps for shared memory: where each storage lies, and the zeros that it starts with.
#include "ir/memory/shared_memory.h"

#include <algorithm>
#include <unordered_set>
#include <utility>

#include "codegen/passes/passes.h"
#include "codegen/passes/rewrite.h"
#include "codegen/passes/shorthand.h"

namespace safecuda::codegen {
namespace {

constexpr int kWordsPerStore = kWideAccessBytes / size_of(Type::U32);

void write_zeros(const Backend& backend, Builder& b, OpId storage, const ThreadGroup& group) {
  auto& info = b[storage].info<StorageInfo>();
  const int64_t bytes = info.room();
  info.padding += bytes - std::exchange(info.bytes, bytes);
  info.start = Start::Overwritten;

  const auto stores = static_cast<int>(bytes / kWideAccessBytes);
  const OpId words = add_matrix(b, storage, {info.name, Type::U32, 2}, stores, kWordsPerStore);
  const OpId rank = add_rank(b, group);
  add_rolled_loop(b, rank, b.i32(stores), group.threads, [&](OpId index) {
    const Access first = add_plain_access(b, words, {index, b.i32(0)});
    backend.store(b, first, Registers(kWordsPerStore, b.zero(Type::U32)), {});
  });
}

}  // namespace

void place_shared_memory(const Lowering& lowering) {
  Function& kernel = lowering.kernel;
  const Orderings ordering = lay_out_lowered_shared_memory(kernel, lowering.target, lowering.diagnostics);
  const std::set<OpId> fenced = lowering.backend.fenced_storages(kernel);
  rewrite_ops(kernel, [&](Builder& b, OpId id, const ThreadGroup& group) {
    if (ordering.contains(id)) {
      if (std::ranges::any_of(ordering.at(id), [&](OpId storage) { return fenced.contains(storage); }))
        lowering.backend.add_shared_fence(b);
      if (kernel[id].kind == OpKind::Gap) add_barrier(b, group);
    }
    return kernel[id].kind == OpKind::Gap ? OpId{} : id;
  });
}

void clear_shared(const Lowering& lowering) {
  Function& kernel = lowering.kernel;
  const auto is_cleared = [&](const Op& op) {
    return op.kind == OpKind::Shared && op.info<StorageInfo>().start == Start::Zero;
  };
  if (std::ranges::none_of(kernel.ops, is_cleared)) return;
  const bool needs_fence = !lowering.backend.fenced_storages(kernel).empty();
  rewrite_ops(kernel, [&](Builder& b, OpId id, const ThreadGroup& group) {
    if (!is_cleared(kernel[id])) return id;
    const OpId storage = b.add(OpKind::Shared, Type::Void, {}, kernel[id].attribute);
    write_zeros(lowering.backend, b, storage, group);
    if (needs_fence) lowering.backend.add_shared_fence(b);
    return storage;
  });
}

}  // namespace safecuda::codegen
