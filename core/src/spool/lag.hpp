// Tells which writes may wait in the spool although the store answers.
#pragma once

#include <set>
#include <span>
#include <string>

#include "facts/fact.hpp"

namespace jobcache {

// A write may lag if other masters take its job for unknown, incomplete or failed meanwhile. What
// could turn a verdict from green may not. For one thread.
class LagRule {
 public:
  // `hurried`: the store is so slow that Salt would send a publish again.
  bool allows(std::span<const Fact> facts, bool hurried) const;

  // To be told of every write.
  void note(std::span<const Fact> facts, bool stored);

 private:
  std::set<std::string> unpublished_;  // Jids that this process drew, and has stored nothing of.
  std::set<std::string> failed_;       // Jobs of which it has put a failure into the store.
};

}  // namespace jobcache
