#include "frontend/repairs.h"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "frontend/builtins/builtins.h"
#include "frontend/syntax/lexer.h"

namespace safecuda::frontend {
namespace {

// The fewest insertions, deletions, changes and swaps of neighbours.
size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<size_t> older(b.size() + 1);
  std::vector<size_t> old(b.size() + 1);
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (size_t i = 1; i <= a.size(); i++) {
    older.swap(old);
    old.swap(row);
    row[0] = i;
    for (size_t j = 1; j <= b.size(); j++) {
      row[j] = std::min({old[j] + 1, row[j - 1] + 1, old[j - 1] + (a[i - 1] == b[j - 1] ? 0 : 1)});
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
        row[j] = std::min(row[j], older[j - 2] + 1);
    }
  }
  return row.back();
}

std::string_view most_alike(Scope scope, std::string_view name) {
  constexpr size_t kLongestName = 64;
  constexpr int kMostCandidates = 2000;
  std::pair<size_t, std::string_view> best{name.size() / 4 + 1, {}};
  int left = name.size() <= kLongestName ? kMostCandidates : 0;
  const auto consider = [&](std::string_view other) {
    if (left-- > 0 && other != name && other.size() <= kLongestName)
      best = std::min(best, {edit_distance(name, other), other});
  };
  for (; scope && left > 0; scope = scope->outer) {
    if (!scope->name.empty()) consider(scope->name);
    if (!scope->space || std::ssize(scope->space->names) > left) continue;
    for (const auto& entry : scope->space->names) consider(entry.first);
  }
  return best.second;
}

}  // namespace

bool starts_statement(const Sources& sources, Span place) {
  Diagnostics ignored;
  Reporter reporter(ignored);
  std::vector<Token> tokens;
  try {
    tokens = tokenize(sources[place.file].text, place.file, reporter);
  } catch (const LimitReached&) {
    return false;
  }
  auto token = std::ranges::find(tokens, place.begin, [](const Token& each) { return each.span.begin; });
  if (token == tokens.begin() || token == tokens.end()) return false;
  const auto is_one_of = [](const Token& each, std::string_view marks) {
    return each.kind == TokenKind::Punctuator && marks.find(each.text[0]) != std::string_view::npos;
  };
  if (!is_one_of(token[-1], ";{}")) return false;
  // A loop's header ends in a parenthesis, and a list of values holds no semicolon.
  bool has_semicolon = false;
  for (int depth = 0; token != tokens.end(); ++token) {
    has_semicolon |= is_one_of(*token, ";");
    if (is_one_of(*token, "({")) depth++;
    if (is_one_of(*token, ")}") && --depth < 0) return token->text == "}" && has_semicolon;
  }
  return false;
}

std::optional<Repair> repair_name(Scope scope, std::string_view name, Span span) {
  std::string_view better = same_builtin_for(name);
  if (better.empty() && replacement_for(name).empty()) better = most_alike(scope, name);
  if (better.empty()) return std::nullopt;
  return Repair{fmt::format("write `{}`", better), {{span, std::string(better)}}};
}

std::optional<Repair> repair_level(const Sources& sources, Span write, std::string_view array,
                                   std::string_view level, Span invoke) {
  if (!invoke.file || invoke.file != write.file) return std::nullopt;
  if (!sources.text(write).starts_with(fmt::format("{}[", array)) ||
      !sources.text(invoke).starts_with("invoke") || !starts_statement(sources, invoke)) {
    return std::nullopt;
  }
  const std::string_view before = std::string_view(sources[invoke.file].text).substr(0, invoke.begin);
  const std::string_view indent = before.substr(before.rfind('\n') + 1);
  const bool starts_line = indent.find_first_not_of(" \t") == std::string_view::npos;
  const std::string view = fmt::format("my_{}", array);
  return Repair{fmt::format("lower `{}` to {}", array, level),
                {{{invoke.file, invoke.begin, invoke.begin},
                  fmt::format("{} auto {} <> {};{}", level, view, array,
                              starts_line ? fmt::format("\n{}", indent) : " ")},
                 {{write.file, write.begin, write.begin + static_cast<uint32_t>(array.size())}, view}}};
}

}  // namespace safecuda::frontend
