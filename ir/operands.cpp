#include "ir/operands.h"

#include "base/error.h"
#include "ir/function.h"

namespace safecuda::ir {
namespace {

template <typename Parts, size_t... kIndices>
Parts by_position(const Op& op, OpKind kind, std::index_sequence<kIndices...> /*indices*/) {
  if (op.kind != kind)
    throw InternalError(std::string(traits_of(op.kind).name) + " is taken for another operation");
  return {op.operands[kIndices]...};
}

template <typename Parts>
Parts by_position(const Op& op, OpKind kind) {
  return by_position<Parts>(op, kind, std::make_index_sequence<sizeof(Parts) / sizeof(OpId)>());
}

}  // namespace

ArrayParts array_parts(const Op& array) {
  const Operands operands = array.operands;
  const size_t rank = array.info<ArrayInfo>().rank;
  return {operands[0], operands.subspan(1, rank), operands.subspan(1 + rank)};
}

AccessParts access_parts(const Function& function, Operands from_the_array) {
  const OpId array = from_the_array[0];
  const size_t rank = function[array].info<ArrayInfo>().rank;
  return {array, function[array].operands[0], from_the_array[1], from_the_array.subspan(2, rank),
          from_the_array.subspan(2 + rank)};
}

BoxParts box_parts(const Function& function, const Op& box) {
  const Op& array = function[box.operands[0]];
  const size_t rank = array.info<ArrayInfo>().rank;
  const auto list = [&](size_t i) { return Operands(box.operands).subspan(2 + i * rank, rank); };
  return {box.operands[0], array.operands[0], box.operands[1], list(0), list(1), list(2)};
}

OpId storage_under(const Function& function, OpId view) {
  while (is_of(function[view].kind, OpClass::View)) view = function[view].operands[0];
  return view;
}

TileAccessParts tile_access_parts(const Function& function, const Op& access) {
  const OpId box = access.operands[0];
  const size_t offsets = is_of(access.kind, OpClass::IndexedAccess) ? function[box].shape.size() : 0;
  return {box, access.operands.size() > 1 + offsets ? access.operands[1] : OpId{},
          Operands(access.operands).last(offsets)};
}

Operands yields_of(const Function& function, const Op& owner) {
  return function[owner.body().back()].operands;
}

ObligationParts obligation_parts(const Op& obligation) {
  const auto* check = std::get_if<CheckInfo>(&obligation.attribute);
  return {obligation.operands[0], Operands(obligation.operands).subspan(1),
          check != nullptr ? check->message : obligation.info<RequireInfo>().message};
}

ArrivalParts arrival_parts(const Op& arrival) {
  const Operands last = Operands(arrival.operands).last(3);
  return {arrival.operands[0], {arrival.operands.data() + 1, last.data()}, last[0], last[1], last[2]};
}

std::vector<LaunchArgument> launch_parts(const Op& launch, std::span<const Parameter> parameters) {
  std::vector<LaunchArgument> arguments;
  Operands rest = launch.operands;
  for (const Parameter& parameter : parameters) {
    const size_t rank = parameter.extents.size();
    const size_t count = parameter.is_array() ? 2 + 2 * rank : parameter.fields.size();
    if (count > rest.size()) throw InternalError("a launch has too few operands for its kernel");
    const Operands own = rest.first(count);
    arguments.push_back(parameter.is_array()
                            ? LaunchArgument{own, own[0], own[1], own.subspan(2, rank), own.last(rank)}
                            : LaunchArgument{own});
    rest = rest.subspan(count);
  }
  return arguments;
}

SelectParts select_parts(const Op& op) { return by_position<SelectParts>(op, OpKind::Select); }
SetParts set_parts(const Op& op) { return by_position<SetParts>(op, OpKind::Set); }
InvokeParts invoke_parts(const Op& op) { return by_position<InvokeParts>(op, OpKind::Invoke); }
ShuffleParts shuffle_parts(const Op& op) { return by_position<ShuffleParts>(op, OpKind::Shuffle); }
VoteParts vote_parts(const Op& op) { return by_position<VoteParts>(op, OpKind::Vote); }
RelayedParts relayed_parts(const Op& op) { return by_position<RelayedParts>(op, OpKind::Relayed); }
MmaParts mma_parts(const Op& op) { return by_position<MmaParts>(op, OpKind::Mma); }
CopyParts copy_parts(const Op& op) {
  return {op.operands.at(0), op.operands.at(1), Operands(op.operands).subspan(2)};
}
PickParts pick_parts(const Op& op) { return by_position<PickParts>(op, OpKind::Pick); }
PartParts part_parts(const Op& op) { return by_position<PartParts>(op, OpKind::Part); }

UniformParts uniform_parts(const Op& op) {
  return {op.operands[0], op.operands[1], op.operands.size() > 2 ? op.operands[2] : OpId{}};
}

}  // namespace safecuda::ir
