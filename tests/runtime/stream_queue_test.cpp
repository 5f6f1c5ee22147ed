// What the runtime asks of the CUDA driver, seen from a mock of it.
#include "runtime/cuda/stream_queue.h"

#include <thread>

#include "runtime/devices.h"
#include "tests/mock_cuda/mock_cuda.h"
#include "tests/runtime/calls.h"

namespace safecuda::runtime {
namespace {

constexpr unsigned kResident = mock_cuda::kMultiprocessors * mock_cuda::kBlocksPerMultiprocessor;

template <typename T>
T parameter(void** parameters, int index) {
  return *static_cast<T*>(parameters[index]);
}

class StreamQueueTest : public testing::Test {
 protected:
  StreamQueueTest() { gpu = {}; }

  mock_cuda::Launch launched(const std::string& text, const std::vector<Given>& givens = {}) {
    launch(program_of(text), queue, givens);
    return gpu.launches.back();
  }

  std::vector<Given> gather_arguments() {
    return {kInfer, array(x, {4}, {}, ir::Type::I32), array(x + 4, {4}), array(x + 8, {4})};
  }

  mock_cuda::State& gpu = mock_cuda::state();
  cuda::StreamQueue queue{&gpu};
  Queue::Memory memory{nullptr, {&queue}};
  float* x = nullptr;

