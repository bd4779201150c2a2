#include "store/call.hpp"

#include <algorithm>

#include "base/secret_url.hpp"
#include "base/text.hpp"

namespace jobcache {
namespace {

using plugin::view;

Fact copy_of(const jobcache_fact& fact) {
  return {.space = static_cast<Space>(fact.space),
          .kind = static_cast<Kind>(fact.kind),
          .job = std::string(view(fact.job)),
          .key = std::string(view(fact.key)),
          .rank = fact.rank,
          .master = std::string(view(fact.master)),
          .digest = fact.digest,
          .time = fact.time,
          .started = fact.started,
          .summary = std::string(view(fact.summary)),
          .payload = std::string(view(fact.payload))};
}

Loss copy_of(const jobcache_loss& given) {
  Loss loss{.earliest = given.earliest, .latest = given.latest != 0 ? given.latest : INT64_MAX};
  if (given.known >= JOBCACHE_KNOWN_SPACE) loss.space = static_cast<Space>(given.space);
  if (given.known >= JOBCACHE_KNOWN_JOB) loss.job = view(given.job);
  if (given.known >= JOBCACHE_KNOWN_FACT) {
    loss.kind = static_cast<Kind>(given.kind);
    loss.key = view(given.key);
  }
  return loss;
}

void add_to(FeedPage& page, const jobcache_change& change) {
  const auto space = static_cast<Space>(change.space);
  std::string job(view(change.job));
  if (change.kind != 0) {
    page.changes.push_back(
        {space, std::move(job), static_cast<Kind>(change.kind), std::string(view(change.key))});
  } else {
    page.vacated.push_back({change.started, std::move(job)});
  }
}

}  // namespace

template <class Step>
void Store::Call::gather(jobcache_call* call, const Step& step) noexcept {
  auto& self = static_cast<Call&>(*call);
  try {
    step(self);
  } catch (...) {
    self.trouble_ = std::current_exception();
  }
}

Store::Call::Call(Store& owner) : jobcache_call{}, store_(owner) {
  struct_size = sizeof(jobcache_call);
  timeout_ms =
      static_cast<uint32_t>(std::clamp<Duration>(store_.timeout_ / kMillisecond, 1, INT32_MAX));
  fail = [](jobcache_call* call, const char* message) {
    gather(call, [&](Call& self) { self.failure_ = self.safe(message); });
  };
  warn = [](jobcache_call* call, const char* message) {
    gather(call, [&](Call& self) { self.warnings.push_back(self.safe(message)); });
  };
  fact = [](jobcache_call* call, const jobcache_fact* found) {
    gather(call, [&](Call& self) { self.facts.push_back(copy_of(*found)); });
  };
  job = [](jobcache_call* call, jobcache_bytes name, int64_t started) {
    gather(call, [&](Call& self) { self.jobs.push_back({started, std::string(view(name))}); });
  };
  took = [](jobcache_call* call, size_t count) { static_cast<Call*>(call)->answer.taken = count; };
  pause = [](jobcache_call* call, uint32_t milliseconds) {
    static_cast<Call*>(call)->answer.pause = milliseconds * kMillisecond;
  };
  lost = [](jobcache_call* call, const jobcache_loss* loss) {
    gather(call, [&](Call& self) { self.store_.losses_.insert(copy_of(*loss)); });
  };
  change = [](jobcache_call* call, const jobcache_change* found) {
    gather(call, [&](Call& self) { add_to(self.page, *found); });
  };
  cursor = [](jobcache_call* call, jobcache_bytes next, int end) {
    gather(call, [&](Call& self) {
      self.page.cursor = view(next);
      self.page.more = end == JOBCACHE_FEED_MORE;
      self.page.too_old = end == JOBCACHE_FEED_TOO_OLD;
    });
  };
}

std::string Store::Call::safe(const char* message) const {
  return printable(
      scrubbed(message != nullptr ? message : "", store_.url_, store_.plugin_options_));
}

bool Store::Call::may_have_skipped() const {
  return !warnings.empty() && store_.plugin_.slots.reports_losses == 0;
}

void Store::Call::check(int status) {
  for (const std::string& warning : warnings) {
    store_.log_.emplace_back(LogLevel::kWarning, concat(store_.name_, ": ", warning));
  }
  if (trouble_) std::rethrow_exception(trouble_);
  if (status == JOBCACHE_PLUGIN_OK) return;
  const std::string message = concat(
      store_.name_, ": ", failure_.empty() ? "the plugin failed and gave no reason" : failure_);
  if (status == JOBCACHE_PLUGIN_REJECTED) throw Rejection(message);
  throw Error(status == JOBCACHE_PLUGIN_INVALID       ? Error::kInvalid
              : status == JOBCACHE_PLUGIN_UNAVAILABLE ? Error::kUnavailable
                                                      : Error::kFailed,
              message);
}

}  // namespace jobcache
