#pragma once

#include <algorithm>
#include <vector>

namespace jobcache {

// Sorts, and leaves out repeats.
template <class Item>
void sort_distinct(std::vector<Item>& items) {
  std::sort(items.begin(), items.end());
  items.erase(std::unique(items.begin(), items.end()), items.end());
}

}  // namespace jobcache
