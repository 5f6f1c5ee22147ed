// The memory that a launch gives its latches, seen from a mock of the CUDA driver.
#include <algorithm>

#include "runtime/cuda/stream_queue.h"
#include "tests/mock_cuda/mock_cuda.h"
#include "tests/runtime/calls.h"

namespace safecuda::runtime {
namespace {

TEST(Latches, EachLaunchGetsEmptyRowsAfterItsCounters) {
  mock_cuda::State& gpu = mock_cuda::state() = {};
  cuda::StreamQueue queue{&gpu};
  const Program program = program_of(R"(
    __global__ void k(int rows) @ {block == 1, thread == 32} {
      latch wide[rows][3][1000000], single[1];
      counter next;
      arrive(single[0]);
    })");
  for (const int rows : {5, 0, 100, 100}) {
    const int bytes = 32 + 8 * (3 * rows + 1);
    int launches = 0;
    gpu.kernel = [&](void** parameters) {
      char* const state = *static_cast<char**>(parameters[1]);
      ASSERT_EQ(gpu.allocations.at(state), bytes);
      EXPECT_EQ(std::count(state, state + bytes, 0), bytes);
      std::fill_n(state, bytes, 1);
      launches++;
    };
    launch(program, queue, {number(rows)});
    EXPECT_EQ(launches, 1);
  }
  gpu.kernel = nullptr;
  EXPECT_TRUE(
      fails_with("the extent `rows` of `wide` is negative", [&] { launch(program, queue, {number(-1)}); }));
}

}  // namespace
}  // namespace safecuda::runtime
