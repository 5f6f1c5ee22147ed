#include "driver/ptxas.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <charconv>
#include <sstream>
#include <vector>

#include "base/error.h"
#include "base/io/files.h"
#include "driver/temporary_folder.h"

namespace safecuda::driver {
namespace {

std::string find_ptxas() {
  if (const char* named = std::getenv("SAFECUDA_PTXAS")) return named;
  return access(SAFECUDA_PTXAS, X_OK) == 0 ? SAFECUDA_PTXAS : "ptxas";
}

bool succeeds(std::vector<std::string> command, const std::string& log) {
  std::vector<char*> arguments(command.size() + 1);
  for (size_t i = 0; i < command.size(); i++) arguments[i] = command[i].data();
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, log.c_str(), O_WRONLY | O_CREAT,
                                   S_IRUSR | S_IWUSR);
  posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO);
  pid_t child = 0;
  const int error = posix_spawnp(&child, arguments[0], &actions, nullptr, arguments.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) {
    throw UsageError(fmt::format("cannot run {}: {}; put ptxas on the PATH, or name it in SAFECUDA_PTXAS",
                                 command[0], std::generic_category().message(error)));
  }
  int status = -1;
  TEMP_FAILURE_RETRY(waitpid(child, &status, 0));
  return status == 0;
}

// The number that stands before those words.
int number_before(std::string_view log, std::string_view words) {
  const size_t end = log.find(words);
  int number = 0;
  if (end != std::string_view::npos)
    std::from_chars(&log[log.find_last_not_of("0123456789", end - 1) + 1], &log[end], number);
  return number;
}

}  // namespace

RegisterUse Assembled::registers() const {
  return {number_before(log, " registers,"), number_before(log, " bytes spill stores"),
          number_before(log, " bytes stack frame")};
}

std::string Assembled::complaints() const {
  std::string found;
  std::istringstream lines(log);
  for (std::string line; std::getline(lines, line);) {
    const auto says = [&](std::string_view words) { return line.find(words) != std::string::npos; };
    if (says("warning :") || says("Potential Performance Loss") || says("is injected")) found += line + '\n';
  }
  return found;
}

bool has_ptxas() {
  try {
    return succeeds({find_ptxas(), "--version"}, "/dev/null");
  } catch (const UsageError&) {
    return false;
  }
}

Assembled assemble(std::string_view ptx, const Target& target) {
  const TemporaryFolder temporary("safecuda");
  const std::filesystem::path folder = temporary.path();
  write_file(folder / "in.ptx", ptx);
  const bool done =
      succeeds({find_ptxas(), "--verbose", "--generate-line-info", "--gpu-name",
                std::string(target.processor), "--output-file", folder / "out.cubin", folder / "in.ptx"},
               folder / "log");
  std::string log = read_file(folder / "log");
  if (!done) throw UsageError("ptxas failed:\n" + log);
  return {read_file(folder / "out.cubin"), std::move(log)};
}

}  // namespace safecuda::driver
