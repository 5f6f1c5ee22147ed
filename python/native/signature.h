// An entry point's parameters, as Python sees them.
#pragma once

#include <memory_resource>
#include <span>

#include "python/native/hooks.h"
#include "runtime/launch/entry.h"

namespace safecuda::python {

// A call's arguments, borrowed, as Python's vectorcall lays them out.
struct Passed {
  std::span<PyObject* const> values;  // The positional ones, and then the named ones.
  std::span<PyObject* const> names;
};

// Lays out those of an ordinary call so.
class Flattened {
 public:
  Flattened(const nb::args& positional, const nb::kwargs& named);
  Passed passed() const { return {values_, names_}; }

 private:
  std::vector<PyObject*> values_;
  std::vector<PyObject*> names_;
};

class Signature {
 public:
  explicit Signature(const runtime::Entry& entry);

  const runtime::Entry& entry() const { return entry_; }

  // A value for each parameter, or a null handle. Positional arguments pass over the parameters that are
  // given by name, and over the sizes too unless there are too many for the rest. Throws UsageError.
  std::pmr::vector<nb::handle> match(const Passed& passed, std::pmr::memory_resource& heap) const;

  // Of _parameters.Parameter.
  nb::list describe() const;

  size_t index_of(nb::handle name) const;

 private:
  const runtime::Entry& entry_;
  nb::dict indices_;           // By name. One that Python reserves, such as `from`, is also here as `from_`.
  std::vector<bool> is_size_;  // Whether an array's extents or strides use the parameter.
};

}  // namespace safecuda::python
