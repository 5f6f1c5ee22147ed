#include "ir/nvidia/machine.h"

#include <array>

namespace safecuda::ir {

std::string_view name_of(Instruction instruction) {
  static constexpr std::array kNames = {
#define INSTRUCTION(kind, name, performer, memory) name,
#include "target/instructions.def"
#undef INSTRUCTION
  };
  return kNames.at(static_cast<size_t>(instruction));
}

Performer performer_of(Instruction instruction) {
  static constexpr std::array kPerformers = {
#define INSTRUCTION(kind, name, performer, memory) Performer::performer,
#include "target/instructions.def"
#undef INSTRUCTION
  };
  return kPerformers.at(static_cast<size_t>(instruction));
}

bool is_instruction(const Op& op, Instruction instruction) {
  return op.kind == OpKind::Machine && op.info<MachineInfo>().instruction == instruction;
}

bool is_removable(Instruction instruction) {
  using enum Instruction;
  return instruction == Pack || instruction == Unpack || instruction == LoadWide ||
         instruction == LoadMatrix || instruction == MmaSync || instruction == Descriptor;
}

std::vector<Type> result_types(const Function& function, const Op& op) {
  const auto times = [](int count, Type type) { return std::vector<Type>(count, type); };
  if (op.kind == OpKind::Split)
    return times(count_of(op.info<Layout>().registers), function[op.operand()].type);
  using enum Instruction;
  const auto& info = op.info<MachineInfo>();
  const Instruction instruction = info.instruction;
  if (instruction == Elect) return {Type::Bool};
  if (instruction == Misalignment) return {Type::I32};
  if (instruction == Pack) return {Type::U32};
  if (instruction == Descriptor) return {Type::U64};
  if (instruction == Unpack) return times(4 / size_of(info.element), info.element);
  if (instruction == LoadWide)
    return times(info.count, function[access_parts(function, op).array].info<ArrayInfo>().element);
  if (instruction == LoadMatrix) return times(info.count, Type::U32);
  if (instruction == MmaSync) return times(4, function[op.operands.back()].type);
  if (instruction == Wgmma) return times(info.count / 2, function[op.operands.back()].type);
  std::vector<Type> types;
  if (instruction == WgmmaFence || instruction == WgmmaWait) {
    for (const OpId operand : op.operands) types.push_back(function[operand].type);
  }
  return types;
}

std::vector<OpId> add_instruction(Builder& builder, const MachineInfo& info, std::vector<OpId> operands) {
  const OpId op = builder.add(OpKind::Machine, Type::Void, std::move(operands), info);
  int index = 0;
  return mapped(result_types(builder.function(), builder[op]),
                [&](Type type) { return builder.add(OpKind::Result, type, {op}, Index{index++}); });
}

}  // namespace safecuda::ir
