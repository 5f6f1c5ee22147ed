// The command's output: results on standard output, and messages on standard error.
#pragma once

#include "base/io/render.h"
#include "driver/compile.h"

namespace safecuda::cli {

bool messages_reach_a_terminal();
Colour message_colour();

void print_result(std::string_view text);  // Throws UsageError if it cannot.
void print_message(std::string_view text);
void print_error(std::string_view message);

// Prints the diagnostics, and says whether the program was accepted.
bool report(const driver::Compilation& compilation);

}  // namespace safecuda::cli
