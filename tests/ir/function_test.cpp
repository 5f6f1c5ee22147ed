#include <gtest/gtest.h>

#include "base/error.h"
#include "ir/build/builder.h"
#include "ir/text/printer.h"
#include "ir/verify/verifier.h"

namespace safecuda::ir {
namespace {

using enum OpKind;

struct SmallFunction : testing::Test {
  Function function{.name = "k"};
  Builder builder{function, function.body};
  OpId thread, loop, sum;

  SmallFunction() {
    builder.within(function.setup, [&] { function.block_size = builder.integer(Type::I32, 256); });
    thread = builder.add(ThreadId, Type::I32);
    loop = builder.add(For, Type::I32, {thread, function.block_size, thread}, LoopInfo{.counter = "i"});
    builder.within(loop, 0, [&] {
      sum = builder.binary(Add, loop, thread);
      builder.add(Exit, Type::Void, {}, ExitInfo{loop});
    });
  }

  void expect_refusal(const std::string& reason) {
    try {
      verify(function);
      ADD_FAILURE() << "accepted";
    } catch (const InternalError& error) {
      EXPECT_NE(std::string(error.what()).find(reason), std::string::npos) << error.what();
    }
  }
};

TEST_F(SmallFunction, VerifiesAndPrints) {
  verify(function);
  function[sum].exact = true;
  function[sum].range = {0, 510};
  EXPECT_EQ(print(function), R"(kernel k <source, block_size=%0> {
  plan <>
  setup {
    %0: int = const <256>
  }
  body {
    %1: int = thread_id
    %2: int = for %1, %0, %1 <counter=i> {
      %3: int = add %2, %1 exact in [0, 510]
      exit <%2>
    }
  }
}
)");
}

TEST_F(SmallFunction, AValueEndsWithItsRegion) {
  builder.binary(Add, sum, thread);
  expect_refusal("not visible");
}

TEST_F(SmallFunction, ACounterEndsWithItsLoop) {
  builder.binary(Add, loop, thread);
  expect_refusal("not visible");
}

TEST_F(SmallFunction, AnExitStandsInsideItsTarget) {
  builder.add(Exit, Type::Void, {}, ExitInfo{loop});
  expect_refusal("does not enclose");
}

TEST_F(SmallFunction, OperandsHaveTheResultsType) {
  builder.add(Add, Type::I64, {thread, thread});
  expect_refusal("operand 0 is int, not long");
}

TEST_F(SmallFunction, AVariableIsNoValue) {
  builder.add(Neg, Type::I32, {builder.add(Var, Type::I32, {thread}, Named{"x"})});
  expect_refusal("not a value");
}

TEST_F(SmallFunction, AnAttributeIsTheTablesOwn) {
  builder.add(Barrier, Type::Void);
  expect_refusal("wrong attribute");
}

TEST_F(SmallFunction, AnOperationStandsOnce) {
  function.body.push_back(thread);
  expect_refusal("two places");
}

}  // namespace
}  // namespace safecuda::ir
