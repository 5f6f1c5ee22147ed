// The part of the assembler that knows the instructions of ir/nvidia/machine.def.
#include <fmt/format.h>

#include <algorithm>

#include "base/error.h"
#include "emulator/core/assembler.h"
#include "emulator/races/async_shadow.h"
#include "ir/nvidia/machine.h"

namespace safecuda::emulator {
namespace {

using ir::Op;
using ir::OpId;
using ir::OpKind;
using Kind = ir::Instruction;

constexpr size_t kMaxDescribedStorages = 1023;

bool is_among(Kind kind, std::initializer_list<Kind> kinds) { return std::ranges::count(kinds, kind) != 0; }

bool passes_tokens(const Op& op) {
  return op.kind == OpKind::Machine &&
         is_among(op.info<ir::MachineInfo>().instruction, {Kind::WgmmaFence, Kind::Wgmma, Kind::WgmmaWait});
}

bool is_synchronous(Kind kind) {
  using enum ir::Instruction;
  return is_among(kind, {Pack, Unpack, LoadWide, StoreWide, LoadMatrix, StoreMatrix, MmaSync, ClusterSync,
                         Elect, Misalignment});
}

}  // namespace

void Assembler::find_tokens() {
  may_hold_token_.resize(kernel_.ops.size());
  for (bool grew = true; std::exchange(grew, false);) {
    ir::walk(kernel_, kernel_.body, [&](OpId id) {
      const Op& op = kernel_[id];
      const bool copies = op.kind == OpKind::Var || op.kind == OpKind::Get || op.kind == OpKind::Set;
      const bool gets_token = copies ? may_hold_token_[op.operands.back().index]
                                     : op.kind == OpKind::Result && passes_tokens(kernel_[op.operands[0]]);
      const OpId holder = op.kind == OpKind::Set ? op.operands[0] : id;
      if (!gets_token || may_hold_token_[holder.index]) return;
      may_hold_token_[holder.index] = true;
      grew = true;
    });
  }
}

void Assembler::settle_operands(const Op& op) {
  if (op.kind == OpKind::Var || op.kind == OpKind::Get || op.kind == OpKind::Set || passes_tokens(op)) return;
  for (const OpId value : op.operands) {
    if (!may_hold_token_[value.index]) continue;
    emit({.opcode = Opcode::Settle,
          .a = of(value),
          .index = static_cast<uint32_t>(kernel_[value].type),
          .op = &op});
  }
}

uint32_t Assembler::add_site(Site site) {
  program_.sites.push_back(std::move(site));
  return static_cast<uint32_t>(program_.sites.size() - 1);
}

// An address is an element of the whole storage, seen as an array of bytes.
uint32_t Assembler::add_address(const Op& op, size_t first, Touch touch, int size) {
  OpId storage = op.operands[first];
  Register offset = operand(op, first + 1);
  if (kernel_[storage].kind == OpKind::Part) {
    const Register part = operand(kernel_[storage], 1);
    storage = kernel_[storage].operands[0];
    const Register within = std::exchange(offset, new_register());
    emit({.opcode = Opcode::AddScaled, .result = offset, .a = part, .b = within, .c = kOne});
  }
  const auto& info = kernel_[storage].info<ir::StorageInfo>();
  program_.byte_arrays.push_back(
      std::make_unique<ir::ArrayInfo>(fmt::format("bytes of {}", info.name), ir::Type::U8, 1));
  Site site{.op = &op, .array = program_.byte_arrays.back().get(), .touch = touch, .size = size};
  site.dimensions = {{offset, constants_.at(info.bytes), kOne}};
  set_storage(site, storage);
  return add_site(std::move(site));
}

uint32_t Assembler::add_elements(const Op& op, OpId array, std::span<const OpId> coordinates, Touch touch,
                                 int count) {
  std::vector<Register> places;
  for (const OpId coordinate : coordinates) places.push_back(of(coordinate));
  Site site = site_of(op, array, touch, places);
  site.size *= count;
  if (const auto access = ir::machine_access(kernel_, op)) site.guard = of(access->guard);
  return add_site(std::move(site));
}

uint32_t Assembler::number_described(uint32_t site) {
  std::vector<uint32_t>& described = program_.described;
  const Site& wanted = program_.sites[site];
  const auto same = std::ranges::find_if(described, [&](uint32_t known) {
    const Site& other = program_.sites[known];
    return other.base == wanted.base && other.shared_name == wanted.shared_name &&
           other.array->name == wanted.array->name && other.storage_bytes == wanted.storage_bytes;
  });
  if (same != described.end()) return static_cast<uint32_t>(same - described.begin() + 1);
  if (described.size() == kMaxDescribedStorages) {
    throw LaunchError(
        fmt::format("the CPU device can run wgmmas on at most {} arrays", kMaxDescribedStorages));
  }
  described.push_back(site);
  return static_cast<uint32_t>(described.size());
}

void Assembler::add_machine_sites(const Op& op, MachineOp& machine) {
  using enum ir::Instruction;
  const auto& info = op.info<ir::MachineInfo>();
  const Kind kind = info.instruction;
  const Touch in_array = kind == StoreWide || kind == TensorStore ? Touch::Write : Touch::Read;
  if (const auto access = ir::machine_access(kernel_, op)) {
    machine.access =
        add_elements(op, access->array, access->coordinates, in_array, kind == CopyAsync ? 1 : info.count);
  } else if (kind == Misalignment) {
    machine.access =
        add_elements(op, op.operands[0], ir::array_parts(kernel_[op.operands[0]]).extents, in_array, 1);
  } else if (kind == TensorLoad || kind == TensorStore) {
    const ir::TensorMap& map = kernel_.plan.tensor_maps.at(info.map);
    machine.access = add_elements(op, map.array, std::span(op.operands).last(map.box.size()), in_array, 1);
  }
  if (is_among(kind, {LoadMatrix, TensorStore, Descriptor})) {
    machine.address = add_address(op, 0, Touch::Read, kChunkBytes);
  } else if (is_among(kind, {StoreMatrix, TensorLoad, CopyAsync})) {
    machine.address = add_address(op, 0, Touch::Write, kind == CopyAsync ? info.count : kChunkBytes);
  }
  if (is_among(kind, {CopyArrive, BarrierInit, BarrierExpect, BarrierArrive, BarrierArriveIn, BarrierWait,
                      TensorLoad})) {
    machine.barrier = add_address(op, kind == TensorLoad ? 2 : 0, Touch::Write, kBarrierBytes);
  }
  if (kind == Descriptor) machine.storage = number_described(machine.address);
}

void Assembler::add_machine(OpId id, const Op& op) {
  const auto& info = op.info<ir::MachineInfo>();
  MachineOp machine;
  for (const OpId value : op.operands) {
    machine.operands.push_back(of(value));
    machine.types.push_back(kernel_[value].type);
  }
  if (info.instruction == Kind::Wgmma) {
    const OpId adds = op.operands[op.operands.size() - info.count / 2 - 1];
    machine.ignores_sums = ir::constant_of(kernel_, adds) == ir::Scalar{ir::Type::Bool, 0};
  }
  add_machine_sites(op, machine);
  machine.results = registers_[id.index] = new_registers(ir::result_types(kernel_, op).size());
  emit({.opcode = Opcode::Machine, .index = static_cast<uint32_t>(program_.machine_ops.size()), .op = &op});
  program_.machine_ops.push_back(std::move(machine));

  if (is_synchronous(info.instruction)) return;
  program_.has_signals = true;
  program_.has_narrow_barriers = true;
  if (info.instruction == Kind::CopyAsync)
    program_.async_cell_bytes = std::min(program_.async_cell_bytes, info.count);
}

}  // namespace safecuda::emulator
