// The types that each operation takes and gives.
#include <fmt/format.h>

#include <array>
#include <utility>

#include "ir/verify/rules.h"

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

class TypeRules : Subject {
 public:
  using Subject::Subject;

  void verify() const {
    const Type type = op_.type;
    switch (op_.kind) {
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
      case OpKind::Le: expect_operands(1, 2, type_of(0)); return expect_result(Type::Bool);
      case OpKind::Select: expect_operands(0, 1, Type::Bool); return expect_operands(1, 3, type);
      case OpKind::Convert: return expect(type_of(0) != Type::Void && type != Type::Void, "it has no type");
      case OpKind::BitCast:
        return expect(size_of(type_of(0)) == size_of(type) && type_of(0) != Type::Bool && type != Type::Bool,
                      "these types cannot share bits");
      case OpKind::Popcount:
      case OpKind::CountlZero:
      case OpKind::CountrZero:
        expect(is_integer(type_of(0)), "it takes an integer");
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
        expect(is_integer(type) && is_integer(type_of(2)), "it counts with integers");
        return expect_operands(0, 2, type);
      case OpKind::Invoke: return verify_invoke();
      case OpKind::Exit:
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
        return verify_obligation(op_.info<CheckInfo>().message);
      case OpKind::Require:
      case OpKind::Admit: return verify_obligation(op_.info<RequireInfo>().message);
      case OpKind::Uniform:
        expect(count() == 2 || (count() == 3 && variable(2) != Type::Void), "wrong operand count");
        return expect(type_of(0) != Type::Void && is_integer(type_of(1)), "a key is an integer");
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
      case OpKind::Machine: return;  // verify_shapes has their rules.
    }
  }

 private:
  Type type_of(size_t i) const {
    expect(operand(i).type != Type::Void && operand(i).kind != OpKind::Var, "an operand is not a value");
    return operand(i).type;
  }
  Type variable(size_t i) const {
    expect(operand(i).kind == OpKind::Var, "an operand is not a var");
    return operand(i).type;
  }
  void expect_operands(size_t first, size_t last, Type type) const {
    for (size_t i = first; i < last; i++) {
      if (type_of(i) != type)
        expect(false, fmt::format("operand {} is {}, not {}", i, name_of(type_of(i)), name_of(type)));
    }
  }
  void expect_result(Type type) const { expect(op_.type == type, "the result has the wrong type"); }

  void verify_constant() const {
    const Type type = op_.type;
    const Bits bits = op_.info<Bits>();
    expect(type != Type::Void, "it has no type");
    expect(is_float(type) ? type == Type::F64 || bits >> (8 * size_of(type)) == 0
                          : integer_scalar(type, bits).bits == bits,
           "its bits are not extended as its type asks");
  }

  void verify_parameter() const {
    const auto& ref = op_.info<ParamRef>();
    expect(static_cast<size_t>(ref.parameter) < function_.plan.parameters.size(), "no such parameter");
    const Parameter& parameter = function_.plan.parameters[ref.parameter];
    expect(parameter.is_array() == (op_.kind == OpKind::Buffer), "the parameter is of the other kind");
    if (parameter.is_array()) return expect_result(Type::Void);
    expect(static_cast<size_t>(ref.field) < parameter.fields.size(), "no such field");
    expect_result(parameter.fields[ref.field].type);
  }

  void verify_arithmetic(bool takes_type) const {
    expect(takes_type, "it does not take this type");
    expect_operands(0, count(), op_.type);
  }

  void verify_math() const {
    const MathFunction function = op_.info<MathFunction>();
    const Type type = op_.type;
    expect(count() == kMathOperands.at(static_cast<size_t>(function)), "wrong operand count");
    verify_arithmetic(type == Type::F32 || (type == Type::F64 && function < MathFunction::FastExp) ||
                      ((type == Type::F16 || type == Type::BF16) && function == MathFunction::Fma));
  }

  void verify_array() const {
    const auto& info = op_.info<ArrayInfo>();
    expect(info.element != Type::Void, "it has no element type");
    expect(count() == 1 + 2 * static_cast<size_t>(info.rank), "wrong operand count");
    expect(is_storage(operand(0).kind), "operand 0 is not storage");
    expect_operands(1, count(), Type::I64);
    expect_result(Type::Void);
  }

  void verify_access() const {
    expect(operand(0).kind == OpKind::Array, "operand 0 is not an array");
    const auto& array = operand(0).info<ArrayInfo>();
    const size_t first_value = 2 + array.rank;
    expect(count() == first_value + value_count(op_), "wrong operand count");
    expect_operands(1, 2, Type::Bool);
    expect_operands(2, first_value, Type::I64);
    expect_operands(first_value, count(), array.element);
    if (op_.kind == OpKind::Address) return expect_result(Type::U64);
    if (op_.kind == OpKind::Store) return expect_result(Type::Void);
    const bool only_stores = op_.kind == OpKind::Atomic && op_.info<AccessInfo>().atomic == AtomicKind::Store;
    if (!only_stores || op_.type != Type::Void) expect_result(array.element);
  }

  void verify_invoke() const {
    const auto& info = op_.info<InvokeInfo>();
    expect(info.unit != Unit::Grid && info.size > 0 && info.offset >= 0 && info.period > 0 &&
               info.repetitions > 0,
           "its pattern is of no threads or blocks");
    expect_operands(0, 1, Type::Bool);
    expect_operands(1, 4, Type::I32);
    expect_result(Type::Void);
  }

  void verify_vote() const {
    const VoteKind kind = op_.info<VoteKind>();
    if (kind != VoteKind::MatchAny) expect_operands(0, 1, Type::Bool);
    expect_operands(1, 2, Type::I32);
    const bool gives_mask = kind == VoteKind::Ballot || kind == VoteKind::MatchAny;
    expect_result(gives_mask ? Type::U32 : Type::Bool);
  }

  void verify_obligation(const Message& message) const {
    expect_operands(0, 1, Type::Bool);
    for (size_t i = 1; i < count(); i++) expect(!is_float(type_of(i)), "it shows only integers");
    expect(message.size() + 1 >= count(), "its message has too few pieces");
  }

  void verify_printf() const {
    for (size_t i = 0; i < count(); i++) {
      const Type type = type_of(i);
      expect(type == Type::F64 || (is_integer(type) && size_of(type) >= 4), "a value is not promoted");
    }
  }

  void verify_asm() const {
    const auto& info = op_.info<AsmInfo>();
    expect(info.constraints.size() == count(), "each operand has one constraint");
    for (size_t i = 0; i < count(); i++) std::cmp_less(i, info.outputs) ? variable(i) : type_of(i);
    expect(info.outputs >= 0 && std::cmp_less_equal(info.outputs, count()), "an output is missing");
  }
};

}  // namespace

void verify_types(const Function& function, OpId id) { TypeRules(function, id).verify(); }

}  // namespace safecuda::ir
