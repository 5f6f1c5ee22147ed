// Reading and writing whole files, which throws UsageError with the file and the cause, and telling files
// apart.
#pragma once

#include <filesystem>
#include <limits>
#include <string>
#include <string_view>

namespace safecuda {

std::string read_file(const std::filesystem::path& path,
                      size_t max_bytes = std::numeric_limits<size_t>::max());

// Readers see the old contents or the new, and never a part. A link is followed, and a device or a pipe is
// written in place.
void write_file(const std::filesystem::path& path, std::string_view bytes);

// For a folder in which others may write. Only a regular file is read that nobody but this user can change.
std::string read_private_file(const std::filesystem::path& path, size_t max_bytes);

// Only this user can read the file. A link is replaced, and never followed. If the process is killed, it may
// leave a file whose name is this one's, a dot and six more characters.
void write_private_file(const std::filesystem::path& path, std::string_view bytes);

// The absolute path that a write would reach, through every link, even one to a file that is not there yet.
std::filesystem::path resolve(const std::filesystem::path& path);

// The path without `.` and `..`, for programs that would drop them with no regard to links.
std::filesystem::path tidy(const std::filesystem::path& path);

}  // namespace safecuda
