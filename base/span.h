// A place in a source file.
#pragma once

#include "base/id.h"

namespace safecuda {

using FileId = Id<struct FileTag>;

// The bytes [begin, end) of a file's text. The default span is nowhere.
struct Span {
  FileId file;
  uint32_t begin = 0;
  uint32_t end = 0;

  auto operator<=>(const Span&) const = default;
};

}  // namespace safecuda
