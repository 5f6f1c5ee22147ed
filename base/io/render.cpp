#include "base/io/render.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <span>

#include "base/io/utf8.h"

namespace safecuda {
namespace {

constexpr int kTabWidth = 4;
constexpr int kMaxLineWidth = 140;
constexpr int kClipMargin = 30;  // How much of a clipped line shows before its first mark.
// A longer line is laid out in pieces, so that a diagnostic's cost does not grow with its line.
constexpr size_t kMaxWholeLineBytes = 1024;
constexpr size_t kPieceBytes = 64;
constexpr std::string_view kEllipsis = "...";

constexpr std::string_view kBold = "1";
constexpr std::string_view kRed = "1;31";
constexpr std::string_view kYellow = "1;33";
constexpr std::string_view kBlue = "1;34";

// The terminal cells that a character takes: none for a combining mark, two for East Asian text and emoji.
int cells_of(char32_t code) {
  if (code < 0x300) return 1;
  const auto within = [code](char32_t low, char32_t high) { return code >= low && code <= high; };
  if (within(0x300, 0x36F) || within(0x200B, 0x200F) || within(0xFE00, 0xFE0F)) return 0;
  const bool wide = within(0x1100, 0x115F) || within(0x2E80, 0xA4CF) || within(0xAC00, 0xD7A3) ||
                    within(0xF900, 0xFAFF) || within(0xFF00, 0xFF60) || within(0x1F300, 0x1FAFF) ||
                    within(0x20000, 0x3FFFD);
  return wide ? 2 : 1;
}

// A terminal would obey these, or reorder the line around them.
bool is_control(char32_t code) {
  return code < 0x20 || (code >= 0x7F && code < 0xA0) || (code >= 0x202A && code <= 0x202E) ||
         (code >= 0x2066 && code <= 0x2069);
}

// Visits what a terminal shows for each character of a line, with its first cell. Gives the line's width.
template <typename Visit>
int lay_out(std::string_view line, Visit visit) {
  int cell = 0;
  while (!line.empty()) {
    const Character next = first_character(line).value_or(Character{0, 1});
    std::string_view shown = is_control(next.code) ? "\uFFFD" : line.substr(0, next.bytes);
    int width = cells_of(next.code);
    if (next.code == '\t') {
      width = kTabWidth - cell % kTabWidth;
      shown = std::string_view("        ").substr(0, width);
    }
    visit(shown, cell);
    cell += width;
    line.remove_prefix(next.bytes);
  }
  return cell;
}

int width_of(std::string_view line) {
  return lay_out(line, [](std::string_view, int) {});
}

// An underline over the cells [begin, end) of one line.
struct Mark {
  int begin = 0;
  int end = 0;
  std::string_view label;
  bool primary = false;
};

size_t piece_of(std::string_view line, size_t offset) {
  return line.size() <= kMaxWholeLineBytes ? 0 : offset / kPieceBytes;
}

// The part of a line that is laid out for the marks in one piece. It reaches further on both sides than a
// window does, so an ellipsis shows that there is more.
std::string_view excerpt(std::string_view line, size_t piece) {
  if (line.size() <= kMaxWholeLineBytes) return line;
  size_t begin = std::min(piece * kPieceBytes, line.size());
  size_t end = std::min(begin + kPieceBytes, line.size());
  for (int left = 2 * kClipMargin; left > 0 && begin > 0;)
    left -= is_continuation_byte(line[--begin]) ? 0 : 1;
  for (int left = kMaxLineWidth; left >= 0 && end < line.size();) {
    end++;
    left -= end < line.size() && is_continuation_byte(line[end]) ? 0 : 1;
  }
  return line.substr(begin, end - begin);
}

struct MarkedFile {
  Span first;
  std::map<std::pair<int, size_t>, std::vector<Mark>> lines{};  // By the line's number, and the piece.
};

class Renderer {
 public:
  Renderer(const Diagnostic& diagnostic, const Sources& sources, Colour colour)
      : diagnostic_(diagnostic), sources_(sources), colour_(colour) {}

