#include "tools/cli/terminal.h"

#include <unistd.h>

#include <cstdio>

#include "base/error.h"

namespace safecuda::cli {

Colour message_colour() {
  const auto variable = [](const char* name) {
    const char* value = std::getenv(name);
    return std::string_view(value == nullptr ? "" : value);
  };
  const bool wanted =
      isatty(STDERR_FILENO) != 0 && variable("NO_COLOR").empty() && variable("TERM") != "dumb";
  return wanted ? Colour::On : Colour::Off;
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

void refuse_to_replace_a_source(const std::string& output, const Sources& sources) {
  for (const SourceFile& source : sources.files()) {
    std::error_code missing;
    if (std::filesystem::equivalent(output, source.name, missing)) {
      throw UsageError("the output would replace the source file " + source.name);
    }
  }
}

DivertedOutput::DivertedOutput() : saved_(dup(STDOUT_FILENO)) { dup2(STDERR_FILENO, STDOUT_FILENO); }

DivertedOutput::~DivertedOutput() {
  std::fflush(stdout);
  dup2(saved_, STDOUT_FILENO);
  close(saved_);
}

}  // namespace safecuda::cli
