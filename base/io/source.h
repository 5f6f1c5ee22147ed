// Source files, and their lines.
#pragma once

#include <concepts>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/span.h"

namespace safecuda {

// Both count from 1. A column counts characters, so a tab or an accented letter is one.
struct Position {
  int line = 0;
  int column = 0;
};

struct SourceFile {
  std::string name;
  std::string text;  // Valid UTF-8, with no byte-order mark and "\n" line ends.
  std::vector<uint32_t> line_starts;
  std::vector<uint32_t> continuations{};  // The bytes that start no character, so a column is a search away.
};

// What a path led to when a program was loaded.
struct Lookup {
  std::string path;
  std::string identity;  // The same for all paths to one file.
  // Only where an import read the file by this path.
  std::optional<std::string> bytes{};

  bool operator==(const Lookup&) const = default;
};

// A file's bytes, and the lookups that stand for the disk when its imports are followed.
struct Contents {
  template <std::convertible_to<std::string_view> Bytes>
  Contents(const Bytes& bytes, std::vector<Lookup> lookups = {})
      : bytes(bytes), lookups(std::move(lookups)) {}

  std::string bytes;
  std::vector<Lookup> lookups;
};

// Throws UsageError.
std::string read_source(const std::filesystem::path& path);

class Sources {
 public:
  // Both throw UsageError for what cannot be read, or is not UTF-8 text.
  FileId add(std::string name, const Contents& contents);
  FileId read(const std::filesystem::path& path);

  const SourceFile& operator[](FileId id) const { return files_[id]; }
  const Store<FileId, SourceFile>& files() const { return files_; }

  // The first file and its imports, by each path that names one. They are no part of an archive.
  const std::vector<Lookup>& lookups() const { return lookups_; }
  std::vector<Lookup>& lookups() { return lookups_; }

  std::string_view text(Span span) const;
  std::string_view line(FileId file, int line) const;
  Position position(Span span) const;

 private:
  Store<FileId, SourceFile> files_;
  std::vector<Lookup> lookups_;
};

// The standard library is built in, so its files have names that start with this, and no paths.
inline constexpr std::string_view kLibraryPrefix = "<std>/";

inline bool is_in_library(const SourceFile& file) { return file.name.starts_with(kLibraryPrefix); }

// What has no place is not the program's own either.
inline bool is_in_library(Span span, const Sources& sources) {
  return !span.file || is_in_library(sources[span.file]);
}

}  // namespace safecuda
