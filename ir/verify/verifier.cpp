#include "ir/verify/verifier.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "base/error.h"
#include "ir/primitive.h"
#include "ir/verify/tile_rules.h"

namespace safecuda::ir {
namespace {

constexpr std::array<size_t, static_cast<size_t>(MathFunction::FastTanh) + 1> kMathOperands = {
#define MATH(kind, name, operands) operands,
#include "ir/math.def"
#undef MATH
};

size_t value_count(const Op& access) {
  if (access.kind != OpKind::Atomic) return access.kind == OpKind::Store ? 1 : 0;
  const AtomicKind atomic = access.info<AccessInfo>().atomic;
  return atomic == AtomicKind::Load ? 0 : atomic == AtomicKind::Cas ? 2 : 1;
}

class Verifier {
 public:
  explicit Verifier(const Function& function) : function_(function), states_(function.ops.size()) {}

  void verify() {
    for (const OpId id : function_.setup) verify_op(id);
    walk(function_, function_.setup, [&](OpId id) { verify_setup_op(id); });
    verify_plan();
    verify_region(function_.body);
  }

 private:
  enum class State : uint8_t { Unseen, Open, Visible, Gone };

  const Op& op() const { return function_[current_]; }
  size_t count() const { return op().operands.size(); }

  void expect(bool holds, std::string_view rule) const {
    if (holds) return;
    const std::string place =
        current_ ? fmt::format("%{} ({})", current_.index, traits_of(op().kind).name) : "the plan";
    throw InternalError(fmt::format("bad ir in `{}`, at {}: {}", function_.name, place, rule));
  }

  bool is(OpId id, State state) const {
    return id && static_cast<size_t>(id.index) < states_.size() && states_[id.index] == state;
  }

  Type type_of(OpId id) const {
    const Op& value = function_[id];
    expect(value.type != Type::Void && value.kind != OpKind::Var, "an operand is not a value");
    return value.type;
  }
  Type operand(size_t i) const {
    expect(i < count(), "an operand is missing");
    return type_of(op().operands[i]);
  }
  void expect_operands(size_t first, size_t last, Type type) const {
    for (size_t i = first; i < last; i++) {
      if (operand(i) == type) continue;
      expect(false, fmt::format("operand {} is {}, not {}", i, name_of(operand(i)), name_of(type)));
    }
  }
  void expect_result(Type type) const { expect(op().type == type, "the result has the wrong type"); }
  Type variable(size_t i) const {
    expect(i < count() && function_[op().operands[i]].kind == OpKind::Var, "an operand is not a var");
    return function_[op().operands[i]].type;
  }

  void verify_plan() {
    current_ = {};
    const auto expect_setup_value = [&](OpId id, Type type) {
      expect(is(id, State::Visible) && type_of(id) == type, "an expression is not a setup value of its type");
    };
    expect_setup_value(function_.block_size, Type::I32);
    for (const Expression& extent : function_.plan.grid) expect_setup_value(extent.value, Type::I64);
    for (const Parameter& parameter : function_.plan.parameters) {
      for (const Expression& extent : parameter.extents) expect_setup_value(extent.value, Type::I64);
      for (const Expression& stride : parameter.strides) expect_setup_value(stride.value, Type::I64);
    }
  }

  void verify_setup_op(OpId id) {
    current_ = id;
    const OpKind kind = op().kind;
    expect(!is_loop(kind) && !is_access(kind) && effect_of(kind) != Effect::Collective &&
               (kind != OpKind::ThreadId || function_.kind == FunctionKind::Definition),
           "the launcher cannot run it");
  }

  void verify_region(const Region& region) {
    for (const OpId id : region) verify_op(id);
    for (const OpId id : region) states_[id.index] = State::Gone;
  }

  void verify_op(OpId id) {
    expect(is(id, State::Unseen), "an operation after it does not exist, or stands in two places");
    current_ = id;
    const Op& here = op();
    const OpTraits& traits = traits_of(here.kind);
    expect(traits.operands < 0 || count() == static_cast<size_t>(traits.operands), "wrong operand count");
    expect(here.regions.size() == static_cast<size_t>(traits.regions), "wrong region count");
    expect(here.attribute.index() == traits.attribute, "wrong attribute");
    for (const OpId used : here.operands) expect(is(used, State::Visible), "an operand is not visible");
    expect(!here.range || is_integer(here.type) || here.type == Type::Bool, "only an integer has a range");
    verify_types();
    const std::string_view broken = broken_tile_rule(function_, here);
    expect(broken.empty(), broken);

    // A counter is visible inside its loop only.
    states_[id.index] = here.kind == OpKind::For ? State::Visible : State::Open;
    for (const Region& region : here.regions) verify_region(region);
    const bool gives_value = here.regions.empty() || (here.kind != OpKind::For && here.type != Type::Void);
    states_[id.index] = gives_value ? State::Visible : State::Gone;
  }

