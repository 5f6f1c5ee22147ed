#include "frontend/names/loader.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/error.h"
#include "base/io/files.h"
#include "base/io/library.h"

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

struct Loader {
  Sources& sources;
  Program& program;
  NameTable& names;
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
      if (size > kMaxSourceBytes) program.reporter.exceed(span, too_large());
      bytes = read_source(path);
    }
    return sources.add(path, *bytes);
  }

  Declarations parse(FileId file, std::string identity, Span imported_at) {
    const std::string& text = sources[file].text;
    bytes_left -= std::ssize(text);
    if (bytes_left < 0) program.reporter.exceed(imported_at, too_large());
    if (std::ssize(open) > kMaxImportDepth)
      program.reporter.exceed(imported_at,
                              fmt::format("imports are nested more than {} deep", kMaxImportDepth));
    seen.insert(identity);
    open.emplace_back(std::move(identity), file);
    const Importer importer = [&](const std::optional<std::string>& path, Span span) {
      return import(file, path, span);
    };
    Declarations declarations =
        Parser(tokenize(text, file, program.reporter), program.tree, names, program.reporter, importer)
            .parse_file();
    open.pop_back();
    return declarations;
  }

  Declarations refuse(Span span, std::string message) {
    program.reporter.report({Code::Name, span, std::move(message)});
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
      const std::optional<std::string_view> text = library_file(path.value_or("std.scu"));
      if (!text) return refuse(span, fmt::format("the standard library has no `{}`", name));
      const FileId file = sources.add(name, *text);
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

Declarations load_program(Sources& sources, FileId file, Program& program, NameTable& names) {
  Loader loader{sources, program, names};
  for (size_t i = 0; i < sources.lookups().size(); i++) loader.lookups.emplace(sources.lookups()[i].path, i);
  return loader.parse(file, loader.look_up(sources[file].name).identity, {file});
}

Name parse_entry_name(Sources& sources, Program& program, NameTable& names) {
  const std::string& text = program.options.kernel;
  const FileId file = sources.add("<--kernel>", text);
  Diagnostics ignored;
  Reporter quiet(ignored);
  std::optional<Name> name;
  try {
    name =
        Parser(tokenize(sources[file].text, file, quiet), program.tree, names, quiet, {}).parse_entry_name();
  } catch (const LimitReached&) {
    name.reset();
  }
  if (!name)
    throw UsageError(fmt::format(
        "there is no kernel `{}`: write a name, with its template arguments if it has any", text));
  return *name;
}

}  // namespace safecuda::frontend