  void SetUp() override {
    memory = queue.allocate(4096);
    x = static_cast<float*>(memory.get());
  }
};

TEST_F(StreamQueueTest, PassesFieldsAndAddressesInOrderOnTheCallersStream) {
  gpu.kernel = [&](void** parameters) {
    EXPECT_EQ(parameter<int8_t>(parameters, 0), -3);
    EXPECT_EQ(parameter<float*>(parameters, 1), x);
    EXPECT_EQ(parameter<int>(parameters, 2), 7);
    EXPECT_EQ(parameter<float>(parameters, 3), 0.5F);
  };
  std::pair<int, float> pair{7, 0.5F};
  const auto seen = launched(
      "struct P { int i; float f; }; __global__ void k(int8_t n, float a[2], P p) @ {block == 9, thread == "
      "96} {}",
      {number(-3), array(x, {2}), {{.kind = Argument::Kind::Bytes, .data = &pair, .bytes = 8}}});
  EXPECT_EQ(seen.grid, (std::array{9U, 1U, 1U}));
  EXPECT_EQ(seen.threads, 96);
  EXPECT_EQ(static_cast<void*>(seen.stream), &gpu);
  EXPECT_EQ(gpu.waits, 0);
}

TEST_F(StreamQueueTest, LaunchesATallGridFlatAndAnEmptyOneNotAtAll) {
  const std::string kernel = "__global__ void k(int n) @ {block == (2, n)} {}";
  uint32_t flat = 2;
  gpu.kernel = [&](void** parameters) { flat = parameter<uint32_t>(parameters, 1); };
  EXPECT_EQ(launched(kernel, {number(65535)}).grid, (std::array{2U, 65535U, 1U}));
  EXPECT_EQ(flat, 0);
  EXPECT_EQ(launched(kernel, {number(65536)}).grid, (std::array{131072U, 1U, 1U}));
  EXPECT_EQ(flat, 1);
  launched(kernel, {number(0)});
  EXPECT_EQ(gpu.launches.size(), 2);
}

TEST_F(StreamQueueTest, FillsTheGpu) {
  EXPECT_EQ(launched("__global__ void k() @ {block >= 1} {}").grid[0], kResident);
  EXPECT_EQ(launched("__global__ void k() @ {block >= 100} {}").grid[0], 100);
  const auto clustered = launched("__global__ void k() @ {block >= 4} { invoke(block:4) { sync(); } }");
  EXPECT_EQ(clustered.grid[0], kResident / 4 * 4);
  EXPECT_EQ(clustered.cluster_size, 4);
  EXPECT_TRUE(launched("__global__ void k() @ {block >= 2} { sync(); }").cooperative);
  EXPECT_TRUE(
      fails_with("resident together", [&] { launched("__global__ void k() @ {block >= 31} { sync(); }"); }));
}

TEST_F(StreamQueueTest, SizesAGridWithoutLaunching) {
  const Program program = program_of("__global__ void k() @ {block >= 1} {}");
  const auto& kernel = dynamic_cast<const Kernel&>(program.entry(""));
  Binding binding = kernel.launcher().bind({}, queue);
  queue.size_grid(kernel, binding);
  EXPECT_EQ(binding.launch.grid[0], kResident);
  EXPECT_TRUE(gpu.launches.empty());
}

TEST_F(StreamQueueTest, EncodesEachTensorOnceAndRunsTheGeneralVariantWhereTmaCannot) {
  const Program program = program_of(R"(
    struct Stage { float v[128]; };
    __global__ void k(int n, const float a[n][128], float b[128]) @ {block == 1, thread == 128} {
      invoke(block) {
        SHARED pipeline<Stage, 2> pipe;
        produce(pipe) slot { copy(slot.v, a, 0, 0); }
        consume(pipe) slot { b[__threadId] = slot.v[127 - __threadId]; }
      }
    })");
  const auto function_for = [&](float* a, int64_t rows) {
    launch(program, queue, {kInfer, array(a, {rows, 128}), array(x + 896, {128})});
    return gpu.launches.back().function;
  };
  std::vector<float*> mapped;
  gpu.kernel = [&](void** parameters) { mapped.push_back(parameter<float*>(parameters, 3)); };
  CUfunction aligned = function_for(x, 2);
  EXPECT_EQ(function_for(x + 4, 2), aligned);
  EXPECT_EQ(function_for(x, 2), aligned);
  EXPECT_EQ(mapped, (std::vector{x, x + 4, x}));
  gpu.kernel = nullptr;
  EXPECT_NE(function_for(x + 1, 2), aligned);
  EXPECT_NE(function_for(x, 0), aligned);
  EXPECT_EQ(gpu.tensors_encoded, 2);
}

TEST_F(StreamQueueTest, AsksForLargeSharedMemory) {
  EXPECT_GE(launched("__global__ void k() @ {block == 1} { invoke(block) { SHARED float s[20000]; "
                     "s[__threadId] = 1; } }")
                .shared_bytes,
            80000);
}

TEST_F(StreamQueueTest, GivesEachLaunchZeroedState) {
  gpu.kernel = [](void** parameters) { EXPECT_EQ((*parameter<int64_t*>(parameters, 1))++, 0); };
  const Program program = program_of(kTickets);
  for (int i = 0; i < 2; i++) launch(program, queue, {array(x, {1}, {}, ir::Type::I64)});
  EXPECT_EQ(gpu.allocations.size(), 1);
}

TEST_F(StreamQueueTest, LoadsEachVariantOnFirstUse) {
  {
    const Program program = program_of(R"(__global__ void k(float a[128]) @ {block == 1, thread == 32} {
      for (int j = 0; j < 4; j++) a[4 * __threadId + j] = 1;
    })");
    EXPECT_EQ(gpu.modules_loaded, 0);
    for (const int offset : {0, 1, 4, 2}) launch(program, queue, {array(x + offset, {128})});
    EXPECT_EQ(gpu.modules_loaded, 2);
    EXPECT_NE(gpu.launches[0].function, gpu.launches[1].function);
    EXPECT_EQ(gpu.launches[0].function, gpu.launches[2].function);
  }
  EXPECT_EQ(gpu.modules_live, 0);
}

TEST_F(StreamQueueTest, ReportsAFailedCheckOnce) {
  const Program program = program_of(kGather);
  gpu.fails_checks = true;
  launch(program, queue, gather_arguments());
  EXPECT_TRUE(fails_with("777", [&] { program.wait(queue); }));
  EXPECT_NO_THROW(program.wait(queue));
  launch(program, queue, gather_arguments());
  EXPECT_TRUE(fails_with("block 0, thread 0 of `pick`", [&] { launch(program, queue, gather_arguments()); }));
  EXPECT_EQ(gpu.launches.size(), 2);
}

TEST_F(StreamQueueTest, SurvivesARecordThatNamesNoCheck) {
  const Program program = program_of(kGather);
  for (const uint32_t stray : {1U, 0x80000000U, UINT32_MAX}) {
    gpu.kernel = [&](void** parameters) { parameter<ir::CheckFailure*>(parameters, 4)->check = stray; };
    launch(program, queue, gather_arguments());
    EXPECT_TRUE(fails_with("its record was overwritten", [&] { program.wait(queue); }));
  }
}

// These end a process of their own, since a failure that nothing takes decides its status.
class StreamQueueDeathTest : public StreamQueueTest {
 protected:
  StreamQueueDeathTest() {
    GTEST_FLAG_SET(death_test_style, "threadsafe");
    gpu.fails_checks = true;
  }

