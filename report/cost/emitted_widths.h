// How wide the loads and stores in a kernel's PTX are, by their place in the source.
#pragma once

#include <map>
#include <optional>
#include <string_view>
#include <tuple>

namespace safecuda::report {

class EmittedWidths {
 public:
  explicit EmittedWidths(std::string_view ptx);

  // The bytes of the widest one. Accesses that have merged all stand at the place of one.
  std::optional<int> at(int line, int column, bool stores) const;

 private:
  std::map<std::tuple<int, int, bool>, int> widest_;
};

}  // namespace safecuda::report
