// What the runtime assumes of the real CUDA driver. These run under `./dev test --gpu`.
#include <cuda.h>
#include <dlfcn.h>

#include <thread>

#include "runtime/cuda/stream_queue.h"
#include "runtime/devices.h"
#include "tests/runtime/calls.h"

namespace safecuda::runtime {
namespace {

#define SYMBOL_OF(name) #name
#define DRIVER(name, ...)                                                                                   \
  ASSERT_EQ(reinterpret_cast<decltype(&(name))>(dlsym(dlopen("libcuda.so.1", RTLD_LAZY), SYMBOL_OF(name)))( \
                __VA_ARGS__),                                                                               \
            CUDA_SUCCESS)

constexpr int kCount = 1 << 22;

class GpuTest : public testing::Test {
 protected:
  void SetUp() override {
    const char* device = std::getenv("SAFECUDA_TEST_DEVICE");
    if (device == nullptr || std::string_view(device) != "cuda") GTEST_SKIP() << "needs ./dev test --gpu";
    const cuda::StreamQueue makes_a_context_current;
    DRIVER(cuStreamCreate, &stream, CU_STREAM_NON_BLOCKING);
    queue.emplace(stream);
    options.target = present_target();
  }

  template <typename T>
  T* upload(const std::vector<T>& values) {
    void* data = memory.emplace_back(queue->allocate(values.size() * sizeof(T))).get();
    queue->write(data, values.data(), values.size() * sizeof(T));
    queue->wait();
    return static_cast<T*>(data);
  }

  template <typename T>
  T download(const T* from) {
    T value{};
    queue->read(&value, from, sizeof value);
    return value;
  }

  std::vector<Given> gather_all_from(int index, int count = kCount) {
    y = upload(std::vector<float>(count));
    return {kInfer, array(upload(std::vector<int>(count, index)), {count}, {}, ir::Type::I32),
            array(upload(std::vector<float>(count, 2)), {count}), array(y, {count})};
  }

  CUstream stream = nullptr;
  std::optional<cuda::StreamQueue> queue;
  std::vector<Queue::Memory> memory;
  Options options;
  float* y = nullptr;
};

TEST_F(GpuTest, WorksOnAfterEveryThreadFailsACheck) {
  const Program program = program_of(kGather, options);
  launch(program, *queue, gather_all_from(-77));
  EXPECT_TRUE(fails_with("-77", [&] { program.wait(*queue); }));
  launch(program, *queue, gather_all_from(3));
  program.wait(*queue);
  EXPECT_EQ(download(y + kCount - 1), 2);
}

TEST_F(GpuTest, DroppingAProgramFinishesItsLaunches) {
  float* result = upload(std::vector<float>{1});
  launch(program_of(R"(__global__ void k(int n, float x[1]) @ {block == 1, thread == 1} {
           invoke(block) {
             float v = x[0];
             for (int i = 0; i < n; i++) v = sqrt(v);
             x[0] = v + 1;
           }
         })",
                    options),
         *queue, {number(1 << 22), array(result, {1})});
  DRIVER(cuStreamQuery, stream);
  EXPECT_EQ(download(result), 2);
}

TEST_F(GpuTest, AFailedCheckThatNobodyAskedForDecidesTheStatus) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const Program program = program_of(kGather, options);
  const auto launch_and_exit = [&] {
    launch(program, *queue, gather_all_from(-77));
    std::exit(0);
  };
  EXPECT_EXIT(launch_and_exit(), testing::ExitedWithCode(3), "-77");
}

TEST_F(GpuTest, AProgramAndItsFailureOutliveAContext) {
  const Program program = program_of("__global__ void k(int n) { assert(n * n != 49); }", options);
  for (int contexts = 0; contexts < 3; contexts++) {
    CUcontext context = nullptr;
    const auto create = reinterpret_cast<CUresult (*)(CUcontext*, unsigned, CUdevice)>(
        dlsym(dlopen("libcuda.so.1", RTLD_LAZY), "cuCtxCreate_v2"));
    ASSERT_EQ(create(&context, 0, 0), CUDA_SUCCESS);
    cuda::StreamQueue own;
    launch(program, own, {number(7)});
    own.wait();
    DRIVER(cuCtxDestroy, context);
    EXPECT_TRUE(fails_with("run-time check failed", [&] { program.wait(*queue); }));
  }
}

