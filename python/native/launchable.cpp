#include "python/native/launchable.h"

#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <bit>
#include <mutex>

#include "base/error.h"
#include "base/render.h"
#include "runtime/cpu_queue.h"
#include "runtime/cuda/stream_queue.h"

namespace safecuda::python {
namespace {

using runtime::Argument;
using runtime::Queue;

constexpr int64_t kAllocationAlignment = 256;
constexpr size_t kMinTrials = 3;
constexpr size_t kMaxTrials = 25;
constexpr double kEnoughSeconds = 0.02;

// What the CPU device has to say, kept until the GIL is held again.
struct CpuOutput {
  std::mutex mutex;
  std::string printed;
  std::vector<std::string> warnings;

  runtime::CpuSettings settings() {
    return {.print =
                [this](std::string_view text) {
                  const std::scoped_lock lock(mutex);
                  printed += text;
                },
            .warn =
                [this](const Diagnostic& warning, const Sources& sources) {
                  warnings.push_back(render_without_code(warning, sources));
                }};
  }

  void deliver() const {
    if (printed.empty() && warnings.empty()) return;
    nb::module_::import_("safecuda._errors")
        .attr("deliver")(nb::bytes(printed.data(), printed.size()), warnings);
  }
};

void launch_on_cpu(const runtime::Entry& entry, std::span<const Argument> arguments) {
  CpuOutput output;
  try {
    const nb::gil_scoped_release unlocked;
    runtime::CpuQueue queue(output.settings());
    entry.launch(arguments, queue);
  } catch (const LaunchError&) {
    output.deliver();
    throw;
  }
  output.deliver();
}

struct StandIn {
  Queue::Memory memory;
  void* data;
  const void* original;
  int64_t bytes;
};

// Points each writable array at new memory with the same alignment.
std::vector<StandIn> stand_in_for_outputs(const runtime::Entry& entry, std::span<Argument> arguments,
                                          Queue& queue) {
  const runtime::Binding binding = entry.launcher().bind(arguments, queue);
  std::vector<StandIn> stand_ins;
  for (size_t i = 0; i < arguments.size(); i++) {
    const int64_t bytes = binding.launch.arguments[i].bytes;
    if (!entry.parameters()[i].writable || bytes == 0) continue;
    Queue::Memory memory = queue.allocate(bytes + kAllocationAlignment);
    void* data =
        static_cast<char*>(memory.get()) + std::bit_cast<uintptr_t>(arguments[i].data) % kAllocationAlignment;
    stand_ins.push_back({std::move(memory), data, std::exchange(arguments[i].data, data), bytes});
  }
  return stand_ins;
}

double median_seconds(const runtime::Program& program, const runtime::Entry& entry,
                      std::span<Argument> arguments, Queue& queue) {
  const std::vector<StandIn> stand_ins = stand_in_for_outputs(entry, arguments, queue);
  const auto trial = [&] {
    for (const StandIn& array : stand_ins) queue.copy(array.data, array.original, array.bytes);
    const double seconds = queue.seconds_of([&] { entry.launch(arguments, queue); });
    program.wait(queue);
    return seconds;
  };
  // On a GPU, the first launch also compiles.
  if (const double first = trial(); queue.memory() == runtime::kHostMemory) return first;
  std::vector<double> times;
  for (double total = 0;
       times.size() < kMinTrials || (times.size() < kMaxTrials && total < kEnoughSeconds);) {
    total += times.emplace_back(trial());
  }
  std::ranges::sort(times);
  return times[times.size() / 2];
}

}  // namespace

void Launchable::launch(const nb::args& positional, const nb::kwargs& named) const {
  Call call(signature_, session_.hooks(), positional, named);
  const Destination to = call.destination();
  session_.before_launch(to.memory);
  if (to.memory == runtime::kHostMemory) return launch_on_cpu(signature_.entry(), call.arguments());
  const nb::gil_scoped_release unlocked;
  runtime::cuda::StreamQueue queue(to.stream, to.memory);
  signature_.entry().launch(call.arguments(), queue);
}

double Launchable::time(const nb::args& positional, const nb::kwargs& named) const {
  Call call(signature_, session_.hooks(), positional, named);
  const Destination to = call.destination();
  if (to.memory == runtime::kHostMemory) {
    const nb::gil_scoped_release unlocked;
    CpuOutput discarded;
    runtime::CpuQueue queue(discarded.settings());
    return median_seconds(*program_, signature_.entry(), call.arguments(), queue);
  }
  runtime::cuda::StreamQueue queue(to.stream, to.memory);
  if (queue.is_capturing()) {
    throw UsageError("nothing can be timed while a CUDA graph is captured: make the same call once before");
  }
  // An earlier launch's failed check must not pass for a trial's.
  session_.set_failures_aside();
  const nb::gil_scoped_release unlocked;
  return median_seconds(*program_, signature_.entry(), call.arguments(), queue);
}

nb::dict Launchable::measure(const nb::dict& known) const {
  const runtime::Entry& entry = signature_.entry();
  const std::vector<ir::Parameter>& parameters = entry.parameters();
  std::vector<Argument> arguments(parameters.size());
  std::vector<std::vector<int64_t>> shapes(parameters.size());
  for (const auto [name, value] : known) {
    const size_t i = signature_.index_of(name);
    if (parameters[i].is_array()) {
      shapes[i] = nb::cast<std::vector<int64_t>>(value);
      arguments[i] = {.kind = Argument::Kind::Shape, .shape = shapes[i]};
    } else if (const std::optional<ir::Scalar> number = number_of(value)) {
      arguments[i] = Argument::of(*number);
    }
  }
  const runtime::Binding binding = entry.launcher().measure(arguments);
  nb::dict measured;
  for (size_t i = 0; i < parameters.size(); i++) {
    nb::list shape;
    for (const runtime::Dimension dimension : entry.launcher().layout(binding, i).dimensions)
      shape.append(dimension.extent);
    if (parameters[i].is_array()) measured[parameters[i].name.c_str()] = shape;
  }
  return measured;
}

}  // namespace safecuda::python
