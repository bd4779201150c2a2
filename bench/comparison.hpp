// Sets results against those of an earlier run.
#pragma once

#include <string>
#include <vector>

#include "base/value.hpp"
#include "bench/result.hpp"

namespace jobcache::bench {

class Baseline {
 public:
  // What `bench --out json` of any release printed, in one run or several. Throws kInvalid.
  explicit Baseline(const std::string& path);

  // With the same store; or else with the only one of its backend; or else with the only one.
  std::optional<Comparison> compare(const Result& result) const;

  Value first_row() const { return Value::trusted(rows_[0]); }

 private:
  std::vector<std::string> rows_;  // msgpack
};

}  // namespace jobcache::bench
