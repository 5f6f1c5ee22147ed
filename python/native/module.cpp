// The extension module safecuda._native. safecuda/_native.pyi describes it.
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "base/error.h"
#include "base/io/render.h"
#include "driver/compile.h"
#include "python/native/frozen.h"
#include "python/native/launchable.h"
#include "runtime/devices.h"
#include "runtime/image/archive.h"

namespace safecuda::python {
namespace {

using namespace nb::literals;

nb::object from_errors(const char* name) { return nb::module_::import_("safecuda._errors").attr(name); }

// A path need not be UTF-8.
nb::object text_of(std::string_view bytes) {
  return nb::steal(PyUnicode_DecodeUTF8(bytes.data(), std::ssize(bytes), "replace"));
}

void translate(const std::exception_ptr& thrown, void* /*payload*/) {
  const auto raise = [](const char* name, const std::exception& error) {
    PyErr_SetObject(from_errors(name).ptr(), text_of(error.what()).ptr());
  };
  try {
    std::rethrow_exception(thrown);
  } catch (const LaunchError& error) {
    raise("LaunchError", error);
  } catch (const UsageError& error) {
    raise("ArgumentError", error);
  } catch (const InternalError& error) {
    raise("InternalError", error);
  }
}

nb::list describe(const Diagnostics& diagnostics, const Sources& sources) {
  const nb::object make = from_errors("Diagnostic");
  nb::list described;
  for (const Diagnostic& diagnostic : diagnostics.all()) {
    const Span span = diagnostic.span;
    const Position position = sources.position(span);
    described.append(make(name_of(diagnostic.severity), name_of(diagnostic.code), text_of(diagnostic.message),
                          text_of(span.file ? sources[span.file].name : ""), position.line, position.column,
                          text_of(render(diagnostic, sources)), text_of(diagnostic.unchecked)));
  }
  return described;
}

struct LoadedProgram {
  Session* session;
  std::shared_ptr<const runtime::Program> program;
  nb::list diagnostics;
};

using PythonLookup = std::tuple<nb::bytes, nb::bytes, std::optional<nb::bytes>>;

std::string string_of(const nb::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }
nb::bytes bytes_of(const std::string& text) { return nb::bytes(text.data(), text.size()); }

std::vector<Lookup> from_python(const std::vector<PythonLookup>& given) {
  std::vector<Lookup> lookups;
  for (const auto& [path, identity, bytes] : given)
    lookups.push_back(
        {string_of(path), string_of(identity), bytes ? std::optional(string_of(*bytes)) : std::nullopt});
  return lookups;
}

std::vector<PythonLookup> lookups_of(const LoadedProgram& loaded) {
  std::vector<PythonLookup> lookups;
  for (const auto& [path, identity, bytes] : loaded.program->image().sources.lookups())
    lookups.emplace_back(bytes_of(path), bytes_of(identity),
                         bytes ? std::optional(bytes_of(*bytes)) : std::nullopt);
  return lookups;
}

// Dropping a program waits for its launches, which must not hold the GIL.
void drop(const runtime::Program* program) {
  const nb::gil_scoped_release unlocked;
  delete program;
}

LoadedProgram compile(Session& session, const nb::bytes& path, const nb::bytes& text,
                      const std::vector<PythonLookup>& lookups, const std::string& kernel,
                      const std::string& arch, bool auto_sync, bool deny_runtime_checks, bool deny_unsafe,
                      bool cached) {
  const driver::Input input{path.c_str(), Contents(string_of(text), from_python(lookups))};
  const driver::Cache cache = cached ? driver::Cache::from_environment() : driver::Cache();
  Diagnostics reported;
  runtime::Program program = [&] {
    const nb::gil_scoped_release unlocked;
    const Options options{&driver::choose_target(arch), kernel, auto_sync, deny_runtime_checks, deny_unsafe};
    driver::Compilation compilation = driver::compile(input, options, cache);
    reported = std::move(compilation.diagnostics);
    return driver::load(std::move(compilation.image), cache);
  }();
  const nb::list diagnostics = describe(reported, program.image().sources);
  return {&session, {new runtime::Program(std::move(program)), drop}, diagnostics};
}

nb::list entry_names(const LoadedProgram& loaded) {
  nb::list names;
  for (const auto& entry : loaded.program->entries()) names.append(entry->function().name);
  return names;
}

void bind_programs(nb::module_& module) {
  nb::class_<LoadedProgram>(module, "Program")
      .def_ro("diagnostics", &LoadedProgram::diagnostics)
      .def_prop_ro("names", entry_names)
      .def_prop_ro("lookups", lookups_of)
      .def_prop_ro("arch", [](const LoadedProgram& loaded) { return loaded.program->target().name; })
      .def_prop_ro("digest", [](const LoadedProgram& loaded) {
        return runtime::digest_of(runtime::to_archive(loaded.program->image().sources));
      });

  nb::class_<Launchable>(module, "Launchable")
      .def(
          "__init__",
          [](Launchable* self, const LoadedProgram& loaded, size_t index) {
            new (self) Launchable(*loaded.session, loaded.program, *loaded.program->entries().at(index));
          },
          nb::keep_alive<1, 2>())
      .def("__call__", &Launchable::launch)
      .def("accepts", &Launchable::accepts)
      .def("time", &Launchable::time)
      .def("measure", &Launchable::measure)
      .def_prop_ro("name", [](const Launchable& self) { return self.signature().entry().function().name; })
      .def_prop_ro("parameters",
                   [](const Launchable& self) { return nb::tuple(self.signature().describe()); });
  nb::type<Launchable>().attr("__init_subclass__") =
      nb::steal(PyClassMethod_New(nb::cpp_function(Launchable::call_directly).ptr()));
}

void bind_session(nb::module_& module) {
  nb::class_<Session>(module, "Session")
      .def(nb::init<>())
      .def("compile", compile, nb::keep_alive<0, 1>(), "path"_a, "text"_a, "lookups"_a, "kernel"_a, "arch"_a,
           "auto_sync"_a, "deny_runtime_checks"_a, "deny_unsafe"_a, "cache"_a)
      .def("synchronize", &Session::synchronize)
      .def("wait", &Session::wait)
      .def("close", &Session::close)
      .def("tell", &Session::tell)
      .def_static("has_failure", [] { return runtime::gpu_backend().failures().has_any(); })
      .def_static("count_as_unraised", [] { runtime::gpu_backend().failures().count_as_untaken(); })
      .def("layouts_of", [](const Session& session, const nb::args& positional, const nb::kwargs& named) {
        return layouts_of(session.hooks(), positional, named);
      });
}

void bind_frozen(nb::module_& module) {
  nb::class_<FrozenArray>(module, "Frozen")
      .def("__init__", [](FrozenArray* self, const Session& session,
                          nb::handle array) { new (self) FrozenArray(session.hooks(), array); })
      .def_prop_ro("shape", [](const FrozenArray& self) {
        const std::span<const int64_t> shape = self.argument().shape;
        return nb::tuple(nb::cast(std::vector(shape.begin(), shape.end())));
      });
}

std::optional<std::string> gpu_name() {
  if (runtime::present_target() == nullptr) return std::nullopt;
  return runtime::gpu_backend().name_of(0);
}

}  // namespace
}  // namespace safecuda::python

NB_MODULE(_native, module) {
  using namespace safecuda;
  using namespace safecuda::python;
  // PyTorch keeps a custom op, and so its kernel, until the process ends.
  nb::set_leak_warnings(false);
  nb::register_exception_translator(translate);
  bind_programs(module);
  bind_session(module);
  bind_frozen(module);
  module.attr("version") = SAFECUDA_VERSION;
  module.def("gpu_name", gpu_name);
  module.def("recall", [](std::string_view key) { return driver::Cache::from_environment().find(key); });
  module.def("remember", [](std::string_view key, std::string_view text) {
    driver::Cache::from_environment().store(key, text);
  });
}