  void verify_types() const {
    const Type type = op().type;
    switch (op().kind) {
      case OpKind::Const: return verify_constant();
      case OpKind::Param:
      case OpKind::Buffer: return verify_parameter();
      case OpKind::ThreadId:
      case OpKind::BlockId:
      case OpKind::BlockCount:
      case OpKind::BlockIndex:
      case OpKind::GridDim: return expect_result(Type::I32);
      case OpKind::Unknown: return expect(type != Type::Void, "it has no type");
      case OpKind::Add:
      case OpKind::Sub:
      case OpKind::Mul:
      case OpKind::Div:
      case OpKind::Min:
      case OpKind::Max:
      case OpKind::Neg:
      case OpKind::Abs: return verify_arithmetic(is_integer(type) || is_float(type));
      case OpKind::Rem:
      case OpKind::CeilDiv:
      case OpKind::Shl:
      case OpKind::Shr: return verify_arithmetic(is_integer(type));
      case OpKind::And:
      case OpKind::Or:
      case OpKind::Xor:
      case OpKind::Not: return verify_arithmetic(is_integer(type) || type == Type::Bool);
      case OpKind::Eq:
      case OpKind::Ne:
      case OpKind::Lt:
      case OpKind::Le: expect_operands(1, 2, operand(0)); return expect_result(Type::Bool);
      case OpKind::Select: expect_operands(0, 1, Type::Bool); return expect_operands(1, 3, type);
      case OpKind::Convert: return expect(operand(0) != Type::Void && type != Type::Void, "it has no type");
      case OpKind::BitCast:
        return expect(size_of(operand(0)) == size_of(type) && operand(0) != Type::Bool && type != Type::Bool,
                      "these types cannot share bits");
      case OpKind::Popcount:
      case OpKind::CountlZero:
      case OpKind::CountrZero:
        expect(is_integer(operand(0)), "it takes an integer");
        return expect_result(Type::I32);
      case OpKind::Math: return verify_math();
      case OpKind::Var: return expect_operands(0, 1, type);
      case OpKind::Get: return expect_result(variable(0));
      case OpKind::Set: expect_operands(1, 2, variable(0)); return expect_result(Type::Void);
      case OpKind::Array: return verify_array();
      case OpKind::Load:
      case OpKind::Store:
      case OpKind::Atomic:
      case OpKind::Address: return verify_access();
      case OpKind::If: expect_operands(0, 1, Type::Bool); return expect_result(Type::Void);
      case OpKind::For:
        expect(is_integer(type) && is_integer(operand(2)), "it counts with integers");
        return expect_operands(0, 2, type);
      case OpKind::Invoke: expect_operands(0, 1, Type::Bool); return expect_operands(1, 4, Type::I32);
      case OpKind::Exit: return verify_exit();
      case OpKind::State:
      case OpKind::Shared:
      case OpKind::Local:
      case OpKind::Loop:
      case OpKind::Block:
      case OpKind::Call:
      case OpKind::Gap:
      case OpKind::Barrier: return expect_result(Type::Void);
      case OpKind::Shuffle: expect_operands(0, 1, type); return expect_operands(1, 3, Type::I32);
      case OpKind::Vote: return verify_vote();
      case OpKind::Relayed: expect_operands(0, 2, type); return expect_operands(2, 3, Type::I32);
      case OpKind::Check:
        expect(count() <= 1 + kMaxShownValues, "it shows too many values");
        expect_result(Type::Bool);
        return verify_obligation(op().info<CheckInfo>().message);
      case OpKind::Require:
      case OpKind::Admit: return verify_obligation(op().info<RequireInfo>().message);
      case OpKind::Uniform:
        expect(count() == 2 || (count() == 3 && variable(2) != Type::Void), "wrong operand count");
        return expect(operand(0) != Type::Void && is_integer(operand(1)), "a key is an integer");
      case OpKind::Printf: return verify_printf();
      case OpKind::Asm: return verify_asm();
      case OpKind::Scratch: return expect_operands(0, 1, Type::I64);
      case OpKind::Launch: return expect_result(Type::Void);
      case OpKind::Box:
      case OpKind::LoadTile:
      case OpKind::StoreTile:
      case OpKind::AtomicTile:
      case OpKind::Gather:
      case OpKind::Scatter:
      case OpKind::Map:
      case OpKind::Reduce:
      case OpKind::Scan:
      case OpKind::Element:
      case OpKind::Coordinate:
      case OpKind::Yield:
      case OpKind::Sort:
      case OpKind::Permute:
      case OpKind::Reshape:
      case OpKind::Broadcast:
      case OpKind::Cat:
      case OpKind::Extract:
      case OpKind::Mma:
      case OpKind::Join:
      case OpKind::Split:
      case OpKind::Result:
      case OpKind::Pipeline:
      case OpKind::Produce:
      case OpKind::Consume:
      case OpKind::Slot:
      case OpKind::Copy:
      case OpKind::Relayout:
      case OpKind::Release:
      case OpKind::Part:
      case OpKind::Machine: return;  // ir/verify/tile_rules.h
    }
  }

