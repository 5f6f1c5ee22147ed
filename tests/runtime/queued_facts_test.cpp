// How facts are tested on a GPU, seen from a mock of the driver: what is queued, and what each kernel is
// told.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <bit>

#include "ir/nvidia/abi.h"
#include "runtime/cuda/stream_queue.h"
#include "runtime/devices.h"
#include "runtime/launch/frozen.h"
#include "tests/mock_cuda/mock_cuda.h"
#include "tests/runtime/calls.h"

namespace safecuda::runtime {
namespace {

constexpr int64_t kFew = 100;
constexpr int64_t kTooManyForBlocks = 4096;
constexpr int64_t kMany = 100'000;

// Each kernel with facts has four parameters, and then the record's.
const std::string kKernels = R"(
  __global__ void rows(int n, const int a[n], int high, int blocks) @ {block == blocks, thread == 16}
      requires(ascending(a) && within(a, 0, high)) {}
  __global__ void slots(int n, const int a[n], int high, int blocks) @ {block == blocks} requires(distinct(a)) {}
  __global__ void plain(int n, const int a[n]) {}
  __global__ void fill(int n, int a[n]) {})";

class QueuedFactsTest : public testing::Test {
 protected:
  QueuedFactsTest() {
    gpu = {};
    gpu.kernel = [this](void** parameters) { on_launch(parameters); };
  }

  static const Program& program() {
    static const auto* const kernels = new Program(program_of(kKernels));
    return *kernels;
  }

  // The mock runs nothing, so this leaves the verdicts of `scan` and `hash_few`.
  void on_launch(void** parameters) {
    const std::string name = gpu.log.back().substr(gpu.log.back().find(' ') + 1);
    const auto pointer = [&](int i) { return *static_cast<ir::Verdict**>(parameters[i]); };
    if (name.starts_with("scan")) std::fill_n(pointer(9), *static_cast<int*>(parameters[8]), verdict);
    if (name.starts_with("hash_few")) *pointer(6) = verdict;
    if (name != "rows" && name != "slots") return;
    record = *static_cast<ir::CheckFailure**>(parameters[4]);
    told.clear();
    for (int i = 5; i < (name == "rows" ? 13 : 9); i += 4) {
      const auto number = [&](int member) { return *static_cast<int64_t*>(parameters[i + member]); };
      told.push_back({pointer(i), number(1), number(2), number(3)});
    }
  }

  Given on_gpu(int64_t n) const {
    Given given = array(frozen ? frozen->data() : data.data(), {n}, {}, ir::Type::I32);
    given.argument.memory = 0;
    given.argument.frozen = frozen.get();
    return given;
  }

  // Gives what was queued.
  std::string run(std::string_view kernel, int64_t n, GpuQueue& queue, int64_t high = 7, int64_t blocks = 2) {
    gpu.log.clear();
    if (frozen) frozen->before_use(queue);
    program().entry(kernel).launch(arguments_of({kInfer, on_gpu(n), number(high), number(blocks)}), queue);
    if (frozen) frozen->after_use(queue);
    return log();
  }

  std::string run_host(const std::string& signature_and_body) {
    gpu.log.clear();
    const Program host = program_of(kKernels + "__host__ void host" + signature_and_body);
    host.entry("host").launch(arguments_of({on_gpu(kTooManyForBlocks)}), first);
    return log();
  }

  void freeze(GpuQueue& queue) {
    frozen = std::make_unique<Frozen>(copy.data(), data.data(), 4 * kFew, queue, queue.lane());
  }

  std::string log() const { return fmt::to_string(fmt::join(gpu.log, ", ")); }
  bool is_told_nothing() const {
    return std::ranges::all_of(
        told, [](const ir::FactArguments& fact) { return !fact.verdict && fact.count == 0; });
  }

