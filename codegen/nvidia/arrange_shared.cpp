#include <algorithm>
#include <functional>
#include <map>
#include <numeric>
#include <set>

#include "codegen/analysis/boxes.h"
#include "codegen/analysis/integers.h"
#include "codegen/nvidia/instructions.h"
#include "codegen/nvidia/swizzle.h"
#include "codegen/passes/rewrite.h"

namespace safecuda::codegen {
namespace {

// One array of a storage, for which each body that is lent a slot has an Array of its own.
struct Member {
  std::vector<OpId> arrays;
  int64_t bytes = 0;  // When it is dense.
  int alignment = 1;
  int swizzle = 0;
  bool is_wanted_dense = false;
};

struct SharedMembers {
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
  const int width = std::gcd(row_bytes, kSwizzleBytes.front());
  return width >= kSwizzleBytes.back() ? width : 0;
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
    rewrite_ops(kernel_, [&](Builder& builder, OpId id, const ThreadGroup&) {
      if (!moved_.contains(id)) return id;
      const std::vector<int64_t> strides = dense_strides(kernel_, kernel_[id]);
      const size_t rank = strides.size() - 1;
      for (size_t d = 1; d <= rank; d++) kernel_[id].operands[rank + d] = builder.i64(strides[d]);
      return id;
    });
  }

 private:
  Member* member_of(OpId id) {
    const Op& array = kernel_[id];
    const OpId shared = shared_storage_of(kernel_, id);
    return shared ? &storages_[shared].members[array.info<ArrayInfo>().offset] : nullptr;
  }

  void want(OpId box, int alignment, int swizzle) {
    Member* member = member_of(box_parts(kernel_, kernel_[box]).array);
    member->is_wanted_dense = true;
    member->swizzle = std::max(member->swizzle, swizzle);
    member->alignment = std::max({member->alignment, alignment, swizzle * kSwizzleRows});
  }

  void note(OpId id) {
    const Op& op = kernel_[id];
    if (op.kind == OpKind::Pipeline) storages_[op.operand()].pipeline = id;
    if (op.kind == OpKind::Copy) want(copy_parts(op).to, kTensorAlignment, 0);
    if (Member* member = op.kind == OpKind::Array ? member_of(id) : nullptr) {
      member->arrays.push_back(id);
      member->bytes = dense_strides(kernel_, op).front();
      member->alignment = std::max(member->alignment, kWideAccessBytes);
    }
    for (const MemoryAccess& access : accesses_of(kernel_, op)) {
      const OpId shared = shared_storage_of(kernel_, access.storage);
      if (shared && access.mode == MemoryAccess::Mode::Any) storages_[shared].is_exposed = true;
    }
    if (op.kind != OpKind::Mma) return;
    for (const OpId operand : {mma_parts(op).a, mma_parts(op).b}) {
      if (kernel_[operand].kind != OpKind::Box) continue;
      want(operand, kWideAccessBytes,
           swizzle_for(kernel_, kernel_[box_parts(kernel_, kernel_[operand]).array]));
    }
  }

  // Gives the members new places, the most aligned first, and gives the bytes that they take.
  int64_t repack(SharedMembers& storage) {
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

  void arrange(OpId shared, SharedMembers& storage) {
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
  std::map<OpId, SharedMembers> storages_;
  std::set<OpId> moved_;
};

}  // namespace

void arrange_shared(const Lowering& lowering) { Arranger(lowering.kernel).arrange(); }

}  // namespace safecuda::codegen
