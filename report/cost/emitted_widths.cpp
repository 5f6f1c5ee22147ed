#include "report/cost/emitted_widths.h"

#include <algorithm>
#include <regex>
#include <string>

namespace safecuda::report {

EmittedWidths::EmittedWidths(std::string_view ptx) {
  const std::regex pattern(
      R"(\.loc\s+\d+ (\d+) (\d+)|\s(ld|st)\.[\w.:]*(?:global|shared)[\w.:]*?(?:\.v(\d))?\.[bfsu](\d+)\s)");
  int line = 0;
  int column = 0;
  for (std::cregex_iterator match(ptx.begin(), ptx.end(), pattern), end; match != end; ++match) {
    const auto number = [&](int group) { return (*match)[group].matched ? std::stoi(match->str(group)) : 1; };
    if ((*match)[1].matched) {
      line = number(1);
      column = number(2);
    } else {
      int& widest = widest_[{line, column, match->str(3) == "st"}];
      widest = std::max(widest, number(4) * number(5) / 8);
    }
  }
}

std::optional<int> EmittedWidths::at(int line, int column, bool stores) const {
  const auto found = widest_.find({line, column, stores});
  return found == widest_.end() ? std::nullopt : std::optional(found->second);
}

}  // namespace safecuda::report
