#include "storage/destination.hpp"

#include <algorithm>

#include "base/hash.hpp"
#include "base/secret_url.hpp"
#include "base/sorting.hpp"
#include "base/text.hpp"
#include "facts/kinds.hpp"
#include "facts/seal.hpp"
#include "mirrors/mirror_filter.hpp"
#include "store/delivery.hpp"

namespace jobcache {
namespace {

// Nobody waits for the shipper, so it gets through to a store that is too slow for workers.
constexpr int kShipperPatience = 4;

// Mirrors that are shown alike are numbered, from the second on.
std::string distinct_name(const Mirror& mirror, Destination::Role role, const Options& options) {
  if (!mirror.name.empty()) return mirror.name;
  const std::string shown = shown_url(mirror.url);
  if (role == Destination::Role::kPrimary) return shown;
  std::vector<std::string> urls = options.mirrors;
  for (const Mirror& other : options.queued_mirrors) {
    if (other.name.empty()) urls.push_back(other.url);
  }
  const auto earlier =
      std::count_if(urls.begin(), std::ranges::find(urls, mirror.url),
                    [&](const std::string& url) { return shown_url(url) == shown; });
  return earlier == 0 ? shown : concat(shown, " #", earlier + 1);
}

// While these wait, other masters see a job as incomplete. Without any other they would not know
// the job, or would judge it wrongly.
bool may_lag(const Fact& fact) {
  return fact.kind == Kind::kReturn || fact.kind == Kind::kEndTime || fact.kind == Kind::kEvent ||
         is_derived_load(fact) || (fact.kind == Kind::kClaim && !is_reservation(fact));
}

}  // namespace

Destination::Destination(Mirror settings, Role role, const Options& options, LogLines& log)
    : settings_(std::move(settings)),
      name_(printable(distinct_name(settings_, role, options))),
      // The folder's name leaves out what an operator would correct in an outage: for the store,
      // the whole URL.
      spool_(options.spool_dir.empty() ? ""
             : role == Role::kPrimary  ? options.spool_dir + "/store"
                                       : concat(options.spool_dir, "/mirror-", id())),
      role_(role),
      options_(options),
      log_(log),
      health_(spool_, options),
      queue_(spool_, options, log),
      shipper_(spool_, queue_, options, log),
      watch_list_(spool_, options, log) {
  try {
    store();
  } catch (const Error&) {
    if (role == Role::kPrimary) throw;
  }
}

std::string Destination::id() const {
  return hex(
      hash(printable(settings_.name.empty() ? without_password(settings_.url) : settings_.name)));
}

Store& Destination::store() {
  if (store_) return *store_;
  if (!settings_.problem.empty()) throw Error(Error::kInvalid, settings_.problem);
  store_.emplace(settings_.url, options_, log_, settings_.options);
  if (!is_sink() && has_filter(settings_)) {
    store_.reset();
    throw Error(Error::kInvalid,
                concat("the mirror ", name_, " is a store, which gets everything; ",
                       "'when' and 'send' are for sinks"));
  }
  if (is_sink() && is_fed_by_shipper()) {
    shipper_.feeder.emplace(*store_, settings_, [this](auto jobs) { return read_loads(jobs); });
  }
  return *store_;
}

bool Destination::is_sink() const {
  return store_ ? store_->plugin().is_sink() : has_filter(settings_) || !settings_.options.empty();
}

bool Destination::is_fed_by_shipper() const {
  return role_ == Role::kQueuedMirror ||
         (role_ == Role::kMirror && store_ && store_->plugin().is_queued());
}

void Destination::close() {
  if (store_) store_->close();
  health_.close();
  queue_.close();
  shipper_.close();
  watch_list_.close();
}

bool Destination::queues() const {
  return !spool_.empty() && (options_.spool_on_outage || role_ != Role::kPrimary);
}

Queue* Destination::waiting() { return spool_.empty() || queue_.is_empty() ? nullptr : &queue_; }

void Destination::note_outage(const std::string& cause, bool silent) {
  if (!health_.note_down(cause, silent) || read_failure_) return;
  log_.emplace_back(LogLevel::kError,
                    concat(role_ != Role::kPrimary ? "mirror outage: " : "outage: ", settings_.name,
                           settings_.name.empty() ? "" : ": ", cause,
                           queues() ? concat(". Writes wait in ", spool_) : ""));
}

void Destination::note_recovery() {
  const bool shared = health_.state().down != 0 && health_.note_up();
  if (std::exchange(read_failure_, std::nullopt) || shared) {
    log_.emplace_back(LogLevel::kWarning, concat("outage over: ", name_, " answers again"));
  }
}

bool Destination::must_defer(const StoreHealth::State& state) {
  const bool wanted = options_.write_behind == WriteBehind::kAlways ||
                      (options_.write_behind == WriteBehind::kAuto && debt_.is_high());
  return wanted && health_.has_shipper(state);
}

bool Destination::defers_writes() { return must_defer(health_.state()); }

Written Destination::put(std::span<const Fact> facts, Duration timeout) {
  if (is_fed_by_shipper()) {
    if (!spool_.empty()) return {queue_.add(facts), true};
    throw Error(Error::kInvalid, concat(name_, " is fed from a spool; set jobcache.spool_dir"));
  }
  const StoreHealth::State state = health_.state();
  if (timeout <= 0) {
    return put_in_queue(facts, {Error::kUnavailable, name_ + ": other mirrors used up the time"});
  }
  // A write that cannot wait in the queue is tried whenever that costs no time.
  if (state.down != 0 && !spool_.empty() && (queues() || state.silent != 0)) {
    ship_in_passing(timeout);
    if (const auto now = health_.state(); now.down != 0) {
      return put_in_queue(facts, {Error::kUnavailable, now.cause});
    }
  }
  // Jids that are claimed by the hundred could well meet another master's, so those always wait.
  const bool may_defer =
      role_ != Role::kPrimary || std::ranges::all_of(facts, may_lag) ||
      (debt_.endangers_publishes() && std::ranges::count_if(facts, is_reservation) <= 1);
  if (may_defer && must_defer(state)) {
    try {
      debt_.spared(state.shipper_wait);
      return {queue_.add(facts), true};
    } catch (const plugin::Failure&) {
      // The spool is full, and the store is not.
    }
  }
  const Time start = steady_time();
  Written written = put_in_store(facts, timeout);
  const Time end = steady_time();
  debt_.waited(end - start);
  if (!written.queued && end >= next_look_at_queue_) {
    next_look_at_queue_ = end + kSecond;
    if (!spool_.empty()) ship_in_passing(timeout);
  }
  return written;
}

Written Destination::put_in_store(std::span<const Fact> facts, Duration timeout) {
  const Time start = steady_time();
  try {
    store().set_timeout(timeout);
    Written written{deliver(store(), facts)};
    // Nothing can interrupt a plugin that ignores its deadline, but it need not be asked again
    // soon.
    const Duration took = steady_time() - start;
    if (role_ != Role::kPrimary && took > options_.timeout) {
      note_outage(concat(name_, ": a write took ", duration_text(took), ", past the deadline"),
                  true);
      health_.end_turn(10 * took);
    } else if (!queues() || read_failure_) {
      note_recovery();
    }
    return written;
  } catch (const Rejection& rejection) {
    if (spool_.empty()) throw;
    // The shipper finds the fact that is to blame, if any is.
    Written written{queue_.add(facts), true};
    DrainReport report;
    try {
      ship(start + timeout, timeout, report);
    } catch (const Error&) {
      // It has noted the outage.
    }
    if (report.rejected > 0) written.refusal = std::current_exception();
    return written;
  } catch (const Error& error) {
    const Duration took = steady_time() - start;
    if (spool_.empty() && error.code() != Error::kUnavailable && role_ == Role::kPrimary) throw;
    note_outage(error.what(), took > timeout / 3);
    health_.end_turn(std::max(5 * took, kSecond));
    return put_in_queue(facts, error);
  } catch (const std::bad_alloc&) {
    if (!queues()) throw;
    return put_in_queue(facts, {Error::kFailed, name_ + ": there is not enough memory to write"});
  }
}

Written Destination::put_in_queue(std::span<const Fact> facts, const Error& cause) {
  if (!queues()) throw cause;
  try {
    return {queue_.add(facts), true};
  } catch (const plugin::Failure& failure) {
    throw Error(cause.code(), concat(cause.what(), ". Nor can the write wait: ", failure.what()));
  }
}

// With no shipper, the master's processes take turns. A frozen store costs them a sixth of one
// process's time.
void Destination::ship_in_passing(Duration timeout) {
  const StoreHealth::State state = health_.state();
  const Time start = steady_time();
  try {
    if (start < state.next_turn || (state.down == 0 && queue_.is_empty())) return;
    if (health_.has_shipper(state) || !health_.take_turn()) return;
    DrainReport report;
    ship(start + 50 * kMillisecond, timeout, report);
  } catch (const std::runtime_error&) {
    // The call that happens to pass by must not fail; the log, or else drain(), tells why.
  }
  health_.end_turn(std::max(5 * (steady_time() - start), kSecond));
}

Shipped Destination::ship(Time deadline, Duration timeout, DrainReport& report) {
  const bool was_down = health_.state().down != 0;
  const Time start = steady_time();
  try {
    store().set_timeout(timeout);
    if (was_down && !is_sink()) {
      // Anew, as a worker must: a store that only the shipper has the patience for stays down.
      store().close();
      try_a_write(store());
      if (steady_time() - start <= 2 * options_.timeout) note_recovery();
    }
    const int64_t before = report.drained;
    const Shipped shipped = shipper_.ship(store(), deadline, report);
    if (report.drained > before) health_.note_shipper_wait(shipper_.last_wait);
    const bool took_some = report.drained > before || shipped == Shipped::kAll;
    if (was_down && is_sink() && took_some && shipper_.last_wait <= options_.timeout)
      note_recovery();
    return shipped;
  } catch (const Error& error) {
    note_outage(error.what(), steady_time() - start > options_.timeout / 3);
    // Whatever a store says to the smallest write, it is an outage.
    throw Error(error.code() == Error::kInvalid ? Error::kInvalid : Error::kUnavailable,
                error.what());
  }
}

Shipped Destination::drain(Time deadline, bool as_shipper, DrainReport& report) {
  if (spool_.empty()) return Shipped::kAll;
  if (as_shipper) health_.note_shipper();
  const StoreHealth::State state = health_.state();
  if (state.down == 0 && queue_.is_empty()) return Shipped::kAll;
  if (shipper_.feeder && shipper_.feeder->is_paused()) return Shipped::kPaused;
  // Its shipper knows what pause it has asked for, and may be the only process that can reach it.
  if (!as_shipper && is_fed_by_shipper() && health_.has_shipper(state)) return Shipped::kPaused;
  if (!as_shipper) return ship(deadline, options_.timeout, report);
  if (state.down != 0 && steady_time() < state.next_turn - kSecond) health_.end_turn(kSecond);
  if (state.down != 0 && steady_time() < state.next_turn)
    throw Error(Error::kUnavailable, state.cause);
  try {
    return ship(deadline, kShipperPatience * options_.timeout, report);
  } catch (const Error&) {
    health_.end_turn(kSecond);
    throw;
  }
}

std::optional<std::string> Destination::ask(const std::function<void(Store&)>& use) {
  const StoreHealth::State state = health_.state();
  const Time start = steady_time();
  if (read_failure_ && start < next_read_) return read_failure_;
  // While writers keep finding it silent, it gets a short try: it may only be writes that hang.
  const Duration fresh = 2 * kShipperPatience * options_.timeout;
  const bool silent = state.silent != 0 && !spool_.empty() && start < state.next_turn + fresh;
  const Duration brief = std::clamp(100 * kMillisecond, options_.timeout / 8, options_.timeout);
  const Duration timeout = silent ? brief : options_.timeout;
  try {
    store().set_timeout(timeout);
    use(store());
  } catch (const Error& error) {
    if (error.code() != Error::kUnavailable) throw;
    if (!read_failure_ && state.down == 0) {
      log_.emplace_back(LogLevel::kError, concat("outage: ", error.what()));
    }
    const Time end = steady_time();
    next_read_ = !spool_.empty() && end - start > timeout / 3 ? end + kSecond : 0;
    return read_failure_ = error.what();
  }
  if (read_failure_ && state.down == 0) {
    log_.emplace_back(LogLevel::kWarning, concat("outage over: ", name_, " answers again"));
  }
  return read_failure_ = std::nullopt;
}

void Destination::queue_rejected() {
  if (spool_.empty()) return;
  const auto keep = [this](std::span<const Fact> facts) { queue_.add(facts, true); };
  while (move_some_jobs(shipper_.rejected(), keep)) {
  }
}

std::optional<Backlog> Destination::backlog() {
  if (spool_.empty()) return std::nullopt;
  const StoreHealth::State state = health_.state();
  Backlog backlog{.store = name_,
                  .mirror = role_ != Role::kPrimary,
                  .outage = state.down != 0 ? state.cause : "",
                  .has_shipper = health_.has_shipper(state),
                  .rejected_url = shipper_.rejected().name()};
  for_each_fact_in(shipper_.rejected(), [&](const Fact&) { ++backlog.rejected; });
  std::vector<uint64_t> identities;
  queue_.for_each_fact([&](const Fact& fact) {
    identities.push_back(hash(fact.job, hash(fact.key, static_cast<uint64_t>(fact.kind))));
    backlog.bytes += Generation::bytes_of(fact) + Summary(fact).integer(kStoredSizeField);
    backlog.oldest = std::min(backlog.oldest.value_or(fact.time), fact.time);
  });
  sort_distinct(identities);
  backlog.facts = std::ssize(identities);
  return backlog;
}

}  // namespace jobcache
