// A report as one HTML page, which needs no other file.
#pragma once

#include "report/report.h"

namespace safecuda::report {

std::string page_of(const Report& report);

}  // namespace safecuda::report
