#include <unistd.h>

#include <jobcache/events.hpp>

#include "base/json.hpp"
#include "base/moment.hpp"
#include "base/units.hpp"
#include "command.hpp"
#include "events/rows.hpp"

namespace jobcache::cli {
namespace {

void print_event(Output& output, const Event& event) {
  std::vector<Cell> cells = {{iso_time(event.time) + "  " + event.master + "  ", Colour::kDim},
                             {event.tag, Colour::kBold}};
  Cell data{"  " + to_json(Value::trusted(event.data))};
  if (isatty(STDOUT_FILENO) == 0) {
    cells.push_back(std::move(data));
    return output.line(cells);
  }
  output.line(cells);
  output.table({{"", Column::kElastic}}, {{data}});  // A highstate would fill many screens.
}

Exit run_events(const Setup& setup, const Arguments& arguments, Output& output) {
  EventFilter filter{.tags = arguments.texts("--tag")};
  if (const auto since = arguments.text("--since")) {
    filter.since = parse_moment(*since, system_time(), "--since");
  }
  const auto print = [&output](const Event& event) {
    output.for_people() ? print_event(output, event) : output.row(row_of(event));
  };

  Options options = setup.options();
  if (arguments.has("--follow")) options.must_exist = false;  // The next event may be the first.
  Cache cache(std::move(options));
  if (arguments.has("--follow")) {
    follow_events(cache, filter, print, [&output] {
      output.flush();
      pause_following();
      return true;
    });
  } else if (events(cache, filter, print)) {
    output.note("jobcache: the store is unreachable; these events are from the spool alone");
    return kUnreachable;
  }
  return kFine;
}

}  // namespace

Command events_command() {
  return {"events",
          "List or follow the events that `event_return: jobcache` stored",
          "jobcache events --since 2h --tag 'salt/job/*/ret/web*'\n"
          "jobcache events --follow --out json",
          {{"--tag", "GLOB", "Only events with such a tag", true},
           {"--since", "TIME", "From this time on: 2h, an ISO date or Salt's form"},
           {"--follow", "", "Print new events as they are stored, until interrupted"}},
          run_events};
}

}  // namespace jobcache::cli
