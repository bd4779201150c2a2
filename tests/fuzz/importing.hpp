// What the targets for the two kinds of import share.
#pragma once

#include <functional>
#include <vector>

#include "facts/seal.hpp"
#include "require.hpp"
#include "transfer/line_format.hpp"

namespace jobcache {

inline Options fuzz_options(bool strict) {
  Options options;
  options.clock = [] { return 1'800'000'000 * kSecond; };
  if (!strict) return options;
  options.redact = {"pillar", "*password*"};
  options.limits.return_size = 600;
  options.rules = {{.functions = {"cmd.*"}, .store = Rule::Store::kOutcome}};
  return options;
}

// The facts that `read` delivers.
inline std::vector<Fact> imported_facts(const Options& options,
                                        const std::function<void(Importer&)>& read) {
  std::vector<Fact> all;
  const auto write = [&](std::span<const Fact> facts) {
    all.insert(all.end(), facts.begin(), facts.end());
    return std::vector<jobcache_receipt>(facts.size());
  };
  Importer importer(options, write, {});
  read(importer);
  importer.flush();
  return all;
}

// A store may be given this fact, and it survives an export unchanged.
inline void require_storable(const Fact& fact) {
  require(intact(fact, true), "a new fact is intact");
  require(fact.time >= 0 && fact.started >= 0, "no time is negative");
  require(!fact.job.empty() && fact.job.size() <= JOBCACHE_MAX_NAME &&
              fact.key.size() <= JOBCACHE_MAX_NAME && fact.master.size() <= JOBCACHE_MAX_NAME,
          "names fit the plugin ABI");
  const std::string line = export_line(fact);
  const auto again =
      imported_facts(fuzz_options(false), [&](Importer& importer) { import_line(line, importer); });
  require(!again.empty(), "an exported line is imported");
  const Fact& copy = again.back();
  require(copy.identity() == fact.identity() && copy.rank == fact.rank &&
              copy.digest == fact.digest && copy.time == fact.time && copy.master == fact.master,
          "an export keeps how a fact merges");
  require(payload_of(copy) == payload_of(fact), "an export keeps a payload byte for byte");
}

}  // namespace jobcache
