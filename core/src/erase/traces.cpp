#include "erase/traces.hpp"

#include <algorithm>

#include "base/json.hpp"
#include "base/text.hpp"
#include "base/units.hpp"
#include "facts/event_intake.hpp"
#include "facts/kinds.hpp"
#include "facts/seal.hpp"
#include "questions/filter.hpp"
#include "salt/outcome.hpp"
#include "storage/job_walker.hpp"

namespace jobcache {

JobTraces::JobTraces(const std::vector<std::string>& jids) : jobs_(jids.begin(), jids.end()) {
  // A jid that a caller chose, or a master with a fast clock, tells nothing of when the job began.
  for (const std::string& jid : jids)
    since_ = std::min(since_, std::max<Time>(time_of_jid(jid).value_or(0) - kDay, 0));
}

void JobTraces::search(Storage& storage, const JobRecord& record) {
  since_ = std::min(since_, std::max<Time>(record.job.started - kDay, 0));
  // A run that waited in a minion's queue is stored under two jids.
  if (!record.belongs_to.empty()) jobs_.insert(record.belongs_to);
  std::vector<Return> failed;
  for (const Return& answer : record.returns) {
    if (!answer.queued_as.empty()) jobs_.insert(answer.queued_as);
    if (answer.states.failed > 0) failed.push_back(answer);
  }
  with_payloads(storage, failed, [this](const Return& whole) {
    for_each_state(Envelope(Value::trusted(whole.payload)),
                   [this](std::string_view, Value state, StateResult result) {
                     if (result == StateResult::kFailed && state["start_time"].is_text())
                       failure_times_.emplace(state["start_time"].text());
                   });
  });
}

// A minion answers saltutil.find_job with the arguments of the job that is asked about.
void JobTraces::search_probes(Storage& storage) {
  JobWalker walker(storage);
  walker.for_each_page({.after = {since_ - 1, {}}}, [&](const std::vector<Place>& page) {
    for (const Fact& load : walker.read(page, kinds(Kind::kLoad))) {
      const Summary summary(load);
      if (summary[kFunField].text() != kFindJob) continue;
      const Value arguments = summary[kArgField] ? summary[kArgField] : summary[kFunArgsField];
      if (jobs_.contains(text_or_json(*arguments.items()))) jobs_.insert(load.job);
    }
    return true;
  });
}

bool JobTraces::concerns(const Fact& fact) const {
  if (fact.space != Space::kEvents) return jobs_.contains(fact.job);
  return fact.kind == Kind::kEvent && intact(fact, true) && concerns_event(fact);
}

bool JobTraces::concerns_event(const Fact& fact) const {
  const Event event = event_of(fact);
  if (event.tag == kErasedTag) return false;
  const std::vector<std::string_view> parts = split(event.tag, '/');
  // As in salt/job/JID/new. A job named "new" must not take every such event along.
  if (parts.size() > 2 && jobs_.contains(std::string(parts[2]))) return true;
  std::string_view key;
  for (std::string_view rest = event.data; !rest.empty();) {
    const Value token = Value::take_token(rest);
    const std::string_view text = token.is_text() ? token.text() : "";
    if (key == "jid" && jobs_.contains(std::string(text))) return true;
    if (key == "start_time" && failure_times_.contains(text)) return true;
    key = text;
  }
  return jobs_.contains(event.tag);  // Salt announces a job under its bare jid too.
}

}  // namespace jobcache
