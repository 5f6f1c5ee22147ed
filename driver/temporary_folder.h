// A new folder of this user's, which goes with all that it holds when this does.
#pragma once

#include <filesystem>

#include "base/error.h"

namespace safecuda::driver {

class TemporaryFolder {
 public:
  explicit TemporaryFolder(const std::string& prefix)
      : path_(std::filesystem::temp_directory_path() / (prefix + "-XXXXXX")) {
    if (mkdtemp(path_.data()) == nullptr)
      throw UsageError("cannot make " + path_ + ": " + std::generic_category().message(errno));
  }
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }

  std::filesystem::path path() const { return path_; }

 private:
  std::string path_;
};

}  // namespace safecuda::driver
