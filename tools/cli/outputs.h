// Sees that no file which a command writes is one that it reads, or one that it has already written.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "base/io/source.h"

namespace safecuda::cli {

// Name every output before writing any.
class Outputs {
 public:
  // The inputs are the sources, and the files that any NAME=VALUE names.
  explicit Outputs(const Sources& sources, const std::vector<std::string>& assignments = {});

  // Throws UsageError for a file that is taken. An array may go back to the file from which it came.
  void claim(const std::string& path, const std::string& option, const std::string& array = "");
  void claim_standard_output() { claim("/dev/stdout", "standard output"); }

 private:
  struct Taken {
    std::filesystem::path path;
    std::string role;
    std::string array{};
  };

  std::vector<Taken> taken_;
};

}  // namespace safecuda::cli
