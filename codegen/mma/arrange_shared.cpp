#include <algorithm>
#include <functional>
#include <map>
#include <numeric>
#include <set>

#include "codegen/mma/numbers.h"
#include "codegen/mma/swizzle.h"
#include "codegen/passes/passes.h"
#include "codegen/passes/rewrite.h"

namespace safecuda::codegen {

using namespace ir;

namespace {

constexpr int kWidestSwizzle = 128;
constexpr int kNarrowestSwizzle = 32;

// One array of a storage, for which each body that is lent a slot has an Array of its own.
struct Member {
  std::vector<OpId> arrays;
  int64_t bytes = 0;  // When it is dense.
  int alignment = 1;
  int swizzle = 0;
  bool is_wanted_dense = false;
};

struct Storage {
  std::map<int64_t, Member> members;  // By offset.
  OpId pipeline;
  bool is_exposed = false;  // Inline assembly has an address in it, and counts on the declared layout.
};

std::vector<int64_t> dense_strides(const Function& kernel, const Op& array) {
  const auto extents = array_parts(array).extents;
  std::vector<int64_t> strides(extents.size() + 1, size_of(array.info<ArrayInfo>().element));
  for (size_t d = extents.size(); d > 0; d--)
    strides[d - 1] = strides[d] * known_integer(kernel, extents[d - 1]);
  return strides;  // The whole array's bytes come first.
}

bool is_dense(const Function& kernel, const Op& array) {
  const std::vector<int64_t> dense = dense_strides(kernel, array);
  return std::ranges::equal(std::span(dense).subspan(1), array_parts(array).strides, {}, {},
                            [&](OpId stride) { return int64_t{known_integer(kernel, stride)}; });
}

// The widest that cuts the array into whole panels, or 0.
int swizzle_for(const Function& kernel, const Op& array) {
  const auto extents = array_parts(array).extents.last(2);
  if (known_integer(kernel, extents[0]) % kSwizzleRows != 0) return 0;
  const int row_bytes = known_integer(kernel, extents[1]) * size_of(array.info<ArrayInfo>().element);
  const int width = std::gcd(row_bytes, kWidestSwizzle);
  return width >= kNarrowestSwizzle ? width : 0;
}

class Arranger {
 public:
  explicit Arranger(Function& kernel) : kernel_(kernel) {}

  void arrange() {
    walk(kernel_, kernel_.body, [&](OpId id) { note(id); });
    for (auto& [shared, storage] : storages_) {
      const auto wants = [](const auto& member) { return member.second.is_wanted_dense; };
      if (!storage.is_exposed && std::ranges::any_of(storage.members, wants)) arrange(shared, storage);
    }
    rewrite_ops(kernel_, [&](Builder& builder, OpId id, const Group&) {
      if (!moved_.contains(id)) return id;
      const std::vector<int64_t> strides = dense_strides(kernel_, kernel_[id]);
      const size_t rank = strides.size() - 1;
      for (size_t d = 1; d <= rank; d++)
        kernel_[id].operands[rank + d] = builder.integer(Type::I64, strides[d]);
      return id;
    });
  }

 private:
  Member* member_of(OpId id) {
    const Op& array = kernel_[id];
    const OpId shared = shared_storage_of(kernel_, array);
    return shared ? &storages_[shared].members[array.info<ArrayInfo>().offset] : nullptr;
  }

  void want(OpId box, int alignment, int swizzle) {
    Member* member = member_of(kernel_[box].operands[0]);
    member->is_wanted_dense = true;
    member->swizzle = std::max(member->swizzle, swizzle);
    member->alignment = std::max({member->alignment, alignment, swizzle * kSwizzleRows});
  }

  void note(OpId id) {
    const Op& op = kernel_[id];
    if (op.kind == OpKind::Pipeline) storages_[op.operands[0]].pipeline = id;
    if (op.kind == OpKind::Copy) want(op.operands[0], kTensorAlignment, 0);
    if (Member* member = op.kind == OpKind::Array ? member_of(id) : nullptr) {
      member->arrays.push_back(id);
      member->bytes = dense_strides(kernel_, op).front();
      member->alignment = std::max(member->alignment, kChunkBytes);
    }
    if (op.kind == OpKind::Address) {
      if (const OpId shared = shared_storage_of(kernel_, kernel_[op.operands[0]]))
        storages_[shared].is_exposed = true;
    }
    if (op.kind != OpKind::Mma) return;
    for (const OpId operand : std::span(op.operands).first(2)) {
      if (kernel_[operand].kind != OpKind::Box) continue;
      want(operand, kChunkBytes, swizzle_for(kernel_, kernel_[kernel_[operand].operands[0]]));
    }
  }

  // Gives the members new places, the most aligned first, and gives the bytes that they take.
  int64_t repack(Storage& storage) {
    std::vector<Member*> order;
    for (auto& [offset, member] : storage.members) order.push_back(&member);
    std::ranges::stable_sort(order, std::greater{}, &Member::alignment);
    int64_t end = 0;
    for (const Member* member : order) {
      end = round_up(end, member->alignment);
      for (const OpId array : member->arrays) {
        kernel_[array].info<ArrayInfo>().offset = end;
        moved_.insert(array);
      }
      end += member->bytes;
    }
    return end;
  }

  void arrange(OpId shared, Storage& storage) {
    auto& info = kernel_[shared].info<StorageInfo>();
    bool is_in_place = true;
    for (const auto& [offset, member] : storage.members) {
      if (!member.is_wanted_dense) continue;
      is_in_place =
          is_in_place && offset % member.alignment == 0 && is_dense(kernel_, kernel_[member.arrays[0]]);
      info.alignment = std::max(info.alignment, member.alignment);
      for (const OpId array : member.arrays) kernel_[array].info<ArrayInfo>().swizzle = member.swizzle;
    }
    int64_t bytes = is_in_place ? 0 : repack(storage);
    if (storage.pipeline) {
      auto& ring = kernel_[storage.pipeline].info<PipelineInfo>();
      ring.slot_bytes = round_up(std::max(ring.slot_bytes, bytes), info.alignment);
      bytes = ring.slot_bytes * ring.depth;
    }
    const int64_t added = std::max<int64_t>(bytes - info.bytes, 0);
    info.bytes += added;
    info.padding += added;
  }

  Function& kernel_;
  std::map<OpId, Storage> storages_;
  std::set<OpId> moved_;
};

}  // namespace

void arrange_shared(const Lowering& lowering) { Arranger(lowering.kernel).arrange(); }

}  // namespace safecuda::codegen