  std::string run(std::string_view heading) {
    if (diagnostic_.span.file) mark(diagnostic_.span, diagnostic_.label, true);
    for (const Note& note : diagnostic_.notes) {
      if (note.span.file) mark(note.span, note.message, false);
    }
    if (diagnostic_.span.file) text_ += paint(kBold, place(diagnostic_.span) + ":") + " ";
    text_ += paint(accent_, fmt::format("{}:", heading)) + " " + paint(kBold, diagnostic_.message) + "\n";
    for (const MarkedFile& file : files_) write_file(file);
    for (const Note& note : diagnostic_.notes) {
      if (!note.span.file && !note.message.empty()) write_row("", "=", note.message);
    }
    for (const std::string& remark : diagnostic_.remarks) write_remark(remark);
    return text_;
  }

 private:
  std::string paint(std::string_view style, std::string_view text) const {
    return colour_ == Colour::On ? fmt::format("\x1b[{}m{}\x1b[0m", style, text) : std::string(text);
  }
  std::string paint(const Mark& mark, std::string_view text) const {
    return paint(mark.primary ? accent_ : kBlue, text);
  }

  std::string place(Span span) const {
    const Position position = sources_.position(span);
    return fmt::format("{}:{}:{}", sources_[span.file].name, position.line, position.column);
  }

  // A span of several lines is underlined on its first.
  void mark(Span span, std::string_view label, bool primary) {
    auto file = std::ranges::find(files_, span.file, [](const MarkedFile& f) { return f.first.file; });
    if (file == files_.end()) file = files_.insert(file, {span});
    const int number = sources_.position(span).line;
    const std::string_view whole = sources_.line(span.file, number);
    const size_t piece = piece_of(whole, span.begin - sources_[span.file].line_starts[number - 1]);
    const std::string_view line = excerpt(whole, piece);
    const auto start = static_cast<uint32_t>(line.data() - sources_[span.file].text.data());
    const int begin = width_of(line.substr(0, span.begin - start));
    const int end = width_of(line.substr(0, std::max(span.begin, span.end) - start));
    file->lines[{number, piece}].push_back({begin, std::max(end, begin + 1), label, primary});
    gutter_ = std::max(gutter_, fmt::formatted_size(" {}", number));
  }

  void write_row(std::string_view number, std::string_view sign, std::string_view body) {
    text_ += paint(kBlue, fmt::format("{:>{}} {}", number, gutter_, sign));
    if (!body.empty()) text_ += fmt::format(" {}", body);
    text_ += '\n';
  }

  void write_remark(std::string_view remark) {
    for (std::string_view sign = "=";; sign = " ") {
      const size_t end = remark.find('\n');
      write_row("", sign, remark.substr(0, end));
      if (end == std::string_view::npos) return;
      remark.remove_prefix(end + 1);
    }
  }

  void write_file(const MarkedFile& file) {
    const FileId id = file.first.file;
    if (id != diagnostic_.span.file) write_row("", ">", place(file.first));
    int previous = 0;
    for (const auto& [where, marks] : file.lines) {
      const auto [number, piece] = where;
      if (previous != 0 && number == previous + 2) write_line(id, previous + 1, 0, {});
      if (previous != 0 && number > previous + 2) write_row("", ":", "");
      write_line(id, number, piece, marks);
      previous = number;
    }
  }

  // A line too long to show whole appears once for each cluster of its marks.
  void write_line(FileId file, int number, size_t piece, std::vector<Mark> marks) {
    const std::string_view whole = sources_.line(file, number);
    const std::string_view line = excerpt(whole, piece);
    const bool fits = line.size() == whole.size() && width_of(line) <= kMaxLineWidth;
    std::ranges::stable_sort(marks, {}, &Mark::begin);
    std::span<Mark> rest = marks;
    do {
      const int first = rest.empty() ? 0 : rest.front().begin;
      const int from = fits || first < 2 * kClipMargin ? 0 : first - kClipMargin;
      const auto shown = std::ranges::count_if(
          rest, [&](const Mark& mark) { return fits || mark.begin < from + kMaxLineWidth; });
      write_window(line, number, from, rest.first(shown));
      rest = rest.subspan(shown);
    } while (!rest.empty());
  }

