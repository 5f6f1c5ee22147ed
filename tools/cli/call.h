// One call of an entry point, with its arguments from the command line placed in a device's memory.
#pragma once

#include "runtime/entry.h"
#include "tools/cli/values.h"

namespace safecuda::cli {

struct Assignment {
  size_t parameter = 0;
  std::string text;
};

// Splits NAME=TEXT. Throws UsageError if it has another form, or the entry point has no such parameter.
Assignment parse_assignment(const runtime::Entry& entry, const std::string& assignment);

class Call {
 public:
  // Infers the scalars that are left out, and zeroes the writable arrays that are.
  Call(const runtime::Entry& entry, const std::vector<std::string>& assignments, runtime::Queue& queue);

  void launch() { entry_.launch(arguments_, queue_); }

  HostArray fetch(size_t parameter);
  int64_t array_bytes() const;  // Of the elements of all the arrays.

 private:
  void read_values(const std::vector<std::string>& assignments);
  void place_array(size_t index);
  void pin_scalar(size_t index);

  const runtime::Entry& entry_;
  runtime::Queue& queue_;
  std::vector<std::optional<Value>> values_;
  std::vector<runtime::Argument> arguments_;
  runtime::Binding measured_;
  std::vector<runtime::Queue::Memory> memory_;
};

}  // namespace safecuda::cli
