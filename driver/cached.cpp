// The compiler's two slow steps, through the cache.
#include <fmt/format.h>

#include <algorithm>
#include <mutex>

#include "base/io/files.h"
#include "driver/compile.h"
#include "driver/facts.h"
#include "runtime/image/archive.h"

namespace safecuda::driver {
namespace {

struct Accepted {
  std::vector<Lookup> lookups;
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

// Each path must lead to the same file as before: two that were one file may now be two, or the reverse.
bool still_holds(const Lookup& lookup) {
  std::error_code missing;
  try {
    return resolve(lookup.path) == lookup.identity &&
           (!lookup.bytes || (std::filesystem::is_regular_file(lookup.path, missing) &&
                              read_source(lookup.path) == lookup.bytes));
  } catch (const UsageError&) {
    return false;
  }
}

// Imports are known only after compiling, so they are compared with the entry, and are no part of its key.
bool serves(const Accepted& entry, const Contents& contents) {
  return contents.lookups.empty() ? std::ranges::all_of(entry.lookups, still_holds)
                                  : entry.lookups == contents.lookups;
}

std::string key_of(const std::string& path, std::string_view text, const Options& options) {
  // A new option does not compile until it is in the key.
  const auto& [target, kernel, auto_sync, deny_runtime_checks, deny_unsafe, explain_checks, on_query] =
      options;
  return fmt::format("program{0}{1}{0}{2}{0}{3}{0}{4}{0}{5}{0}{6}{0}{7}{0}{8}", '\0', path, target->name,
                     kernel, auto_sync, deny_runtime_checks, deny_unsafe, explain_checks, text);
}

}  // namespace

Compilation compile(const Input& input, const Options& options, const Cache& cache) {
  if (!cache.is_on()) return compile(input, options);
  // The file is read once, so that the key and the entry cannot come from two versions of it.
  const Contents contents = input.text ? *input.text : read_source(input.path);
  const std::string key = key_of(input.path, contents.bytes, options);
  if (std::optional<Accepted> found = find_intact<Accepted>(cache, key); found && serves(*found, contents)) {
    Compilation compilation{runtime::from_archive<runtime::Image>(found->image)};
    compilation.image.sources.lookups() = std::move(found->lookups);
    for (const Diagnostic& warning : found->warnings) compilation.diagnostics.report(warning);
    return compilation;
  }
  Compilation compilation = compile({input.path, contents}, options);
  if (!compilation.accepted()) return compilation;
  const runtime::Image& image = compilation.image;
  const Accepted entry{image.sources.lookups(), runtime::to_archive(image), compilation.diagnostics.all()};
  cache.store(key, runtime::to_archive(entry));
  return compilation;
}

runtime::Program load(runtime::Image image, const Cache& cache) {
  const auto fact_kernel = [cache](const std::string& name, const Target& target) {
    return compile_fact_kernel(name, target, cache);
  };
  if (!cache.is_on()) return runtime::Program(std::move(image), compile_variant, fact_kernel);
  // Of the program's sources. Most programs never reach a GPU, so it is made with the first variant.
  struct Digest {
    std::once_flag once;
    std::string text;
  };
  const auto digest = std::make_shared<Digest>();
  const auto variant_of = [cache, digest](const ir::Function& lowered, const Sources& sources,
                                          const Target& target, ir::Variant variant) {
    std::call_once(digest->once, [&] { digest->text = runtime::digest_of(runtime::to_archive(sources)); });
    // Two instances of a template may share their name and their place, so the ir itself is in the key.
    const std::string key = fmt::format("variant {} {} {} {}", target.name, static_cast<int>(variant),
                                        digest->text, runtime::to_archive(lowered));
    if (auto found = find_intact<ir::CompiledKernel>(cache, key)) return std::move(*found);
    ir::CompiledKernel code = compile_variant(lowered, sources, target, variant);
    cache.store(key, runtime::to_archive(code));
    return code;
  };
  return runtime::Program(std::move(image), variant_of, fact_kernel);
}

}  // namespace safecuda::driver
