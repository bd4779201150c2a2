#include <jobcache/events.hpp>

#include "base/text.hpp"
#include "core.hpp"
#include "facts/event_intake.hpp"

namespace jobcache {

void save_events(Cache& cache, std::string_view events) {
  Core& core = cache.core();
  const Value list = Value::checked(events, "the events", INT64_MAX);  // Each has its own limit.
  if (!list.is(Value::Type::kArray)) {
    throw Error(Error::kInvalid, "events must be given as a list of {tag, data}");
  }

  // Salt never offers a batch again, so one bad event must not cost the others.
  const Stamp stamp = core.stamp();
  std::vector<Fact> facts;
  std::string refusal;
  for (const Value event : list.items()) {
    try {
      const Value tag = event["tag"];
      const std::string_view name = tag.is_text() ? tag.text() : "";
      const Value data = event["data"];
      if (data)
        Value::checked(data.bytes(), "the event " + in_quotes(name), core.options.limits.depth);
      facts.push_back(event_fact(core.options, name, data, stamp));
    } catch (const Error& error) {
      if (refusal.empty()) refusal = error.what();
    }
  }
  if (!facts.empty()) core.write(facts);
  if (!refusal.empty()) {
    throw Error(Error::kInvalid, concat(list.size() - facts.size(), " of ", list.size(),
                                        " events were not stored: ", refusal));
  }
}

}  // namespace jobcache
