// The assembler's part for storage, and for the accesses that ir/effects.h lists.
#include <algorithm>
#include <limits>

#include "base/error.h"
#include "emulator/assembler/assembler.h"
#include "emulator/values/scalars.h"

namespace safecuda::emulator {

using ir::Op;
using ir::OpId;
using ir::OpKind;

void Assembler::add_shared(OpId id) {
  for (const auto& [number, stride] : repetitions_) {
    const Register before = of(id);
    emit({.opcode = Opcode::AddScaled, .result = define(id), .a = before, .b = number, .c = stride});
  }
  shared_names_[id] = emit_for(kernel_[id], Opcode::NameShared, new_registers()).result;
}

void Assembler::set_storage(Site& site, OpId id) const {
  const Op& storage = kernel_[id];
  if (storage.kind == OpKind::Part) {
    site.part = of(part_parts(storage).offset);
    return set_storage(site, part_parts(storage).storage);
  }
  site.base = of(id);
  if (storage.kind == OpKind::Buffer) {
    site.buffer = storage.info<ir::ParamRef>().parameter;
    site.storage_bytes = std::numeric_limits<int64_t>::max();
  } else if (storage.kind == OpKind::Slot) {
    const auto slot = slots_.find(storage.operand());
    if (slot == slots_.end()) throw InternalError("a slot is used outside the body that it is lent to");
    site.space = Space::Shared;
    std::tie(site.base, site.slot_use) = slot->second;
    site.shared_name = site.base + 1;
    site.storage_bytes = kernel_[storage.operand()].info<ir::PipelineInfo>().slot_bytes;
  } else {
    const auto& info = storage.info<ir::StorageInfo>();
    site.storage_bytes = info.bytes;
    site.buffer = static_cast<int>(kernel_.plan.parameters.size());
    site.start = info.start;
    site.table = info.table;
    if (storage.kind == OpKind::Local) site.space = Space::Local;
    if (storage.kind != OpKind::Shared) return;
    site.space = Space::Shared;
    site.shared_name = shared_names_.at(id);
  }
}

// If the access has no coordinates, the caller gives their registers.
Site Assembler::site_of(const Op& op, const ir::MemoryAccess& access) const {
  const ir::ArrayParts parts = ir::array_parts(kernel_[access.array]);
  Site site{.op = &op, .array = &kernel_[access.array].info<ir::ArrayInfo>()};
  site.kind = access.may_write() ? AccessKind::Write : AccessKind::Read;
  site.size = ir::size_of(site.array->element);
  site.guard = access.guard ? of(access.guard) : kOne;
  set_storage(site, parts.storage);
  for (size_t d = 0; d < parts.extents.size(); d++) {
    const Register coordinate = access.coordinates.empty() ? kZero : of(access.coordinates[d]);
    site.dimensions.push_back({coordinate, of(parts.extents[d]), of(parts.strides[d])});
  }
  if (const auto* info = std::get_if<ir::AccessInfo>(&op.attribute)) site.watched = !info->unsafe;
  if (const auto* copy = std::get_if<ir::CopyInfo>(&op.attribute))
    site.watched = access.may_write() || !copy->unsafe;
  if (access.mode != ir::MemoryAccess::Mode::Atomic) return site;
  const ir::AtomicKind atomic = atomic_kind_of(op);
  const ir::Type type = site.array->element;
  site.kind = atomic == ir::AtomicKind::Load ? AccessKind::AtomicRead : AccessKind::AtomicWrite;
  const bool flushes = atomic == ir::AtomicKind::Add && type == ir::Type::F32 && site.space == Space::Global;
  site.combine = flushes ? add_flushing : arithmetic_of(atomic, type);
  return site;
}

void Assembler::add_access(OpId id, const Op& op) {
  Site site = site_of(op, accesses_of(kernel_, op).front());
  std::ranges::transform(access_parts(kernel_, op).values, site.values.begin(),
                         [&](OpId value) { return of(value); });
  emit_for(op, Opcode::Access, define(id)).index = append(bytecode_.sites, std::move(site));
}

void Assembler::add_box(const Op& op, const ir::MemoryAccess& access, GroupCode& code) {
  Site site = site_of(op, access);
  for (Site::Dimension& dimension : site.dimensions) dimension.coordinate = new_registers();
  site.values[0] = new_registers();
  const Op& box = kernel_[access.box];
  const ir::Shape& shape = access.offsets.empty() ? box.shape : kernel_[access.offsets.front()].shape;
  code.boxes.push_back({box_parts(kernel_, box), shape, access.offsets, append(bytecode_.sites, site)});
  for (const OpId operand : box.operands) {
    if (operand != access.array) code.uniform.push_back(of(operand));
  }
}

}  // namespace safecuda::emulator