  void verify_constant() const {
    const Type type = op().type;
    const Bits bits = op().info<Bits>();
    expect(type != Type::Void, "it has no type");
    expect(is_float(type) ? type == Type::F64 || bits >> (8 * size_of(type)) == 0
                          : integer_scalar(type, bits).bits == bits,
           "its bits are not extended as its type asks");
  }

  void verify_parameter() const {
    const auto& ref = op().info<ParamRef>();
    expect(static_cast<size_t>(ref.parameter) < function_.plan.parameters.size(), "no such parameter");
    const Parameter& parameter = function_.plan.parameters[ref.parameter];
    expect(parameter.is_array() == (op().kind == OpKind::Buffer), "the parameter is of the other kind");
    if (parameter.is_array()) return;
    expect(static_cast<size_t>(ref.field) < parameter.fields.size(), "no such field");
    expect_result(parameter.fields[ref.field].type);
  }

  void verify_arithmetic(bool takes_type) const {
    expect(takes_type, "it does not take this type");
    expect_operands(0, count(), op().type);
  }

  void verify_math() const {
    const MathFunction function = op().info<MathFunction>();
    const Type type = op().type;
    expect(count() == kMathOperands.at(static_cast<size_t>(function)), "wrong operand count");
    verify_arithmetic(type == Type::F32 || (type == Type::F64 && function < MathFunction::FastExp) ||
                      ((type == Type::F16 || type == Type::BF16) && function == MathFunction::Fma));
  }

  void verify_array() const {
    const auto& info = op().info<ArrayInfo>();
    expect(info.element != Type::Void, "it has no element type");
    expect(count() == 1 + 2 * static_cast<size_t>(info.rank), "wrong operand count");
    expect(is_storage(function_[op().operands[0]].kind), "operand 0 is not storage");
    expect_operands(1, count(), Type::I64);
  }

  void verify_access() const {
    const Op& access = op();
    expect(count() > 0 && function_[access.operands[0]].kind == OpKind::Array, "operand 0 is not an array");
    const auto& array = function_[access.operands[0]].info<ArrayInfo>();
    const size_t first_value = 2 + array.rank;
    expect(count() == first_value + value_count(access), "wrong operand count");
    expect_operands(1, 2, Type::Bool);
    expect_operands(2, first_value, Type::I64);
    expect_operands(first_value, count(), array.element);
    if (access.kind == OpKind::Address) return expect_result(Type::U64);
    if (access.kind == OpKind::Store) return expect_result(Type::Void);
    const bool only_stores =
        access.kind == OpKind::Atomic && access.info<AccessInfo>().atomic == AtomicKind::Store;
    if (!only_stores || access.type != Type::Void) expect_result(array.element);
  }

  void verify_exit() const {
    const OpId target = op().info<ExitInfo>().target;
    const bool in_for = is(target, State::Visible) && function_[target].kind == OpKind::For;
    expect(in_for || is(target, State::Open), "its target does not enclose it");
    const OpKind kind = function_[target].kind;
    expect(is_loop(kind) || kind == OpKind::Block || kind == OpKind::Call, "its target cannot be left");
  }

  void verify_vote() const {
    const VoteKind kind = op().info<VoteKind>();
    if (kind != VoteKind::MatchAny) expect_operands(0, 1, Type::Bool);
    expect_operands(1, 2, Type::I32);
    const bool gives_mask = kind == VoteKind::Ballot || kind == VoteKind::MatchAny;
    expect_result(gives_mask ? Type::U32 : Type::Bool);
  }

  void verify_obligation(const Message& message) const {
    expect_operands(0, 1, Type::Bool);
    for (size_t i = 1; i < count(); i++) expect(!is_float(operand(i)), "it shows only integers");
    expect(message.size() + 1 >= count(), "its message has too few pieces");
  }

  void verify_printf() const {
    for (size_t i = 0; i < count(); i++) {
      const Type type = operand(i);
      expect(type == Type::F64 || (is_integer(type) && size_of(type) >= 4), "a value is not promoted");
    }
  }

  void verify_asm() const {
    const auto& info = op().info<AsmInfo>();
    expect(info.constraints.size() == count(), "each operand has one constraint");
    for (int i = 0; i < info.outputs; i++) variable(i);
  }

  const Function& function_;
  std::vector<State> states_;
  OpId current_;
};

}  // namespace

void verify(const Function& function) { Verifier(function).verify(); }

}  // namespace safecuda::ir
