#include "tools/lsp/job.h"

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdio>
#include <system_error>

namespace safecuda::lsp {
namespace {

int checked(int status, const char* what) {
  if (status < 0) throw std::system_error(errno, std::generic_category(), what);
  return status;
}

[[noreturn]] void run_and_exit(const std::function<std::string()>& work, int pipe) noexcept {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  dup2(pipe, STDOUT_FILENO);
  const std::string result = work();
  std::fwrite(result.data(), 1, result.size(), stdout);
  std::fflush(stdout);
  _exit(0);
}

}  // namespace

bool read_more(int descriptor, std::string& bytes) {
  std::array<char, 1 << 16> buffer{};
  const ssize_t count = TEMP_FAILURE_RETRY(read(descriptor, buffer.data(), buffer.size()));
  if (count > 0) bytes.append(buffer.data(), count);
  return count > 0;
}

Job::Job(const std::function<std::string()>& work) {
  std::array<int, 2> ends{};
  checked(pipe(ends.data()), "cannot make a pipe");
  process_ = checked(fork(), "cannot start a process");
  if (process_ == 0) run_and_exit(work, ends[1]);
  close(ends[1]);
  pipe_ = ends[0];
}

Job::~Job() {
  kill(process_, SIGKILL);
  close(pipe_);
  waitpid(process_, nullptr, 0);
}

}  // namespace safecuda::lsp
