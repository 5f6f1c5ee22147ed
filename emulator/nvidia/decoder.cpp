#include "emulator/nvidia/decoder.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/error.h"
#include "ir/nvidia/machine.h"

namespace safecuda::emulator::nvidia {
namespace {

using ir::Op;
using ir::OpId;
using ir::OpKind;
using Kind = ir::Instruction;
using Mode = ir::MemoryAccess::Mode;

constexpr size_t kMaxDescribedStorages = 1023;

bool is_among(Kind kind, std::initializer_list<Kind> kinds) { return std::ranges::count(kinds, kind) != 0; }

bool passes_tokens(const Op& op) {
  return op.kind == OpKind::Machine &&
         is_among(op.info<ir::MachineInfo>().instruction, {Kind::WgmmaFence, Kind::Wgmma, Kind::WgmmaWait});
}

bool is_synchronous(Kind kind) {
  using enum ir::Instruction;
  return is_among(kind, {Pack, Unpack, LoadWide, StoreWide, AtomicWide, LoadMatrix, StoreMatrix, MmaSync,
                         Elect, Misalignment, KeepOrder});
}

}  // namespace

// Takes one instruction's operands from the front.
struct Decoder::Operands {
  const ir::Function& kernel;
  MachineCode& code;
  Assembler& assembler;
  const Op& op;
  ir::Operands rest = op.operands;
  OpId storage{};  // Of the last address.

  OpId take() { return std::exchange(rest, rest.subspan(1)).front(); }
  std::vector<Register> registers(size_t count) {
    std::vector<Register> taken(count);
    for (Register& place : taken) place = assembler.of(take());
    return taken;
  }

  // An address is an element of the whole storage, seen as an array of bytes.
  uint32_t address(AccessKind kind, int size = kChunkBytes) {
    storage = take();
    Register offset = assembler.of(take());
    if (kernel[storage].kind == OpKind::Part) {
      const ir::PartParts part = part_parts(kernel[storage]);
      storage = part.storage;
      const Register start = assembler.of(part.offset);
      const Register within = std::exchange(offset, assembler.new_registers());
      assembler.emit({.opcode = Opcode::AddScaled, .result = offset, .a = start, .b = within, .c = kOne});
    }
    const auto& info = kernel[storage].info<ir::StorageInfo>();
    code.byte_arrays.push_back({"bytes of " + info.name, ir::Type::U8, 1});
    Site site{.op = &op, .array = &code.byte_arrays.back(), .kind = kind, .size = size};
    site.dimensions = {{offset, assembler.holding(info.bytes), kOne}};
    assembler.set_storage(site, storage);
    return append(assembler.bytecode().sites, std::move(site));
  }
  uint32_t barrier() { return address(AccessKind::Write, kMbarrierBytes); }

