// safecuda-opt: reads ir, runs the passes that it is asked for, and prints the result.
#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <iostream>

#include "base/io/render.h"
#include "driver/compile.h"
#include "driver/passes.h"
#include "ir/nvidia/machine_rules.h"
#include "ir/text/parser.h"
#include "ir/text/printer.h"
#include "ir/verify/verifier.h"

namespace safecuda::opt {
namespace {

// As the command's.
enum class Status : uint8_t { Done = 0, Rejected = 1, BadUsage = 2, Bug = 70 };

std::string text_of(const ir::Module& module) {
  std::string text;
  for (const ir::Function& function : module.functions) text += ir::print(function);
  return text;
}

// The comments and blank lines between functions stay, so that text which nothing changed comes out the same.
std::string text_of(const ir::Module& module, const Sources& sources, FileId file) {
  const std::string_view source = sources[file].text;
  std::string text;
  size_t copied = 0;
  for (const ir::Function& function : module.functions) {
    text += source.substr(copied, function.span.begin - copied);
    text += ir::print(function);
    copied = std::min(source.find('\n', function.span.end), source.size() - 1) + 1;
  }
  return text += source.substr(copied);
}

std::optional<ir::Module> read_verified(const Sources& sources, FileId file, Diagnostics& diagnostics) {
  std::optional<ir::Module> module = ir::parse(sources, file, diagnostics);
  try {
    if (!module) return std::nullopt;
    if (module->functions.empty()) throw UsageError(sources[file].name + " holds no function");
    ir::verify(*module);
    for (const ir::Function& function : module->functions) ir::verify_instructions(function);
    return module;
  } catch (const ir::Malformed& error) {
    diagnostics.report({Code::Type, error.span, error.rule});
    return std::nullopt;
  }
}

Status run(int argc, char** argv) {
  std::string path;
  std::vector<std::string> passes;
  std::string arch(default_target().name);
  std::string variant = "aligned";
  Options options;
  CLI::App app("Read ir, run passes on it, and print the result", "safecuda-opt");
  app.add_option("FILE", path,
                 "What `safecuda build --emit ir` prints; or a .scu file, for the front end's ir")
      ->required()
      ->type_name("");
  app.add_option("--pass", passes, "A pass to run; repeat it for several, in order")
      ->allow_extra_args(false)
      ->check(CLI::IsMember(driver::single_passes()));
  app.add_option("--arch", arch, "The target")->capture_default_str();
  app.add_option("--variant", variant, "As for `safecuda build`")
      ->capture_default_str()
      ->check(CLI::IsMember({"aligned", "general"}));
  app.add_flag_callback(
      "--no-auto-sync", [&] { options.auto_sync = false; }, "For `check`: report a missing barrier");
  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& help) {
    return static_cast<Status>(app.exit(help));
  } catch (const CLI::ParseError& error) {
    throw UsageError(error.what());
  }
  options.target = &driver::choose_target(arch);

  Sources sources;
  const FileId file = sources.read(path);
  Diagnostics diagnostics;
  const bool is_program = path.ends_with(".scu");
  std::optional<ir::Module> module = is_program ? driver::source_ir(sources, file, options, diagnostics)
                                                : read_verified(sources, file, diagnostics);
  for (const std::string& pass : passes) {
    if (diagnostics.error_count() > 0) break;
    driver::run_single_pass(pass, *module, options,
                            variant == "aligned" ? ir::Variant::Aligned : ir::Variant::General, diagnostics);
  }
  std::cerr << render(diagnostics, sources);
  if (diagnostics.error_count() > 0) return Status::Rejected;
  const std::string text = is_program ? text_of(*module) : text_of(*module, sources, file);
  if (!(std::cout << text << std::flush)) throw UsageError("cannot write the result");
  return Status::Done;
}

Status run_and_report(int argc, char** argv) {
  try {
    return run(argc, argv);
  } catch (const UsageError& error) {
    fmt::print(stderr, "error: {}\n", error.what());
    return Status::BadUsage;
  } catch (const std::exception& error) {
    fmt::print(stderr, "error: a bug in safecuda: {}\n", error.what());
    return Status::Bug;
  }
}

}  // namespace
}  // namespace safecuda::opt

int main(int argc, char** argv) { return static_cast<int>(safecuda::opt::run_and_report(argc, argv)); }
