// Programs past a limit, and imports that go wrong, get one clear error.
#include "base/limits.h"

#include <fmt/format.h>
#include <gtest/gtest.h>

#include <filesystem>

#include "base/io/files.h"
#include "tests/frontend/elaborated.h"

namespace safecuda::frontend {
namespace {

std::string repeated(const std::string& text, int64_t count) {
  std::string all;
  for (int64_t i = 0; i < count; i++) all += text;
  return all;
}

// `{0}` counts from 1, and `{1}` is one less.
std::string chained(const std::string& pattern, int count) {
  std::string all;
  for (int i = 1; i <= count; i++) all += fmt::format(fmt::runtime(pattern), i, i - 1);
  return all;
}

void expect_limit(const std::string& text, const std::string& says) {
  const Elaborated result(text);
  ASSERT_FALSE(result.diagnostics.all().empty());
  const Diagnostic& last = result.diagnostics.all().back();
  EXPECT_EQ(last.code, Code::Limit) << last.message;
  EXPECT_NE(last.message.find(says), std::string::npos) << last.message;
}

constexpr int kFar = 50'000;

TEST(Limits, SourceSize) { expect_limit(std::string(kMaxSourceBytes + 1, ' '), "bytes of source"); }

TEST(Limits, NameLength) {
  expect_limit(kernel("int " + std::string(kMaxNameBytes + 1, 'x') + ";"), "a name");
}

TEST(Limits, Nesting) {
  for (const char* opener :
       {"(", "{", "-", "(int)", "a[", "f(", "n ? 1 : ", "n = ", "[]{", "sizeof ", "if (n) ", "S<"}) {
    SCOPED_TRACE(opener);
    expect_limit("template <typename T> struct S {};" + kernel(repeated(std::string(opener) + " ", kFar)),
                 "nested");
  }
  expect_limit(repeated("namespace a {", kFar), "nested");
  expect_limit(repeated("struct a {", kFar), "nested");
  expect_limit(kernel("n" + repeated("+n", kFar) + ";"), "nested");
  expect_limit(kernel("n" + repeated(".x", kFar) + ";"), "nested");
  expect_limit("struct S0 { int x; };" + chained("struct S{0} {{ S{1} x; }};", 1000), "nested");
}

TEST(Limits, AChainOfElseIfIsNotNesting) {
  const auto chain = [](int count) { return kernel(repeated("if (n == 1) n++; else ", count) + "n--;"); };
  EXPECT_EQ(Elaborated(chain(300)).rendered(), "");
  expect_limit(chain(5000), "nested");
}

TEST(Limits, DeepButAllowedNestingFitsTheStack) {
  const std::string calls = "template <int N> __device__ int f(int x) { if constexpr (N == 0) return x" +
                            repeated("+x", 400) + "; else return f<N - 1>(x); }";
  EXPECT_EQ(Elaborated(calls + kernel("b[0] = f<100>(n);")).rendered(), "");
}

TEST(Limits, TemplateDepth) {
  expect_limit("template <int N> __device__ void f() { f<N + 1>(); }" + kernel("f<0>();"), "nested");
  expect_limit("template <int N> struct S { S<N + 1> next; };" + kernel("S<0> s;"), "nested");
  expect_limit(chained("constexpr int c{1} = c{0};", 1000), "nested");
}

TEST(Limits, InlinedSize) {
  expect_limit("__device__ void f0() {}" + chained("__device__ void f{0}() {{ f{1}(); f{1}(); }}", 60),
               "inlin");
  expect_limit("template <int N> __device__ void f() { if constexpr (N > 0) { f<N - 1>(); f<N - 1>(); } }" +
                   kernel("f<60>();"),
               "inlin");
}

TEST(Limits, ConstantEvaluation) {
  expect_limit("constexpr int forever() { while (true) {} return 0; } constexpr int x = forever();",
               "constants");
}

TEST(Limits, Arrays) {
  expect_limit(kernel("float x[1 << 20];"), "own array");
  expect_limit(kernel("invoke(block:1) { SHARED float x[1L << 40][1L << 40]; }"), "bytes");
  expect_limit(kernel("float x" + repeated("[1]", kMaxArrayRank + 1) + ";"), "dimensions");
  expect_limit("struct S { char x[1 << 24]; };" + kernel("S s;"), "too many to copy");
}

TEST(Limits, Errors) { expect_limit(kernel(repeated("missing;", 10 * kMaxErrors)), "errors"); }

class Imports : public testing::Test {
 protected:
  void SetUp() override { std::filesystem::create_directories(folder_ / "sub"); }
  void TearDown() override { std::filesystem::remove_all(folder_); }

  void write(const std::string& name, const std::string& text) { write_file(folder_ / name, text); }
  Elaborated elaborate_main(const std::string& text) {
    write("main.scu", text);
    return Elaborated(text, {}, folder_ / "main.scu");
  }

  std::filesystem::path folder_ =
      std::filesystem::path(testing::TempDir()) / fmt::format("safecuda-imports-{}", getpid());
};

TEST_F(Imports, AreFoundBesideTheirImporterAndReadOnce) {
  write("sub/one.scu", "import \"two.scu\"; import std; __device__ int one() { return kTwo - 1; }");
  write("sub/two.scu", "constexpr int kTwo = 2; __global__ void theirs() {}");
  const Elaborated result = elaborate_main(R"(import "sub/one.scu"; import "./sub/two.scu"; import std;)" +
                                           kernel("b[0] = one();"));
  EXPECT_EQ(result.rendered(), "");
  EXPECT_EQ(result.module.functions.size(), 2);
}

TEST_F(Imports, InACycleAreAnError) {
  write("other.scu", "import \"main.scu\";");
  const Elaborated result = elaborate_main("import \"other.scu\";");
  ASSERT_EQ(result.diagnostics.error_count(), 1);
  EXPECT_NE(result.rendered().find("cycle"), std::string::npos);
}

TEST_F(Imports, OfWhatIsNoTextFileAreAnError) {
  write("binary.scu", std::string("\xff\0\xfe", 3));
  for (const std::string name : {"binary.scu", "sub", ""}) {
    const Elaborated result = elaborate_main("import \"" + name + "\";");
    ASSERT_EQ(result.diagnostics.error_count(), 1) << name;
    EXPECT_EQ(result.diagnostics.all()[0].code, Code::Name);
  }
}

}  // namespace
}  // namespace safecuda::frontend
