// Errors and warnings about a program, as data.
#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include "base/span.h"

namespace safecuda {

enum class Code : uint8_t {
  Syntax,
  Name,
  Type,
  Level,
  Resource,
  Divergence,
  Race,
  Bounds,
  Overflow,
  Contract,
  Deadlock,
  Unproved,
  Limit,
  Performance,  // Only ever a warning.
};

std::string_view name_of(Code code);

enum class Severity : uint8_t { Error, Warning };

// A second place that takes part in a diagnostic.
struct Note {
  Span span;
  std::string message;
};

// A launch that shows the fault, in a form that the CPU device can replay.
struct Example {
  struct Scalar {
    std::string name;
    int64_t value = 0;
  };
  struct Element {
    std::string array;
    std::vector<int64_t> coordinates;
    int64_t value = 0;
  };

  // One thread's part in the fault. Only a race names the element.
  struct Touch {
    Span span;
    int64_t block = 0;
    int thread = 0;
    bool writes = false;
    std::string array{};
    std::vector<int64_t> coordinates{};
  };

  std::string function;
  std::vector<Scalar> scalars;    // Every integer parameter.
  std::vector<Element> elements;  // The inputs that matter; others may hold anything.
  int64_t blocks = 0;             // The launcher's choice under `block >= n`, else 0.
  // False where reaching the fault also takes values that the checker does not track.
  bool complete = true;
  std::vector<Touch> touches{};
  int threads = 0;  // Of a block.
};

// A change to the source that an editor can offer.
struct Repair {
  struct Edit {
    Span span;  // Empty, to insert.
    std::string text;
  };

  std::string title;
  std::vector<Edit> edits;
};

struct Diagnostic {
  Code code = Code::Syntax;
  Span span;
  std::string message;
  std::string label{};  // Printed beside the span's underline.
  std::vector<Note> notes{};
  std::vector<std::string> remarks{};  // The "= ..." lines: the example in words, a sum, and last the fix.
  std::optional<Example> example{};
  Severity severity = Severity::Error;
  std::optional<Repair> repair{};
  std::string unchecked{};  // For the warning that a function was not checked: its name.
};

class Diagnostics {
 public:
  // Drops a diagnostic with the code, span and message of an earlier one.
  void report(Diagnostic diagnostic);

  const std::vector<Diagnostic>& all() const { return all_; }
  int error_count() const { return error_count_; }

 private:
  std::vector<Diagnostic> all_;
  std::set<std::tuple<Span, Code, std::string>> reported_;
  int error_count_ = 0;
};

}  // namespace safecuda
