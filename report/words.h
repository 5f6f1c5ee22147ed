// Numbers and names, as a report writes them.
#pragma once

#include <string>
#include <string_view>

#include "report/cost/profile.h"

namespace safecuda::report {

std::string counted(int64_t count, std::string_view noun);      // "2 threads"
std::string rounded(double number);                             // "4", "3.25", "1024"
std::string with_prefix(double number, std::string_view unit);  // "537 MB"
std::string duration(double seconds);                           // "175 us"

size_t characters(std::string_view text);
// The start of a span's text, on one line.
std::string excerpt(Span span, const Sources& sources);
// In backticks, unless it is the compiler's own, which is a phrase.
std::string quoted_name(std::string_view name);

std::string_view name_of(Space space);
std::string_view name_of(Action action);

}  // namespace safecuda::report
