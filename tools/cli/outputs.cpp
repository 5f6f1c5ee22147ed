#include "tools/cli/outputs.h"

#include <fmt/format.h>

#include "base/error.h"
#include "base/io/files.h"
#include "tools/cli/values.h"

namespace safecuda::cli {

namespace fs = std::filesystem;

Outputs::Outputs(const Sources& sources, const std::vector<std::string>& assignments) {
  for (const Lookup& source : sources.lookups())
    taken_.push_back({source.path, "the source file " + source.path});
  for (const std::string& assignment : assignments) {
    const size_t equals = assignment.find('=');
    const std::string path = assignment.substr(equals + 1);
    if (names_a_file(path)) taken_.push_back({path, "the input " + assignment, assignment.substr(0, equals)});
  }
}

void Outputs::claim(const std::string& path, const std::string& option, const std::string& array) {
  // A device or a pipe loses nothing by being written twice.
  std::error_code missing;
  if (fs::is_other(path, missing)) return;
  const fs::path target = resolve(path);
  for (const Taken& taken : taken_) {
    if (!array.empty() && taken.array == array) continue;
    if (fs::equivalent(path, taken.path, missing) || resolve(taken.path) == target)
      throw UsageError(fmt::format("{} would overwrite {}", option, taken.role));
  }
  taken_.push_back({path, option});
}

}  // namespace safecuda::cli