  void write_window(std::string_view line, int number, int from, std::span<Mark> marks) {
    const int to = from + kMaxLineWidth;
    std::string shown(from > 0 ? kEllipsis : "");
    int shift = static_cast<int>(shown.size()) - from;
    const int width = lay_out(line, [&](std::string_view character, int cell) {
      // A wide character that straddles the window's edge is left out.
      if (from > 0 && cell >= from && shown.size() == kEllipsis.size()) shift -= cell - from;
      if (cell >= from && cell < to) shown += character;
    });
    if (width > to) shown += kEllipsis;
    write_row(fmt::to_string(number), "|", shown);
    for (Mark& mark : marks) {
      mark.end = std::max(std::min(mark.end, to), mark.begin + 1) + shift;
      mark.begin += shift;
    }
    if (!marks.empty()) write_labels(marks);
  }

  // Where marks overlap, the shorter one shows.
  std::string underline(std::span<const Mark> marks, int width) const {
    const auto owner_of = [&](int cell) {
      const Mark* owner = nullptr;
      for (const Mark& mark : marks) {
        const bool wins = owner == nullptr || mark.end - mark.begin < owner->end - owner->begin;
        if (cell >= mark.begin && cell < mark.end && wins) owner = &mark;
      }
      return owner;
    };
    std::string row;
    for (int cell = 0; cell < width;) {
      const Mark* owner = owner_of(cell);
      const int start = cell;
      while (cell < width && owner_of(cell) == owner) cell++;
      row += owner == nullptr ? std::string(cell - start, ' ')
                              : paint(*owner, std::string(cell - start, owner->primary ? '^' : '-'));
    }
    return row;
  }

  // The rightmost label follows the underlines. The others hang below, each on a row of its own.
  void write_labels(std::span<const Mark> marks) {
    const int width = std::ranges::max(marks, {}, &Mark::end).end;
    std::vector<Mark> labelled;
    std::ranges::copy_if(marks, std::back_inserter(labelled), [](const Mark& m) { return !m.label.empty(); });
    std::ranges::stable_sort(labelled, std::greater{}, &Mark::begin);
    std::span<const Mark> pending = labelled;

    std::string row = underline(marks, width);
    if (!pending.empty() && pending.front().end == width) {
      row += " " + paint(pending.front(), pending.front().label);
      pending = pending.subspan(1);
    }
    write_row("", "|", row);
    for (; !pending.empty(); pending = pending.subspan(1)) write_row("", "|", hanging_label(pending));
  }

  // The first pending label, after a thread down from each mark to its left.
  std::string hanging_label(std::span<const Mark> pending) const {
    const Mark& own = pending.front();
    std::string row;
    int cell = 0;
    for (auto mark = pending.rbegin(); mark->begin < own.begin; ++mark) {
      if (mark->begin < cell) continue;
      row += std::string(mark->begin - cell, ' ') + paint(*mark, "|");
      cell = mark->begin + 1;
    }
    return row + std::string(own.begin - cell, ' ') + paint(own, own.label);
  }

  const Diagnostic& diagnostic_;
  const Sources& sources_;
  Colour colour_;
  std::string_view accent_ = diagnostic_.severity == Severity::Error ? kRed : kYellow;
  std::vector<MarkedFile> files_;
  size_t gutter_ = 2;
  std::string text_;
};

}  // namespace

std::string_view name_of(Severity severity) { return severity == Severity::Error ? "error" : "warning"; }

std::string render(const Diagnostic& diagnostic, const Sources& sources, Colour colour) {
  return Renderer(diagnostic, sources, colour)
      .run(fmt::format("{}[{}]", name_of(diagnostic.severity), name_of(diagnostic.code)));
}

std::string render(const Diagnostics& diagnostics, const Sources& sources, Colour colour) {
  std::string text;
  for (const Diagnostic& diagnostic : diagnostics.all()) {
    if (!text.empty()) text += '\n';
    text += render(diagnostic, sources, colour);
  }
  return text;
}

std::string render_without_code(const Diagnostic& diagnostic, const Sources& sources, Colour colour) {
  return Renderer(diagnostic, sources, colour).run(name_of(diagnostic.severity));
}

}  // namespace safecuda
