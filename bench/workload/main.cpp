// Writes a workload and leaves it there, for bench/run.py and for profiling.

#include <cstdio>
#include <jobcache/error.hpp>
#include <map>

#include "base/json.hpp"
#include "base/text.hpp"
#include "base/units.hpp"
#include "bench/scratch.hpp"
#include "bench/workload/floors.hpp"

namespace jobcache::bench {
namespace {

constexpr char kUsage[] =
    "usage: jobcache-workload write|floor URL ping|highstate|scheduled [NAME=NUMBER...]\n"
    "  write  stores returns through jobcache, and floor by the store's barest means\n"
    "  NAME   writers (2), minions (1000), batch (1), ms (3000), returns (no limit),\n"
    "         age (0; the seconds by which the clock is set back)\n"
    "Prints a row as `jobcache bench --out json` does, also after SIGINT. Cleans nothing up.";

Result run_workload(const std::vector<std::string>& words) {
  if (words.size() < 3 || (words[0] != "write" && words[0] != "floor")) {
    throw Error(Error::kInvalid, kUsage);
  }
  const Workload workload = workload_named(words[2]);
  if (workload >= Workload::kReads) throw Error(Error::kInvalid, kUsage);
  std::map<std::string, int64_t> numbers = {{"writers", 2}, {"minions", 1000}, {"batch", 1},
                                            {"ms", 3000},   {"returns", -1},   {"age", 0}};
  for (const std::string& word : std::span(words).subspan(3)) {
    const size_t equals = word.find('=');
    const auto found = numbers.find(word.substr(0, equals));
    if (equals == std::string::npos || found == numbers.end()) throw Error(Error::kInvalid, kUsage);
    found->second = std::stoll(word.substr(equals + 1));
  }
  Settings settings{numbers["writers"], numbers["minions"], numbers["batch"],
                    numbers["ms"] * kMillisecond};
  if (numbers["returns"] >= 0) settings.returns = numbers["returns"];
  settings.check();

  const Scratch scratch({.url = words[1]}, settings.progress);
  Options options = scratch.options();
  const Duration age = numbers["age"] * kSecond;
  if (age != 0) options.clock = [age] { return system_time() - age; };
  const Plan plan(workload, settings, system_time() - age);
  if (words[0] == "floor") return write(plan, settings, [&] { return floor_target(options.url); });

  const Footprint before = scratch.footprint();
  Result result = write(plan, settings, [&] { return cache_target(options); });
  result.set_growth(before, scratch.footprint());
  return result;
}

}  // namespace
}  // namespace jobcache::bench

int main(int argc, char** argv) {
  using namespace jobcache;
  const bench::DeferredSignals signals;
  try {
    const std::string row = row_of(bench::run_workload({argv + 1, argv + argc})).take();
    std::puts(to_json(Value::trusted(row)).c_str());
    return std::fflush(stdout);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 2;
  }
}
