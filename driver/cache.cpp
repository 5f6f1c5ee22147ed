#include "driver/cache.h"

#include <link.h>

#include <algorithm>
#include <span>

#include "base/files.h"
#include "runtime/archive.h"

// The linker's name for the header of the library that holds this code.
extern "C" const ElfW(Ehdr) __ehdr_start __attribute__((visibility("hidden")));

namespace safecuda::driver {
namespace {

namespace fs = std::filesystem;

constexpr uintmax_t kMaxBytes = uintmax_t{1} << 30;
constexpr std::string_view kEnding = ".scucache";

// The library's notes hold the linker's hash of all its code, which a version number would not follow.
std::string build_id() {
  const char* const base = reinterpret_cast<const char*>(&__ehdr_start);
  const std::span segments(reinterpret_cast<const ElfW(Phdr)*>(base + __ehdr_start.e_phoff),
                           __ehdr_start.e_phnum);
  const auto first = std::ranges::find(segments, PT_LOAD, &ElfW(Phdr)::p_type);
  std::string notes;
  for (const ElfW(Phdr) & segment : segments) {
    if (segment.p_type == PT_NOTE) notes.append(base + (segment.p_vaddr - first->p_vaddr), segment.p_memsz);
  }
  return notes;
}

fs::path path_in(const char* variable) {
  const char* value = std::getenv(variable);
  return value == nullptr ? "" : value;
}

}  // namespace

Cache Cache::from_environment() {
  if (const fs::path named = path_in("SAFECUDA_CACHE"); !named.empty())
    return named == "off" ? Cache() : Cache(named);
  if (const fs::path caches = path_in("XDG_CACHE_HOME"); !caches.empty()) return Cache(caches / "safecuda");
  if (const fs::path home = path_in("HOME"); !home.empty()) return Cache(home / ".cache" / "safecuda");
  return {};
}

fs::path Cache::path_of(std::string_view key) const {
  return folder_ / runtime::digest_of(build_id().append(key)).append(kEnding);
}

std::optional<std::string> Cache::find(std::string_view key) const {
  if (!is_on()) return std::nullopt;
  const fs::path path = path_of(key);
  std::error_code read_only;
  fs::last_write_time(path, fs::file_time_type::clock::now(), read_only);
  try {
    return read_file(path, kMaxBytes);
  } catch (const UsageError&) {
    return std::nullopt;
  }
}

void Cache::store(std::string_view key, std::string_view bytes) const {
  if (!is_on()) return;
  const fs::path path = path_of(key);
  try {
    fs::create_directories(folder_);
    write_file(path, bytes);
    if (path.stem().string().ends_with('0')) trim(kMaxBytes);
  } catch (const std::runtime_error&) {
    return;
  }
}

void Cache::trim(uintmax_t max_bytes) const {
  struct File {
    fs::file_time_type used;
    uintmax_t bytes;
    fs::path path;
  };
  std::vector<File> files;
  std::error_code gone;  // Another process may be trimming too.
  for (const fs::directory_entry& entry : fs::directory_iterator(folder_, gone)) {
    // A writer that was killed leaves a part.
    if (entry.path().extension() != kEnding && entry.path().extension() != ".part") continue;
    File file{entry.last_write_time(gone), entry.file_size(gone), entry.path()};
    if (!gone) files.push_back(std::move(file));
  }
  std::ranges::sort(files, std::greater{}, &File::used);
  uintmax_t total = 0;
  for (const File& file : files) {
    total += file.bytes;
    if (total > max_bytes) fs::remove(file.path, gone);
  }
}

}  // namespace safecuda::driver
