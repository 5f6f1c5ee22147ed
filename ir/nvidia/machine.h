// The instructions of target/instructions.def.
#pragma once

#include <string_view>

#include "ir/build/builder.h"

namespace safecuda::ir {

enum class Instruction : uint8_t {
#define INSTRUCTION(kind, name, performer, memory) kind,
#include "target/instructions.def"
#undef INSTRUCTION
};

enum class Performer : uint8_t { Thread, Warp, Warpgroup };

std::string_view name_of(Instruction instruction);
Performer performer_of(Instruction instruction);

bool is_instruction(const Op& op, Instruction instruction);

// Whether it only computes its values, so that it may go if they are not used.
bool is_removable(Instruction instruction);

// Whether there is a Wgmma of that many columns, for operands of that type.
constexpr bool is_wgmma_width(int columns, Type element) {
  return columns > 0 && columns <= 256 && columns % (is_integer(element) && columns > 24 ? 16 : 8) == 0;
}

// The types of the values of a Split or a Machine.
std::vector<Type> result_types(const Function& function, const Op& op);

// Appends an instruction, and gives its values.
std::vector<OpId> add_instruction(Builder& builder, const MachineInfo& info, std::vector<OpId> operands = {});

}  // namespace safecuda::ir
