// A fact in the form that a plugin's put takes.
#pragma once

#include <jobcache/plugin.h>

#include <forward_list>
#include <string>

#include "facts/fact.hpp"

namespace jobcache {

// Owns what the plugin's view of some facts points to, besides those facts.
class PluginFacts {
 public:
  explicit PluginFacts(size_t most);
  PluginFacts(const PluginFacts&) = delete;
  PluginFacts& operator=(const PluginFacts&) = delete;

  void add(const Fact& fact);
  // Gives the fact that was added last the columns for reports. `fact` is the same, but not coded.
  void report(const Fact& fact);
  const std::vector<jobcache_fact>& facts() const { return facts_; }

  // For making a sink's message of the fact that was added last.
  jobcache_columns& last_columns() { return columns_.back(); }
  void set_payload(std::string payload);
  void describe(const Fact& fact, jobcache_columns& columns);
  jobcache_bytes clean(std::string_view text);
  jobcache_bytes kept(std::string text);

 private:
  std::vector<jobcache_fact> facts_;
  std::vector<jobcache_columns> columns_;
  std::forward_list<std::string> texts_;
};

}  // namespace jobcache
