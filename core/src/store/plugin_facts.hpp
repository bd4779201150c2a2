// A fact in the form that a plugin's put takes.
#pragma once

#include <jobcache/plugin.h>

#include <forward_list>
#include <string>

#include "facts/fact.hpp"

namespace jobcache {

// Whether a sink is told of this fact: a real load, a return, an event or a finished job.
bool concerns_sinks(const Fact& fact);

// Owns what the plugin's view of some facts points to, besides those facts.
class PluginFacts {
 public:
  PluginFacts(size_t most, bool to_sink);
  PluginFacts(const PluginFacts&) = delete;
  PluginFacts& operator=(const PluginFacts&) = delete;

  void add(const Fact& fact);
  // For a sink, with more than a plain URL's line has: the id, and from `load`, if it is not null,
  // the user and target. After an Error, only what was added before is there.
  void add_message(const Fact& fact, const Fact* load);
  // Gives the fact that was added last the columns for reports. `fact` is the same, but not coded.
  void report(const Fact& fact);
  const std::vector<jobcache_fact>& facts() const { return facts_; }

 private:
  void add(const Fact& fact, const Fact* load, bool as_message);
  void describe(const Fact& fact, jobcache_columns& columns);
  jobcache_bytes clean(std::string_view text);
  jobcache_bytes kept(std::string text);

  bool to_sink_;
  std::vector<jobcache_fact> facts_;
  std::vector<jobcache_columns> columns_;
  std::forward_list<std::string> texts_;
};

}  // namespace jobcache
