#include "storage/channel.hpp"

#include <unistd.h>

#include <algorithm>
#include <map>

#include "base/hash.hpp"
#include "base/secret_url.hpp"
#include "base/text.hpp"
#include "base/units.hpp"
#include "facts/codec.hpp"
#include "facts/kinds.hpp"

namespace jobcache {
namespace {

// How long an ordinary call may spend on draining.
constexpr Duration kDrainInPassing = 10 * kMillisecond;

std::vector<jobcache_receipt> put_noting_conflicts(Store& store, std::span<const Fact> facts) {
  std::vector<jobcache_receipt> receipts = store.put(facts);
  std::vector<Fact> conflicts;
  for (size_t i = 0; i < facts.size(); ++i) {
    const jobcache_receipt& receipt = receipts[i];
    if (receipt.verdict != JOBCACHE_KEPT && receipt.verdict != JOBCACHE_REPLACED) continue;
    if (auto conflict = conflict_between(facts[i], receipt.rank, receipt.digest)) {
      conflicts.push_back(std::move(*conflict));
    }
  }
  if (!conflicts.empty()) store.put(conflicts);
  return receipts;
}

int64_t bytes_of(std::span<const Fact> facts) {
  size_t bytes = 0;
  for (const Fact& fact : facts) bytes += fact.summary.size() + fact.payload.size();
  return static_cast<int64_t>(bytes);
}

}  // namespace

Channel::Channel(std::string url, Role role, const Options& options, LogLines& log)
    : url_(std::move(url)),
      name_(printable(without_password(url_))),
      role_(role),
      options_(options),
      log_(log) {
  try {
    store();
  } catch (const Error&) {
    if (role == Role::kPrimary) throw;
  }
  if (options.spool_dir.empty()) return;
  // The name leaves out what an operator would correct in an outage: for the store, the whole URL.
  const std::string name = role == Role::kPrimary ? "store" : "mirror-" + hex(hash(name_));
  spool_.emplace(concat(options.spool_dir, "/", name), options, log);
}

Store& Channel::store() {
  if (!store_) store_.emplace(url_, options_, log_);
  return *store_;
}

void Channel::close() {
  if (store_) store_->close();
  if (spool_) spool_->close();
}

bool Channel::spools() const {
  return spool_ && (options_.spool_on_outage || role_ == Role::kMirror);
}

Store* Channel::waiting() { return spool_ && spool_->in_use() ? &spool_->waiting() : nullptr; }

// Long enough to connect and log in, and a small part of what the first failure cost.
Duration Channel::probe_timeout() const {
  return std::max(options_.timeout / 8, std::min(options_.timeout, 100 * kMillisecond));
}

void Channel::note_outage(const std::string& cause, bool silent) {
  bool first = !std::exchange(down_unshared_, true);
  try {
    if (spool_) {
      first = spool_->begin_outage(cause);
      spool_->set_silent(silent);
      down_unshared_ = false;
    }
  } catch (const plugin::Failure&) {
    // A reader may have no right to the spool; a writer learns why when it tries to spool.
  }
  if (!first) return;
  log_.emplace_back(LogLevel::kError,
                    concat(role_ == Role::kMirror ? "mirror outage: " : "outage: ", cause,
                           spools() ? concat(". Writes wait in ", spool_->path()) : ""));
}

void Channel::note_recovery() {
  const bool shared = spool_ && spool_->in_use() && spool_->end_outage();
  if (std::exchange(down_unshared_, false) || shared) {
    log_.emplace_back(LogLevel::kWarning, concat("outage over: ", name_, " answers again"));
  }
}

std::optional<std::string> Channel::attempt(const std::function<void()>& call, Duration timeout) {
  const Time start = steady_time();
  try {
    store().set_timeout(timeout);
    call();
    return std::nullopt;
  } catch (const Rejection&) {
    throw;
  } catch (const Error& error) {
    if (error.code() != Error::kUnavailable && role_ == Role::kPrimary) throw;
    note_outage(error.what(), steady_time() - start > timeout / 3);
    return error.what();
  }
}

std::optional<std::string> Channel::write(const std::function<void()>& call, Duration timeout) {
  const bool spool_in_use = spool_ && spool_->in_use();
  const auto outage = spool_in_use ? spool_->outage() : std::nullopt;
  // A write that cannot wait in the spool is tried whenever that costs no time.
  if (outage && (spools() || spool_->is_silent())) {
    if (!spool_->take_probe_turn(Spool::Probe::kWrite)) return outage;
    timeout = std::min(timeout, probe_timeout());
  }
  const Time start = role_ == Role::kMirror ? steady_time() : 0;
  const auto both = [&] {
    if (spool_in_use) drain_a_little();
    call();
  };
  if (auto cause = attempt(std::cref(both), timeout)) return cause;

  // Nothing can interrupt a plugin that ignores its deadline, but it need not be asked again soon.
  if (const Duration took = start == 0 ? 0 : steady_time() - start; took > options_.timeout) {
    note_outage(concat(name_, ": a write took ", duration_text(took), ", past the deadline"), true);
    if (spool_) spool_->postpone_probes(10 * took);
  } else if (outage || down_unshared_) {
    note_recovery();
  }
  return std::nullopt;
}

// A store that answers reads but takes no writes is still down, so only a drain ends an outage.
std::optional<std::string> Channel::ask(const std::function<void(Store&)>& use) {
  std::optional<std::string> outage;
  bool takes_writes = true;
  if (spool_ && spool_->in_use()) {
    outage = spool_->outage();
    takes_writes = false;
    if (!outage || (!spool_->is_silent() && spool_->take_probe_turn(Spool::Probe::kWrite))) {
      attempt([&] { takes_writes = drain_a_little(); },
              outage ? probe_timeout() : options_.timeout);
      outage = spool_->outage();
    }
  }
  const bool silent = outage && spool_->is_silent();
  if (silent && !spool_->take_probe_turn(Spool::Probe::kRead)) return outage;
  const Duration timeout = silent ? probe_timeout() : options_.timeout;
  if (auto cause = attempt([&] { use(store()); }, timeout)) return cause;
  if (silent) spool_->set_silent(false);
  if (outage ? takes_writes : down_unshared_) note_recovery();
  return std::nullopt;
}

// Adds a pulse to each group of events; see Kind::kPulse.
std::vector<jobcache_receipt> Channel::deliver(std::span<const Fact> facts) {
  std::map<std::string_view, Time> groups;
  for (const Fact& fact : facts) {
    if (fact.space == Space::kEvents && fact.kind == Kind::kEvent) groups[fact.job] = fact.time;
  }
  if (groups.empty()) return put_noting_conflicts(store(), facts);

  // Each writer has a pulse of its own, which it always outranks.
  const auto self = reinterpret_cast<uintptr_t>(this);
  const std::string writer = hex(hash(concat(options_.master, " ", getpid()), self));
  last_pulse_ = std::max(last_pulse_ + 1, system_time());
  std::vector<Fact> all(facts.begin(), facts.end());
  for (const auto& [group, time] : groups) {
    Fact& pulse =
        all.emplace_back(new_fact(Space::kEvents, Kind::kPulse, group, writer, {time, {}}));
    pulse.rank = -last_pulse_;
    pulse.digest = last_pulse_;
    seal(pulse);
  }
  auto receipts = put_noting_conflicts(store(), all);
  receipts.resize(facts.size());
  return receipts;
}

void Channel::deliver_or_set_aside(std::span<const Fact> facts, DrainReport& report) {
  try {
    deliver(facts);
    report.drained += std::ssize(facts);
  } catch (const Rejection& rejection) {
    if (facts.size() > 1) {
      deliver_or_set_aside(facts.first(facts.size() / 2), report);
      deliver_or_set_aside(facts.subspan(facts.size() / 2), report);
      return;
    }
    spool_->set_aside(facts[0]);
    ++report.rejected;
    log_.emplace_back(LogLevel::kError,
                      concat(rejection.what(), ". This record of job ", in_quotes(facts[0].job),
                             " is set aside in ", spool_->path(), "/rejected"));
  }
}

std::vector<jobcache_receipt> Channel::put(std::span<const Fact> facts, Duration timeout) {
  std::vector<jobcache_receipt> receipts;
  std::optional<std::string> cause;
  try {
    cause = timeout <= 0 ? concat(name_, ": the other mirrors used up the deadline")
                         : write([&] { receipts = deliver(facts); }, timeout);
  } catch (const Rejection&) {
    if (!spool_) throw;
    DrainReport report;
    deliver_or_set_aside(facts, report);
    throw;
  }
  if (!cause) return receipts;
  if (!spools()) throw Error(Error::kUnavailable, *cause);
  try {
    spool_->add(bytes_of(facts),
                [&](Store& spool) { receipts = put_noting_conflicts(spool, facts); });
  } catch (const std::runtime_error& error) {
    throw Error(Error::kUnavailable, concat(*cause, ". Nor can the write wait: ", error.what()));
  }
  return receipts;
}

bool Channel::drain_until(Time deadline, DrainReport& report) {
  const auto send = [&](std::span<const Fact> facts) { deliver_or_set_aside(facts, report); };
  Spool::Step step = Spool::Step::kMore;
  do {
    step = spool_->drain_step(send);
  } while (step == Spool::Step::kMore && steady_time() < deadline);
  if (step == Spool::Step::kEmpty) spool_->retire_if_idle();
  return step == Spool::Step::kEmpty;
}

// Returns whether the store took something, or nothing waits. A spool that cannot be drained must
// not fail the call that happens to pass by; drain() tells why.
bool Channel::drain_a_little() {
  try {
    DrainReport report;
    return drain_until(steady_time() + kDrainInPassing, report) || report.drained > 0;
  } catch (const plugin::Failure&) {
    return false;
  } catch (const Error& error) {
    if (error.code() == Error::kUnavailable || role_ == Role::kMirror) throw;
    return false;
  }
}

void Channel::drain(Time deadline, DrainReport& report) {
  if (!spool_ || !spool_->in_use()) return;
  const bool was_down = spool_->outage().has_value();
  const int64_t before = report.drained + report.rejected;
  bool empty = false;
  const auto call = [&] {
    empty = drain_until(deadline, report);
    if (!was_down || !empty || report.drained + report.rejected > before) return;
    // With nothing to deliver, only a question shows whether the store is back.
    if (store().exists() && !is_sink()) store().scan({.limit = 1});
  };
  if (const auto cause = attempt(call, options_.timeout)) throw Error(Error::kUnavailable, *cause);
  if (was_down && (empty || report.drained + report.rejected > before)) note_recovery();
  if (empty) spool_->retire_if_idle();
  report.finished = report.finished && empty;
}

std::optional<Backlog> Channel::backlog() {
  if (!spool_) return std::nullopt;
  Backlog backlog{.store = name_, .mirror = role_ == Role::kMirror};
  spool_->measure(backlog);
  return backlog;
}

}  // namespace jobcache
