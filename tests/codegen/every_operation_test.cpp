// Every primitive and atomic, on every type that has it, gives PTX that ptxas takes for every target.
#include <fmt/format.h>
#include <gtest/gtest.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>

#include "codegen/codegen.h"
#include "ir/build/builder.h"
#include "ir/verify/verifier.h"

namespace safecuda::codegen {
namespace {

using namespace ir;
using enum OpKind;

std::vector<Type> types_where(bool (*test)(Type)) {
  std::vector<Type> types;
  for (int i = static_cast<int>(Type::Bool); i <= static_cast<int>(Type::F64); i++) {
    if (test(static_cast<Type>(i))) types.push_back(static_cast<Type>(i));
  }
  return types;
}

const std::vector<Type> kAllTypes = types_where([](Type) { return true; });

// A kernel that reads each operand from a place of its own, and stores each result in another.
class EveryOperation : public testing::TestWithParam<std::string_view> {
 protected:
  static constexpr int64_t kBytes = 32768;

  EveryOperation() {
    kernel_.name = "every";
    kernel_.stage = Stage::Checked;
    kernel_.plan.threads = 32;
    kernel_.plan.state_bytes = kernel_.plan.shared_bytes = kBytes;
    kernel_.block_size = Builder(kernel_, kernel_.setup).integer(Type::I32, 32);
    global_ = storage(State, kBytes);
  }

  OpId storage(OpKind kind, int64_t bytes) { return b_.add(kind, Type::Void, {}, StorageInfo{"s", bytes}); }

  OpId access(OpKind kind, OpId storage, Type type, std::vector<OpId> values = {}, AccessInfo info = {}) {
    const int64_t offset = (next_ += 8) % kernel_[storage].info<StorageInfo>().bytes;
    const OpId array = b_.add(Array, Type::Void, {storage}, ArrayInfo{"a", type, 0, offset});
    values.insert(values.begin(), {array, b_.boolean(true)});
    return b_.add(kind, kind == OpKind::Store ? Type::Void : type, values, info);
  }

  OpId input(Type type) { return access(Load, global_, type); }
  void output(OpId value) { access(OpKind::Store, global_, kernel_[value].type, {value}); }

  void apply(OpKind kind, Type result, Type operand, int count, const Attribute& attribute = {}) {
    std::vector<OpId> operands;
    for (int i = 0; i < count; i++) operands.push_back(input(operand));
    output(b_.add(kind, result, operands, attribute));
  }

  void expect_assembled() {
    verify(kernel_);
    const Target& target = *find_target(GetParam());
    const std::string path = fmt::format("{}/safecuda_{}.ptx", testing::TempDir(), getpid());
    Diagnostics overruns;
    std::ofstream(path)
        << compile(lower(kernel_, target, Variant::General, overruns), {}, target, Variant::General).ptx;
    const std::string command =
        fmt::format("'{}' -O0 -arch={} '{}' -o /dev/null", SAFECUDA_PTXAS, target.processor, path);
    // NOLINTNEXTLINE(bugprone-command-processor): the test makes every word of the command.
    ASSERT_EQ(std::system(command.c_str()), 0) << command;
    std::filesystem::remove(path);
  }

  Function kernel_;
  Builder b_{kernel_, kernel_.body};
  OpId global_;
  int64_t next_ = 0;
};

TEST_P(EveryOperation, Arithmetic) {
  for (const Type type : kAllTypes) {
    for (const OpKind kind : {Eq, Ne, Lt, Le}) apply(kind, Type::Bool, type, 2);
    if (type != Type::Bool) {
      for (const OpKind kind : {Add, Sub, Mul, Div, Min, Max, Neg, Abs})
        apply(kind, type, type, traits_of(kind).operands);
    }
    if (!is_float(type)) {
      for (const OpKind kind : {And, Or, Xor, Not}) apply(kind, type, type, traits_of(kind).operands);
    }
    if (is_integer(type)) {
      for (const OpKind kind : {Rem, CeilDiv, Shl, Shr}) apply(kind, type, type, 2);
      for (const OpKind kind : {Popcount, CountlZero, CountrZero}) apply(kind, Type::I32, type, 1);
    }
    output(b_.add(Select, type, {input(Type::Bool), input(type), input(type)}));
  }
  expect_assembled();
}

TEST_P(EveryOperation, Conversions) {
  for (const Type from : kAllTypes) {
    for (const Type to : kAllTypes) {
      if (from == to) continue;
      apply(Convert, to, from, 1);
      if (size_of(from) == size_of(to) && from != Type::Bool && to != Type::Bool) apply(BitCast, to, from, 1);
    }
  }
  expect_assembled();
}

TEST_P(EveryOperation, Math) {
  const auto add = [&](MathFunction function, int operands) {
    apply(Math, Type::F32, Type::F32, operands, function);
    if (function < MathFunction::FastExp) apply(Math, Type::F64, Type::F64, operands, function);
  };
#define MATH(kind, name, operands, meaning) add(MathFunction::kind, operands);
#include "ir/math.def"
  for (const Type type : {Type::F16, Type::BF16}) apply(Math, type, type, 3, MathFunction::Fma);
  expect_assembled();
}

TEST_P(EveryOperation, Atomics) {
  int order = 0;
  for (const OpId memory : {global_, storage(Shared, kBytes), storage(Local, 64)}) {
    for (const Type type : types_where([](Type type) { return type != Type::Bool; })) {
      for (int i = 0; i <= static_cast<int>(AtomicKind::Take); i++) {
        const auto kind = static_cast<AtomicKind>(i);
        if (kind >= AtomicKind::And && kind <= AtomicKind::Xor && is_float(type)) continue;
        if (kind == AtomicKind::Take && type != Type::I64) continue;
        std::vector<OpId> values(kind == AtomicKind::Cas ? 2 : kind == AtomicKind::Load ? 0 : 1);
        for (OpId& value : values) value = input(type);
        output(access(Atomic, memory, type, values,
                      {.atomic = kind, .order = static_cast<MemoryOrder>(order++ % 7 % 4)}));
      }
    }
  }
  expect_assembled();
}

TEST_P(EveryOperation, ShufflesAndVotes) {
  for (const int lanes : {4, 32}) {
    const OpId width = b_.integer(Type::I32, lanes);
    for (const Type type : kAllTypes) {
      for (const auto kind : {ShuffleKind::Index, ShuffleKind::Up, ShuffleKind::Down, ShuffleKind::Xor}) {
        output(b_.add(Shuffle, type, {input(type), input(Type::I32), width}, kind));
      }
      output(b_.add(Vote, Type::U32, {input(type), width}, VoteKind::MatchAny));
    }
    output(b_.add(Vote, Type::U32, {input(Type::Bool), width}, VoteKind::Ballot));
    for (const auto kind : {VoteKind::All, VoteKind::Any})
      output(b_.add(Vote, Type::Bool, {input(Type::Bool), width}, kind));
  }
  expect_assembled();
}

INSTANTIATE_TEST_SUITE_P(Targets, EveryOperation,
                         testing::Values("sm_80", "sm_86", "sm_87", "sm_88", "sm_89", "sm_90", "sm_100",
                                         "sm_100f", "sm_103", "sm_110", "sm_120", "sm_120f", "sm_121"),
                         [](const auto& test) { return std::string(test.param); });

}  // namespace
}  // namespace safecuda::codegen
