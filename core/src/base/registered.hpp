#pragma once

#include <utility>
#include <vector>

namespace jobcache {

// Lets a file add to a table without a central list:  const Registered<Question> kStats({...});
// The table is complete once main() starts or the library has loaded, and is in no set order.
template <class Item>
struct Registered {
  explicit Registered(Item item) { all().push_back(std::move(item)); }

  static std::vector<Item>& all() {
    static auto* const items = new std::vector<Item>;  // Outlives threads that run during exit.
    return *items;
  }
};

}  // namespace jobcache