TEST_F(GpuTest, AGraphCapturesFirstLaunchesAndOutlivesTheProgram) {
  auto* most = upload(std::vector<int64_t>{0});
  const std::vector<Given> gather = gather_all_from(3);
  CUgraph graph = nullptr;
  CUgraphExec executable = nullptr;
  DRIVER(cuStreamBeginCapture, stream, CU_STREAM_CAPTURE_MODE_GLOBAL);
  launch(program_of(kTickets, options), *queue, {array(most, {1}, {}, ir::Type::I64)});
  launch(program_of(kGather, options), *queue, gather);
  DRIVER(cuStreamEndCapture, stream, &graph);
  EXPECT_EQ(download(y), 0);
  DRIVER(cuGraphInstantiateWithFlags, &executable, graph, 0);
  for (int i = 0; i < 3; i++) DRIVER(cuGraphLaunch, executable, stream);
  EXPECT_EQ(download(most), 30);
  EXPECT_EQ(download(y), 2);
}

TEST_F(GpuTest, RefusesPointersThatItCannotUse) {
  const Program program = program_of("__global__ void k(long n, float a[n]) {}", options);
  float host = 0;
  CUdeviceptr device = 0;
  DRIVER(cuMemAlloc, &device, 4096);
  EXPECT_TRUE(fails_with("not in memory that CUDA allocated",
                         [&] { launch(program, *queue, {kInfer, array(&host, {1})}); }));
  EXPECT_TRUE(fails_with("allocation ends", [&] {
    launch(program, *queue, {kInfer, array(std::bit_cast<void*>(device), {1 << 28})});
  }));
  launch(program, *queue, {kInfer, array(std::bit_cast<void*>(device), {1024})});
  void* pinned = nullptr;
  DRIVER(cuMemHostAlloc, &pinned, 4096, 0);
  launch(program, *queue, {kInfer, array(pinned, {1024})});
  DRIVER(cuMemAllocManaged, &device, 4096, CU_MEM_ATTACH_GLOBAL);
  launch(program, *queue, {kInfer, array(std::bit_cast<void*>(device), {1024})});
  program.wait(*queue);
}

TEST_F(GpuTest, ThreadsShareAKernelAndNotItsState) {
  const Program program = program_of(kTickets, options);
  auto* most = upload(std::vector<int64_t>(8));
  std::vector<std::thread> threads;
  for (int t = 0; t < 8; t++) {
    threads.emplace_back([&, t] {
      cuda::StreamQueue own(CU_STREAM_PER_THREAD);
      for (int i = 0; i < 500; i++) launch(program, own, {array(most + t, {1}, {}, ir::Type::I64)});
      program.wait(own);
    });
  }
  for (std::thread& thread : threads) thread.join();
  for (int t = 0; t < 8; t++) EXPECT_EQ(download(most + t), 30);
}

TEST_F(GpuTest, LoadsAndLaunchesLeaveNoMemoryBehind) {
  const std::vector<Given> gather = gather_all_from(3, 64);
  const std::vector<Given> most = {array(upload(std::vector<int64_t>{0}), {1}, {}, ir::Type::I64)};
  const Program tickets = program_of(kTickets, options);
  std::array<size_t, 2> free_bytes{};
  for (size_t& free : free_bytes) {
    for (int i = 0; i < 50; i++) launch(program_of(kGather, options), *queue, gather);
    for (int i = 0; i < 50000; i++) launch(tickets, *queue, most);
    queue->wait();
    size_t total = 0;
    DRIVER(cuMemGetInfo, &free, &total);
  }
  EXPECT_GE(free_bytes[1], free_bytes[0]);
}

}  // namespace
}  // namespace safecuda::runtime
