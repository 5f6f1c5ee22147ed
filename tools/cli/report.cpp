#include "base/io/files.h"
#include "report/json.h"
#include "report/recorder.h"
#include "report/warnings.h"
#include "runtime/devices.h"
#include "tools/cli/call.h"
#include "tools/cli/commands.h"
#include "tools/cli/outputs.h"
#include "tools/cli/terminal.h"

namespace safecuda::cli {
namespace {

const Gpu& gpu_of(const Request& request, const Target& target) {
  const bool is_present = request.gpu.empty() && request.arch.empty() && runtime::present_target() != nullptr;
  return gpu_for(target, is_present ? runtime::gpu_backend().name_of(runtime::kCurrentGpu) : request.gpu);
}

bool names_a_parameter(const std::string& assignment, const runtime::Entry& entry) {
  return std::ranges::any_of(entry.parameters(), [&](const ir::Parameter& parameter) {
    return assignment.starts_with(parameter.name + "=");
  });
}

// A value goes to each entry point that has such a parameter. One that suits none is left for Call to refuse.
std::vector<std::string> values_for(const runtime::Entry& entry, std::span<const runtime::Entry* const> all,
                                    std::vector<std::string> values) {
  std::erase_if(values, [&](const std::string& value) {
    return !names_a_parameter(value, entry) && std::ranges::any_of(all, [&](const runtime::Entry* other) {
      return names_a_parameter(value, *other);
    });
  });
  return values;
}

std::vector<report::EntryReport> record(const Request& request, const runtime::Program& program,
                                        const Gpu& gpu) {
  std::vector<const runtime::Entry*> entries = program.entries();
  if (!request.options.kernel.empty() || entries.empty())
    entries = {&driver::selected_entry(program, request.options)};
  report::Recorder recorder(gpu, request.html.empty() ? report::Detail::Figures : report::Detail::Pictures);
  std::vector<report::EntryReport> reports;
  for (const runtime::Entry* entry : entries) {
    Call call(*entry, values_for(*entry, entries, request.values), recorder, Purpose::Report);
    reports.push_back(recorder.record(*entry, [&] { call.launch(); }));
    reports.back().defaults = call.defaults();
  }
  return reports;
}

void check_outputs(const Request& request, const Sources& sources) {
  Outputs outputs(sources, request.values);
  if (request.wants_json() || request.html.empty()) outputs.claim_standard_output();
  if (!request.html.empty()) outputs.claim(request.html, "--html " + request.html);
}

void show(const Request& request, const report::Report& result) {
  if (!request.html.empty()) write_file(request.html, report::page_of(result));
  if (request.wants_json()) {
    print_result(report::json_of(result) + "\n");
  } else if (request.html.empty()) {
    print_result(report::text_of(result));
  }
}

}  // namespace

Status write_report(const Request& request) {
  Options options = request.options;
  options.explain_checks = true;
  const Gpu& gpu = gpu_of(request, *options.target);
  const driver::Cache cache = driver::Cache::from_environment();
  driver::Compilation compilation = driver::compile({request.files[0]}, options, cache);
  check_outputs(request, compilation.image.sources);
  report::warn_of_slow_accesses(compilation.image, compilation.diagnostics);
  if (!request.wants_json()) report(compilation);
  if (!compilation.accepted()) {
    show(request, {*options.target, gpu, compilation.image.sources, compilation.diagnostics.all()});
    return Status::Rejected;
  }
  const runtime::Program program = driver::load(std::move(compilation.image), cache);
  show(request, {*options.target, gpu, program.image().sources, compilation.diagnostics.all(),
                 record(request, program, gpu)});
  return Status::Done;
}

}  // namespace safecuda::cli
