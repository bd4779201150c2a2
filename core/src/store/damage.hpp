// Finds the jobs of the damaged records that a plugin skipped by itself.
#pragma once

#include <string>
#include <vector>

#include "store/store.hpp"

namespace jobcache {

// A plugin's warning names no job, and some warnings are not about lost records. So after one, each
// job is read by itself, and those that draw a warning again are added to `damaged`. `log` is the
// one that the store writes to.
inline std::vector<Fact> read_noting_damage(Store& store, const ReadQuery& query, LogLines& log,
                                            std::vector<std::string>& damaged) {
  const size_t before = log.size();
  std::vector<Fact> facts = store.read(query);
  const size_t after = log.size();
  for (size_t i = 0; after > before && i < query.jobs.size(); ++i) {
    ReadQuery one = query;
    one.jobs = query.jobs.subspan(i, 1);
    store.read(one);
    if (log.size() > after) damaged.push_back(query.jobs[i]);
    log.resize(after);
  }
  return facts;
}

}  // namespace jobcache
