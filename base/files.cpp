#include "base/files.h"

#include <fmt/format.h>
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

// Gives errno, or 0.
int put(const fs::path& path, const char* mode, std::string_view bytes) {
  std::FILE* file = std::fopen(path.c_str(), mode);
  if (file == nullptr) return errno;
  const int error = std::fwrite(bytes.data(), 1, bytes.size(), file) == bytes.size() ? 0 : errno;
  return std::fclose(file) == 0 ? error : errno;
}

}  // namespace

std::string read_file(const fs::path& path, size_t max_bytes) {
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> file(std::fopen(path.c_str(), "rbe"), &std::fclose);
  if (!file) fail("read", path, errno);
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

void write_file(const fs::path& path, std::string_view bytes) {
  std::error_code ignored;
  const fs::file_status status = fs::status(path, ignored);
  if (fs::exists(status) && !fs::is_regular_file(status)) {
    if (const int error = put(path, "wbe", bytes)) fail("write", path, error);
    return;
  }
  const fs::path target = fs::exists(status) ? fs::canonical(path) : path;
  const fs::path partial =
      target.parent_path() / fmt::format(".{}.{:x}.part", getpid(), std::random_device()());
  int error = put(partial, "wbxe", bytes);
  if (error == 0 && fs::exists(status)) fs::permissions(partial, status.permissions(), ignored);
  if (error == 0 && std::rename(partial.c_str(), target.c_str()) != 0) error = errno;
  if (error != 0) {
    fs::remove(partial, ignored);
    fail("write", path, error);
  }
}

}  // namespace safecuda
