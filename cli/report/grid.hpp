// A page's minions, a cell for each. The rest of the page names them by their place in it.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/value.hpp"
#include "print/html.hpp"

namespace jobcache::cli::report {

using Minions = std::vector<uint32_t>;  // Places.

class Grid {
 public:
  // Add the worst group first: a minion stays in the first that has it, and the last are cut.
  void add_group(std::string_view tone, std::string_view label,
                 const std::vector<std::string>& minions);
  void describe(std::string_view minion, std::string_view detail);

  int64_t size() const { return std::ssize(cells_); }
  std::optional<uint32_t> find(std::string_view minion) const;
  Minions find(Value names) const;

  // The first few by name, and all as a bitmap of places for report.js. So 5,000 cost under 1 KB.
  Html names(const Minions& minions, size_t most = 10) const;
  Html draw(std::string_view command) const;  // `command` lists them all.

 private:
  struct Cell {
    std::string name;
    std::string detail;
  };
  struct Group {
    std::string_view tone;
    std::string_view label;
    size_t begin = 0;
    size_t end = 0;
  };

  std::vector<Cell> cells_;
  std::vector<Group> groups_;
  std::map<std::string, uint32_t, std::less<>> places_;
};

}  // namespace jobcache::cli::report
