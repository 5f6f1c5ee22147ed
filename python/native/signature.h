// An entry point's parameters, as Python sees them.
#pragma once

#include "python/native/hooks.h"
#include "runtime/entry.h"

namespace safecuda::python {

class Signature {
 public:
  explicit Signature(const runtime::Entry& entry);

  const runtime::Entry& entry() const { return entry_; }

  // A value for each parameter, or a null handle. Positional arguments pass over the parameters that are
  // given by name, and over the sizes too unless there are too many for the rest. Throws UsageError.
  std::vector<nb::handle> match(const nb::args& positional, const nb::kwargs& named) const;

  // Of _parameters.Parameter.
  nb::list describe() const;

  size_t index_of(nb::handle name) const;

 private:
  const runtime::Entry& entry_;
  nb::dict indices_;           // By name. One that Python reserves, such as `from`, is also here as `from_`.
  std::vector<bool> is_size_;  // Whether an array's extents or strides use the parameter.
};

}  // namespace safecuda::python
