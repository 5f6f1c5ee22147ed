#include <gtest/gtest.h>

#include "base/error.h"
#include "base/io/render.h"

namespace safecuda {
namespace {

Span find(const Sources& sources, FileId file, std::string_view text) {
  const auto begin = static_cast<uint32_t>(sources[file].text.find(text));
  return {file, begin, begin + static_cast<uint32_t>(text.size())};
}

TEST(Sources, LineEndsAndByteOrderMarkLeaveNoTrace) {
  Sources sources;
  const FileId file = sources.add("a.scu", "\xEF\xBB\xBFone\r\ntwo\rthree\n");
  EXPECT_EQ(sources[file].text, "one\ntwo\nthree\n");
  EXPECT_EQ(sources.line(file, 3), "three");
}

TEST(Sources, ColumnsCountCharacters) {
  Sources sources;
  const FileId file = sources.add("a.scu", "\n\t/* é漢 */ x");
  const Position position = sources.position(find(sources, file, "x"));
  EXPECT_EQ(position.line, 2);
  EXPECT_EQ(position.column, 11);
}

TEST(Sources, RefusesWhatIsNotText) {
  using namespace std::string_view_literals;
  for (const auto bytes :
       {"a\0b"sv, "caf\xE9"sv, "\xC0\x80"sv, "\xED\xA0\x80"sv, "\xE2\x82"sv, "\xFF\xFEz"sv}) {
    EXPECT_THROW(Sources().add("a.scu", bytes), UsageError);
  }
}

TEST(Render, LabelsOnOneLine) {
  Sources sources;
  const FileId file = sources.add("blur.scu", "\n    y[i] = x[i - 1] + y[i + 1];\n");
  const Diagnostic race{
      .code = Code::Race,
      .span = find(sources, file, "y[i]"),
      .message = "a race",
      .label = "written",
      .notes = {{find(sources, file, "y[i + 1]"), "read"}, {find(sources, file, "x"), "fine"}},
      .remarks = {"with n = 258"}};
  EXPECT_EQ(render(race, sources), R"(blur.scu:2:5: error[race]: a race
 2 |     y[i] = x[i - 1] + y[i + 1];
   |     ^^^^   -          -------- read
   |     |      fine
   |     written
   = with n = 258
)");
}

TEST(Render, NotesOnOtherLinesAndInOtherFiles) {
  Sources sources;
  const FileId file = sources.add("a.scu", "first\n\n\n\n\n\n\n\n\n\t/* é漢 */ call(\n);\n");
  const FileId other = sources.add("b.scu", "void f();");
  const Diagnostic warning{.code = Code::Level,
                           .span = find(sources, file, "call(\n)"),
                           .message = "wrong",
                           .notes = {{find(sources, other, "f"), "declared"},
                                     {find(sources, file, "first"), "before"},
                                     {{}, "nowhere"}},
                           .severity = Severity::Warning};
  EXPECT_EQ(render(warning, sources), R"(a.scu:10:11: warning[level]: wrong
  1 | first
    | ----- before
    :
 10 |     /* é漢 */ call(
    |               ^^^^^
    > b.scu:1:6
  1 | void f();
    |      - declared
    = nowhere
)");
}

TEST(Render, ClipsALongLineAroundEachMark) {
  Sources sources;
  const std::string filler(5000, '_');
  const FileId file = sources.add("a.scu", filler + "here" + filler + "there");
  const std::string text = render(
      {.span = find(sources, file, "here"), .message = "m", .notes = {{find(sources, file, "there"), "too"}}},
      sources);
  const std::string lead = " 1 | ..." + filler.substr(0, 30);
  const std::string gap = "   | " + std::string(33, ' ');
  EXPECT_EQ(text, "a.scu:1:5001: error[syntax]: m\n" + lead + "here" + filler.substr(0, 106) + "...\n" + gap +
                      "^^^^\n" + lead + "there\n" + gap + "----- too\n");
}

TEST(Render, EscapesReachTheTerminalOnlyAsColour) {
  Sources sources;
  const FileId file = sources.add("a.scu", "x // \x1b[2J");
  const Diagnostic error{.span = find(sources, file, "x"), .message = "m"};
  EXPECT_EQ(render(error, sources).find('\x1b'), std::string::npos);
  EXPECT_NE(render(error, sources, Colour::On).find("\x1b[1;31merror[syntax]:\x1b[0m"), std::string::npos);
}

TEST(Diagnostics, CountsARepeatedErrorOnce) {
  Diagnostics diagnostics;
  diagnostics.report({.message = "m"});
  diagnostics.report({.message = "m"});
  diagnostics.report({.message = "w", .severity = Severity::Warning});
  EXPECT_EQ(diagnostics.all().size(), 2);
  EXPECT_EQ(diagnostics.error_count(), 1);
}

}  // namespace
}  // namespace safecuda
