#include "ir/effects.h"

#include <array>

namespace safecuda::ir {
namespace {

Memory memory_of(const Op& op) {
  static constexpr std::array kOfInstructions = {
#define INSTRUCTION(kind, name, performer, memory) Memory::memory,
#include "target/instructions.def"
#undef INSTRUCTION
  };
  const Memory memory = traits_of(op.kind).memory;
  if (memory != Memory::Varies) return memory;
  return kOfInstructions.at(static_cast<size_t>(op.info<MachineInfo>().instruction));
}

MemoryAccess::Mode mode_of(Memory memory, bool is_first) {
  using enum MemoryAccess::Mode;
  switch (memory) {
    case Memory::Reads: return Read;
    case Memory::Writes: return Write;
    case Memory::Updates: return Atomic;
    case Memory::Copies: return is_first ? Write : Read;
    case Memory::None:
    case Memory::Lends:
    case Memory::Varies: break;
  }
  return Any;
}

}  // namespace

std::vector<MemoryAccess> accesses_of(const Function& function, const Op& op) {
  std::vector<MemoryAccess> accesses;
  const Memory memory = memory_of(op);
  for (size_t i = 0; i < op.operands.size() && memory != Memory::None; i++) {
    const OpId id = op.operands[i];
    if (!is_memory(function[id].kind)) continue;
    MemoryAccess access{mode_of(memory, accesses.empty()), storage_under(function, id)};
    if (function[id].kind == OpKind::Array) {
      const AccessParts parts = access_parts(function, Operands(op.operands).subspan(i));
      access.array = id;
      access.guard = parts.guard;
      access.coordinates = parts.coordinates;
    } else if (function[id].kind == OpKind::Box) {
      const BoxParts parts = box_parts(function, function[id]);
      access.array = parts.array;
      access.guard = parts.guard;
      access.box = id;
      if (is_tile_access(op.kind)) access.offsets = tile_access_parts(function, op).offsets;
      if (op.kind == OpKind::Copy && !access.may_write()) access.offsets = copy_parts(op).offsets;
    }
    accesses.push_back(access);
  }
  return accesses;
}

AtomicKind atomic_kind_of(const Op& op) {
  return op.kind == OpKind::Machine ? op.info<MachineInfo>().atomic : op.info<AccessInfo>().atomic;
}

bool is_unsafe(const Op& op) {
  const auto* access = std::get_if<AccessInfo>(&op.attribute);
  const auto* copy = std::get_if<CopyInfo>(&op.attribute);
  return (access && access->unsafe) || (copy && copy->unsafe);
}

}  // namespace safecuda::ir
