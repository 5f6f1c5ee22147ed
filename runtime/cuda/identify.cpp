#include "runtime/cuda/identify.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <map>
#include <mutex>
#include <optional>
#include <string>

#include "runtime/cuda/api.h"
#include "runtime/launch/backend.h"

namespace safecuda::runtime::cuda {
namespace {

// A driver starts within seconds, unless the child was forked while another thread held one of its locks.
constexpr int kPatienceMilliseconds = 30'000;

GpuIdentity ask_driver(const Api& driver, int gpu) noexcept {
  GpuIdentity identity;
  int count = 0;
  int major = 0;
  int minor = 0;
  if (driver.cuInit(0) != CUDA_SUCCESS || driver.cuDeviceGetCount(&count) != CUDA_SUCCESS || gpu >= count)
    return identity;
  driver.cuDeviceGetAttribute(&major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, gpu);
  driver.cuDeviceGetAttribute(&minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, gpu);
  driver.cuDeviceGetName(identity.name.data(), static_cast<int>(identity.name.size()) - 1, gpu);
  identity.capability = 10 * major + minor;
  return identity;
}

// A pipe delivers so few bytes at once.
std::optional<GpuIdentity> read_answer(int pipe) {
  pollfd readable{.fd = pipe, .events = POLLIN};
  GpuIdentity identity;
  if (TEMP_FAILURE_RETRY(poll(&readable, 1, kPatienceMilliseconds)) != 1 ||
      read(pipe, &identity, sizeof identity) != sizeof identity) {
    return std::nullopt;
  }
  return identity;
}

// Only the driver knows which GPUs the environment leaves visible, and in what order.
std::optional<GpuIdentity> ask_in_child(const Api& driver, int gpu) {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return std::nullopt;
  // The child must not run the program's handlers.
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  const pid_t child = fork();
  if (child == 0) {
    const GpuIdentity identity = ask_driver(driver, gpu);
    _exit(write(ends[1], &identity, sizeof identity) == sizeof identity ? EXIT_SUCCESS : EXIT_FAILURE);
  }
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  close(ends[1]);
  const std::optional<GpuIdentity> answer = read_answer(ends[0]);
  close(ends[0]);
  if (child < 0) return answer;
  if (!answer && waitpid(child, nullptr, WNOHANG) == 0) kill(child, SIGKILL);
  TEMP_FAILURE_RETRY(waitpid(child, nullptr, 0));
  return answer;
}

// A worker may choose its GPU after its parent has asked.
std::string question_about(int gpu) {
  std::string question = std::to_string(gpu);
  for (const char* name : {"CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER"}) {
    const char* value = std::getenv(name);
    question += value == nullptr ? "\n" : "\n=" + std::string(value);
  }
  return question;
}

GpuIdentity ask_before_start(const Api& driver, int gpu) {
  static std::mutex mutex;
  static auto* const answers = new std::map<std::string, GpuIdentity>;
  const std::string question = question_about(gpu);
  if (const std::scoped_lock lock(mutex); answers->contains(question)) return answers->at(question);
  const std::optional<GpuIdentity> answer = ask_in_child(driver, gpu);
  // The right target matters more than children that the program may never fork.
  if (!answer) return ask_driver(driver, gpu);
  const std::scoped_lock lock(mutex);
  return (*answers)[question] = *answer;
}

}  // namespace

GpuIdentity identify_gpu(int gpu) {
  const Api* driver = unstarted_api();
  if (driver == nullptr) return {};
  CUcontext context = nullptr;
  if (driver->cuCtxGetCurrent(&context) != CUDA_SUCCESS) return ask_before_start(*driver, std::max(gpu, 0));
  // compute-sanitizer reports every call that fails, so this one is not made without a context.
  if (gpu == kCurrentGpu && context != nullptr) driver->cuCtxGetDevice(&gpu);
  return ask_driver(*driver, std::max(gpu, 0));
}

void start_driver() {
  if (const Api* driver = unstarted_api()) driver->cuInit(0);
}

}  // namespace safecuda::runtime::cuda
