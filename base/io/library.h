// Tells the standard library's source files from a program's own.
#pragma once

#include <string_view>

#include "base/io/source.h"

namespace safecuda {

// The library is built in, so its files have names that start with this, and no paths.
inline constexpr std::string_view kLibraryPrefix = "<std>/";

inline bool is_in_library(const SourceFile& file) { return file.name.starts_with(kLibraryPrefix); }

// What has no place is not the program's own either.
inline bool is_in_library(Span span, const Sources& sources) {
  return !span.file || is_in_library(sources[span.file]);
}

}  // namespace safecuda