  mock_cuda::State& gpu = mock_cuda::state();
  cuda::StreamQueue first{std::bit_cast<void*>(uintptr_t{16})};
  cuda::StreamQueue second{std::bit_cast<void*>(uintptr_t{32})};
  mutable std::vector<int> data = std::vector<int>(kMany);
  std::vector<int64_t> copy = std::vector<int64_t>(Frozen::bytes_for(4 * kFew) / 8);
  std::unique_ptr<Frozen> frozen;
  ir::Verdict verdict;
  std::vector<ir::FactArguments> told;
  ir::CheckFailure* record = nullptr;
};

TEST_F(QueuedFactsTest, FewBlocksTestASmallArrayThemselves) {
  EXPECT_EQ(run("rows", kFew, first), "16: rows");
  EXPECT_EQ(told[0].count, kFew);
  EXPECT_EQ(std::tuple(told[1].verdict, told[1].count, told[1].low, told[1].high),
            std::tuple(nullptr, kFew, 0, 7));
  EXPECT_FALSE(gpu.launches.back().starts_early);
  EXPECT_EQ(run("rows", kFew, first, 7, 1'000'000), "16: scan_int_0_true, 16: rows");
  EXPECT_EQ(std::pair(gpu.launches.back().starts_early, told[0].count), std::pair(false, int64_t{0}));
  EXPECT_EQ(run("rows", 0, first), "16: rows");
  EXPECT_TRUE(is_told_nothing());
}

TEST_F(QueuedFactsTest, ASmallTestIsOneKernelAndNothingWaits) {
  EXPECT_EQ(run("rows", kTooManyForBlocks, first), "16: scan_int_0_true, 16: rows");
  EXPECT_EQ(told[0].verdict, told[1].verdict + 1);
  EXPECT_FALSE(gpu.launches[0].starts_early);
  EXPECT_TRUE(gpu.launches[1].starts_early);
  EXPECT_EQ(told[0].count, ir::kStillTested);
  EXPECT_EQ(run("slots", 4096, first), "16: hash_few_int_0_true, 16: slots");
  EXPECT_NE(told[0].verdict, nullptr);
  EXPECT_EQ(gpu.waits, 0);
  EXPECT_TRUE(gpu.allocations.empty());
}

TEST_F(QueuedFactsTest, ALargeTestClearsItsVerdictsAndItsTable) {
  EXPECT_EQ(run("rows", kMany, first), "16: clear 64, 16: scan_int_0_true, 16: rows");
  EXPECT_EQ(run("slots", kMany, first),
            "16: clear 1600000, 16: clear 32, 16: hash_many_int_0_true, 16: slots");
  EXPECT_TRUE(gpu.allocations.empty());
}

TEST_F(QueuedFactsTest, AGraphCapturesTheTestAndStartsEarlyOnlyWhereItCan) {
  gpu.capturing = true;
  EXPECT_EQ(run("slots", kFew, first), "16: hash_few_int_0_true, 16: slots");
  EXPECT_TRUE(gpu.launches.back().starts_early);
  gpu.version = 12020;
  run("slots", kFew, first);
  EXPECT_FALSE(gpu.launches.back().starts_early);
}

TEST_F(QueuedFactsTest, AFalseFactIsReportedOnceAsACheckIs) {
  run("rows", kFew, first);
  *record = {.check = ir::kFirstFactFailure + 1, .shown = {3, static_cast<ir::Bits>(-2), 0, 7}};
  EXPECT_TRUE(fails_with("`within(a, 0, high)` is false: a[3] is -2, outside [0, 7)",
                         [&] { program().wait(first); }));
  *record = {.check = ir::kFirstFactFailure, .shown = {3, 9, 8}};
  EXPECT_TRUE(fails_with("a[3] is 9, and a[4] is 8", [&] { run("rows", kFew, first); }));
  program().wait(first);
}

TEST_F(QueuedFactsTest, AGateFailsForAnEmptyGrid) {
  EXPECT_EQ(run("slots", kFew, first, 7, 0), "16: hash_few_int_0_true, 16: slots");
  EXPECT_EQ(gpu.launches.back().grid, (std::array{1U, 1U, 1U}));
  *record = {.check = ir::kFirstFactFailure, .shown = {5, 2, 9}};
  EXPECT_TRUE(fails_with("a[2] and a[5] are both 9", [&] { program().entry("slots").throw_failed_check(); }));
  EXPECT_EQ(run("slots", 0, first, 7, 0), "");
}

TEST_F(QueuedFactsTest, StateIsClearedAfterTheTestAndAGateHasNone) {
  const Program last = program_of(R"(
    __global__ void last(int n, const int a[n], int blocks) @ {block == blocks, thread == 32} requires(distinct(a)) {
      latch done[2][blocks];
      arrive(done[0][blockIdx.x]);
    })");
  launch(last, first, {kInfer, on_gpu(kFew), number(3)});
  EXPECT_EQ(log(), "16: hash_few_int_0_true, 16: clear 32, 16: last");
  EXPECT_FALSE(gpu.launches.back().starts_early);
  gpu.log.clear();
  launch(last, first, {kInfer, on_gpu(kFew), number(0)});
  EXPECT_EQ(log(), "16: hash_few_int_0_true, 16: last");
}

TEST_F(QueuedFactsTest, AHostFunctionTestsOnceUntilTheArrayIsWritten) {
  const std::string slots = "slots(4096, a, 7, 1);";
  const std::string tested = "16: hash_few_int_0_true, 16: slots";
  EXPECT_EQ(run_host("(int a[4096]) {" + slots + "plain(4096, a);" + slots + "}"),
            tested + ", 16: plain, 16: slots");
  EXPECT_NE(told[0].verdict, nullptr);
  EXPECT_EQ(run_host("(int a[4096]) {" + slots + "fill(1, &a[4095]);" + slots + "}"),
            tested + ", 16: fill, " + tested);
  EXPECT_EQ(run_host("(int a[4096]) {" + slots + "a[9] = 1;" + slots + "}"),
            tested + ", 16: copy 4, " + tested);
  EXPECT_EQ(run_host("(int a[4096]) { slots(9, a, 7, 1); fill(1, &a[9]); slots(9, a, 7, 1); }"),
            tested + ", 16: fill, 16: slots");
  EXPECT_TRUE(gpu.allocations.empty());
  EXPECT_EQ(gpu.waits, 0);
}

TEST_F(QueuedFactsTest, AHostFunctionsOwnFactsNeedAGateUnlessAKernelHasThem) {
  const std::string head = "(const int a[4096]) requires(distinct(a))";
  EXPECT_EQ(run_host(head + "{ slots(4096, a, 7, 1); }"), "16: hash_few_int_0_true, 16: slots");
  EXPECT_EQ(run_host(head + "{ plain(4096, a); }"), "16: plain, 16: hash_few_int_0_true, 16: host");
  EXPECT_EQ(run_host(head + "{ slots(4096, a, a[0], 1); }"),
            "16: hash_few_int_0_true, 16: host, 16: copy 4, 16: slots");
  EXPECT_NE(told[0].verdict, nullptr);
}

TEST_F(QueuedFactsTest, NoHostStatementGetsAnElementOfAFalseFact) {
  gpu.fails_checks = true;
  EXPECT_TRUE(fails_with("`distinct(a)` is false", [&] {
    run_host("(const int a[4096]) requires(distinct(a)) { if (a[0] == 0) plain(4096, a); }");
  }));
  EXPECT_EQ(log().find("plain"), std::string::npos);
}

TEST_F(QueuedFactsTest, NorDoesItIfAnotherThreadTakesTheFailureFirst) {
  gpu.fails_checks = true;
  gpu.on_wait = [] { EXPECT_EQ(gpu_backend().failures().take_all().size(), 1); };
  EXPECT_TRUE(fails_with("another thread", [&] {
    run_host("(const int a[4096]) requires(ascending(a)) { if (a[0] == 0) plain(4096, a); }");
  }));
  EXPECT_EQ(log().find("plain"), std::string::npos);
}

TEST_F(QueuedFactsTest, AFalseFactIsBlamedForWhatElseFailsOnTheHost) {
  gpu.fails_checks = true;
  EXPECT_TRUE(fails_with("`distinct(a)` is false",
                         [&] { run_host("(const int a[4096]) requires(distinct(a)) { assert(false); }"); }));
}

TEST_F(QueuedFactsTest, ScratchIsClearedThoughAKernelWithFactsWouldFillIt) {
  const auto log_with = [&](const std::string& facts) {
    return run_host(
        "(const int a[4096]) { int t[8]; eight(a, t); plain(8, t); }"
        "__global__ void eight(const int a[8], int t[8]) @ {block == 1, thread == 8}" +
        facts + "{ t[__threadId] = 1; }");
  };
  EXPECT_EQ(log_with(""), "16: eight, 16: plain");
  EXPECT_EQ(log_with("requires(ascending(a))"), "16: clear 32, 16: eight, 16: plain");
}

TEST_F(QueuedFactsTest, EveryStreamFollowsAFrozenArraysTestAndObeysIt) {
  gpu.is_behind = true;
  freeze(first);
  EXPECT_EQ(log(), "16: copy 400, 16: record 1");
  EXPECT_EQ(run("slots", kFew, first),
            "16: follow 1, 16: hash_few_int_0_true, 16: slots, 16: copy 8, 16: record 2");
  const ir::Verdict* tested = told[0].verdict;
  EXPECT_EQ(run("slots", kFew, second), "32: follow 1, 32: follow 2, 32: slots, 32: record 3");
  EXPECT_EQ(told[0].verdict, tested);
  EXPECT_FALSE(gpu.launches.back().starts_early);

  gpu.is_behind = false;
  EXPECT_EQ(run("slots", kFew, first), "16: slots");
  EXPECT_TRUE(is_told_nothing());
  gpu.is_behind = true;
  EXPECT_TRUE(frozen->wait_until_unused());
  EXPECT_EQ(gpu.log.back(), "host: wait 3");
}

TEST_F(QueuedFactsTest, AFalseVerdictIsObeyedForEver) {
  freeze(first);
  verdict.is_false = 1;
  run("slots", kFew, first);
  for (const bool capturing : {false, false, true}) {
    gpu.capturing = capturing;
    EXPECT_EQ(run("slots", kFew, first), "16: slots");
    ASSERT_NE(told[0].verdict, nullptr);
    EXPECT_EQ(told[0].verdict->is_false, 1);
  }
}

TEST_F(QueuedFactsTest, AVerdictServesOnlyItsElementsAndItsBounds) {
  const auto tests = [&](int64_t n, int64_t high) {
    return run("rows", n, first, high).find("scan") != std::string::npos;
  };
  freeze(first);
  EXPECT_TRUE(tests(kFew, 7));
  EXPECT_FALSE(tests(kFew, 7));
  EXPECT_FALSE(tests(kFew, 8));
  EXPECT_TRUE(tests(kFew - 1, 7));
  verdict.is_false = 1;
  EXPECT_TRUE(tests(kFew, 5));
  EXPECT_TRUE(tests(kFew, 6));
  gpu.is_behind = true;
  verdict.is_false = 0;
  EXPECT_TRUE(tests(kFew, 3));
  EXPECT_TRUE(tests(kFew, 4));
}

TEST_F(QueuedFactsTest, AFrozenArrayWithNoRoomLeftIsTestedAsAnyOther) {
  freeze(first);
  for (int high = 1000; high > 800; high--) run("rows", kFew, first, high);
  EXPECT_EQ(log(), "16: rows");
  EXPECT_EQ(told[1].count, kFew);
}

TEST_F(QueuedFactsTest, ATestThatWasOnlyCapturedServesOnlyItsCapture) {
  freeze(first);
  gpu.capturing = true;
  EXPECT_EQ(run("slots", kFew, first), "16: hash_few_int_0_true, 16: slots, 16: record 2");
  const ir::Verdict* tested = told[0].verdict;
  EXPECT_EQ(run("slots", kFew, first), "16: slots");
  EXPECT_EQ(run("slots", kFew, second), "32: follow 2, 32: slots");
  EXPECT_EQ(told[0].verdict, tested);

  gpu.capture++;
  EXPECT_EQ(run("slots", kFew, first), "16: hash_few_int_0_true, 16: slots, 16: record 3");
  gpu.capturing = false;
  EXPECT_EQ(run("slots", kFew, first), "16: hash_few_int_0_true, 16: slots, 16: copy 8, 16: record 4");
  EXPECT_NE(told[0].verdict, tested);
  EXPECT_FALSE(frozen->wait_until_unused());
}

TEST_F(QueuedFactsTest, ACaptureWaitsForWhatItCannotFollow) {
  gpu.is_behind = true;
  freeze(first);
  run("slots", kFew, first);
  gpu.capturing = true;
  EXPECT_EQ(run("slots", kFew, second), "host: wait 1, host: wait 2, 32: slots");
  EXPECT_TRUE(is_told_nothing());
}

TEST_F(QueuedFactsTest, ACopyThatAGraphMakesIsRememberedOnlyThere) {
  gpu.capturing = true;
  freeze(first);
  EXPECT_EQ(run("slots", kFew, first), "16: hash_few_int_0_true, 16: slots, 16: record 2");
  EXPECT_EQ(run("slots", kFew, first), "16: slots");
  gpu.capturing = false;
  for (int i = 0; i < 2; i++) EXPECT_TRUE(run("slots", kFew, first).starts_with("16: hash_few"));
  EXPECT_TRUE(frozen->wait_until_unused());
}

TEST_F(QueuedFactsTest, AHostFunctionUsesAFrozenArraysVerdicts) {
  copy.resize(Frozen::bytes_for(4 * kTooManyForBlocks) / 8);
  frozen = std::make_unique<Frozen>(copy.data(), data.data(), 4 * kTooManyForBlocks, first, first.lane());
  const std::string host = "(const int a[4096]) requires(distinct(a)) { slots(4096, a, 7, 1); }";
  EXPECT_TRUE(run_host(host).starts_with("16: hash_few"));
  EXPECT_EQ(run_host(host), "16: slots");
}

}  // namespace
}  // namespace safecuda::runtime
