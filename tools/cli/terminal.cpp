#include "tools/cli/terminal.h"

#include <unistd.h>

#include <cstdio>

#include "base/error.h"

namespace safecuda::cli {
namespace {

std::string_view variable(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

}  // namespace

bool messages_reach_a_terminal() { return isatty(STDERR_FILENO) != 0 && variable("TERM") != "dumb"; }

Colour message_colour() {
  return messages_reach_a_terminal() && variable("NO_COLOR").empty() ? Colour::On : Colour::Off;
}

void print_result(std::string_view text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0) {
    throw UsageError("cannot write to standard output: " + std::generic_category().message(errno));
  }
}

void print_message(std::string_view text) { std::fwrite(text.data(), 1, text.size(), stderr); }

void print_error(std::string_view message) {
  print_message(render_without_code({.message = std::string(message)}, Sources(), message_colour()));
}

bool report(const driver::Compilation& compilation) {
  print_message(render(compilation.diagnostics, compilation.image.sources, message_colour()));
  return compilation.accepted();
}

}  // namespace safecuda::cli
