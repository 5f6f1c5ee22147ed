#include "frontend/names/loader.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/error.h"
#include "base/io/files.h"

namespace safecuda::frontend {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kTooLarge = "a program with its imports has at most {} bytes of source";

// The standard library, which the build embeds from stdlib/.
using LibraryFile = std::pair<std::string_view, std::string_view>;
constexpr LibraryFile kFiles[] = {
#include "library_files.inc"
};

struct Loader {
  Program& program;
  Sources& sources = program.sources;
  std::map<std::string, size_t> lookups;  // Each path's place among those of the sources.
  std::set<std::string> seen;
  std::vector<std::pair<std::string, FileId>> open;  // The chain of imports that is being parsed.
  int64_t bytes_left = kMaxSourceBytes;

  // The disk is asked only what the sources' lookups do not say, and the answer joins them.
  Lookup& look_up(const std::string& path) {
    const auto [place, is_new] = lookups.emplace(path, sources.lookups().size());
    if (is_new) sources.lookups().push_back({path, resolve(path)});
    return sources.lookups()[place->second];
  }

  // Throws UsageError.
  FileId read(const std::string& path, Span span) {
    std::optional<std::string>& bytes = look_up(path).bytes;
    if (!bytes) {
      std::error_code unreadable;
      const uintmax_t size = fs::file_size(path, unreadable);
      if (unreadable) throw UsageError(fmt::format("cannot import `{}`: {}", path, unreadable.message()));
      if (size > kMaxSourceBytes) exceed(program.diagnostics, span, kTooLarge, kMaxSourceBytes);
      bytes = read_source(path);
    }
    return sources.add(path, *bytes);
  }

  Declarations parse(FileId file, std::string identity, Span imported_at) {
    const std::string& text = sources[file].text;
    bytes_left -= std::ssize(text);
    if (bytes_left < 0) exceed(program.diagnostics, imported_at, kTooLarge, kMaxSourceBytes);
    if (std::ssize(open) > kMaxImportDepth)
      exceed(program.diagnostics, imported_at, "imports are nested more than {} deep", kMaxImportDepth);
    seen.insert(identity);
    open.emplace_back(std::move(identity), file);
    const Importer importer = [&](const std::optional<std::string>& path, Span span) {
      return import(file, path, span);
    };
    Declarations declarations =
        Parser(text, file, program.tree, program.names, program.diagnostics, importer).parse_file();
    open.pop_back();
    return declarations;
  }

  Declarations refuse(Span span, std::string message) {
    report(program.diagnostics, {Code::Name, span, std::move(message)});
    program.has_missing_import = true;
    return {};
  }

  Declarations import(FileId from, const std::optional<std::string>& path, Span span) {
    const bool in_library = !path || program.library_files.contains(from);
    const std::string name = in_library ? std::string(kLibraryPrefix) + path.value_or("std.scu")
                                        : (fs::path(sources[from].name).parent_path() / *path).string();
    const std::string identity = in_library ? name : look_up(name).identity;
    const auto start = std::ranges::find(open, identity, &std::pair<std::string, FileId>::first);
    if (start != open.end()) {
      std::string cycle;
      for (auto link = start; link != open.end(); ++link) cycle += sources[link->second].name + " imports ";
      return refuse(span, "the imports form a cycle: " + cycle + sources[start->second].name);
    }
    if (seen.contains(identity)) return {};
    if (in_library) {
      const LibraryFile* found = std::ranges::find(kFiles, path.value_or("std.scu"), &LibraryFile::first);
      if (found == std::end(kFiles))
        return refuse(span, fmt::format("the standard library has no `{}`", name));
      const FileId file = sources.add(name, found->second);
      program.library_files.insert(file);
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
};

}  // namespace

bool library_mentions(std::string_view name) {
  const std::string word = " " + std::string(name);
  return std::ranges::any_of(kFiles, [&](const auto& file) {
    return file.second.find(word + "(") != std::string_view::npos ||
           file.second.find("struct" + word + " ") != std::string_view::npos;
  });
}

Declarations load_program(Program& program, FileId file) {
  const Sources& sources = program.sources;
  Loader loader{program};
  for (size_t i = 0; i < sources.lookups().size(); i++) loader.lookups.emplace(sources.lookups()[i].path, i);
  return loader.parse(file, loader.look_up(sources[file].name).identity, {file});
}

Name parse_entry_name(Program& program) {
  const std::string& text = program.options.kernel;
  const FileId file = program.sources.add("<--kernel>", text);
  Diagnostics ignored;
  try {
    return Parser(program.sources[file].text, file, program.tree, program.names, ignored, {})
        .parse_entry_name();
  } catch (const Reported&) {
    throw UsageError(fmt::format(
        "there is no kernel `{}`: write a name, with its template arguments if it has any", text));
  }
}

}  // namespace safecuda::frontend
