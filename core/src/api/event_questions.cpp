#include <chrono>
#include <jobcache/events.hpp>
#include <thread>

#include "question.hpp"

namespace jobcache {
namespace {

Exit answer_events(Cache& cache, const Request& request, const Reply& reply) {
  const EventFilter filter{request.texts("tag"), request.time("since")};
  const auto each = [&reply](const Event& event) {
    MapPacker row;
    row["tag"].text(event.tag);
    row["time"].string(iso_time(event.time));
    row["master"].text(event.master);
    row["data"].value(Value::trusted(event.data));
    reply.row(row.take());
  };
  const std::optional<Duration> follow = request.duration("follow");
  if (!follow) return exit_of_listing(events(cache, filter, each));

  const Time began = steady_time();
  follow_events(cache, filter, each, [&] {
    reply.progress("", 0, 0);
    if (steady_time() - began >= *follow) return false;
    std::this_thread::sleep_for(std::chrono::milliseconds(200));
    return true;
  });
  return Exit::kFine;
}

const Registered<Question> kEventsQuestion(
    {.name = "events",
     .summary = "List or follow the events that `event_return: jobcache` stored",
     .examples = "jobcache events --since 2h --tag 'salt/job/*/ret/web*'\n"
                 "jobcache events --follow --out json",
     .parameters = {{"tag", Parameter::kTexts, "GLOB", "Only events with such a tag"},
                    {"since", Parameter::kTime, "TIME",
                     "From this time on: 2h, an ISO date or Salt's form"},
                    {"follow", Parameter::kDuration, "",
                     "Give new events as they are stored, until interrupted"}},
     .answer = answer_events,
     .command = "events"});

}  // namespace
}  // namespace jobcache
