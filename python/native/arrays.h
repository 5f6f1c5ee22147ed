// Reads another library's array in place: through DLPack, or as safecuda/_arrays.py describes it.
#pragma once

#include <optional>
#include <vector>

#include "python/native/hooks.h"
#include "runtime/argument.h"

namespace safecuda::python {

// It may be moved, since `argument` points only to the heap.
struct ArrayView {
  runtime::Argument argument{.kind = runtime::Argument::Kind::Array};
  std::vector<int64_t> numbers;  // The shape, then the strides.
  nb::object owner;              // Keeps the memory, where the array itself does not.
  std::optional<void*> stream;   // Its library's current stream on its GPU, where that can be known.
};

// Throws LaunchError, with words that complete "`x` ...".
ArrayView view_of(nb::handle array, const Hooks& hooks);

// Void for a name that ir::name_of does not give.
ir::Type type_named(std::string_view name);

}  // namespace safecuda::python
