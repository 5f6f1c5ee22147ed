// The subcommands. Each gives an exit status, or throws one of base/error.h's errors.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/options.h"

namespace safecuda::cli {

enum class Status : uint8_t { Done = 0, Rejected = 1, BadUsage = 2, LaunchFailed = 3, Bug = 70 };

// The command line, whose choices have been checked against their lists.
struct Request {
  std::vector<std::string> files;
  Options options;
  std::string arch;
  std::string format = "text";
  bool lowered = false;
  std::string after;

  std::string output;
  std::string emit;
  std::string query_folder;
  std::string depfile;
  std::string variant = "aligned";

  std::string device = "auto";
  std::vector<std::string> values;   // NAME=VALUE
  std::vector<std::string> saves;    // NAME=FILE
  std::optional<std::string> trace;  // BLOCK or BLOCK:THREAD
  std::string finish = "late";
  double seconds = 0.5;

  std::string gpu;
  std::string html;

  std::string code;

  bool wants_json() const { return format == "json"; }
};

Status check(const Request& request);
Status build(const Request& request);
Status run(const Request& request);
Status bench(const Request& request);
Status write_report(const Request& request);
Status explain(const Request& request);

}  // namespace safecuda::cli
