// Takes a launch's GPU memory from the library whose stream it goes to.
#pragma once

#include <fmt/format.h>

#include <bit>
#include <map>

#include "base/error.h"
#include "python/native/hooks.h"
#include "runtime/launch/backend.h"

namespace safecuda::python {

// It takes the GIL when it needs it.
class LibraryAllocator final : public runtime::Allocator {
 public:
  // `array` is one of that library's, or null for the library that a call with no array uses.
  LibraryAllocator(const Hooks& hooks, nb::handle array) : hooks_(hooks), array_(array) {}

  void* allocate(const Request& request) override {
    const nb::gil_scoped_acquire locked;
    try {
      const nb::object given = library().attr("allocate")(request.bytes, request.gpu, request.capture);
      if (given.is_none()) return nullptr;
      void* memory = std::bit_cast<void*>(nb::cast<uintptr_t>(given[0]));
      owners_[memory] = given[1];
      return memory;
    } catch (const nb::python_error& error) {
      throw LaunchError(
          fmt::format("cannot allocate {} bytes on GPU {}: {}", request.bytes, request.gpu, cause_of(error)));
    }
  }

  bool release(void* memory) noexcept override {
    if (!owners_.contains(memory)) return false;
    const nb::gil_scoped_acquire locked;
    owners_.erase(memory);
    return true;
  }

  void trim() override {
    const nb::gil_scoped_acquire locked;
    library().attr("trim")();
  }

 private:
  nb::object library() const { return hooks_.allocator_of(array_ ? array_ : nb::handle(Py_None)); }

  const Hooks& hooks_;
  nb::handle array_;
  std::map<void*, nb::object> owners_;
};

}  // namespace safecuda::python
