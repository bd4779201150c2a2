// A job's results for its page: what failed and why, what changed, and what else was returned.
#pragma once

#include <jobcache/questions.hpp>
#include <memory>
#include <unordered_map>

#include "console/finding.hpp"

namespace jobcache::cli::console {

// Findings by key, and those on most minions first.
class Findings {
 public:
  // Gives `text` to the finding with the key of `like`, which it becomes if there is none.
  void add(const Source& source, const Finding& like, const Html& text,
           std::span<const std::string> minions);
  Html list(const Source& source, std::string_view noun, std::string_view subject,
            size_t minions) const;
  size_t bytes() const { return bytes_; }

 private:
  struct Order {
    bool operator()(const Finding* one, const Finding* other) const;
  };

  std::unordered_map<uint64_t, std::unique_ptr<Finding>> by_key_;
  std::set<const Finding*, Order> sorted_;
  size_t bytes_ = 0;
};

class Results {
 public:
  Results() = default;
  Results(const Source& source, const Status& status);

  void add(const Source& source, const ResultGroup& group);
  bool met_damage() const { return met_damage_; }
  size_t bytes() const { return causes.bytes() + changes.bytes() + values.bytes(); }

  Findings causes;
  Findings changes;
  Findings values;

 private:
  void add_states(const Source& source, const ResultGroup& group,
                  std::span<const std::string> minions);

  std::vector<std::string> ignored_;
  bool has_steps_ = false;
  bool met_damage_ = false;
};

}  // namespace jobcache::cli::console
