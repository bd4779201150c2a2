// What many minions said of the same states, gathered in bounded memory.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "report/grid.hpp"
#include "report/parts.hpp"

namespace jobcache::cli::report {

struct Finding {
  struct Variant {
    size_t hash = 0;
    Html text;
    Minions minions;
  };

  // These minions said that. Only the first few different texts are kept.
  void add(const Minions& who, std::string_view text, bool is_diff = false);
  Html variants_html(const Grid& grid) const;  // The commonest first.

  Row row;
  bool is_consequence = false;  // Of another failure.
  size_t count = 0;
  std::vector<Variant> variants;
  Minions others;
};

class Findings {
 public:
  struct Key {
    std::string step;
    std::string id;
    std::string function;
    auto operator<=>(const Key&) const = default;
  };

  Finding* find_or_add(const Key& key);  // Null if there are too many.
  int64_t refused() const { return refused_; }
  std::map<Key, Finding>& all() { return all_; }
  std::vector<std::pair<const Key, Finding>*> worst_first();

 private:
  std::map<Key, Finding> all_;
  int64_t refused_ = 0;
};

}  // namespace jobcache::cli::report
