// The compiler's two slow steps, through the cache.
#include <fmt/format.h>

#include <algorithm>

#include "driver/compile.h"
#include "runtime/archive.h"

namespace safecuda::driver {
namespace {

struct Accepted {
  std::string image;
  std::vector<Diagnostic> warnings;
};

template <typename T>
std::optional<T> find_intact(const Cache& cache, std::string_view key) {
  const std::optional<std::string> bytes = cache.find(key);
  try {
    return bytes ? std::optional(runtime::from_archive<T>(*bytes)) : std::nullopt;
  } catch (const UsageError&) {
    return std::nullopt;
  }
}

std::string text_of(const std::string& path) {
  Sources sources;
  return sources[sources.read(path)].text;
}

// Imports are known only after compiling, so they are compared with the entry, and are no part of its key.
bool imports_are_unchanged(const Sources& sources) {
  try {
    return std::ranges::all_of(imports_of(sources),
                               [](const SourceFile* file) { return text_of(file->name) == file->text; });
  } catch (const UsageError&) {
    return false;
  }
}

std::string key_of(const std::string& path, std::string_view text, const Options& options) {
  // A new option does not compile until it is in the key.
  const auto& [target, kernel, auto_sync, deny_runtime_checks, deny_unsafe] = options;
  return fmt::format("program{0}{1}{0}{2}{0}{3}{0}{4}{0}{5}{0}{6}{0}{7}", '\0', path, target->name, kernel,
                     auto_sync, deny_runtime_checks, deny_unsafe, text);
}

}  // namespace

Compilation compile(const Input& input, const Options& options, const Cache& cache) {
  if (!cache.is_on()) return compile(input, options);
  // The file is read once, so that the key and the entry cannot come from two versions of it.
  const std::string text = input.text ? *input.text : text_of(input.path);
  const std::string key = key_of(input.path, text, options);
  if (const std::optional<Accepted> found = find_intact<Accepted>(cache, key)) {
    Compilation compilation{runtime::deserialize(found->image)};
    for (const Diagnostic& warning : found->warnings) compilation.diagnostics.report(warning);
    if (imports_are_unchanged(compilation.image.sources)) return compilation;
  }
  Compilation compilation = compile({input.path, text}, options);
  if (compilation.accepted()) {
    cache.store(key,
                runtime::to_archive(Accepted{serialize(compilation.image), compilation.diagnostics.all()}));
  }
  return compilation;
}

runtime::Program load(runtime::Image image, const Cache& cache) {
  if (!cache.is_on()) return runtime::Program(std::move(image), compile_variant);
  const std::string digest = runtime::digest_of(serialize(image));
  return runtime::Program(
      std::move(image), [cache, digest](const ir::Function& lowered, const Sources& sources,
                                        const Target& target, ir::Variant variant) {
        const std::string key = fmt::format("variant {} {} {} {}", digest, static_cast<int>(variant),
                                            lowered.span.begin, lowered.name);
        if (auto found = find_intact<ir::CompiledKernel>(cache, key)) return std::move(*found);
        ir::CompiledKernel code = compile_variant(lowered, sources, target, variant);
        cache.store(key, runtime::to_archive(code));
        return code;
      });
}

}  // namespace safecuda::driver
