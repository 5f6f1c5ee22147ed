// Makes one collection from another.
#pragma once

#include <algorithm>
#include <functional>
#include <set>
#include <vector>

namespace safecuda {

// What `make` gives for each item. It is called once for each, in order, so it may emit code.
auto mapped(const auto& items, const auto& make) {
  std::vector<std::decay_t<decltype(std::invoke(make, *std::begin(items)))>> made;
  made.reserve(std::size(items));
  for (const auto& item : items) made.push_back(std::invoke(make, item));
  return made;
}

// The starts, and all that they lead to. `next` gives what one item leads to, and is asked once for each.
template <typename Item>
std::set<Item> reachable(std::vector<Item> starts, const auto& next) {
  std::set<Item> found;
  for (size_t i = 0; i < starts.size(); i++) {
    if (found.insert(starts[i]).second) std::ranges::copy(next(starts[i]), std::back_inserter(starts));
  }
  return found;
}

}  // namespace safecuda
