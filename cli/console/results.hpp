// A job's results for its page: what failed and why, what changed, and what else was returned.
#pragma once

#include <jobcache/questions.hpp>
#include <unordered_map>

#include "console/finding.hpp"

namespace jobcache::cli::console {

class Results {
 public:
  // `status` is the job's, and `subject` names it to a command. The first two must outlive this.
  Results(const Source& source, const Status& status, std::string subject);

  void add(const ResultGroup& group);
  bool met_damage() const { return met_damage_; }

  Html causes(size_t minions) const;
  Html changes(size_t minions) const;
  Html values(size_t minions) const;

 private:
  using Findings = std::unordered_map<uint64_t, Finding>;

  void add_states(const ResultGroup& group, std::span<const std::string> minions);
  Html changes_of(const NotableState& state, const ResultGroup& group) const;
  Html list(const Findings& findings, std::string_view noun, size_t minions) const;

  const Source& source_;
  const Status& status_;
  std::string subject_;
  Findings causes_;
  Findings changes_;
  Findings values_;
  bool met_damage_ = false;
};

}  // namespace jobcache::cli::console
