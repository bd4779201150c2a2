// Turns what Salt hands over into facts: checks it, removes what must not be stored, summarises it.
// Each function appends to `facts`, or throws kInvalid and leaves `facts` as it was.
#pragma once

#include <jobcache/options.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "facts/fact.hpp"
#include "facts/kinds.hpp"
#include "salt/outcome.hpp"

namespace jobcache {

// Refuses an empty or over-long jid or minion id; `what` names it.
void check_id(std::string_view id, std::string_view what, const Limits& limits);

// Tells from its shape where a load is from, unless `source` says so.
void take_load(const Options& options, std::string_view jid, std::string_view load,
               const std::optional<std::vector<std::string>>& minions, Stamp stamp,
               std::vector<Fact>& facts, std::optional<LoadSource> source = std::nullopt);

void take_roster(const Options& options, std::string_view jid, Roster roster, Stamp stamp,
                 std::vector<Fact>& facts);

// A well-formed return. It refers to the payload and the options, which must outlive it.
class CheckedReturn {
 public:
  CheckedReturn(const Options& options, std::string_view payload);

  const std::string& jid() const { return summary_.jid; }
  const Return& outcome() const { return summary_; }

  // Set if the return is over the size limit, so that fact() holds a marker in its place.
  std::optional<std::string> refusal() const;

  // Short of memory for the whole, it keeps the outcome, and there is a refusal().
  Fact fact(Stamp stamp);
  Fact derived_load(Stamp stamp) const;  // Stands in until the job's real load is known.
  void add_kills(Stamp stamp, std::vector<Fact>& facts) const;  // To the jobs that it has ended.

 private:
  Fact whole_fact(Stamp stamp);

  const Options& options_;
  std::vector<Value::Entry> fields_;
  Value payload_;
  Envelope envelope_;
  Return summary_;
  bool lacks_memory_ = false;
};

}  // namespace jobcache
