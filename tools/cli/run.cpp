// `run` and `bench`.
#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <functional>
#include <utility>

#include "base/error.h"
#include "base/io/files.h"
#include "report/recorder.h"
#include "report/words.h"
#include "runtime/cpu/cpu_queue.h"
#include "runtime/devices.h"
#include "tools/cli/call.h"
#include "tools/cli/commands.h"
#include "tools/cli/elements.h"
#include "tools/cli/json.h"
#include "tools/cli/outputs.h"
#include "tools/cli/terminal.h"

namespace safecuda::cli {
namespace {

using namespace std::chrono_literals;

// A batch this long hides the cost of timing it.
constexpr double kBatchSeconds = 0.005;
constexpr double kMaxBatchLaunches = 1000;
constexpr size_t kMinBatches = 3;

// On a terminal, a line that says how far a run has come, once it has taken a second.
class ProgressLine {
 public:
  ~ProgressLine() { erase(); }

  void update(std::string_view kernel, int64_t finished_blocks, int64_t blocks) {
    if (finished_blocks == blocks) return erase();
    const Clock::time_point now = Clock::now();
    if (now < next_update_) return;
    next_update_ = now + 200ms;
    erase();
    print_message(fmt::format("`{:.24}` on the CPU device: {} of {} blocks, {} s", kernel, finished_blocks,
                              blocks, (now - start_) / 1s));
    is_shown_ = true;
  }

  // Call it before other output.
  void erase() {
    if (std::exchange(is_shown_, false)) print_message("\r\x1b[K");
  }

 private:
  using Clock = std::chrono::steady_clock;

  Clock::time_point start_ = Clock::now();
  Clock::time_point next_update_ = messages_reach_a_terminal() ? start_ + 1s : Clock::time_point::max();
  bool is_shown_ = false;
};

// While one lives, what a kernel prints goes to standard error, and cannot mix with a result.
class DivertedOutput {
 public:
  DivertedOutput() { dup2(STDERR_FILENO, STDOUT_FILENO); }
  DivertedOutput(const DivertedOutput&) = delete;
  DivertedOutput& operator=(const DivertedOutput&) = delete;
  ~DivertedOutput() {
    std::fflush(stdout);
    dup2(saved_, STDOUT_FILENO);
    close(saved_);
  }

