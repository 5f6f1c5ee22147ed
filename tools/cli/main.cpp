// The `safecuda` command: its command line, and the exit status of each way to fail.
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <unistd.h>

#include <CLI/CLI.hpp>
#include <csignal>

#include "driver/emit.h"
#include "runtime/c_api/c_api.h"
#include "runtime/devices.h"
#include "runtime/launch/launch_fault.h"
#include "target/models/gpus.h"
#include "tools/cli/commands.h"
#include "tools/cli/terminal.h"
#include "tools/lsp/server.h"

namespace safecuda::cli {
namespace {

constexpr const char* kValuesHelp =
    "NAME=VALUE: a number, a JSON array, a .json or .npy file, or zeros, ones, iota or random";

CLI::App& add_compiling_command(CLI::App& app, const char* name, const char* help, Request& request) {
  CLI::App& command = *app.add_subcommand(name, help);
  command.add_option("--kernel", request.options.kernel, "The entry point, with any template arguments")
      ->type_name("NAME");
  command
      .add_option("--arch", request.arch,
                  "sm_80 or a later one, such as sm_90; by default this machine's GPU, or sm_90")
      ->type_name("ARCH");
  command.add_flag_callback(
      "--no-auto-sync", [&request] { request.options.auto_sync = false; },
      "Report a missing barrier instead of inserting it");
  command.add_flag("--deny-runtime-checks", request.options.deny_runtime_checks,
                   "Reject what cannot be proved");
  command.add_flag("--deny-unsafe", request.options.deny_unsafe, "Reject `unsafe`");
  return command;
}

CLI::Option* among(CLI::Option* option, const std::vector<std::string>& choices) {
  return option->check(CLI::IsMember(choices).description(""))
      ->type_name(fmt::to_string(fmt::join(choices, "|")));
}

// The choices are in the order of the enum.
template <typename Enum>
void add_choice(CLI::App& command, const char* flag, Enum& value, const std::vector<std::string>& choices,
                const char* help) {
  const auto choose = [&value, choices](const std::string& name) {
    value = static_cast<Enum>(std::ranges::find(choices, name) - choices.begin());
  };
  CLI::Option* option = among(command.add_option_function<std::string>(flag, choose, help), choices);
  if (static_cast<size_t>(value) < choices.size()) option->default_str(choices[static_cast<size_t>(value)]);
}

void add_format(CLI::App& command, Request& request) {
  add_choice(command, "--format", request.format, {"text", "json"}, "The form of the result");
}

void add_file(CLI::App& command, Request& request) {
  command
      .add_option_function<std::string>(
          "FILE", [&request](const std::string& file) { request.files = {file}; }, "A .scu source file")
      ->required()
      ->type_name("");
}

void add_launch_options(CLI::App& command, Request& request) {
  add_file(command, request);
  command.add_option("VALUES", request.values, kValuesHelp)->type_name("");
  add_choice(command, "--device", request.device, {"auto", "cpu", "cuda"},
             "auto is the GPU, if there is one");
  add_format(command, request);
}

const Target& target_of(const Request& request) {
  if (request.gpu.empty()) return driver::choose_target(request.arch);
  const Gpu& gpu = *std::ranges::find(gpus(), request.gpu, &Gpu::key);
  const Target& target = *std::ranges::find(targets(), gpu.capability, &Target::capability);
  if (!request.arch.empty() && &driver::choose_target(request.arch) != &target)
    throw UsageError(fmt::format("--gpu {} is an {}, and not an {}", request.gpu, target.name, request.arch));
  return target;
}

Status dispatch(int argc, char** argv) {
  Request request;
  CLI::App app("Checks, compiles and runs safe GPU kernels.", "safecuda");
  app.set_version_flag("--version", "safecuda " SAFECUDA_VERSION);
  app.require_subcommand(0, 1);

  CLI::App& checking =
      add_compiling_command(app, "check", "Prove files safe, or say why they are not", request);
  checking.add_option("FILE", request.files, ".scu source files")->required()->type_name("");
  add_format(checking, request);
  checking
      .add_option("--dump-smt", request.query_folder, "Write each question to the solver there, as SMT-LIB")
      ->type_name("FOLDER");

  CLI::App& building = add_compiling_command(app, "build", "Compile a file", request);
  add_file(building, request);
  building.add_option("-o,--output", request.output, "By default standard output, or FILE.cubin")
      ->type_name("OUT");
  add_choice(building, "--emit", request.emit, {"ptx", "cubin", "llvm", "ir", "header"},
             "By default what OUT's ending says, or ptx");
  add_choice(building, "--variant", request.variant, {"aligned", "general"},
             "aligned code assumes that arrays and their rows start at multiples of 16 bytes");
  building.add_option("--depfile", request.depfile, "Also write a Make rule that lists OUT's sources")
      ->type_name("FILE")
      ->needs("--output");
  building.add_flag("--lowered", request.lowered, "With --emit ir: show the ir after lowering");
  among(
      building.add_option("--after", request.after, "Show the ir after one pass of lowering, or after each"),
      driver::pass_choices());

  CLI::App& running =
      add_compiling_command(app, "run", "Launch an entry point and show what it wrote", request);
  add_launch_options(running, request);
  running.add_option("--save", request.saves, "Write an array to a .npy or .json file")
      ->type_name("NAME=FILE")
      ->allow_extra_args(false);
  running.add_flag("--lowered", request.lowered, "On the CPU device: run the ir after lowering");
  add_choice(running, "--finish", request.finish, {"early", "late"},
             "With --lowered: when asynchronous copies finish");
  running.add_option("--trace", request.trace, "On the CPU device: show each step of one block or thread")
      ->type_name("BLOCK[:THREAD]");

  CLI::App& timing = add_compiling_command(app, "bench", "Time an entry point", request);
  add_launch_options(timing, request);
  timing.add_option("--seconds", request.seconds, "How long to keep launching")
      ->check(CLI::Range(0.0, 3600.0))
      ->capture_default_str();

  CLI::App& serving =
      add_compiling_command(app, "lsp", "Serve an editor, by the Language Server Protocol", request);
  serving.add_flag("--stdio")->description("The only transport, which some editors ask for by name");

  CLI::App& reporting =
      add_compiling_command(app, "report", "Show who owns what in each kernel, and what it costs", request);
  add_file(reporting, request);
  reporting.add_option("VALUES", request.values, kValuesHelp)->type_name("");
  add_format(reporting, request);
  std::vector<std::string> models;
  for (const Gpu& gpu : gpus()) models.emplace_back(gpu.key);
  among(reporting.add_option("--gpu", request.gpu,
                             "Whose speeds to assume; by default this machine's, or the target's usual one"),
        models);
  reporting.add_option("--html", request.html, "Write the report as a page with pictures")
      ->type_name("OUT.html");

  CLI::App& explaining = *app.add_subcommand("explain", "Explain an error code");
  explaining.add_option("CODE", request.code, "As in error[CODE]; leave it out for the list")->type_name("");

  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& help) {
    return static_cast<Status>(app.exit(help));
  } catch (const CLI::ParseError& error) {
    throw UsageError(std::string(error.what()) + " (see --help)");
  }
  if (explaining) return explain(request);
  if ((running || timing) && request.device != Device::Cpu) runtime::gpu_backend().start();
  if (!app.get_subcommands().empty()) request.options.target = &target_of(request);
  if (checking) return check(request);
  if (building) return build(request);
  if (running) return run(request);
  if (timing) return bench(request);
  if (serving) return lsp::serve(request.options) ? Status::Done : Status::Rejected;
  if (reporting) return write_report(request);
  print_message(app.help());
  return Status::BadUsage;
}

Status dispatch_and_report(int argc, char** argv) {
  try {
    return dispatch(argc, argv);
  } catch (const runtime::LaunchFault& fault) {
    print_message(fault.text(message_colour()) + "\n");
    return Status::LaunchFailed;
  } catch (...) {
    const auto status = static_cast<Status>(runtime::fail_with_current_exception());
    print_error(std::string(status == Status::Bug ? "a bug in safecuda: " : "") + safecuda_last_error());
    return status;
  }
}

void report_crash(int /*signal*/) {
  constexpr std::string_view kMessage = "error: a bug in safecuda: it crashed\n";
  [[maybe_unused]] const ssize_t written = write(STDERR_FILENO, kMessage.data(), kMessage.size());
  _exit(static_cast<int>(Status::Bug));
}

}  // namespace
}  // namespace safecuda::cli

int main(int argc, char** argv) {
  for (const int signal : {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT})
    std::signal(signal, safecuda::cli::report_crash);
  return static_cast<int>(safecuda::cli::dispatch_and_report(argc, argv));
}
