// The subcommands. Each gives an exit status, or throws one of base/error.h's errors.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/options.h"
#include "emulator/common/settings.h"
#include "ir/launch/abi.h"

namespace safecuda::cli {

// The values of safecuda_status.
enum class Status : uint8_t { Done = 0, Rejected = 1, BadUsage = 2, LaunchFailed = 3, Bug = 70 };

enum class Format : uint8_t { Text, Json };
enum class Form : uint8_t { Ptx, Cubin, Llvm, Ir, Header, ByEnding };
enum class Device : uint8_t { Auto, Cpu, Gpu };

// The command line, whose choices have been checked against their lists.
struct Request {
  std::vector<std::string> files;
  Options options;  // With the target that `arch` and `gpu` choose.
  std::string arch;
  Format format = Format::Text;
  bool lowered = false;
  std::string after;

  std::string output;
  Form emit = Form::ByEnding;
  std::optional<std::string> query_folder;
  std::string depfile;
  ir::Variant variant = ir::Variant::Aligned;

  Device device = Device::Auto;
  std::vector<std::string> values;   // NAME=VALUE
  std::vector<std::string> saves;    // NAME=FILE
  std::optional<std::string> trace;  // BLOCK or BLOCK:THREAD
  emulator::Finish finish = emulator::Finish::Late;
  double seconds = 0.5;

  std::string gpu;
  std::string html;

  std::string code;

  bool wants_json() const { return format == Format::Json; }
};

Status check(const Request& request);
Status build(const Request& request);
Status run(const Request& request);
Status bench(const Request& request);
Status write_report(const Request& request);
Status explain(const Request& request);

}  // namespace safecuda::cli
