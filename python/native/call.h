// One call from Python: its arguments matched to an entry point's parameters, and the device it goes to.
#pragma once

#include <string>

#include "python/native/arrays.h"
#include "python/native/signature.h"

namespace safecuda::python {

struct Destination {
  int memory = runtime::kHostMemory;  // As Argument::memory names it.
  void* stream = nullptr;
};

// It borrows the Python objects. Throws UsageError for arguments that do not fit the signature, and
// LaunchFault for one that cannot be read.
class Call {
 public:
  Call(const Signature& signature, const Hooks& hooks, const nb::args& positional, const nb::kwargs& named);

  std::span<runtime::Argument> arguments() { return arguments_; }

  // The GPU of the first array that is on one, with that library's current stream, which is made to wait for
  // the other libraries'. A call with no array goes to the current GPU, if there is one.
  Destination destination() const;

 private:
  struct Array {
    nb::handle object;
    ArrayView view;
  };

  runtime::Argument read(const ir::Parameter& parameter, nb::handle value);
  runtime::Argument read_struct(const ir::Parameter& parameter, nb::handle value);

  const Hooks& hooks_;
  std::vector<runtime::Argument> arguments_;
  std::vector<Array> arrays_;
  std::vector<std::vector<char>> structs_;
};

// Nothing for what is not a number. Throws LaunchError, as `view_of` does, for one of more than 64 bits.
std::optional<ir::Scalar> number_of(nb::handle value);

// All that is known of a call's arrays but their addresses and contents, and of addresses their alignment.
std::string layouts_of(const Hooks& hooks, const nb::args& positional, const nb::kwargs& named);

}  // namespace safecuda::python