 private:
  int saved_ = dup(STDOUT_FILENO);
};

std::optional<emulator::Traced> parse_trace(const Request& request) {
  if (!request.trace) return std::nullopt;
  if (request.device == Device::Gpu) throw UsageError("--trace needs the CPU device");
  const auto number = [&](std::string_view digits) {
    if (const int value = parse_whole<int>(digits).value_or(-1); value >= 0) return value;
    throw UsageError(
        fmt::format("--trace takes BLOCK or BLOCK:THREAD, such as 0 or 2:31, not {:?}", *request.trace));
  };
  const std::string_view text = *request.trace;
  const size_t colon = text.find(':');
  emulator::Traced traced{number(text.substr(0, colon))};
  if (colon != std::string_view::npos) traced.thread = number(text.substr(colon + 1));
  return traced;
}

runtime::CpuSettings settings_of(const Request& request) {
  runtime::CpuSettings settings{
      .lowered = request.lowered, .finish = request.finish, .traced = parse_trace(request)};
  const auto line = std::make_shared<ProgressLine>();
  settings.progress = std::bind_front(&ProgressLine::update, line);
  const auto writer_to = [line](std::FILE* stream) {
    return [line, stream](std::string_view text) {
      line->erase();
      std::fwrite(text.data(), 1, text.size(), stream);
    };
  };
  settings.print = writer_to(stdout);
  settings.trace = writer_to(stderr);
  settings.warn = [line](const Diagnostic& warning, const Sources& sources) {
    line->erase();
    print_message(render_without_code(warning, sources, message_colour()));
  };
  return settings;
}

using Use = void (*)(const Request&, const runtime::Entry&, runtime::Queue&);

Status with_entry(const Request& request, Use use) {
  const driver::Cache cache = driver::Cache::from_environment();
  driver::Compilation compilation = driver::compile({request.files[0]}, request.options, cache);
  if (!report(compilation)) {
    if (request.wants_json()) print_result(json_report({&compilation, 1}) + "\n");
    return Status::Rejected;
  }
  // The program goes first, and so waits for its launches while the queue is open.
  const auto run_on = [&](runtime::Queue& queue) {
    const runtime::Program program = driver::load(std::move(compilation.image), cache);
    use(request, driver::selected_entry(program, request.options), queue);
  };
  const runtime::CpuSettings settings = settings_of(request);
  const bool may_use_gpu = request.device == Device::Auto && !settings.lowered && !settings.traced;
  if (request.device == Device::Gpu || (may_use_gpu && runtime::present_target() != nullptr)) {
    runtime::with_gpu_queue({}, run_on);
  } else {
    runtime::CpuQueue queue(settings);
    run_on(queue);
  }
  return Status::Done;
}

void launch_and_wait(Call& call, const runtime::Entry& entry, runtime::Queue& queue) {
  if (call.has_no_blocks())
    print_message(fmt::format("note: `{}` launches no blocks with these values\n", entry.function().name));
  call.launch();
  queue.wait();
  entry.throw_failed_check();
}

// A mistake in one should not come to light only after a long run.
std::vector<Assignment> parse_saves(const Request& request, const runtime::Entry& entry) {
  Outputs outputs(*entry.sources(), request.values);
  outputs.claim_standard_output();
  std::vector<Assignment> saves;
  for (const std::string& text : request.saves) {
    const auto& [index, path] = saves.emplace_back(parse_assignment(entry, text));
    const ir::Parameter& parameter = entry.parameters()[index];
    if (!parameter.is_array())
      throw UsageError(fmt::format("cannot save `{}`: it is not an array", parameter.name));
    if (path.empty()) throw UsageError(fmt::format("cannot save `{}`: no file is named", parameter.name));
    if (!has_ending(path, ".npy") && !has_ending(path, ".json"))
      throw UsageError(fmt::format("cannot write {}: the name must end in .npy or .json", path));
    if (const auto folder = std::filesystem::absolute(path).parent_path();
        !std::filesystem::is_directory(folder)) {
      throw UsageError(fmt::format("cannot write {}: there is no folder {}", path, folder.string()));
    }
    outputs.claim(path, "--save " + text, parameter.name);
  }
  return saves;
}

void print_arrays(const Request& request, const runtime::Entry& entry, Call& call) {
  std::string text;
  for (size_t i = 0; i < entry.parameters().size(); i++) {
    const ir::Parameter& parameter = entry.parameters()[i];
    if (!parameter.is_array() || !parameter.writable) continue;
    if (request.wants_json()) {
      text += fmt::format("{}{}: ", text.empty() ? "" : ", ", json_string(parameter.name));
      text += format_array(call.fetch(i), parameter, Style::Json);
    } else {
      const std::string head = parameter.name + " = ";
      text += head + format_array(call.fetch(i), parameter, Style::Short, head.size()) + "\n";
    }
  }
  print_result(request.wants_json() ? "{" + text + "}\n" : text);
}

void run_entry(const Request& request, const runtime::Entry& entry, runtime::Queue& queue) {
  const std::vector<Assignment> saves = parse_saves(request, entry);
  Call call(entry, request.values, queue);
  {
    std::optional<DivertedOutput> diverted;
    if (request.wants_json()) diverted.emplace();
    launch_and_wait(call, entry, queue);
  }
  for (const auto& [index, path] : saves)
    write_file(path, file_of(call.fetch(index), entry.parameters()[index], path));
  print_arrays(request, entry, call);
}

struct Timing {
  std::vector<double> seconds;  // Of one launch in each batch, ascending.
  int64_t launches = 0;
};

// The first launch compiles, so it is not timed.
Timing time_launches(Call& call, const runtime::Entry& entry, runtime::Queue& queue, double seconds) {
  const DivertedOutput diverted;
  launch_and_wait(call, entry, queue);
  const double one = queue.seconds_of([&] { call.launch(); });
  const int batch = static_cast<int>(std::clamp(kBatchSeconds / std::max(one, 1e-9), 1.0, kMaxBatchLaunches));
  Timing timing;
  for (double spent = 0; spent < seconds || timing.seconds.size() < kMinBatches; timing.launches += batch) {
    const double taken = queue.seconds_of([&] {
      for (int i = 0; i < batch; i++) call.launch();
    });
    timing.seconds.push_back(taken / batch);
    spent += std::max(taken, kBatchSeconds);
  }
  entry.throw_failed_check();
  std::ranges::sort(timing.seconds);
  return timing;
}

// In seconds. No failure here is worth the loss of the measurement.
std::optional<double> bound_of(const Request& request, const runtime::Entry& entry, const Gpu& gpu) {
  try {
    report::Recorder recorder(gpu, report::Detail::Bound);
    Call call(entry, request.values, recorder, Purpose::Report);
    const report::EntryReport recorded = recorder.record(entry, [&] { call.launch(); });
    return recorded.is_whole() ? std::optional(recorded.bound_seconds) : std::nullopt;
  } catch (const std::exception&) {
    return std::nullopt;
  }
}

std::string bound_text(std::optional<double> bound, const Gpu& gpu, std::string_view device, double seconds) {
  if (!bound) return "no roofline's bound: `report` cannot follow all of this run";
  return fmt::format("the roofline's bound on {}: {}, {}", gpu.name, report::duration(*bound),
                     device == gpu.driver_name ? fmt::format("{:.0f}% of that time", 100 * *bound / seconds)
                                               : "at that GPU's rates and not this device's");
}

void bench_entry(const Request& request, const runtime::Entry& entry, runtime::Queue& queue) {
  Call call(entry, request.values, queue);
  const Timing timing = time_launches(call, entry, queue, request.seconds);
  const double median = timing.seconds[timing.seconds.size() / 2] * 1e6;
  const double least = timing.seconds.front() * 1e6;
  const double rate = static_cast<double>(call.array_bytes()) / std::max(median, 1e-3) / 1e3;
  const std::string device = queue.memory() == runtime::kHostMemory
                                 ? "the CPU device"
                                 : runtime::gpu_backend().name_of(queue.memory());
  const Gpu& gpu = gpu_for(*request.options.target, device);
  const std::optional<double> bound = bound_of(request, entry, gpu);
  if (request.wants_json()) {
    print_result(fmt::format(
        R"({{"name": {}, "device": {}, "launches": {}, "median_us": {:.3f}, "min_us": {:.3f}, "bytes": {}, "gb_per_s": {:.6g}, "bound_us": {}, "bound_gpu": {}}})"
        "\n",
        json_string(entry.function().name), json_string(device), timing.launches, median, least,
        call.array_bytes(), rate, bound ? fmt::format("{:.3f}", *bound * 1e6) : "null",
        json_string(gpu.name)));
  } else {
    print_result(fmt::format(
        "`{}` on {}: {:.2f} us a launch (median of {} launches; fastest {:.2f} us), {:.4g} GB/s\n",
        entry.function().name, device, median, timing.launches, least, rate));
    print_result(bound_text(bound, gpu, device, median / 1e6) + "\n");
  }
}

}  // namespace

Status run(const Request& request) { return with_entry(request, run_entry); }

Status bench(const Request& request) { return with_entry(request, bench_entry); }

}  // namespace safecuda::cli
