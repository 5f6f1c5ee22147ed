// A report as text for a terminal.
#pragma once

#include "report/report.h"

namespace safecuda::report {

// Without the diagnostics.
std::string text_of(const Report& report);

// The start of a span's text, on one line.
std::string excerpt(Span span, const Sources& sources);

}  // namespace safecuda::report
