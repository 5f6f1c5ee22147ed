#include "driver/cache.h"

#include <fcntl.h>
#include <link.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <span>

#include "base/io/files.h"
#include "runtime/image/archive.h"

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

struct Kept {
  std::string key;
  std::string bytes;
};

// An entry, or the part of one that a writer left when it was killed.
bool is_entry_name(std::string_view name) {
  constexpr size_t kDigits = 32, kPartEnding = std::string_view(".XXXXXX").size();
  if (name.find_first_not_of("0123456789abcdef") != kDigits || !name.substr(kDigits).starts_with(kEnding))
    return false;
  name.remove_prefix(kDigits + kEnding.size());
  return name.empty() || (name.size() == kPartEnding && name[0] == '.');
}

// Nothing for a file that the cache did not write for this user, or that another process has just removed.
std::optional<struct stat> status_of_entry(const fs::path& path) {
  struct stat status{};
  const bool is_entry = is_entry_name(path.filename().string()) && lstat(path.c_str(), &status) == 0 &&
                        S_ISREG(status.st_mode) && status.st_uid == geteuid();
  return is_entry ? std::optional(status) : std::nullopt;
}

void make_folders(const fs::path& folder) {
  if (fs::exists(folder) || !folder.has_relative_path()) return;
  make_folders(folder.parent_path());
  mkdir(folder.c_str(), S_IRWXU);
}

// Removes the entries that are open to others, and closes the folder, unless it has other uses as /tmp has.
void make_private(const fs::path& path) {
  constexpr mode_t kOthers = S_IRWXG | S_IRWXO;
  struct stat folder{};
  if (stat(path.c_str(), &folder) != 0 || (folder.st_mode & kOthers) == 0) return;
  bool has_other_uses = folder.st_uid != geteuid() || (folder.st_mode & S_ISVTX) != 0;
  for (const fs::directory_entry& file : fs::directory_iterator(path)) {
    const std::optional<struct stat> entry = status_of_entry(file.path());
    has_other_uses |= !entry;
    if (entry && (entry->st_mode & kOthers) != 0) unlink(file.path().c_str());
  }
  if (!has_other_uses) chmod(path.c_str(), S_IRWXU);
}

}  // namespace

// Kernels are compiled long after their program, when the current folder may be another.
Cache::Cache(const fs::path& folder) {
  std::error_code no_current_folder;
  folder_ = fs::absolute(folder, no_current_folder);
}

Cache Cache::from_environment() {
  if (const fs::path named = path_in("SAFECUDA_CACHE"); !named.empty())
    return named == "off" ? Cache() : Cache(named);
  if (const fs::path caches = path_in("XDG_CACHE_HOME"); caches.is_absolute())
    return Cache(caches / "safecuda");
  if (const fs::path home = path_in("HOME"); !home.empty()) return Cache(home / ".cache" / "safecuda");
  return {};
}

fs::path Cache::path_of(std::string_view whole_key) const {
  return folder_ / runtime::digest_of(whole_key).append(kEnding);
}

std::optional<std::string> Cache::find(std::string_view key) const {
  if (!is_on()) return std::nullopt;
  const std::string whole_key = build_id().append(key);
  const fs::path path = path_of(whole_key);
  try {
    Kept kept = runtime::from_archive<Kept>(read_private_file(path, kMaxBytes));
    if (kept.key != whole_key) return std::nullopt;
    utimensat(AT_FDCWD, path.c_str(), nullptr, AT_SYMLINK_NOFOLLOW);
    return std::move(kept.bytes);
  } catch (const UsageError&) {
    return std::nullopt;
  }
}

void Cache::store(std::string_view key, std::string_view bytes) const {
  if (!is_on()) return;
  const Kept kept{build_id().append(key), std::string(bytes)};
  const fs::path path = path_of(kept.key);
  try {
    make_folders(folder_);
    make_private(folder_);
    write_private_file(path, runtime::to_archive(kept));
    if (path.stem().string().ends_with('0')) trim(kMaxBytes);
  } catch (const std::runtime_error&) {
    return;
  }
}

void Cache::trim(uintmax_t max_bytes) const {
  struct File {
    std::pair<time_t, int64_t> used;
    off_t bytes;
    fs::path path;
  };
  std::vector<File> files;
  std::error_code missing;
  for (const fs::directory_entry& file : fs::directory_iterator(folder_, missing)) {
    if (const std::optional<struct stat> entry = status_of_entry(file.path()))
      files.push_back({{entry->st_mtim.tv_sec, entry->st_mtim.tv_nsec}, entry->st_size, file.path()});
  }
  std::ranges::sort(files, std::greater{}, &File::used);
  uintmax_t total = 0;
  for (const File& file : files) {
    total += file.bytes;
    if (total > max_bytes) unlink(file.path.c_str());
  }
}

}  // namespace safecuda::driver
