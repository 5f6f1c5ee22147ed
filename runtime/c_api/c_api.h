// What stands behind the C API's handles, and the status that each exception stands for.
#pragma once

#include <deque>

#include "include/safecuda.h"
#include "runtime/program.h"

struct safecuda_entry {
  const safecuda::runtime::Entry* entry;
  std::vector<safecuda_parameter> parameters;
};

struct safecuda_program {
  explicit safecuda_program(safecuda::runtime::Program loaded,
                            std::span<const safecuda::Diagnostic> reported = {});

  safecuda::runtime::Program program;
  const safecuda::runtime::Entry* selected = nullptr;
  std::vector<safecuda_entry> entries;
  std::vector<safecuda_diagnostic> diagnostics;
  std::deque<std::string> texts;  // What the diagnostics point to.
};

namespace safecuda::runtime {

// Both set the thread's last error. The second describes the exception in flight.
safecuda_status fail_with(safecuda_status status, std::string_view message) noexcept;
safecuda_status fail_with_current_exception() noexcept;

// Throws UsageError, naming the C parameter.
void require_not_null(const void* pointer, std::string_view name);

}  // namespace safecuda::runtime
