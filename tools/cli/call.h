// One call of an entry point, with its arguments from the command line placed in a device's memory.
#pragma once

#include "report/defaults.h"
#include "runtime/launch/entry.h"
#include "tools/cli/values.h"

namespace safecuda::cli {

struct Assignment {
  size_t parameter = 0;
  std::string text;
};

// Splits NAME=TEXT. Throws UsageError if it has another form, or the entry point has no such parameter.
Assignment parse_assignment(const runtime::Entry& entry, const std::string& assignment);

enum class Purpose : uint8_t {
  Run,     // A writable array that is left out is zeroed.
  Report,  // Any value may be left out. Such arrays, and random ones, stay unwritten.
};

class Call {
 public:
  // Infers the scalars that are left out.
  Call(const runtime::Entry& entry, const std::vector<std::string>& assignments, runtime::Queue& queue,
       Purpose purpose = Purpose::Run);

  void launch() { entry_.launch(arguments_, queue_); }

  bool has_no_blocks() const;  // Of a kernel whose contract gives its grid.
  HostArray fetch(size_t parameter);
  int64_t array_bytes() const;                // Of the elements of all the arrays.
  std::vector<std::string> defaults() const;  // The values chosen for a report: "n = 8192".

 private:
  void choose_defaults();
  void read_values(const std::vector<std::string>& assignments);
  void place_array(size_t index);

  const runtime::Entry& entry_;
  runtime::Queue& queue_;
  Purpose purpose_;
  std::vector<report::Default> defaults_;
  std::vector<std::optional<Value>> values_;
  std::vector<runtime::Argument> arguments_;
  runtime::Binding measured_;
  std::vector<runtime::Queue::Memory> memory_;
};

}  // namespace safecuda::cli
