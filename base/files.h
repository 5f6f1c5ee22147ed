// Reading and writing whole files. Each function throws UsageError, naming the file and the cause.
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

}  // namespace safecuda
