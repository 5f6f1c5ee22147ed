// Reads another library's array in place: through DLPack, or as safecuda/_arrays.py describes it.
#pragma once

#include <memory_resource>
#include <optional>

#include "python/native/tensors.h"
#include "runtime/launch/argument.h"

namespace safecuda::python {

// It may be moved, since `argument` points only to the heap that it was read with.
struct ArrayView {
  runtime::Argument argument{.kind = runtime::Argument::Kind::Array};
  nb::object owner;                  // Keeps the memory, where the array itself does not.
  const ExchangeApi* api = nullptr;  // Knows its library's current stream,
  std::optional<void*> stream;       // or else this is it, where it can be known.
  bool is_tensor = false;            // PyTorch's.

  std::optional<void*> current_stream() const;
};

// Throws LaunchError, with words that complete "`x` ...".
ArrayView view_of(nb::handle array, const Hooks& hooks, std::pmr::memory_resource& heap);

}  // namespace safecuda::python
