#include "events/rows.hpp"

#include <chrono>
#include <thread>

#include "base/moment.hpp"
#include "base/packer.hpp"
#include "core.hpp"
#include "request/request.hpp"

namespace jobcache {
namespace {

bool answer_events(Cache& cache, const Request& request, const RowSink& sink) {
  request.allow_only({"tag", "since", "follow"});
  EventFilter filter{.tags = request.texts("tag")};
  if (const auto since = request.text("since")) {
    filter.since = parse_moment(*since, cache.core().now(), "since");
  }
  const auto each = [&sink](const Event& event) { sink(row_of(event)); };
  const std::optional<Duration> follow = request.duration("follow");
  if (!follow) return events(cache, filter, each);

  const Time began = steady_time();
  follow_events(cache, filter, each, [&] {
    sink(Packer().nil().bytes());  // The caller's chance to stop.
    if (steady_time() - began >= *follow) return false;
    pause_following();
    return true;
  });
  return false;
}

}  // namespace

std::string row_of(const Event& event) {
  MapPacker row;
  row["tag"].text(event.tag);
  row["time"].string(iso_time(event.time));
  row["master"].text(event.master);
  row["data"].value(Value::trusted(event.data));
  return row.take();
}

void pause_following() { std::this_thread::sleep_for(std::chrono::milliseconds(200)); }

std::span<const Question> event_questions() {
  static constexpr Question kQuestions[] = {{"events", answer_events}};
  return kQuestions;
}

}  // namespace jobcache
