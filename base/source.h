// Source files, and places in them.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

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

// Both count from 1. A column counts characters, so a tab or an accented letter is one.
struct Position {
  int line = 0;
  int column = 0;
};

struct SourceFile {
  std::string name;
  std::string text;  // Valid UTF-8, with no byte-order mark and "\n" line ends.
  std::vector<uint32_t> line_starts;
};

class Sources {
 public:
  // Both throw UsageError for what cannot be read, or is not UTF-8 text.
  FileId add(std::string name, std::string_view bytes);
  FileId read(const std::filesystem::path& path);

  const SourceFile& operator[](FileId id) const { return files_[id]; }
  const Store<FileId, SourceFile>& files() const { return files_; }

  std::string_view text(Span span) const;
  std::string_view line(FileId file, int line) const;
  Position position(Span span) const;

 private:
  Store<FileId, SourceFile> files_;
};

}  // namespace safecuda
