// Compiled programs, kept on disk between runs.
#pragma once

#include <filesystem>
#include <optional>
#include <string>

namespace safecuda::driver {

// Any number of processes may share a folder. An entry appears whole or not at all, and holds its key and a
// digest. It is trusted as checked code, so only the user who wrote it can read it, and only that user's
// entries are read. A folder that cannot be read or written only makes every look-up miss.
class Cache {
 public:
  Cache() = default;  // Keeps nothing.
  explicit Cache(const std::filesystem::path& folder);

  // $SAFECUDA_CACHE, which may be "off"; or else safecuda in $XDG_CACHE_HOME or ~/.cache.
  static Cache from_environment();

  bool is_on() const { return !folder_.empty(); }

  // A key may be any text. Each build of the compiler has its own entries.
  std::optional<std::string> find(std::string_view key) const;
  void store(std::string_view key, std::string_view bytes) const;

  // Removes the entries that were used longest ago, until the rest fit. `store` does so now and then. Other
  // files in the folder neither count nor go.
  void trim(uintmax_t max_bytes) const;

 private:
  std::filesystem::path path_of(std::string_view whole_key) const;

  std::filesystem::path folder_;
};

}  // namespace safecuda::driver
