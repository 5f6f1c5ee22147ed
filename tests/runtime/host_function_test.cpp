#include "runtime/cpu/cpu_queue.h"
#include "runtime/cuda/stream_queue.h"
#include "tests/mock_cuda/mock_cuda.h"
#include "tests/runtime/calls.h"

namespace safecuda::runtime {
namespace {

class HostFunctionTest : public testing::Test {
 protected:
  HostFunctionTest() { gpu = {}; }

  void run(const std::string& body, Queue& queue, int64_t n = 4) {
    const Program program = program_of(R"(
      __global__ void add(int n, const int from[n], int to[n], int more) @ {block == n, thread == 1} {
        to[__blockId] = from[__blockId] + more;
      }
      __host__ void host(int n, int x[4]) {)" +
                                       body + "}");
    Given given = array(x.data(), {4}, {}, ir::Type::I32);
    given.argument.memory = queue.memory();
    program.entry("host").launch(arguments_of({number(n), given}), queue);
  }

  mock_cuda::State& gpu = mock_cuda::state();
  std::array<int, 4> x = {1, 2, 3, 4};
  std::string printed;
  std::vector<std::string> warnings;
  CpuQueue cpu{
      {.print = [&](std::string_view text) { printed += text; },
       .warn = [&](const Diagnostic& warning, const Sources&) { warnings.push_back(warning.message); }}};
  cuda::StreamQueue stream{&gpu};
};

TEST_F(HostFunctionTest, RunsLoopsLaunchesAndAccessesInOrder) {
  run(R"(int t[4];
         for (int i = 3; i >= 1; i--) { add(4, x, t, i); add(4, t, x, 0); }
         x[0] = x[3] * 10;
         for (int8_t i = 100; i <= int8_t(127); i += 20) printf("%d ", i);
         while (true) { if (x[1] > 9) return; x[1]++; })",
      cpu);
  EXPECT_EQ(x, (std::array{100, 10, 9, 10}));
  EXPECT_EQ(printed, "100 120 ");
  EXPECT_TRUE(warnings.empty());
}

TEST_F(HostFunctionTest, WarnsOnceOfEachReadOfUnwrittenScratch) {
  run("int t[4]; add(4, t, x, t[0]);", cpu);
  EXPECT_TRUE(warnings.empty());
  run("for (int i = 0; i < 2; i++) { int t[4] = unwritten; add(3, x, t, 0); add(4, t, x, t[3]); }", cpu);
  EXPECT_EQ(warnings, (std::vector<std::string>{"an element of `t` is read, but nothing has written it",
                                                "`from[3]` is read, but nothing has written it"}));
}

TEST_F(HostFunctionTest, ChecksWhatTheProofLeftToRunTime) {
  EXPECT_TRUE(fails_with("overlaps", [&] { run("add(2, x, &x[n % 2 == 0], 0);", cpu); }));
  EXPECT_TRUE(fails_with("`t` would have a negative extent", [&] { run("int t[n] = {};", cpu, -1); }));
  EXPECT_TRUE(fails_with("2^40", [&] { run("int t[n][n][n] = {};", cpu, 1 << 30); }));
  EXPECT_TRUE(fails_with("run-time check failed", [&] { run("x[x[3]] = 1;", cpu); }));
  EXPECT_EQ(x, (std::array{1, 2, 3, 4}));
}

TEST_F(HostFunctionTest, WaitsForAGpuOnlyToRead) {
  run("int t[4] = {}; t[0] = 5; add(4, t, x, 1); add(4, x, t, 2);", stream);
  EXPECT_EQ(gpu.launches.size(), 2);
  EXPECT_EQ(gpu.waits, 0);
  run("int t[4]; add(4, x, t, x[0]);", stream);
  EXPECT_EQ(gpu.waits, 1);
  EXPECT_TRUE(gpu.allocations.empty());
}

TEST_F(HostFunctionTest, AGraphCapturesWritesButNoReads) {
  gpu.capturing = true;
  run("x[2] = 70000;", stream);
  EXPECT_EQ(x[2], 70000);
  EXPECT_TRUE(fails_with("cannot capture", [&] { run("int t[4]; add(4, x, t, x[0]);", stream); }));
  EXPECT_TRUE(gpu.allocations.empty());
}

}  // namespace
}  // namespace safecuda::runtime
