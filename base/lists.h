// Makes one list from another.
#pragma once

#include <functional>
#include <vector>

namespace safecuda {

// What `make` gives for each item. It is called once for each, in order, so it may emit code.
auto mapped(const auto& items, const auto& make) {
  std::vector<std::decay_t<decltype(std::invoke(make, *std::begin(items)))>> made;
  made.reserve(std::size(items));
  for (const auto& item : items) made.push_back(std::invoke(make, item));
  return made;
}

}  // namespace safecuda
