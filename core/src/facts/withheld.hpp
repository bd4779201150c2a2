// Loads and returns, rewritten for a reader who may see only a part of them. Each keeps a list of
// fields, so a field that Salt or we add later stays hidden.
#pragma once

#include <jobcache/grant.hpp>
#include <jobcache/job.hpp>
#include <optional>
#include <string>
#include <vector>

#include "facts/fact.hpp"

namespace jobcache {

struct LoadView {
  bool with_arguments = false;                      // And its metadata, which may be among them.
  bool is_part = false;                             // The job has other minions too, or may have.
  std::optional<std::vector<std::string>> targets;  // In place of its own.
};
Fact load_as_seen(const Fact& load, const LoadView& view);

// A load that says only what this return does, for a job whose own load may not be seen.
Fact load_told_by(const Fact& answer, bool with_payload);

// With each state's id, function, sls and result, and no other text.
Fact return_without_results(const Fact& answer);

}  // namespace jobcache
