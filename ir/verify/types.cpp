// The types that each operation takes and gives.
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <utility>

#include "ir/verify/rules.h"

namespace safecuda::ir {
namespace {

constexpr std::array<size_t, static_cast<size_t>(MathFunction::FastTanh) + 1> kMathOperands = {
#define MATH(kind, name, operands, meaning) operands,
#include "ir/math.def"
};

size_t value_count(const Op& access) {
  if (access.kind != OpKind::Atomic) return access.kind == OpKind::Store ? 1 : 0;
  const AtomicKind atomic = access.info<AccessInfo>().atomic;
  return atomic == AtomicKind::Load ? 0 : atomic == AtomicKind::Cas ? 2 : 1;
}

bool takes_floats(OpKind kind) {
  return kind != OpKind::Rem && kind != OpKind::CeilDiv && kind != OpKind::Shl && kind != OpKind::Shr;
}

class TypeRules : Subject {
 public:
  using Subject::Subject;

  void verify() const {
    const OpKind kind = op_.kind;
    const Type type = op_.type;
    if (kind == OpKind::Box || kind == OpKind::Slot || kind == OpKind::Part)
      return verify_shapes(function_, id_);
    switch (class_of(kind)) {
      case OpClass::BoxAccess:
      case OpClass::IndexedAccess:
      case OpClass::TileValue:
      case OpClass::TileMove:
      case OpClass::Result:
      case OpClass::Ring: return verify_shapes(function_, id_);
      case OpClass::Machine: return;  // Its back end has its rules, and no proof meets one.
      case OpClass::Variable: verify_variable(); return verify_shapes(function_, id_);
      case OpClass::Input: kind == OpKind::Const ? verify_constant() : verify_parameter(); break;
      case OpClass::Position: expect_result(Type::I32); break;
      case OpClass::Symbolic: verify_symbolic(); break;
      case OpClass::Arithmetic:
        verify_arithmetic(is_integer(type) || (is_float(type) && takes_floats(kind)));
        break;
      case OpClass::Bitwise: verify_arithmetic(is_integer(type) || type == Type::Bool); break;
      case OpClass::Comparison: expect_signature(Type::Bool, {type_of(0), type_of(0)}); break;
      case OpClass::Choice: expect_signature(type, {Type::Bool, type, type}); break;
      case OpClass::Conversion: verify_conversion(); break;
      case OpClass::BitCount:
        expect(is_integer(type_of(0)) && type == Type::I32, "it counts an integer's bits, as an I32");
        break;
      case OpClass::Math: verify_math(); break;
      case OpClass::Storage:
        kind == OpKind::Buffer ? verify_parameter() : expect_all(Type::Void, 0, Type::I64);
        break;
      case OpClass::View: verify_array(); break;
      case OpClass::Access: verify_access(); break;
      case OpClass::Control: verify_control(); break;
      case OpClass::Order:
      case OpClass::Launch: expect_result(Type::Void); break;
      case OpClass::Exchange:
        kind == OpKind::Vote ? verify_vote() : expect_signature(type, {type, Type::I32, Type::I32});
        break;
      case OpClass::Latch:
        kind == OpKind::Latch ? expect_all(Type::Void, 0, Type::I64) : verify_arrival();
        break;
      case OpClass::Obligation: kind == OpKind::Uniform ? verify_uniform() : verify_obligation(); break;
      case OpClass::Escape: kind == OpKind::Asm ? verify_asm() : verify_printf(); break;
      case OpClass::TilePart:
        expect(kind == OpKind::Yield ? count() > 0 : type != Type::Void, "it has no type");
        for (size_t i = 0; i < count(); i++) type_of(i);
        break;
    }
    const auto is_scalar = [&](OpId id) { return function_[id].shape.empty(); };
    expect(op_.shape.empty() && std::ranges::all_of(op_.operands, is_scalar), "it takes no tiles");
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

  void expect_all(Type result, size_t first, Type type) const {
    expect_operands(first, count(), type);
    expect_result(result);
  }
  void expect_signature(Type result, std::initializer_list<Type> operands) const {
    for (size_t i = 0; i < operands.size(); i++) expect_operands(i, i + 1, operands.begin()[i]);
    expect_result(result);
  }

  void verify_variable() const {
    if (op_.kind == OpKind::Set) return expect_all(Type::Void, 1, variable(0));
    expect_result(op_.kind == OpKind::Get ? variable(0) : type_of(0));
  }

  void verify_symbolic() const {
    expect(op_.type != Type::Void, "it has no type");
    if (op_.kind == OpKind::Relayed) expect_signature(op_.type, {op_.type, op_.type, Type::I32});
  }

  void verify_conversion() const {
    const Type from = type_of(0);
    expect(op_.type != Type::Void, "it has no type");
    expect(op_.kind != OpKind::BitCast ||
               (size_of(from) == size_of(op_.type) && from != Type::Bool && op_.type != Type::Bool),
           "these types cannot share bits");
  }

  void verify_control() const {
    if (op_.kind == OpKind::Invoke) return verify_invoke();
    if (op_.kind != OpKind::For) return expect_all(Type::Void, 0, Type::Bool);
    expect(is_integer(op_.type) && is_integer(type_of(2)), "it counts with integers");
    expect_operands(0, 2, op_.type);
  }

  void verify_uniform() const {
    expect(count() == 2 || (count() == 3 && variable(2) != Type::Void), "wrong operand count");
    expect(type_of(0) != Type::Void && is_integer(type_of(1)), "a key is an integer");
  }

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
    expect_all(Type::Void, 1, Type::I64);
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

  void verify_arrival() const {
    expect(operand(0).kind == OpKind::Latch, "operand 0 is not a latch");
    expect(count() == operand(0).operands.size() + 4, "wrong operand count");
    expect_all(Type::Bool, 1, Type::I64);
  }

  void verify_invoke() const {
    const auto& info = op_.info<InvokeInfo>();
    expect(info.unit != Unit::Grid && info.size > 0 && info.offset >= 0 && info.period > 0 &&
               info.repetitions > 0,
           "its pattern is of no threads or blocks");
    expect_signature(Type::Void, {Type::Bool, Type::I32, Type::I32, Type::I32});
  }

  void verify_vote() const {
    const VoteKind kind = op_.info<VoteKind>();
    const bool gives_mask = kind == VoteKind::Ballot || kind == VoteKind::MatchAny;
    expect_signature(gives_mask ? Type::U32 : Type::Bool,
                     {kind == VoteKind::MatchAny ? type_of(0) : Type::Bool, Type::I32});
  }

  void verify_obligation() const {
    const bool is_check = op_.kind == OpKind::Check;
    expect(!is_check || count() <= 1 + kMaxShownValues, "it shows too many values");
    expect_result(is_check ? Type::Bool : Type::Void);
    expect_operands(0, 1, Type::Bool);
    for (size_t i = 1; i < count(); i++) expect(!is_float(type_of(i)), "it shows only integers");
    expect(obligation_parts(op_).message.size() + 1 >= count(), "its message has too few pieces");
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
