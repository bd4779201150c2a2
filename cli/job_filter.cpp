#include "job_filter.hpp"

#include "base/moment.hpp"
#include "questions/filter.hpp"

namespace jobcache::cli {

std::vector<Parameter> job_filter_parameters() {
  return {
      {"--function", "GLOB", "Jobs that run such a function", true},
      {"--target", "GLOB", "Jobs whose target was written so", true},
      {"--minion", "GLOB", "Jobs that such a minion answered or should answer", true},
      {"--user", "GLOB", "Jobs that such a user published", true},
      {"--metadata", "KEY=GLOB", "Jobs with this metadata", true},
      {"--since", "TIME", "Started at or after: 2h, 2026-12-25T08:00, or Salt's form"},
      {"--until", "TIME", "Started at or before"},
      {"--failed", "", "Jobs in which a minion failed"},
      {"--incomplete", "", "Jobs with missing minions, or no list of who should answer"},
      {"--all", "", "Also Salt's probes, and the jobs.* and jobcache.* runners"},
  };
}

JobFilter job_filter_from(const Arguments& arguments, Time now) {
  JobFilter filter{.functions = arguments.texts("--function"),
                   .targets = arguments.texts("--target"),
                   .minions = arguments.texts("--minion"),
                   .users = arguments.texts("--user"),
                   .failed = arguments.has("--failed"),
                   .incomplete = arguments.has("--incomplete"),
                   .all = arguments.has("--all")};
  for (const std::string& text : arguments.texts("--metadata")) {
    filter.metadata.push_back(metadata_condition(text));
  }
  if (const auto text = arguments.text("--since"))
    filter.since = parse_moment(*text, now, "--since");
  if (const auto text = arguments.text("--until"))
    filter.until = parse_moment(*text, now, "--until");
  return filter;
}

}  // namespace jobcache::cli
