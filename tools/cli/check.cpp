#include <fmt/format.h>

#include "base/error.h"
#include "base/io/files.h"
#include "driver/figures.h"
#include "report/warnings.h"
#include "report/words.h"
#include "tools/cli/commands.h"
#include "tools/cli/json.h"
#include "tools/cli/terminal.h"

namespace safecuda::cli {
namespace {

using report::counted;

void print_summary(const driver::Compilation& compilation) {
  const std::string& file = compilation.image.sources[FileId{0}].name;
  if (compilation.image.entries.empty() && compilation.diagnostics.all().empty())
    print_result(file + ": ok\n");
  for (const runtime::EntryImage& entry : compilation.image.entries) {
    if (entry.checked.is_private) continue;
    const driver::Figures figures = driver::figures_of(entry.checked);
    if (entry.checked.kind == ir::FunctionKind::Host) {
      print_result(fmt::format("{}: `{}` is ok: {} on the host\n", file, entry.checked.name,
                               counted(figures.runtime_checks, "run-time check")));
      continue;
    }
    print_result(fmt::format("{}: `{}` is ok: {}, {} of shared memory, {}, {}\n", file, entry.checked.name,
                             counted(entry.checked.plan.threads, "thread"),
                             counted(entry.checked.plan.budgeted_shared_bytes, "byte"),
                             counted(figures.barriers, "barrier"),
                             counted(figures.runtime_checks, "run-time check")));
  }
}

// A file is named by its hash, so several runs can share the folder, and a question is there once.
QuerySink writer_of_queries(const std::filesystem::path& folder) {
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (error)
    throw UsageError(fmt::format("cannot make the folder `{}`: {}", folder.string(), error.message()));
  return [folder](std::string_view text) {
    write_file(folder / fmt::format("{:016x}.smt2", std::hash<std::string_view>()(text)), text);
  };
}

}  // namespace

// A file that cannot be read does not stop the others from being checked.
Status check(const Request& request) {
  Options options = request.options;
  if (request.query_folder) options.on_query = writer_of_queries(*request.query_folder);
  Status status = Status::Done;
  std::vector<driver::Compilation> compilations;
  for (const std::string& file : request.files) {
    try {
      driver::Compilation compilation = driver::compile({file}, options, driver::Goal::Check);
      report::warn_of_slow_accesses(compilation.image, compilation.diagnostics);
      if (!compilation.accepted()) status = std::max(status, Status::Rejected);
      if (request.wants_json()) {
        compilations.push_back(std::move(compilation));
      } else if (report(compilation)) {
        print_summary(compilation);
      }
    } catch (const UsageError& error) {
      print_error(error.what());
      status = Status::BadUsage;
    }
  }
  if (!compilations.empty()) print_result(json_report(compilations) + "\n");
  return status;
}

}  // namespace safecuda::cli
