#include "spool/shipper.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "base/units.hpp"
#include "facts/stand_in.hpp"
#include "spool/order.hpp"
#include "store/delivery.hpp"

namespace jobcache {
namespace {

constexpr size_t kLargestBatch = 8192;
constexpr int64_t kBytesInABatch = 4 << 20;

// A working store that twice fails to take a fact of this size will never take it. A smaller one
// may have met bad luck, and is tried again later.
constexpr int64_t kSuspectSize = 1 << 20;

}  // namespace

// One call of ship().
struct Shipper::Run {
  Store& store;
  Time deadline;
  DrainReport& report;
  bool progressed = false;
  bool rejected = false;  // The last failure was a Rejection.

  bool has_time() const { return !progressed || steady_time() < deadline; }
};

Shipper::Shipper(const std::string& spool, Queue& queue, const Options& options, LogLines& log)
    : rejected_path_(spool + "/rejected"),
      queue_(queue),
      rejected_options_(spool_store_options(options)),
      log_(log) {}

Store& Shipper::rejected() {
  if (!rejected_) rejected_.emplace(file_url(rejected_path_), rejected_options_, log_);
  return *rejected_;
}

Shipped Shipper::ship(Store& store, Time deadline, DrainReport& report) {
  Run run{store, deadline, report};
  const auto ship_those = [&](bool held) {
    Shipped worst = Shipped::kAll;
    for (const std::string& name : queue_.generations()) {
      auto generation = queue_.open(name, O_RDWR);
      if (!generation) continue;
      if (!held && generation->header().pass > 0) {
        worst = std::max(worst, Shipped::kAllButHeld);
        continue;
      }
      if (!run.has_time()) return Shipped::kSome;
      const auto lock = generation->lock_for_shipping();
      // The rest is left to the process that has this one, so that a sink gets it in order.
      if (!lock && store.plugin().is_sink()) return Shipped::kBusy;
      worst = std::max(worst, lock ? ship_generation(run, *generation) : Shipped::kBusy);
      if (worst == Shipped::kPaused) break;
    }
    return worst;
  };

  Shipped state = ship_those(false);
  if (state <= Shipped::kAllButHeld && queue_.take_over_old_spool()) return Shipped::kSome;
  // What is held comes last, and gets a tenth of the time at most.
  if (const Time start = steady_time(); state == Shipped::kAllButHeld && start >= next_retry_) {
    state = ship_those(true);
    next_retry_ = steady_time() + std::max(9 * (steady_time() - start), kSecond);
  }
  return state;
}

Shipped Shipper::ship_generation(Run& run, Generation& generation) {
  for (std::vector<Record> batch; !(batch = next_batch(generation)).empty();) {
    if (!run.has_time()) return Shipped::kSome;
    if (!feeder) {
      ship_batch(run, generation, batch);
    } else if (!feed_batch(run, generation, batch)) {
      return Shipped::kPaused;
    }
  }
  if (generation.begin_next_pass()) return Shipped::kAllButHeld;
  if (generation.header().damaged != 0) {
    log_.emplace_back(
        LogLevel::kError,
        concat("the spool ", queue_.path(), " had a damaged file, which is kept there ",
               "as damaged-*; all that could be read of it is stored. Check the disk"));
  }
  queue_.remove(generation);
  return Shipped::kAll;
}

// A batch that fails is halved, until the fact that is to blame stands alone.
void Shipper::ship_batch(Run& run, Generation& generation, std::span<Record> batch) {
  auto cause = send(run, generation, batch);
  if (cause && batch.size() > 1) {
    batch_size_ = batch.size() / 2;
    return;
  }
  if (cause && !run.rejected) cause = send(run, generation, batch);
  if (cause) {
    give_up(run, generation, batch[0], *cause);
  } else {
    if (batch.size() == batch_size_) batch_size_ = std::min(2 * batch_size_, kLargestBatch);
  }
  generation.note_shipped(batch.back().end);
  run.progressed = true;
}

// False if the sink wants a pause.
bool Shipper::feed_batch(Run& run, Generation& generation, std::span<Record> batch) {
  Feeder::Step step = feeder->feed(generation, batch);
  run.report.drained += static_cast<int64_t>(step.done);
  run.rejected = step.rejected;
  if (step.cause) give_up(run, generation, batch[step.done++], *step.cause);
  if (step.done > 0) generation.note_shipped(batch[step.done - 1].end);
  run.progressed = true;
  if (step.outage) throw Error(*step.outage);
  return !feeder->is_paused();
}

std::vector<Record> Shipper::next_batch(Generation& generation) const {
  std::vector<Record> batch;
  int64_t bytes = 0;
  generation.for_each(generation.header().shipped, [&](Record& record) {
    bytes += record.end - record.offset;
    if (!batch.empty() && (bytes > kBytesInABatch || record.taken_over != batch[0].taken_over))
      return false;
    batch.push_back(std::move(record));
    return batch.size() < batch_size_;
  });
  return batch;
}

// Gives the cause if the batch failed although the store works. The records keep no payloads.
std::optional<std::string> Shipper::send(Run& run, Generation& generation,
                                         std::span<Record> batch) {
  run.rejected = false;
  try {
    std::vector<Fact> facts;
    for (const Record& record : batch) {
      if (auto fact = read_intact(generation, record)) facts.push_back(std::move(*fact));
    }
    run.report.drained += deliver_batch(run.store, std::move(facts), batch[0].taken_over);
    return std::nullopt;
  } catch (const std::bad_alloc&) {
    return "there is not enough memory to send it";
  } catch (const Error& error) {
    run.rejected = dynamic_cast<const Rejection*>(&error) != nullptr;
    // Whatever the plugin calls the error: if the store fails this too, the fault is not the
    // facts'.
    if (!run.store.plugin().is_sink()) {
      run.store.close();  // A server may hold on to the memory of a request that it refused.
      try_a_write(run.store);
    } else if (!run.rejected) {
      throw;
    }
    return error.what();
  }
}

// Gives the number of distinct facts.
int64_t Shipper::deliver_batch(Store& store, std::vector<Fact> facts, bool taken_over) {
  const Time start = steady_time();
  if (!store.plugin().is_sink()) {
    // Each repeat, such as a job's many end times, would cost a round trip.
    std::ranges::move(settle(facts), std::back_inserter(facts));
    // In one put a job's returns come before its nocache, and would be kept.
    std::vector<Fact> first;
    std::ranges::copy_if(facts, std::back_inserter(first),
                         [](const Fact& fact) { return fact.kind == Kind::kNocache; });
    store.put(first);
  }
  const std::vector<jobcache_receipt> receipts = deliver(store, facts);
  last_wait = steady_time() - start;
  if (on_shipped && !taken_over) on_shipped(facts, receipts);
  return std::ssize(facts);
}

// The store gets a stand-in. The fact itself is set aside, or else stays for the next pass.
void Shipper::give_up(Run& run, Generation& generation, Record& record, const std::string& cause) {
  const Fact& fact = record.fact;
  const std::string what = concat(
      cause, ". The ",
      fact.kind == Kind::kReturn ? concat("return of ", in_quotes(fact.key), " to") : "record of",
      " job ", in_quotes(fact.job));
  const auto hold = [&](std::string_view why) {
    generation.hold(record);
    if (generation.header().pass > 0) return;
    log_.emplace_back(LogLevel::kError,
                      concat(what, " stays in the spool, to be tried again", why));
  };
  if (!run.rejected && record.end - record.offset < kSuspectSize) return hold("");

  try {
    const auto outcome = stand_in_for(fact, "the store refused it");
    if (outcome && !run.store.plugin().is_sink())
      deliver_batch(run.store, {*outcome}, record.taken_over);
  } catch (const Rejection&) {
    // Then its minion stays missing.
  }
  try {
    generation.read_payload(record);
    rejected().put({&fact, 1});
  } catch (const std::exception& error) {
    return hold(concat(", for it cannot be set aside: ", error.what()));
  }
  ++run.report.rejected;
  log_.emplace_back(LogLevel::kError, concat(what, " is set aside in ", rejected_path_));
}

}  // namespace jobcache
