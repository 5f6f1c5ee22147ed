#include "base/io/files.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdio>
#include <memory>
#include <random>

#include "base/error.h"

namespace safecuda {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void fail(std::string_view verb, const fs::path& path, int error) {
  throw UsageError(
      fmt::format("cannot {} {}: {}", verb, path.string(), std::generic_category().message(error)));
}

// Closes the descriptor. Gives errno, or 0.
int put(int descriptor, std::string_view bytes) {
  std::FILE* file = fdopen(descriptor, "wb");
  if (file == nullptr) return errno;
  const int error = std::fwrite(bytes.data(), 1, bytes.size(), file) == bytes.size() ? 0 : errno;
  return std::fclose(file) == 0 ? error : errno;
}

// Fills a new file, and moves it to its place. Gives errno, or 0.
int put_and_move(int descriptor, std::string_view bytes, const fs::path& partial, const fs::path& target) {
  int error = put(descriptor, bytes);
  if (error == 0 && std::rename(partial.c_str(), target.c_str()) != 0) error = errno;
  if (error != 0) unlink(partial.c_str());
  return error;
}

using Stream = std::unique_ptr<std::FILE, int (*)(std::FILE*)>;

Stream open_to_read(const fs::path& path, int flags) {
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC | flags);
  Stream file(descriptor < 0 ? nullptr : fdopen(descriptor, "rb"), &std::fclose);
  if (!file) fail("read", path, errno);
  return file;
}

std::string read_to_end(const Stream& file, const fs::path& path, size_t max_bytes) {
  std::string bytes;
  std::array<char, 16384> chunk;
  while (const size_t count = std::fread(chunk.data(), 1, chunk.size(), file.get())) {
    bytes.append(chunk.data(), count);
    if (bytes.size() > max_bytes) {
      throw UsageError(fmt::format("cannot read {}: it is larger than {} bytes", path.string(), max_bytes));
    }
  }
  if (std::ferror(file.get()) != 0) fail("read", path, errno);
  return bytes;
}

}  // namespace

std::string read_file(const fs::path& path, size_t max_bytes) {
  return read_to_end(open_to_read(path, 0), path, max_bytes);
}

void write_file(const fs::path& path, std::string_view bytes) {
  struct stat old{};
  const bool exists = stat(path.c_str(), &old) == 0;
  if (!exists && errno != ENOENT) fail("write", path, errno);
  if (exists && !S_ISREG(old.st_mode)) {
    const int descriptor = open(path.c_str(), O_WRONLY | O_CLOEXEC);
    if (const int error = descriptor < 0 ? errno : put(descriptor, bytes)) fail("write", path, error);
    return;
  }
  const fs::path target = resolve(path);
  const fs::path partial =
      target.parent_path() / fmt::format(".{}.{:x}.part", getpid(), std::random_device()());
  const mode_t mode = exists ? old.st_mode & ACCESSPERMS : DEFFILEMODE;
  const int descriptor = open(partial.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
  if (descriptor < 0) fail("write", path, errno);
  if (exists) fchmod(descriptor, mode);  // Whatever the umask has taken away.
  if (const int error = put_and_move(descriptor, bytes, partial, target)) fail("write", path, error);
}

std::string read_private_file(const fs::path& path, size_t max_bytes) {
  const Stream file = open_to_read(path, O_NOFOLLOW | O_NONBLOCK);
  struct stat status{};
  if (fstat(fileno(file.get()), &status) != 0) fail("read", path, errno);
  if (!S_ISREG(status.st_mode) || status.st_uid != geteuid() || (status.st_mode & (S_IWGRP | S_IWOTH)) != 0)
    fail("read", path, EPERM);
  return read_to_end(file, path, max_bytes);
}

void write_private_file(const fs::path& path, std::string_view bytes) {
  std::string partial = path.string() + ".XXXXXX";
  const int descriptor = mkostemp(partial.data(), O_CLOEXEC);
  if (const int error = descriptor < 0 ? errno : put_and_move(descriptor, bytes, partial, path))
    fail("write", path, error);
}

fs::path resolve(const fs::path& path) {
  constexpr int kMaxLinks = 40;  // As in Linux.
  std::error_code error;
  fs::path resolved = fs::absolute(path, error);
  for (int links = 0; !error && links < kMaxLinks; links++) {
    resolved = fs::weakly_canonical(resolved, error);
    std::error_code is_no_link;
    const fs::path next = fs::read_symlink(resolved, is_no_link);
    if (is_no_link) break;
    resolved = resolved.parent_path() / next;
  }
  return error ? path : resolved;
}

fs::path tidy(const fs::path& path) {
  const fs::path plain = path.lexically_normal();
  const fs::path folder = resolve(path.parent_path() / ".");
  return resolve(plain.parent_path() / ".") == folder ? plain : folder / path.filename();
}

}  // namespace safecuda
