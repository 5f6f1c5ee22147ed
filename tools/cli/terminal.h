// The command's output: results on standard output, and messages on standard error.
#pragma once

#include "base/render.h"
#include "driver/compile.h"

namespace safecuda::cli {

Colour message_colour();

void print_result(std::string_view text);  // Throws UsageError if it cannot.
void print_message(std::string_view text);
void print_error(std::string_view message);

// Prints the diagnostics, and says whether the program was accepted.
bool report(const driver::Compilation& compilation);

// Throws UsageError if `output` is one of the program's own files.
void refuse_to_replace_a_source(const std::string& output, const Sources& sources);

// While one lives, what a kernel prints goes to standard error, and cannot mix with a result.
class DivertedOutput {
 public:
  DivertedOutput();
  DivertedOutput(const DivertedOutput&) = delete;
  DivertedOutput& operator=(const DivertedOutput&) = delete;
  ~DivertedOutput();

 private:
  int saved_;
};

}  // namespace safecuda::cli
