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
  int alignment = kWideAccessBytes;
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

// By Shared.
std::map<OpId, SharedMembers> find_members(const Function& kernel) {
  std::map<OpId, SharedMembers> storages;
  const auto member_of = [&](OpId array) -> Member& {
    return storages[shared_storage_of(kernel, array)].members[kernel[array].info<ArrayInfo>().offset];
  };
  walk(kernel, kernel.body, [&](OpId id) {
    const Op& op = kernel[id];
    if (op.kind == OpKind::Pipeline) storages[op.operand()].pipeline = id;
    if (op.kind == OpKind::Array && shared_storage_of(kernel, id)) {
      member_of(id).arrays.push_back(id);
      member_of(id).bytes = dense_strides(kernel, op).front();
    }
    for (const MemoryAccess& access : accesses_of(kernel, op)) {
      const OpId shared = shared_storage_of(kernel, access.storage);
      if (shared && access.mode == MemoryAccess::Mode::Any) storages[shared].is_exposed = true;
      const bool is_copied_to = op.kind == OpKind::Copy && access.may_write();
      // What a ring of the compiler's holds for a product is read in the layout of its fragments.
      const bool is_fetched_ahead = op.kind == OpKind::LoadTile &&
                                    kernel[access.storage].kind == OpKind::Slot &&
                                    kernel[shared].info<StorageInfo>().internal;
      if (!is_copied_to && !is_fetched_ahead && op.kind != OpKind::Mma) continue;
      Member& member = member_of(access.array);
      member.is_wanted_dense = true;
      if (!is_copied_to) member.swizzle = std::max(member.swizzle, swizzle_for(kernel, kernel[access.array]));
      member.alignment =
          std::max({member.alignment, is_copied_to ? kTensorAlignment : 0, member.swizzle * kSwizzleRows});
    }
  });
  return storages;
}

// Gives the members new places, the most aligned first, and gives the bytes that they take.
int64_t repack(Function& kernel, const SharedMembers& storage, std::set<OpId>& moved) {
  auto order = mapped(storage.members, [](const auto& entry) { return &entry.second; });
  std::ranges::stable_sort(order, std::greater{}, &Member::alignment);
  int64_t end = 0;
  for (const Member* member : order) {
    end = round_up(end, member->alignment);
    for (const OpId array : member->arrays) {
      kernel[array].info<ArrayInfo>().offset = end;
      moved.insert(array);
    }
    end += member->bytes;
  }
  return end;
}

void arrange_members(Function& kernel, OpId shared, const SharedMembers& storage, std::set<OpId>& moved) {
  auto& info = kernel[shared].info<StorageInfo>();
  bool is_in_place = true;
  for (const auto& [offset, member] : storage.members) {
    if (!member.is_wanted_dense) continue;
    is_in_place = is_in_place && offset % member.alignment == 0 && is_dense(kernel, kernel[member.arrays[0]]);
    info.alignment = std::max(info.alignment, member.alignment);
    for (const OpId array : member.arrays) kernel[array].info<ArrayInfo>().swizzle = member.swizzle;
  }
  int64_t bytes = is_in_place ? 0 : repack(kernel, storage, moved);
  if (storage.pipeline) {
    auto& ring = kernel[storage.pipeline].info<PipelineInfo>();
    ring.slot_bytes = round_up(std::max(ring.slot_bytes, bytes), info.alignment);
    bytes = ring.slot_bytes * ring.depth;
  }
  const int64_t added = std::max<int64_t>(bytes - info.bytes, 0);
  info.bytes += added;
  info.padding += added;
}

}  // namespace

void arrange_shared(const Lowering& lowering) {
  Function& kernel = lowering.kernel;
  const auto is_wanted_dense = [](const auto& member) { return member.second.is_wanted_dense; };
  std::set<OpId> moved;
  for (const auto& [shared, storage] : find_members(kernel)) {
    if (!storage.is_exposed && std::ranges::any_of(storage.members, is_wanted_dense))
      arrange_members(kernel, shared, storage, moved);
  }
  rewrite_ops(kernel, [&](Builder& builder, OpId id, const ThreadGroup&) {
    if (!moved.contains(id)) return id;
    const std::vector<int64_t> strides = dense_strides(kernel, kernel[id]);
    const size_t rank = strides.size() - 1;
    for (size_t d = 1; d <= rank; d++) kernel[id].operands[rank + d] = builder.i64(strides[d]);
    return id;
  });
}

}  // namespace safecuda::codegen
