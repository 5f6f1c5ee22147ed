#include "codegen/analysis/instructions.h"
#include "codegen/passes/passes.h"
#include "codegen/passes/rewrite.h"
#include "codegen/passes/writer.h"
#include "ir/nvidia/abi.h"

namespace safecuda::codegen {

using namespace ir;

namespace {

constexpr int kWordsPerStore = kWideAccessBytes / 4;

void write_zeros(Writer& w, OpId storage, const Group& group) {
  // The layout gives each storage whole stores.
  StorageInfo& info = w.function()[storage].info<StorageInfo>();
  const int stores = static_cast<int>((info.bytes + kWideAccessBytes - 1) / kWideAccessBytes);
  info.padding += stores * kWideAccessBytes - info.bytes;
  info.bytes = stores * kWideAccessBytes;
  info.start = Start::Overwritten;

  const OpId words = w.matrix(storage, {info.name, Type::U32, 2}, stores, kWordsPerStore);
  const auto store = [&](OpId index) {
    std::vector<OpId> operands = {words, w.boolean(true), w.convert(index, Type::I64),
                                  w.integer(Type::I64, 0)};
    operands.insert(operands.end(), kWordsPerStore, w.integer(Type::U32, 0));
    w.run(Instruction::StoreWide, std::move(operands), kWordsPerStore);
  };
  w.repeat(add_rank(w, group), w.i32(stores), group.threads, store);
}

}  // namespace

void clear_shared(Function& kernel) {
  const auto is_cleared = [&](const Op& op) {
    return op.kind == OpKind::Shared && op.info<StorageInfo>().start == Start::Zero;
  };
  if (std::ranges::none_of(kernel.ops, is_cleared)) return;
  const bool needs_fence = engines_of(kernel).async_proxy;
  rewrite_ops(kernel, [&](Builder& builder, OpId id, const Group& group) {
    if (!is_cleared(kernel[id])) return id;
    Writer w(builder);
    const OpId storage = w.add(OpKind::Shared, Type::Void, {}, kernel[id].attribute);
    write_zeros(w, storage, group);
    if (needs_fence) w.run(Instruction::FenceProxy);
    return storage;
  });
}

}  // namespace safecuda::codegen
