// One call from Python: its arguments matched to an entry point's parameters, and the device it goes to.
#pragma once

#include <string>

#include "python/native/arrays.h"
#include "python/native/signature.h"

namespace safecuda::python {

struct CallDevice {
  int memory = runtime::kHostMemory;  // As Argument::memory names it.
  void* stream = nullptr;
  nb::handle array{};  // The one that chose them, if any did.
};

// It borrows the Python objects. Throws UsageError for arguments that do not fit the signature, and
// LaunchFault for one that cannot be read.
class Call {
 public:
  Call(const Signature& signature, const Hooks& hooks, const Passed& passed);

  std::span<runtime::Argument> arguments() { return arguments_; }
  bool has_frozen() const { return has_frozen_; }

  // The GPU of the first array that is on one, with that library's current stream, which is made to wait for
  // the other libraries'. A call with no array, or only managed ones, goes to the current GPU, if there is
  // one.
  CallDevice destination() const;

  // Whether the launcher takes these arguments there.
  bool is_accepted(const CallDevice& to) const;

  // What PyTorch must be asked before the arrays are written, and told afterwards.
  void ask_leave();
  void note_writes() const;

 private:
  struct Array {
    nb::handle object;
    ArrayView view;
  };

  runtime::Argument read(const ir::Parameter& parameter, nb::handle value);
  runtime::Argument read_struct(const ir::Parameter& parameter, nb::handle value);
  CallDevice find_gpu() const;

  // Most calls fit, and a launch has no time for `malloc`.
  static constexpr size_t kArenaBytes = 4096;
  alignas(std::max_align_t) std::array<std::byte, kArenaBytes> arena_;
  std::pmr::monotonic_buffer_resource heap_{arena_.data(), arena_.size()};

  const runtime::Entry& entry_;
  const Hooks& hooks_;
  std::pmr::vector<runtime::Argument> arguments_{&heap_};
  std::pmr::vector<Array> arrays_{&heap_};
  std::pmr::vector<nb::handle> read_tensors_{&heap_};
  std::pmr::vector<nb::handle> written_tensors_{&heap_};
  std::vector<std::vector<char>> structs_;
  bool loses_gradient_ = false;
  bool has_frozen_ = false;
};

// Nothing for what is not a number. Throws LaunchError, as `view_of` does, for one of more than 64 bits.
std::optional<ir::Scalar> number_of(nb::handle value);

// All that is known of a call's arrays but their addresses and contents, and of addresses their alignment.
std::string layouts_of(const Hooks& hooks, const nb::args& positional, const nb::kwargs& named);

}  // namespace safecuda::python
