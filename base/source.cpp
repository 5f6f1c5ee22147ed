#include "base/source.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/error.h"
#include "base/files.h"
#include "base/utf8.h"

namespace safecuda {
namespace {

// Stops an endless input. The front end's own limit is far lower.
constexpr size_t kMaxReadBytes = size_t{256} << 20;

}  // namespace

FileId Sources::add(std::string name, std::string_view bytes) {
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
      file.text += bytes.substr(0, next->bytes);
    }
    bytes.remove_prefix(bytes.starts_with("\r\n") ? 2 : next->bytes);
  }
  return files_.add(std::move(file));
}

FileId Sources::read(const std::filesystem::path& path) {
  return add(path.string(), read_file(path, kMaxReadBytes));
}

std::string_view Sources::text(Span span) const {
  if (!span.file) return {};
  return std::string_view(files_[span.file].text).substr(span.begin, span.end - span.begin);
}

std::string_view Sources::line(FileId file, int line) const {
  const std::string_view rest =
      std::string_view(files_[file].text).substr(files_[file].line_starts[line - 1]);
  return rest.substr(0, rest.find('\n'));
}

Position Sources::position(Span span) const {
  if (!span.file) return {};
  const std::vector<uint32_t>& starts = files_[span.file].line_starts;
  const auto after = std::ranges::upper_bound(starts, span.begin);
  const std::string_view before = text({span.file, after[-1], span.begin});
  const auto characters = std::ssize(before) - std::ranges::count_if(before, is_continuation_byte);
  return {static_cast<int>(after - starts.begin()), static_cast<int>(characters) + 1};
}

}  // namespace safecuda
