// An entry point that Python can call. Each call releases the GIL while the device has it.
#pragma once

#include "python/native/call.h"
#include "python/native/session.h"
#include "runtime/program.h"

namespace safecuda::python {

class Launchable {
 public:
  Launchable(Session& session, std::shared_ptr<const runtime::Program> program, const runtime::Entry& entry)
      : session_(session), program_(std::move(program)), signature_(entry) {}

  const Signature& signature() const { return signature_; }

  void launch(const nb::args& positional, const nb::kwargs& named) const;

  // Has Python call a subclass's instances directly, with no tuple and no dict, which a launch has no time
  // for. It leaves alone a subclass that has a `__call__` of its own.
  static void call_directly(nb::handle subclass);

  // Whether the launcher would take such a call.
  bool accepts(const nb::args& positional, const nb::kwargs& named) const;

  // The device's seconds for one launch. It writes only to copies of the arrays.
  double time(const nb::args& positional, const nb::kwargs& named) const;

  // Each array's shape, from the numbers and the shapes given by name.
  nb::dict measure(const nb::dict& known) const;

 private:
  static PyObject* vectorcall(PyObject* self, PyObject* const* values, size_t count, PyObject* names);
  void launch_with(const Passed& passed) const;
  void submit(Call& call, const CallDevice& to) const;

  [[maybe_unused]] vectorcallfunc vectorcall_ = vectorcall;  // Python finds it at the object's start.
  Session& session_;
  std::shared_ptr<const runtime::Program> program_;
  Signature signature_;
};

}  // namespace safecuda::python