  [[noreturn]] void launch_and_exit(bool drops, bool waits, int status) {
    std::optional<Program> program = program_of(kGather);
    launch(*program, queue, gather_arguments());
    if (waits && !fails_with("777", [&] { program->wait(queue); })) std::abort();
    if (drops) program.reset();
    std::exit(status);
  }
};

TEST_F(StreamQueueDeathTest, AFailedCheckThatNobodyAskedForIsPrintedAndDecidesTheStatus) {
  EXPECT_EXIT(launch_and_exit(false, false, 0), testing::ExitedWithCode(3), "777");
  EXPECT_EXIT(launch_and_exit(true, false, 0), testing::ExitedWithCode(3), "777");
  EXPECT_EXIT(launch_and_exit(true, false, 9), testing::ExitedWithCode(9), "777");
  EXPECT_EXIT(launch_and_exit(true, true, 0), testing::ExitedWithCode(0), "^$");
}

TEST_F(StreamQueueTest, AnyProgramsWaitReportsAGraphWhoseProgramWasDropped) {
  gpu.capturing = gpu.fails_checks = true;
  launched(kGather, gather_arguments());
  gpu.capturing = false;
  const Program other = program_of(kTickets);
  for (int replays = 0; replays < 2; replays++) {
    EXPECT_NO_THROW(other.wait(queue));
    mock_cuda_replay();
    EXPECT_TRUE(fails_with("777", [&] { other.wait(queue); }));
  }
}

TEST_F(StreamQueueTest, NeverPassesADestroyedContextAndKeepsItsFailure) {
  gpu.fails_checks = true;
  {
    const Program program = program_of(kGather);
    mock_cuda::create_context();
    cuda::StreamQueue own;
    launch(program, own, gather_arguments());
    mock_cuda::destroy_context();
    EXPECT_TRUE(fails_with("777", [&] { program.wait(queue); }));
  }
  EXPECT_EQ(gpu.stale_handles, 0);
  EXPECT_EQ(gpu.modules_live, 1);  // It went with its context, so it is not unloaded again.
}

TEST_F(StreamQueueTest, NamesTheDriverThatAKernelNeeds) {
  gpu.version = 11080;
  EXPECT_TRUE(fails_with("`k` needs a driver for CUDA 12.0 or later, and this one is for CUDA 11.8",
                         [&] { launched("__global__ void k() {}"); }));
  gpu.version = 12040;
  gpu.capability = 120;
  const Program program = program_of("__global__ void k() {}", {.target = find_target("sm_120")});
  EXPECT_TRUE(fails_with("CUDA 12.8 or later", [&] { launch(program, queue, {}); }));
  gpu.version = 12080;
  EXPECT_NO_THROW(launch(program, queue, {}));
}

TEST_F(StreamQueueTest, AsksTheAllocatorForRoomWhenTheDriverHasNone) {
  struct Hoarder : Allocator {
    void* allocate(const Request&) override { return nullptr; }
    bool release(void*) noexcept override { return false; }
    void trim() override { mock_cuda::state().is_full = false; }
  } hoarder;
  const Program program = program_of("__global__ void k() {}");
  gpu.is_full = true;
  EXPECT_TRUE(fails_with("cannot load", [&] { launch(program, queue, {}); }));
  cuda::StreamQueue own(nullptr, 0, &hoarder);
  launch(program, own, {});
  EXPECT_EQ(gpu.launches.size(), 1);
}

TEST_F(StreamQueueTest, KeepsWhatAGraphCaptured) {
  gpu.capturing = true;
  launched(kGather, gather_arguments());
  EXPECT_EQ(gpu.waits, 0);
  EXPECT_EQ(gpu.modules_live, 1);
  EXPECT_TRUE(fails_with("cannot capture", [&] { queue.read(x, x, 4); }));
}

TEST_F(StreamQueueTest, RefusesMemoryAndCodeThatTheGpuCannotUse) {
  const std::string kernel = "__global__ void k(int n, float a[n]) {}";
  float host = 0;
  EXPECT_TRUE(fails_with("not in memory that CUDA allocated",
                         [&] { launched(kernel, {kInfer, array(&host, {1})}); }));
  EXPECT_TRUE(fails_with("ends after 4092", [&] { launched(kernel, {kInfer, array(x + 1, {1024})}); }));
  gpu.capability = 86;
  EXPECT_TRUE(fails_with("compiled for sm_90", [&] { launched(kernel, {kInfer, array(x, {1})}); }));
}

TEST_F(StreamQueueTest, PicksTheBestTargetThatRuns) {
  for (const auto& [capability, name] :
       {std::pair{80, "sm_80"}, {87, "sm_87"}, {90, "sm_90"}, {103, "sm_103"}, {120, "sm_120"}}) {
    gpu.capability = capability;
    EXPECT_EQ(driver::choose_target("").name, name);
  }
  gpu.capability = 75;
  EXPECT_EQ(present_target(), nullptr);
}

TEST_F(StreamQueueTest, ServesManyThreadsAndGpus) {
  const Program program = program_of("__global__ void k() {}");
  {
    std::vector<std::jthread> threads;
    for (int t = 0; t < 8; t++) {
      threads.emplace_back([&program, t] {
        cuda::StreamQueue own(nullptr, t % 2);
        for (int i = 0; i < 100; i++) launch(program, own, {});
      });
    }
  }
  EXPECT_EQ(std::ranges::count(gpu.launches, 1, &mock_cuda::Launch::gpu), 400);
  EXPECT_EQ(gpu.modules_loaded, 2);
  EXPECT_EQ(cuda::StreamQueue(nullptr, 1).memory(), 1);
  EXPECT_EQ(cuda::StreamQueue().memory(), 0);
}

}  // namespace
}  // namespace safecuda::runtime
