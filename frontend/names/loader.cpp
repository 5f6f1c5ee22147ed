#include "frontend/names/loader.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/error.h"
#include "base/files.h"
#include "base/library.h"

namespace safecuda::frontend {
namespace {

namespace fs = std::filesystem;

std::string too_large() {
  return fmt::format("a program with its imports has at most {} bytes of source", kMaxSourceBytes);
}

// The standard library, which the build embeds from stdlib/.
constexpr std::pair<std::string_view, std::string_view> kFiles[] = {
#include "library_files.inc"
};

std::optional<std::string_view> library_file(std::string_view name) {
  for (const auto& [file, text] : kFiles) {
    if (file == name) return text;
  }
  return std::nullopt;
}

}  // namespace

bool library_mentions(std::string_view name) {
  const std::string word = " " + std::string(name);
  return std::ranges::any_of(kFiles, [&](const auto& file) {
    return file.second.find(word + "(") != std::string_view::npos ||
           file.second.find("struct" + word + " ") != std::string_view::npos;
  });
}

Declarations Loader::load(FileId file) {
  for (size_t i = 0; i < sources_.lookups().size(); i++) lookups_.emplace(sources_.lookups()[i].path, i);
  return parse(file, look_up(sources_[file].name).identity, {file});
}

Lookup& Loader::look_up(const std::string& path) {
  const auto [place, is_new] = lookups_.emplace(path, sources_.lookups().size());
  if (is_new) sources_.lookups().push_back({path, resolve(path)});
  return sources_.lookups()[place->second];
}

// Throws UsageError.
FileId Loader::read(const std::string& path, Span span) {
  std::optional<std::string>& bytes = look_up(path).bytes;
  if (!bytes) {
    std::error_code unreadable;
    const uintmax_t size = fs::file_size(path, unreadable);
    if (unreadable) throw UsageError(fmt::format("cannot import `{}`: {}", path, unreadable.message()));
    if (size > kMaxSourceBytes) program_.reporter.exceed(span, too_large());
    bytes = read_source(path);
  }
  return sources_.add(path, *bytes);
}

Declarations Loader::parse(FileId file, std::string identity, Span imported_at) {
  const std::string& text = sources_[file].text;
  bytes_left_ -= std::ssize(text);
  if (bytes_left_ < 0) program_.reporter.exceed(imported_at, too_large());
  if (std::ssize(open_) > kMaxImportDepth)
    program_.reporter.exceed(imported_at,
                             fmt::format("imports are nested more than {} deep", kMaxImportDepth));
  seen_.insert(identity);
  open_.emplace_back(std::move(identity), file);
  const Importer importer = [&](const std::optional<std::string>& path, Span span) {
    return import(file, path, span);
  };
  Declarations declarations =
      Parser(tokenize(text, file, program_.reporter), program_.tree, names_, program_.reporter, importer)
          .parse_file();
  open_.pop_back();
  return declarations;
}

Declarations Loader::refuse(Span span, std::string message) {
  program_.reporter.report(make_error(Code::Name, span, std::move(message)));
  program_.has_missing_import = true;
  return {};
}

Declarations Loader::import(FileId from, const std::optional<std::string>& path, Span span) {
  const bool in_library = !path || program_.library_files.contains(from);
  const std::string name = in_library ? std::string(kLibraryPrefix) + path.value_or("std.scu")
                                      : (fs::path(sources_[from].name).parent_path() / *path).string();
  const std::string identity = in_library ? name : look_up(name).identity;
  const auto start = std::ranges::find(open_, identity, &std::pair<std::string, FileId>::first);
  if (start != open_.end()) {
    std::string cycle;
    for (auto link = start; link != open_.end(); ++link) cycle += sources_[link->second].name + " imports ";
    return refuse(span, "the imports form a cycle: " + cycle + sources_[start->second].name);
  }
  if (seen_.contains(identity)) return {};
  if (in_library) {
    const std::optional<std::string_view> text = library_file(path.value_or("std.scu"));
    if (!text) return refuse(span, fmt::format("the standard library has no `{}`", name));
    const FileId file = sources_.add(name, *text);
    program_.library_files.insert(file);
    return parse(file, identity, span);
  }
  FileId file;
  try {
    file = read(name, span);
  } catch (const UsageError& error) {
    return refuse(span, error.what());
  }
  return parse(file, identity, span);
}

Name Loader::parse_entry_name(const std::string& text) {
  const FileId file = sources_.add("<--kernel>", text);
  Diagnostics ignored;
  Reporter quiet(ignored);
  std::optional<Name> name;
  try {
    name = Parser(tokenize(sources_[file].text, file, quiet), program_.tree, names_, quiet, {})
               .parse_entry_name();
  } catch (const LimitReached&) {
    name.reset();
  }
  if (!name)
    throw UsageError(fmt::format(
        "there is no kernel `{}`: write a name, with its template arguments if it has any", text));
  return *name;
}

}  // namespace safecuda::frontend
