#include "base/io/source.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/error.h"
#include "base/io/files.h"
#include "base/io/utf8.h"

namespace safecuda {

std::string read_source(const std::filesystem::path& path) {
  // Stops an endless input. The front end's own limit is far lower.
  constexpr size_t kMaxReadBytes = size_t{256} << 20;
  return read_file(path, kMaxReadBytes);
}

FileId Sources::add(std::string name, const Contents& contents) {
  std::string_view bytes = contents.bytes;
  if (bytes.starts_with("\xFF\xFE") || bytes.starts_with("\xFE\xFF")) {
    throw UsageError(fmt::format("{} is UTF-16 text: save it as UTF-8", name));
  }
  if (bytes.find('\0') != std::string_view::npos) {
    throw UsageError(fmt::format("{} is a binary file, not source text", name));
  }
  if (bytes.starts_with(kByteOrderMark)) bytes.remove_prefix(kByteOrderMark.size());

  SourceFile file{.name = std::move(name), .line_starts = {0}};
  file.text.reserve(bytes.size());
  while (!bytes.empty()) {
    const std::optional<Character> next = first_character(bytes);
    if (!next) {
      throw UsageError(fmt::format("{} is not UTF-8 text: line {} holds the byte {:#04x}", file.name,
                                   file.line_starts.size(), static_cast<unsigned char>(bytes[0])));
    }
    if (next->code == '\r' || next->code == '\n') {
      file.text += '\n';
      file.line_starts.push_back(static_cast<uint32_t>(file.text.size()));
    } else {
      for (size_t i = 1; i < next->bytes; i++)
        file.continuations.push_back(static_cast<uint32_t>(file.text.size() + i));
      file.text += bytes.substr(0, next->bytes);
    }
    bytes.remove_prefix(bytes.starts_with("\r\n") ? 2 : next->bytes);
  }
  lookups_.insert(lookups_.end(), contents.lookups.begin(), contents.lookups.end());
  return files_.add(std::move(file));
}

FileId Sources::read(const std::filesystem::path& path) { return add(path.string(), read_source(path)); }

std::string_view Sources::text(Span span) const {
  if (!span.file) return {};
  return std::string_view(files_[span.file].text).substr(span.begin, span.end - span.begin);
}

std::string_view Sources::line(FileId file, int line) const {
  const std::vector<uint32_t>& starts = files_[file].line_starts;
  const size_t end = line < std::ssize(starts) ? starts[line] - 1 : files_[file].text.size();
  return text({file, starts[line - 1], static_cast<uint32_t>(end)});
}

Position Sources::position(Span span) const {
  if (!span.file) return {};
  const SourceFile& file = files_[span.file];
  const auto after = std::ranges::upper_bound(file.line_starts, span.begin);
  const auto characters_before = [&](uint32_t offset) {
    return offset - (std::ranges::lower_bound(file.continuations, offset) - file.continuations.begin());
  };
  return {static_cast<int>(after - file.line_starts.begin()),
          static_cast<int>(characters_before(span.begin) - characters_before(after[-1])) + 1};
}

}  // namespace safecuda
