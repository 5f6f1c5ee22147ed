// What the command reads and writes as JSON, but for reports.
#pragma once

#include "driver/compile.h"
#include "tools/cli/host_array.h"

namespace safecuda::cli {

std::string json_string(std::string_view text);

// The object of `check --format json`.
std::string json_report(std::span<const driver::Compilation> compilations);

// Nested lists of the parameter's elements, or one element. A struct is an object, or a flat list of its
// scalars. The shape of an empty list stops at its 0. Throws UsageError, with the cause alone.
HostArray parse_json(std::string_view text, const ir::Parameter& parameter);

}  // namespace safecuda::cli
