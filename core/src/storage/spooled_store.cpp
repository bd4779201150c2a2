#include "storage/spooled_store.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "facts/kinds.hpp"
#include "spool/delivery.hpp"

namespace jobcache {
// The spool's folder is not named after the URL, which an operator may correct in an outage.
SpooledStore::SpooledStore(const Options& options, LogLines& log, StoreOutlet::Receiver on_shipped)
    : options_(options),
      log_(log),
      store_(options.url, options, log),
      outlet_(store_, &coded_, std::move(on_shipped)),
      spool_(options.spool_dir.empty() ? "" : options.spool_dir + "/store",
             {.name = store_.name(), .outage = "outage: ", .queues = options.spool_on_outage},
             options, log) {}

void SpooledStore::close() {
  store_.close();
  spool_.close();
}

Queue* SpooledStore::waiting() {
  return spool_.exists() && !spool_.queue().is_empty() ? &spool_.queue() : nullptr;
}

bool SpooledStore::must_defer(const StoreHealth::State& state) {
  const bool wanted = options_.write_behind == WriteBehind::kAlways ||
                      (options_.write_behind == WriteBehind::kAuto && debt_.is_high());
  return wanted && health_.has_shipper(state);
}

bool SpooledStore::defers_writes() { return must_defer(health_.state()); }

Written SpooledStore::put(std::span<const Fact> facts) {
  Written written = put_or_defer(facts);
  lag_.note(facts, !written.queued);
  return written;
}

Written SpooledStore::put_or_defer(std::span<const Fact> facts) {
  const StoreHealth::State state = health_.state();
  // A write that cannot wait in the queue is tried whenever that costs no time.
  if (state.down != 0 && spool_.exists() && (queues() || state.silent != 0)) {
    ship_in_passing();
    if (const auto now = health_.state(); now.down != 0) {
      return put_in_queue(facts, {Error::kUnavailable, now.cause});
    }
  }
  if (must_defer(state) && lag_.allows(facts, debt_.endangers_publishes())) {
    try {
      debt_.spared(state.shipper_wait);
      return {spool_.queue().add(facts), true};
    } catch (const plugin::Failure&) {
      // The spool is full, and the store is not.
    }
  }
  const Time start = steady_time();
  Written written = put_in_store(facts);
  const Time end = steady_time();
  debt_.waited(end - start);
  if (!written.queued && end >= next_look_at_queue_) {
    next_look_at_queue_ = end + kSecond;
    if (spool_.exists()) ship_in_passing();
  }
  return written;
}

Written SpooledStore::put_in_store(std::span<const Fact> facts) {
  const Time start = steady_time();
  try {
    store_.set_timeout(options_.timeout);
    Written written{deliver(store_, &coded_, facts)};
    if (!queues() || spool_.logged_outage) spool_.note_recovery();
    return written;
  } catch (const Rejection&) {
    if (!spool_.exists()) throw;
    // The shipper finds the fact that is to blame, if any is.
    Written written{spool_.queue().add(facts), true};
    DrainReport report;
    try {
      ship(options_.timeout, report);
    } catch (const Error&) {
      // It has noted the outage.
    }
    if (report.rejected > 0) written.refusal = std::current_exception();
    return written;
  } catch (const Error& error) {
    const Duration took = steady_time() - start;
    if (!spool_.exists() && error.code() != Error::kUnavailable) throw;
    spool_.note_outage(error.what(), took > options_.timeout / 3);
    health_.end_turn(std::max(5 * took, kSecond));
    return put_in_queue(facts, error);
  } catch (const std::bad_alloc&) {
    if (!queues()) throw;
    return put_in_queue(facts,
                        {Error::kFailed, store_.name() + ": there is not enough memory to write"});
  }
}

Written SpooledStore::put_in_queue(std::span<const Fact> facts, const Error& cause) {
  if (!queues()) throw cause;
  try {
    return {spool_.queue().add(facts), true};
  } catch (const plugin::Failure& failure) {
    throw Error(cause.code(), concat(cause.what(), ". Nor can the write wait: ", failure.what()));
  }
}

// With no shipper, the master's processes take turns. A frozen store costs them a sixth of one
// process's time.
void SpooledStore::ship_in_passing() {
  const StoreHealth::State state = health_.state();
  const Time start = steady_time();
  try {
    if (start < state.next_turn || (state.down == 0 && spool_.is_empty())) return;
    if (health_.has_shipper(state) || !health_.take_turn()) return;
    DrainReport report;
    ship(50 * kMillisecond, report);
  } catch (const std::runtime_error&) {
    // The call that happens to pass by must not fail; the log, or else drain(), tells why.
  }
  health_.end_turn(std::max(5 * (steady_time() - start), kSecond));
}

void SpooledStore::ship(Duration budget, DrainReport& report) {
  spool_.ship([this]() -> Outlet& { return outlet_; }, steady_time() + budget, options_.timeout,
              report);
}

Shipped SpooledStore::drain(Time deadline, bool as_shipper, DrainReport& report) {
  return spool_.drain([this]() -> Outlet& { return outlet_; }, deadline, as_shipper, report);
}

std::optional<std::string> SpooledStore::ask(const std::function<void(Store&)>& use) {
  const StoreHealth::State state = health_.state();
  const Time start = steady_time();
  if (spool_.logged_outage && start < next_read_) return read_failure_;
  // While writers keep finding it silent, it gets a short try: it may only be writes that hang.
  const Duration fresh = 2 * kShipperPatience * options_.timeout;
  const bool silent = state.silent != 0 && spool_.exists() && start < state.next_turn + fresh;
  const Duration brief = std::clamp(100 * kMillisecond, options_.timeout / 8, options_.timeout);
  const Duration timeout = silent ? brief : options_.timeout;
  try {
    store_.set_timeout(timeout);
    use(store_);
  } catch (const Error& error) {
    if (error.code() != Error::kUnavailable) throw;
    if (!std::exchange(spool_.logged_outage, true) && state.down == 0) {
      log_.emplace_back(LogLevel::kError, concat("outage: ", error.what()));
    }
    const Time end = steady_time();
    next_read_ = spool_.exists() && end - start > timeout / 3 ? end + kSecond : 0;
    return read_failure_ = error.what();
  }
  if (std::exchange(spool_.logged_outage, false) && state.down == 0) {
    log_.emplace_back(LogLevel::kWarning, concat("outage over: ", store_.name(), " answers again"));
  }
  return std::nullopt;
}

}  // namespace jobcache
