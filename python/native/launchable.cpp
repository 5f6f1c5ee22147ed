#include "python/native/launchable.h"

#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <bit>
#include <mutex>

#include "base/error.h"
#include "base/io/render.h"
#include "python/native/frozen.h"
#include "python/native/library_allocator.h"
#include "runtime/cpu/cpu_queue.h"
#include "runtime/devices.h"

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
    const auto print = [this](std::string_view text) {
      const std::scoped_lock lock(mutex);
      printed += text;
    };
    const auto warn = [this](const Diagnostic& warning, const Sources& sources) {
      warnings.push_back(render_without_code(warning, sources));
    };
    return {.print = print, .warn = warn};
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
  } catch (const std::exception&) {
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

double median_seconds(const runtime::Entry& entry, std::span<Argument> arguments, Queue& queue) {
  const std::vector<StandIn> stand_ins = stand_in_for_outputs(entry, arguments, queue);
  const auto trial = [&] {
    for (const StandIn& array : stand_ins) queue.copy(array.data, array.original, array.bytes);
    const double seconds = queue.seconds_of([&] { entry.launch(arguments, queue); });
    entry.throw_failed_check();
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

void Launchable::submit(Call& call, const CallDevice& to) const {
  if (to.memory == runtime::kHostMemory) return launch_on_cpu(signature_.entry(), call.arguments());
  LibraryAllocator allocator(session_.hooks(), to.array);
  const nb::gil_scoped_release unlocked;
  runtime::with_gpu_queue({to.stream, to.memory, &allocator}, [&](runtime::GpuQueue& queue) {
    const auto launch = [&] { signature_.entry().launch(call.arguments(), queue); };
    call.has_frozen() ? with_frozen(call.arguments(), queue, launch) : launch();
  });
}

void Launchable::call_directly(nb::handle subclass) {
  if (!nb::getattr(subclass, "__call__").is(nb::getattr(nb::type<Launchable>(), "__call__"))) return;
  const nb::object sample = nb::inst_alloc(nb::type<Launchable>());
  auto* type = reinterpret_cast<PyTypeObject*>(subclass.ptr());
  type->tp_vectorcall_offset = nb::inst_ptr<char>(sample) - reinterpret_cast<char*>(sample.ptr());
  type->tp_flags |= Py_TPFLAGS_HAVE_VECTORCALL;
}

PyObject* Launchable::vectorcall(PyObject* self, PyObject* const* values, size_t count, PyObject* names) try {
  const std::span<PyObject* const> named =
      names == nullptr ? std::span<PyObject*>()
                       : std::span(PySequence_Fast_ITEMS(names), PyTuple_GET_SIZE(names));
  nb::inst_ptr<Launchable>(self)->launch_with({{values, PyVectorcall_NARGS(count) + named.size()}, named});
  Py_RETURN_NONE;
} catch (const std::exception&) {
  // nanobind translates only what its own functions throw.
  const auto rethrow = [thrown = std::current_exception()] { std::rethrow_exception(thrown); };
  return PyObject_CallNoArgs(nb::cpp_function(rethrow).ptr());
}

void Launchable::launch(const nb::args& positional, const nb::kwargs& named) const {
  launch_with(Flattened(positional, named).passed());
}

void Launchable::launch_with(const Passed& passed) const {
  Call call(signature_, session_.hooks(), passed);
  call.ask_leave();
  const CallDevice to = call.destination();
  if (to.memory != runtime::kHostMemory) session_.before_launch_on(to.memory);
  try {
    submit(call, to);
  } catch (const std::exception&) {
    session_.withdraw_if_raised();
    // A call that was not refused may have written before it failed.
    if (call.is_accepted(to)) call.note_writes();
    throw;
  }
  call.note_writes();
}

bool Launchable::accepts(const nb::args& positional, const nb::kwargs& named) const {
  try {
    const Call call(signature_, session_.hooks(), Flattened(positional, named).passed());
    return call.is_accepted(call.destination());
  } catch (const LaunchError&) {
    return false;
  }
}

double Launchable::time(const nb::args& positional, const nb::kwargs& named) const {
  Call call(signature_, session_.hooks(), Flattened(positional, named).passed());
  const CallDevice to = call.destination();
  if (to.memory == runtime::kHostMemory) {
    const nb::gil_scoped_release unlocked;
    CpuOutput discarded;
    runtime::CpuQueue queue(discarded.settings());
    return median_seconds(signature_.entry(), call.arguments(), queue);
  }
  session_.before_launch_on(to.memory);
  LibraryAllocator allocator(session_.hooks(), to.array);
  double seconds = 0;
  runtime::with_gpu_queue({to.stream, to.memory, &allocator}, [&](runtime::GpuQueue& queue) {
    if (queue.is_capturing()) {
      throw UsageError("nothing can be timed while a CUDA graph is captured: make the same call once before");
    }
    // An earlier launch's failed check must not pass for a trial's.
    nb::module_::import_("safecuda._session").attr("raise_late")();
    try {
      const nb::gil_scoped_release unlocked;
      with_frozen(call.arguments(), queue,
                  [&] { seconds = median_seconds(signature_.entry(), call.arguments(), queue); });
    } catch (const LaunchError&) {
      session_.withdraw_if_raised();
      throw;
    }
  });
  return seconds;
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
