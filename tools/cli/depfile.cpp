#include "tools/cli/depfile.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "base/error.h"
#include "base/io/files.h"

namespace safecuda::cli {
namespace {

namespace fs = std::filesystem;

// Make reads the other characters as recipes, assignments, patterns and wildcards, and Ninja knows none of
// its escapes for them. Both know those for the last four here.
bool has_spelling(char c) {
  const auto byte = static_cast<unsigned char>(c);
  return byte >= 0x80 || std::isalnum(byte) != 0 ||
         std::string_view("/._-+,@!~&'(){} #:$").find(c) != std::string_view::npos;
}

// To Make, `~` starts a home folder, `)` ends a member of an archive, and `&` ends a group of targets.
bool can_be_spelled(const std::string& name) {
  return std::ranges::all_of(name, has_spelling) && !name.starts_with('~') &&
         std::string_view(")& :").find(name.back()) == std::string_view::npos;
}

// As a target, such a name may be a special one like `.IGNORE`, a suffix rule, or a directive like `define`.
bool may_be_reserved(const std::string& name) {
  return name.find('/') == std::string::npos &&
         (name.starts_with('.') || name.find('.') == std::string::npos);
}

std::string spelled(const std::string& name) {
  if (!can_be_spelled(name)) {
    throw UsageError(
        fmt::format("--depfile cannot name {:?}, which Make or Ninja would misread: keep to letters, digits "
                    "and `._-+,@ `",
                    name));
  }
  std::string text;
  for (const char c : name) {
    if (c == ' ' || c == '#' || c == ':') text += '\\';
    if (c == '$') text += '$';
    text += c;
  }
  return text;
}

// Make tells files apart by their spelling, so a source keeps the one that it was given wherever it can.
std::string name_of_source(const std::string& path) {
  const fs::path given = tidy(path);
  std::error_code ignored;
  const fs::path whole = resolve(given.parent_path() / ".") / given.filename();
  for (const fs::path& name : {given, whole.lexically_proximate(fs::current_path(ignored)), whole}) {
    if (can_be_spelled(name) && !may_be_reserved(name)) return name;
  }
  return whole;
}

}  // namespace

std::string depfile_of(const std::string& output, const Sources& sources) {
  std::string rule = spelled(output) + ":";
  // With a rule of its own, a source that has been deleted means a rebuild, and not an error.
  std::string empty_rules;
  std::set<std::string> listed;
  for (const Lookup& source : sources.lookups()) {
    const std::string name = spelled(name_of_source(source.path));
    if (!listed.insert(name).second) continue;
    rule += " " + name;
    if (listed.size() > 1) empty_rules += name + ":\n";
  }
  return rule + "\n" + empty_rules;
}

}  // namespace safecuda::cli
