// Outcomes over time, as stacked columns.
#pragma once

#include <jobcache/job.hpp>
#include <optional>
#include <vector>

#include "print/html.hpp"

namespace jobcache::cli::console {

struct Bar {
  Time time = 0;
  int64_t failed = 0;
  int64_t missing = 0;
  int64_t succeeded = 0;
};

// Each column of a chart of `span` is a whole number of these.
Duration finest_unit(Duration span);

// With a `start`, times are told as how long after it. Nothing for no outcomes.
Html chart(const std::vector<Bar>& outcomes, std::optional<Time> start = {});

}  // namespace jobcache::cli::console
