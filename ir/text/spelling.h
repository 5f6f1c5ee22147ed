// How the ir's text spells each enum, and names each member of a struct. The printer and the parser share it.
#pragma once

#include <array>
#include <tuple>

#include "ir/nvidia/machine.h"
#include "ir/text/printer.h"

namespace safecuda::ir::text {

// In the order of the enumerators.
constexpr auto words_of(Axis) { return std::array{"x", "y", "z"}; }
constexpr auto words_of(Unit) { return std::array{"thread", "block", "grid"}; }
constexpr auto words_of(AtomicKind) {
  return std::array{"add", "min", "max", "and", "or", "xor", "exchange", "cas", "load", "store", "take"};
}
constexpr auto words_of(MemoryOrder) { return std::array{"relaxed", "acquire", "release", "acq_rel"}; }
constexpr auto words_of(Start) { return std::array{"unwritten", "zero", "overwritten"}; }
constexpr auto words_of(BarrierReach) { return std::array{"warp", "group", "block"}; }
constexpr auto words_of(ShuffleKind) { return std::array{"index", "up", "down", "xor"}; }
constexpr auto words_of(VoteKind) { return std::array{"ballot", "all", "any", "match_any"}; }
constexpr auto words_of(CheckKind) { return std::array{"bounds", "assert"}; }
constexpr auto words_of(FunctionKind) { return std::array{"kernel", "definition", "host"}; }
constexpr auto words_of(MathFunction) {
  return std::array{
#define MATH(kind, name, operands, meaning) name,
#include "ir/math.def"
  };
}

template <typename Enum>
std::string_view word_for(Enum value) {
  if constexpr (requires { name_of(value); }) {
    return name_of(value);
  } else {
    return words_of(value).at(static_cast<size_t>(value));
  }
}

// A struct is written `<head, name=value, flag>`, without the members that have their defaults. Its row here
// must bind every member, so a new one does not build until it has a name. The member called `head` comes
// first and bare. One whose name starts with `_` is left out: it is a place in the source, a hint's wording,
// or has syntax of its own. A Span that is not left out is a flag.
template <typename Struct>
struct Members;

#define SAFECUDA_MEMBERS(Struct, ...)                        \
  template <>                                                \
  struct Members<Struct> {                                   \
    static constexpr std::string_view kNames = #__VA_ARGS__; \
    static auto of(auto& value) {                            \
      auto& [__VA_ARGS__] = value;                           \
      return std::tie(__VA_ARGS__);                          \
    }                                                        \
  }

SAFECUDA_MEMBERS(Level, head, count);
SAFECUDA_MEMBERS(Named, head);
SAFECUDA_MEMBERS(StorageInfo, head, bytes, internal, budgeted, offset, start, brief, alignment, padding,
                 table);
SAFECUDA_MEMBERS(ArrayInfo, head, element, _rank, offset, swizzle);
SAFECUDA_MEMBERS(AccessInfo, _view, unsafe, streaming, atomic, order, run, is_cut);
SAFECUDA_MEMBERS(LoopInfo, down, inclusive, counter, unroll, pingpong);
SAFECUDA_MEMBERS(SharedBudget, head, _span);
SAFECUDA_MEMBERS(CallInfo, head, shared_budget, checked_alone, has_body, may_diverge);
SAFECUDA_MEMBERS(InvokeInfo, head, size, offset, period, repetitions, pattern, what, shared_stride, team,
                 registers, of_call);
SAFECUDA_MEMBERS(ExitInfo, head);
SAFECUDA_MEMBERS(GapInfo, uniform);
SAFECUDA_MEMBERS(BarrierInfo, head, what, inserted, _before, for_clearing);
SAFECUDA_MEMBERS(CheckInfo, kind, head, _fix, _view, proved, on_data, _remedy);
SAFECUDA_MEMBERS(RequireInfo, code, head, _fix, _origin);
SAFECUDA_MEMBERS(UniformInfo, level, head);
SAFECUDA_MEMBERS(PrintfInfo, head);
SAFECUDA_MEMBERS(AsmInfo, head, constraints, outputs);
SAFECUDA_MEMBERS(LaunchInfo, head);
SAFECUDA_MEMBERS(Index, head);
SAFECUDA_MEMBERS(AxisOrder, head);
SAFECUDA_MEMBERS(FoldInfo, axis, commutes);
SAFECUDA_MEMBERS(MmaInfo, a_transposed, b_transposed, tf32, unsafe);
SAFECUDA_MEMBERS(Layout, registers, threads);
SAFECUDA_MEMBERS(PipelineInfo, head, depth, slot_bytes, blocks, may_lag);
SAFECUDA_MEMBERS(ConsumeInfo, keeps_slot);
SAFECUDA_MEMBERS(CopyInfo, _view, unsafe, streaming, multicast, run);
SAFECUDA_MEMBERS(MachineInfo, head, count, element, other, transposed, other_transposed, streaming, map,
                 descriptor, atomic);
SAFECUDA_MEMBERS(Field, head, type, offset);
SAFECUDA_MEMBERS(Parameter, _name, _span, _type_name, element_bytes, alignment, fields, extents, strides,
                 writable, is_lambda);
SAFECUDA_MEMBERS(ArrayFact, head, parameter, bounds, text, _span, owner_axes);
SAFECUDA_MEMBERS(TensorMap, head, box, swizzle, adds);
SAFECUDA_MEMBERS(Plan, _parameters, facts, grid, min_blocks, block_multiple, threads, max_registers,
                 cluster_size, cooperative, state_bytes, budgeted_shared_bytes, shared_bytes, tensor_maps,
                 reserved_barriers, _shortfalls);
SAFECUDA_MEMBERS(Function, _kind, head, _name, _span, _room_for_facts, is_private, _plan, shared_budget, _ops,
                 _setup, block_size, _body, _ops_before_rewrite);

#undef SAFECUDA_MEMBERS

// Calls `visit(name, member, the same member of usual)` for each member that is written, the head first.
template <typename Struct, typename Visit>
void visit_members(Struct& value, const std::remove_const_t<Struct>& usual, Visit visit) {
  using Row = Members<std::remove_const_t<Struct>>;
  const auto members = Row::of(value);
  const auto usual_members = Row::of(usual);
  const auto visit_one = [&]<size_t kIndex>(std::integral_constant<size_t, kIndex>, bool wants_head) {
    constexpr std::string_view kName = [] {
      std::string_view rest = Row::kNames;
      for (size_t i = 0; i < kIndex; i++) rest.remove_prefix(rest.find(", ") + 2);
      return rest.substr(0, rest.find(','));
    }();
    if constexpr (!kName.starts_with('_')) {
      if ((kName == "head") == wants_head)
        visit(kName, std::get<kIndex>(members), std::get<kIndex>(usual_members));
    }
  };
  [&]<size_t... kIndices>(std::index_sequence<kIndices...>) {
    for (const bool wants_head : {true, false})
      (visit_one(std::integral_constant<size_t, kIndices>(), wants_head), ...);
  }(std::make_index_sequence<std::tuple_size_v<decltype(members)>>());
}

// What a parameter is unless its text says more: one field, if its type is a scalar's.
inline Parameter usual_parameter(std::string name, std::string type_name) {
  const Type type = type_named(type_name);
  Parameter parameter{std::move(name), {}, std::move(type_name), size_of(type), size_of(type), {}};
  if (type != Type::Void) parameter.fields = {{"", type}};
  return parameter;
}

// A name of these needs no quotes, and a number is made of them too.
constexpr bool is_word_byte(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '_' || c == '.' ||
         c == '-' || c == '+';
}

}  // namespace safecuda::ir::text
