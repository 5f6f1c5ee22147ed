// Diagnostics and reports as JSON.
#pragma once

#include <nlohmann/json_fwd.hpp>

#include "report/report.h"

namespace safecuda::report {

using Json = nlohmann::ordered_json;

std::string dump(const Json& json);

Json json_of(const Diagnostic& diagnostic, const Sources& sources);

// The object of `report --format json`.
std::string json_of(const Report& report);

// The same, with the sources, the places in them, the pictures and the timelines.
std::string json_for_page(const Report& report);

}  // namespace safecuda::report
