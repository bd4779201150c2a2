// A sink cannot be read back, so all that can be seen is that it takes what it is given.
#include "base/packer.hpp"
#include "conformance/promises/promises.hpp"
#include "facts/intake.hpp"

namespace jobcache::conformance {
namespace {

void send(Subject& subject, const std::vector<Fact>& facts) {
  for (const jobcache_receipt& receipt : subject.store().put(facts)) {
    expect(receipt.verdict >= JOBCACHE_ADDED && receipt.verdict <= JOBCACHE_DROPPED, "a receipt",
           "a jobcache_verdict", concat(receipt.verdict));
  }
}

Fact return_of(Subject& subject, std::string_view minion, std::string_view value = {}) {
  const std::string payload = a_return("check-plugin", minion, value);
  return CheckedReturn(subject.options(), payload).fact({kNoon, "m1"});
}

void many_processes_may_write_to_a_sink_at_once(Subject& subject) {
  subject.at_once(8, [&](int process) {
    for (const std::string& minion : numbered_names(concat("web", process), 5)) {
      send(subject, {return_of(subject, minion)});
    }
    return "";
  });
}

void a_sink_takes_loads_returns_and_events(Subject& subject) {
  std::vector<Fact> facts = {
      Sample{.space = Space::kEvents, .kind = Kind::kEvent, .job = "check-plugin"}.fact(),
      return_of(subject, "web1")};
  take_load(subject.options(), "check-plugin", a_load("check-plugin"), Lines{"web1"}, {kNoon, "m1"},
            facts);
  send(subject, facts);
}

void a_sink_takes_any_name_and_a_large_return(Subject& subject) {
  for (const std::string& name : awkward_names()) send(subject, {return_of(subject, name)});
  send(subject, {return_of(subject, std::string(1024, 'm'))});
  send(subject, {return_of(subject, "web1", Packer().binary(noise(1, 1 << 20)).bytes())});
}

void a_sink_works_again_after_a_close_and_a_fork(Subject& subject) {
  send(subject, {return_of(subject, "before")});
  subject.fork([&] { send(subject, {return_of(subject, "child")}); }).wait();
  send(subject, {return_of(subject, "after")});
}

}  // namespace

std::vector<Promise> sink_promises() {
  return {
      JOBCACHE_PROMISE(many_processes_may_write_to_a_sink_at_once),
      JOBCACHE_PROMISE(a_sink_takes_loads_returns_and_events),
      JOBCACHE_PROMISE(a_sink_takes_any_name_and_a_large_return),
      JOBCACHE_PROMISE(a_sink_works_again_after_a_close_and_a_fork),
  };
}

}  // namespace jobcache::conformance
