// A CUDA driver with two GPUs that run nothing. Its memory is the host's, and it records what it is asked.
#pragma once

#include <cuda.h>

#include <array>
#include <functional>
#include <map>
#include <string>
#include <vector>

namespace mock_cuda {

inline constexpr int kMultiprocessors = 10;
inline constexpr int kBlocksPerMultiprocessor = 3;

struct Launch {
  std::array<unsigned, 3> grid{};
  unsigned threads = 0;
  unsigned shared_bytes = 0;
  unsigned cluster_size = 1;
  bool cooperative = false;
  CUstream stream = nullptr;
  CUfunction function = nullptr;
  int gpu = 0;
  bool starts_early = false;
};

struct State {
  int capability = 90;
  int version = CUDA_VERSION;
  bool capturing = false;
  cuuint64_t capture = 1;     // The number of that capture.
  bool is_behind = false;     // No event has happened, unless the host has waited for it.
  bool is_full = false;       // There is no room for a module.
  bool fails_checks = false;  // Each launch fails its kernel's first check, and ends as such a launch does.
  int stale_handles = 0;      // How often it has been given a context that was destroyed.
  int modules_loaded = 0;
  int modules_live = 0;
  int waits = 0;
  int tensors_encoded = 0;  // Each encoding starts with its array's address.
  std::map<const char*, size_t> allocations;
  std::vector<Launch> launches;
  // What it has been asked to queue or wait for. Events are numbered as they are recorded, and a stream is
  // its handle: "1: clear 32", "1: scan_int_0_true", "1: record 3", "2: follow 3", "host: wait 3".
  std::vector<std::string> log;
  int events_recorded = 0;
  std::function<void(void** parameters)> kernel;  // Stands for the code of every launch.
  std::function<void()> on_wait;  // Stands for another thread, once, when a stream is next waited for.
};

State& state();

// Makes a new context current, or destroys the current one.
void create_context();
void destroy_context();

}  // namespace mock_cuda

// For programs that cannot reach the state.
extern "C" {
void mock_cuda_fail_checks(bool fails);
void mock_cuda_capture(bool capturing);
void mock_cuda_replay();  // The last launch, as a graph would.
int mock_cuda_last_gpu();
void mock_cuda_fall_behind(bool is_behind);
const char* mock_cuda_take_log();  // Its lines, until the next call.
}
