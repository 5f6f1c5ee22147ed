// The operands of each operation by role, so that nothing else counts positions. ir/ops.def says what they
// mean.
#pragma once

#include "ir/op.h"

namespace safecuda::ir {

struct Function;
struct Parameter;

using Operands = std::span<const OpId>;

struct ArrayParts {
  OpId storage;
  Operands extents;
  Operands strides;
};
ArrayParts array_parts(const Op& array);

struct AccessParts {
  OpId array;
  OpId storage;
  OpId guard;
  Operands coordinates;
  Operands values;
};
AccessParts access_parts(const Function& function, Operands from_the_array);
inline AccessParts access_parts(const Function& function, const Op& access) {
  return access_parts(function, access.operands);
}
inline OpId& guard_of(Op& access) { return access.operands[1]; }
inline OpId& last_coordinate_of(const Function& function, Op& access) {
  return access.operands[1 + access_parts(function, access).coordinates.size()];
}

struct BoxParts {
  OpId array;
  OpId storage;
  OpId guard;
  Operands origin;
  Operands low;
  Operands high;
};
BoxParts box_parts(const Function& function, const Op& box);

// The storage that an Array or a Box lies in. Anything else gives itself.
OpId storage_under(const Function& function, OpId view);

struct TileAccessParts {
  OpId box;
  OpId value;        // The tile that is stored, or a LoadTile's fill. A Gather has none.
  Operands offsets;  // Of a Gather or a Scatter.
};
TileAccessParts tile_access_parts(const Function& function, const Op& access);

// What the region of a Map or a fold yields: a value for each member.
Operands yields_of(const Function& function, const Op& owner);

// Of a Check, a Require or an Admit.
struct ObligationParts {
  OpId condition;
  Operands shown;
  const Message& message;
};
ObligationParts obligation_parts(const Op& obligation);

struct ArrivalParts {
  OpId latch;
  Operands row;
  OpId seat;
  OpId count;
  OpId seats;
};
ArrivalParts arrival_parts(const Op& arrival);

// What a Launch gives for one parameter.
struct LaunchArgument {
  Operands operands;  // All of them: for a scalar, its fields.
  OpId storage{};     // The rest is for an array.
  OpId offset{};
  Operands extents{};
  Operands strides{};
};
std::vector<LaunchArgument> launch_parts(const Op& launch, std::span<const Parameter> parameters);

// Those whose operands are always the same few, in the order of their members.
struct SelectParts {
  OpId condition, then, otherwise;
};
struct SetParts {
  OpId variable, value;
};
struct InvokeParts {
  OpId member, first, size, id;
};
struct ShuffleParts {
  OpId value, lane, width;
};
struct VoteParts {
  OpId value, width;
};
struct RelayedParts {
  OpId carried, original, thread;
};
struct MmaParts {
  OpId a, b, accumulator;
};
struct CopyParts {
  OpId to, from;
  Operands offsets;
};
struct PickParts {
  OpId tile, places;
};
struct PartParts {
  OpId storage, offset;
};
SelectParts select_parts(const Op& op);
SetParts set_parts(const Op& op);
InvokeParts invoke_parts(const Op& op);
ShuffleParts shuffle_parts(const Op& op);
VoteParts vote_parts(const Op& op);
RelayedParts relayed_parts(const Op& op);
MmaParts mma_parts(const Op& op);
CopyParts copy_parts(const Op& op);
PickParts pick_parts(const Op& op);
PartParts part_parts(const Op& op);

struct UniformParts {
  OpId value, key;
  OpId variable;  // If one is being assigned.
};
UniformParts uniform_parts(const Op& op);

}  // namespace safecuda::ir
