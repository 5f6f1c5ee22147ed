// What the checker and the launcher rely on in the ir that the front end makes.
#include <gtest/gtest.h>

#include "base/error.h"
#include "tests/frontend/elaborated.h"

namespace safecuda::frontend {
namespace {

using ir::OpKind;

size_t counted_loops(const std::string& body) {
  const Elaborated result(kernel(body));
  EXPECT_EQ(result.rendered(), "");
  return result.count(OpKind::For);
}

TEST(Loops, AreCountedWhenBoundAndStepAreInvariant) {
  EXPECT_EQ(counted_loops("for (int i = 0; i < n; i++) b[i] = 0;"), 1);
  EXPECT_EQ(counted_loops("for (long i = n; 0 <= i; i = i - 2) b[i] = 0;"), 1);
  EXPECT_EQ(counted_loops("int s = n / 2; for (int i = 0; i < (int)a[0]; i += s) b[i] = 0;"), 1);
  EXPECT_EQ(counted_loops("auto f = [&] { return n; }; for (int i = 0; i < f(); i += 8 / n) b[i] = 0;"), 1);
}

TEST(Loops, AreNotCountedOtherwise) {
  EXPECT_EQ(counted_loops("for (int i = 0; i < n; i++) i++;"), 0);
  EXPECT_EQ(counted_loops("for (int i = 0; i < n; i++) [&] { n--; }();"), 0);
  EXPECT_EQ(counted_loops("for (int i = 0; i < (int)b[0]; i++) {}"), 0);
  EXPECT_EQ(counted_loops("for (int i = 1; i < n; i += i) {}"), 0);
  EXPECT_EQ(counted_loops("for (int i = 1; i < n; i *= 2) {}"), 0);
  EXPECT_EQ(counted_loops("for (int i = 0; i < n--; i++) {}"), 0);
  EXPECT_EQ(counted_loops("int i; for (i = 0; i < n; i++) {}"), 0);
}

TEST(Loops, AWiderStartOrBoundMustFit) {
  const Elaborated result(kernel("for (int i = rank(thread); i < 2L * n; i += size(thread)) b[i] = 0;"));
  ASSERT_EQ(result.count(OpKind::Require), 2);
  EXPECT_EQ(result.ops(OpKind::Require)[0]->info<ir::RequireInfo>().code, Code::Overflow);
}

TEST(Accesses, CheckEachIndexOnce) {
  EXPECT_EQ(Elaborated(kernel("b[n] += 1;")).count(OpKind::Check), 1);
  EXPECT_EQ(Elaborated(kernel("float x[4]; x[3] = 1; b[0] = x[n];")).count(OpKind::Check), 2);
  EXPECT_EQ(Elaborated(kernel("float x[4]; x[4] = 1;")).count(OpKind::Check), 1);
  EXPECT_EQ(Elaborated(kernel("float* p <> b[n];")).count(OpKind::Check), 0);
  EXPECT_EQ(Elaborated(kernel("int x = 7 / n + n / 7;")).count(OpKind::Check), 1);
}

TEST(Accesses, InUnsafeAreMarkedAndUnchecked) {
  const Elaborated result(kernel("unsafe { b[n] = 1; } b[0] = 2;"));
  EXPECT_EQ(result.count(OpKind::Check), 1);
  EXPECT_TRUE(result.ops(OpKind::Store)[0]->info<ir::AccessInfo>().unsafe);
  EXPECT_FALSE(result.ops(OpKind::Store)[1]->info<ir::AccessInfo>().unsafe);
}

TEST(Accesses, HaveTheSpanOfTheirOwnExpression) {
  const Elaborated result(kernel("b[n - 1] = 2 * a[n / 2];"));
  EXPECT_EQ(result.sources.text(result.ops(OpKind::Store)[0]->span), "b[n - 1]");
  EXPECT_EQ(result.sources.text(result.ops(OpKind::Load)[0]->span), "a[n / 2]");
}

TEST(Conditions, BranchOnlyAroundEffects) {
  EXPECT_EQ(Elaborated(kernel("b[0] = n > 0 && n < 9 ? n : 1;")).count(OpKind::If), 0);
  EXPECT_EQ(Elaborated(kernel("b[0] = n > 0 && a[0] > 0 ? a[1] : 1;")).count(OpKind::If), 2);
}

TEST(Variables, ThatAreNeverAssignedAreTheirValues) {
  EXPECT_EQ(Elaborated(kernel("int i = n - 1; float x = a[i]; b[i] = x;")).count(OpKind::Var), 0);
}

TEST(Levels, ThatAreDeclaredMustBeProved) {
  const Elaborated result(kernel("warp:1 int w = n; w = __threadId; block:1 float* p <> b[w];"));
  const std::vector<const ir::Op*> uniforms = result.ops(OpKind::Uniform);
  ASSERT_EQ(uniforms.size(), 3);
  EXPECT_EQ(uniforms[1]->operands.size(), 3);
  EXPECT_EQ(uniforms[1]->info<ir::UniformInfo>().level, (ir::Level{ir::Unit::Thread, 32}));
  EXPECT_EQ(uniforms[2]->info<ir::UniformInfo>().level, (ir::Level{ir::Unit::Block, 1}));
}

TEST(Plan, QuotesEachConditionAsWritten) {
  const Elaborated result(
      "__global__ void k(int m, int n) @ {block == (m, n / 2)} requires(m>0 && n % 2 == 0) {}");
  ASSERT_EQ(result.count(OpKind::Admit), 2);
  EXPECT_EQ(result.ops(OpKind::Admit)[0]->info<ir::RequireInfo>().message[0], "`k` requires `m>0`");
  ASSERT_EQ(result.plan().grid.size(), 2);
  EXPECT_EQ(result.plan().grid[1].text, "n / 2");
  EXPECT_EQ(result.plan().threads, 256);
}

TEST(Plan, RecordsWhatTheLauncherMustArrange) {
  const Elaborated result(
      "__global__ void k() @ {block >= 3, warp == 2, REGS: 40} {"
      "  counter first, second; invoke(block:2) { sync(); } invoke(block:3) {} sync(); }");
  EXPECT_EQ(result.plan().min_blocks, 3);
  EXPECT_EQ(result.plan().block_multiple, 6);
  EXPECT_EQ(result.plan().threads, 64);
  EXPECT_EQ(result.plan().max_registers, 40);
  EXPECT_EQ(result.plan().cluster_size, 2);
  EXPECT_TRUE(result.plan().cooperative);
  EXPECT_EQ(result.plan().state_bytes, ir::kGridBarrierBytes + 32);
}

TEST(Plan, LaysOutStructsAsCDoes) {
  const Elaborated result(
      "struct P { char tag; double v[2]; short s; }; __global__ void k(P p[2] stride(3)) {}");
  const ir::Parameter& parameter = result.plan().parameters[0];
  EXPECT_EQ(parameter.element_bytes, 32);
  ASSERT_EQ(parameter.fields.size(), 4);
  EXPECT_EQ(parameter.fields[2].name, "v[1]");
  EXPECT_EQ(parameter.fields[2].offset, 16);
  EXPECT_EQ(parameter.strides[0].text, "3");
}

TEST(Definitions, ComeBeforeTheirCallersAndLeaveOutTemplates) {
  const Elaborated result(
      "__device__ void later(); __device__ void first() { later(); } __device__ void later() {}"
      "template <int N> __device__ void generic() {}"
      "__device__ void sized() @ {thread >= 1} { SHARED int s[size(thread)]; }" +
      kernel("sized();"));
  std::vector<std::string> names;
  for (const ir::Function& function : result.module.functions) names.push_back(function.name);
  EXPECT_EQ(names, (std::vector<std::string>{"later", "first", "k"}));
  EXPECT_FALSE(result.ops(OpKind::Call)[0]->info<ir::CallInfo>().checked_alone);
}

TEST(Calls, RunOnceInEachGroupThatTheyNeed) {
  const auto invoke_of = [](const std::string& function) {
    const ir::InvokeInfo info =
        Elaborated(function + kernel("f();")).ops(OpKind::Invoke).at(0)->info<ir::InvokeInfo>();
    return std::pair(info.unit, info.size);
  };
  EXPECT_EQ(invoke_of("__device__ void f() {}"), std::pair(ir::Unit::Thread, 1));
  EXPECT_EQ(invoke_of("__device__ void f() @ {warp == 1};"), std::pair(ir::Unit::Thread, 32));
  EXPECT_EQ(invoke_of("__device__ void f() { sync(); }"), std::pair(ir::Unit::Block, 1));
  EXPECT_EQ(invoke_of("__device__ void f() @ <block == 2> {}"), std::pair(ir::Unit::Block, 2));
  EXPECT_EQ(Elaborated("__device__ void f() @ {block >= 1} {}" + kernel("f();")).count(OpKind::Invoke), 0);
}

TEST(Printf, GetsAFormatThatSuitsItsValues) {
  const Elaborated result(kernel(R"(printf("%-4s|%5d %ld %.2f 100%%\n", "a%", rank(thread), n, a[0]);)"));
  EXPECT_EQ(result.ops(OpKind::Printf)[0]->info<ir::PrintfInfo>().format, "a%%  |%5lld %d %.2f 100%%\n");
}

TEST(EntryPoints, AreChosenByName) {
  const std::string text =
      "template <typename T, int N = 2> __global__ void k(T a[N]) {} __global__ void other() {}";
  const Elaborated all(text);
  EXPECT_EQ(all.module.functions.size(), 1);
  EXPECT_EQ(all.diagnostics.all().at(0).severity, Severity::Warning);
  EXPECT_EQ(all.diagnostics.all().at(0).unchecked, "k");
  const Elaborated one(text, {.kernel = "k<half>"});
  ASSERT_EQ(one.module.functions.size(), 1);
  EXPECT_EQ(one.module.functions[0].name, "k<half, 2>");
  for (const char* wrong : {"missing", "k", "k<1>", "k<half", "sqrt", "k k"}) {
    EXPECT_THROW(Elaborated(text, {.kernel = wrong}), UsageError) << wrong;
  }
}

TEST(HostFunctions, SendALambdasCapturesAsOneParameter) {
  const Elaborated result(
      "template <typename F> __global__ void each(float x[1], F f) @ {block == 1, thread == 1} { x[0] = f(); "
      "}"
      "__host__ void run(int p, float q, float x[1]) { each(x, [=] { return p * q; }); each(x, [] { return "
      "1; }); }");
  EXPECT_EQ(result.rendered(), "");
  ASSERT_EQ(result.module.functions.size(), 3);
  EXPECT_TRUE(result.module.functions[0].is_private);
  EXPECT_NE(result.module.functions[0].name, result.module.functions[1].name);
  EXPECT_EQ(result.module.functions[0].plan.parameters[1].fields.size(), 2);
  EXPECT_EQ(result.ops(OpKind::Launch)[0]->operands.size(), 6);
}

TEST(Names, AStructNamedAsAHandleIsLikeAnyOther) {
  for (const std::string name : {"lambda", "view", "string", "function", "counter"}) {
    const Elaborated result("struct " + name + " { int at; };\n__global__ void k(" + name +
                            " p, int a[1]) @ {block == 1, thread == 1} { " + name +
                            " q; a[0] = p.at + q.at; }\n" +
                            "__host__ void run(int n, int a[1]) { k({n}, a); }");
    ASSERT_EQ(result.rendered(), "") << name;
    const ir::Parameter& parameter = result.module.functions[0].plan.parameters[0];
    EXPECT_FALSE(parameter.is_lambda) << name;
    EXPECT_EQ(parameter.fields.size(), 1) << name;
  }
}

TEST(Names, AProgramsOwnNamespaceQualifiesWhateverItIsCalled) {
  for (const std::string name : {"mine", "fast", "std"}) {
    const Elaborated result(
        "namespace outer { namespace " + name + " { __device__ float min(float, float) { return 7; } }\n" +
        "__device__ float f() { return " + name + "::min(1, 2); } static_assert(f() == 7); }");
    EXPECT_EQ(result.rendered(), "") << name;
  }
}

TEST(Calls, MarkTheInvokesThatTheyOpen) {
  const Elaborated result("__device__ void f() @ {warp == 1} { sync(); }\n" +
                          kernel("invoke(block) { f(); }"));
  ASSERT_EQ(result.count(OpKind::Invoke), 2);
  EXPECT_FALSE(result.ops(OpKind::Invoke)[0]->info<ir::InvokeInfo>().of_call);
  EXPECT_TRUE(result.ops(OpKind::Invoke)[1]->info<ir::InvokeInfo>().of_call);
}

}  // namespace
}  // namespace safecuda::frontend