  uint32_t access(Mode mode, int elements) {
    const ir::AccessParts parts = access_parts(kernel, rest);
    Site site = assembler.site_of(op, {mode, parts.storage, parts.array, parts.guard, parts.coordinates});
    site.size *= elements;
    rest = parts.values;
    return append(assembler.bytecode().sites, std::move(site));
  }
  // The rest are its coordinates, if it has any.
  uint32_t array(OpId id, Mode mode) {
    const ir::MemoryAccess whole{mode, storage_under(kernel, id), id, {}, std::exchange(rest, {})};
    return append(assembler.bytecode().sites, assembler.site_of(op, whole));
  }
};

Decoder::Decoder(const ir::Function& kernel) : kernel_(kernel), may_hold_token_(kernel.ops.size()) {
  for (bool grew = true; std::exchange(grew, false);) {
    ir::walk(kernel, kernel.body, [&](OpId id) {
      const Op& op = kernel[id];
      const auto [holder, source] =
          op.kind == OpKind::Set ? set_parts(op) : ir::SetParts{id, op.operands.empty() ? id : op.operand()};
      const bool gets_token = is_of(op.kind, ir::OpClass::Variable)
                                  ? may_hold_token_[source.index]
                                  : op.kind == OpKind::Result && passes_tokens(kernel[source]);
      if (!gets_token || may_hold_token_[holder.index]) return;
      may_hold_token_[holder.index] = true;
      grew = true;
    });
  }
}

void Decoder::before(Assembler& assembler, const Op& any) {
  if (is_of(any.kind, ir::OpClass::Variable) || passes_tokens(any)) return;
  for (const OpId value : any.operands) {
    if (!may_hold_token_[value.index]) continue;
    const auto type = static_cast<uint32_t>(kernel_[value].type);
    assembler.emit({.opcode = Opcode::Settle, .a = assembler.of(value), .index = type, .op = &any});
  }
}

uint32_t Decoder::number_described(OpId storage, uint32_t site) {
  const auto [known, is_new] = described_.try_emplace(storage, described_.size() + 1);
  if (is_new) code_.described.push_back(site);
  if (described_.size() <= kMaxDescribedStorages) return known->second;
  throw LaunchError(fmt::format("the CPU device can run wgmmas on at most {} arrays", kMaxDescribedStorages));
}

MachineOp Decoder::decode(Assembler& assembler, const Op& op) {
  using enum ir::Instruction;
  const auto& info = op.info<ir::MachineInfo>();
  const Kind kind = info.instruction;
  Operands operands{kernel_, code_, assembler, op};
  MachineOp machine;
  if (kind == LoadWide || kind == StoreWide) {
    machine.access = operands.access(kind == LoadWide ? Mode::Read : Mode::Write, info.count);
  } else if (kind == AtomicWide) {
    machine.access = operands.access(Mode::Atomic, info.count);
  } else if (kind == LoadMatrix || kind == StoreMatrix || kind == Descriptor) {
    machine.address = operands.address(kind == StoreMatrix ? AccessKind::Write : AccessKind::Read);
    if (kind == Descriptor) machine.storage = number_described(operands.storage, machine.address);
  } else if (kind == Misalignment) {
    machine.access = operands.array(operands.take(), Mode::Read);
  } else if (kind == CopyAsync) {
    machine.address = operands.address(AccessKind::Write, info.count);
    machine.number = assembler.of(operands.take());
    machine.access = operands.access(Mode::Read, 1);
  } else if (kind == TensorLoad || kind == TensorStore) {
    const bool loads = kind == TensorLoad;
    machine.address = operands.address(loads ? AccessKind::Write : AccessKind::Read);
    if (loads) machine.barrier = operands.barrier();
    const ir::TensorMap& map = kernel_.plan.tensor_maps.at(info.map);
    machine.access = operands.array(map.array, loads ? Mode::Read : map.adds ? Mode::Atomic : Mode::Write);
  } else if (kind == MmaSync) {
    machine.a = operands.registers(4);
    machine.b = operands.registers(2);
  } else if (kind == Wgmma) {
    machine.a = operands.registers(op.operands.size() - info.count / 2 - 2);
    machine.b = operands.registers(1);
    machine.ignores_sums = ir::constant_integer(kernel_, operands.rest.front()) == 0;
  } else if (is_among(kind, {CopyArrive, BarrierInit, BarrierExpect, BarrierArrive, BarrierArriveIn,
                             BarrierWait})) {
    machine.barrier = operands.barrier();
  }
  if (is_among(kind, {Wgmma, BarrierArriveIn, BarrierWait, NamedArrive, NamedSync}))
    machine.number = assembler.of(operands.take());
  for (const OpId value : operands.rest) machine.types.push_back(kernel_[value].type);
  machine.values = operands.registers(operands.rest.size());
  return machine;
}

void Decoder::add(Assembler& assembler, OpId machine) {
  const Op& op = kernel_[machine];
  const auto& info = op.info<ir::MachineInfo>();
  Bytecode& bytecode = assembler.bytecode();
  // A wgmma's accesses have the site of a Descriptor.
  bytecode.names[&op] =
      fmt::format("`{}`", ir::name_of(info.instruction == Kind::Descriptor ? Kind::Wgmma : info.instruction));
  if (info.instruction == Kind::ClusterSync)
    return assembler.add_blocks_barrier(op, kernel_.plan.cluster_size, bytecode.name_of(op));
  const uint32_t index = append(code_.ops, decode(assembler, op));
  code_.ops[index].results = assembler.define(machine, ir::result_types(kernel_, op).size());
  assembler.emit({.opcode = Opcode::Machine, .index = index, .op = &op});
  if (is_synchronous(info.instruction)) return;
  bytecode.sync.has_signals = bytecode.sync.has_narrow_barriers = true;
  if (info.instruction == Kind::CopyAsync)
    code_.async_cell_bytes = std::min<unsigned>(code_.async_cell_bytes, info.count);
}

}  // namespace safecuda::emulator::nvidia
