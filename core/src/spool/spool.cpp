#include "spool/spool.hpp"

#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <thread>

#include "base/hash.hpp"
#include "base/sorting.hpp"
#include "base/text.hpp"
#include "base/units.hpp"
#include "spool/delivery.hpp"
#include "spool/side_store.hpp"

namespace jobcache {
namespace {

constexpr Duration kDrainTurn = 50 * kMillisecond;
constexpr char kOldSpool[] = "/waiting";

}  // namespace

Spool::Spool(std::string folder, Label label, const Options& options, LogLines& log)
    : folder_(std::move(folder)),
      label_(std::move(label)),
      options_(options),
      log_(log),
      health_(folder_, options),
      queue_(folder_, label_.mirror, options, log),
      shipper_(folder_, queue_, options, log) {}

void Spool::close() {
  health_.close();
  queue_.close();
  shipper_.close();
}

void Spool::note_outage(const std::string& cause, bool silent) {
  if (!health_.note_down(cause, silent) || logged_outage) return;
  log_.emplace_back(LogLevel::kError,
                    concat(label_.outage, cause,
                           exists() && label_.queues ? concat(". Writes wait in ", folder_) : ""));
}

void Spool::note_recovery() {
  const bool shared = health_.state().down != 0 && health_.note_up();
  if (std::exchange(logged_outage, false) || shared) {
    log_.emplace_back(LogLevel::kWarning, concat("outage over: ", label_.name, " answers again"));
  }
}

bool Spool::has_old_spool() const { return access((folder_ + kOldSpool).c_str(), F_OK) == 0; }

// Each job is erased once the queue has it, so a kill only repeats one.
void Spool::take_in_old_spool(Time deadline) {
  if (!has_old_spool()) return;
  const std::string path = folder_ + kOldSpool;
  const plugin::Fd gate =
      plugin::Folder(folder_, options_.group, false).open("lock", O_RDWR | O_CREAT);
  const auto alone = plugin::ByteLock::attempt(gate.get(), 0, plugin::ByteLock::kExclusive);
  if (!alone) return;
  Store old(file_url(path), side_store_options(options_), log_);
  while (move_some_jobs(old, [this](std::span<const Fact> facts) { queue_.add(facts, true); })) {
    if (steady_time() >= deadline) return;
  }
  old.close();
  std::filesystem::remove_all(path);
}

Shipped Spool::ship(const OutletSource& source, Time deadline, Duration timeout,
                    DrainReport& report) {
  // First, so that reads have it also while the store is down.
  take_in_old_spool(deadline);
  if (has_old_spool()) return Shipped::kSome;
  const bool was_down = health_.state().down != 0;
  const Time start = steady_time();
  try {
    Outlet& outlet = source();
    if (outlet.is_paused()) return Shipped::kPaused;
    outlet.store().set_timeout(timeout);
    if (was_down && !outlet.is_sink()) {
      // On a new connection, as a worker would need: a store that only the shipper has the
      // patience for stays down.
      outlet.store().close();
      try_a_write(outlet.store());
      if (steady_time() - start <= 2 * options_.timeout) note_recovery();
    }
    const int64_t before = report.drained;
    const Shipped shipped = shipper_.ship(outlet, deadline, report);
    const bool took_some = report.drained > before;
    if (took_some) health_.note_shipper_wait(shipper_.last_wait);
    if (was_down && outlet.is_sink() && (took_some || shipped == Shipped::kAll)) note_recovery();
    return shipped;
  } catch (const Error& error) {
    note_outage(error.what(), steady_time() - start > options_.timeout / 3);
    // Whatever a store says to the smallest write, it is an outage.
    throw Error(error.code() == Error::kInvalid ? Error::kInvalid : Error::kUnavailable,
                error.what());
  }
}

Shipped Spool::drain(const OutletSource& source, Time deadline, bool as_shipper,
                     DrainReport& report) {
  if (!exists()) return Shipped::kAll;
  if (as_shipper) health_.note_shipper();
  const StoreHealth::State state = health_.state();
  if (state.down == 0 && is_empty()) return Shipped::kAll;
  // A mirror's shipper knows what pause it has asked for, and may be the only process that can
  // reach it.
  if (!as_shipper && label_.mirror && health_.has_shipper(state)) return Shipped::kPaused;
  if (!as_shipper) return ship(source, deadline, options_.timeout, report);
  if (state.down != 0 && steady_time() < state.next_turn - kSecond) health_.end_turn(kSecond);
  if (state.down != 0 && steady_time() < state.next_turn)
    throw Error(Error::kUnavailable, state.cause);
  try {
    return ship(source, deadline, kShipperPatience * options_.timeout, report);
  } catch (const Error&) {
    health_.end_turn(kSecond);
    throw;
  }
}

void Spool::queue_rejected() {
  const auto keep = [this](std::span<const Fact> facts) { queue_.add(facts, true); };
  while (exists() && move_some_jobs(rejected(), keep)) {
  }
}

Backlog Spool::backlog() {
  const StoreHealth::State state = health_.state();
  Backlog backlog{.store = label_.name,
                  .mirror = label_.mirror,
                  .outage = state.down != 0 ? state.cause : "",
                  .has_shipper = health_.has_shipper(state),
                  .cap = queue_.cap(),
                  .rejected_url = rejected().name()};
  for_each_fact_in(rejected(), [&](const Fact&) { ++backlog.rejected; });
  std::vector<uint64_t> identities;
  queue_.for_each_record([&](const Record& record) {
    const Fact& fact = record.fact;
    identities.push_back(hash(fact.job, hash(fact.key, static_cast<uint64_t>(fact.kind))));
    backlog.bytes += record.end - record.offset;
    backlog.outcomes_only += record.outcome_only ? 1 : 0;
    backlog.oldest = std::min(backlog.oldest.value_or(fact.time), fact.time);
  });
  sort_distinct(identities);
  backlog.facts = std::ssize(identities);
  return backlog;
}

bool drain_in_turns(Time deadline, const std::function<Shipped(Time)>& turn) {
  for (;;) {
    const Shipped state = turn(std::min(deadline, steady_time() + kDrainTurn));
    if (state == Shipped::kAll) return true;
    if (state == Shipped::kAllButHeld || state == Shipped::kPaused || steady_time() >= deadline)
      return false;
    if (state == Shipped::kBusy) std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
}

}  // namespace jobcache
