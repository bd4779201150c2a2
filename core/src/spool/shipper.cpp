#include "spool/shipper.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "base/units.hpp"
#include "spool/side_store.hpp"
#include "spool/store_health.hpp"

namespace jobcache {
namespace {

constexpr size_t kLargestBatch = 8192;
constexpr int64_t kBytesInABatch = 4 << 20;

// A working store that twice fails to take a fact of this size will never take it. A smaller one
// may have met bad luck, and is tried again later.
constexpr int64_t kSuspectSize = 1 << 20;

}  // namespace

// One call of ship().
struct Shipper::Turn {
  Outlet& outlet;
  Time deadline;
  DrainReport& report;
  bool progressed = false;

  bool has_time() const { return !progressed || steady_time() < deadline; }
};

Shipper::Shipper(const std::string& spool, Queue& queue, const Options& options, LogLines& log)
    : rejected_path_(spool + "/rejected"),
      queue_(queue),
      lease_(shipper_lease(options)),
      rejected_options_(side_store_options(options)),
      log_(log) {}

void Shipper::close() {
  rejected_.reset();
  borrowed_.clear();
}

Store& Shipper::rejected() {
  if (!rejected_) rejected_.emplace(file_url(rejected_path_), rejected_options_, log_);
  return *rejected_;
}

Shipped Shipper::ship(Outlet& outlet, Time deadline, DrainReport& report) {
  std::erase_if(borrowed_, [](const auto& each) { return !each.second.is_in_place(); });
  Turn turn{outlet, deadline, report};
  const auto ship_those = [&](bool held) {
    Shipped worst = Shipped::kAll;
    for (const std::string& name : queue_.generations()) {
      auto generation = queue_.open(name, O_RDWR);
      if (!generation) continue;
      if (!held && generation->header().pass > 0) {
        worst = std::max(worst, Shipped::kAllButHeld);
        continue;
      }
      if (!turn.has_time()) return Shipped::kSome;
      const auto lock = generation->lock_for_shipping();
      const Shipped state =
          lock ? ship_generation(turn, *generation) : ship_past_lock(turn, std::move(*generation));
      // The rest is left to the process that has this one, so that a sink gets it in order.
      if (state == Shipped::kPaused || (state == Shipped::kBusy && outlet.is_sink())) return state;
      worst = std::max(worst, state);
    }
    return worst;
  };

  Shipped state = ship_those(false);
  // What is held comes last, and gets a tenth of the time at most.
  if (const Time start = steady_time(); state == Shipped::kAllButHeld && start >= next_retry_) {
    state = ship_those(true);
    next_retry_ = steady_time() + std::max(9 * (steady_time() - start), kSecond);
  }
  return state;
}

Shipped Shipper::ship_generation(Turn& turn, Generation& generation) {
  if (const Shipped state = ship_records(turn, generation); state != Shipped::kAll) return state;
  if (generation.header().damaged != 0) {
    log_.emplace_back(
        LogLevel::kError,
        concat("the spool ", queue_.path(), " had a damaged file, which is kept there ",
               "as damaged-*; all that could be read of it is stored. Check the disk"));
  }
  queue_.remove(generation);
  return Shipped::kAll;
}

// A process that is stopped keeps its lock, and may go on at any time. So its generation is shipped
// but stays in place: were its name to be used again, that process would remove the wrong file.
Shipped Shipper::ship_past_lock(Turn& turn, Generation generation) {
  const std::string name = generation.name();
  if (!borrowed_.contains(name)) {
    if (!generation.borrow(lease_)) return Shipped::kBusy;
    borrowed_.emplace(name, std::move(generation));
  }
  return ship_records(turn, borrowed_.at(name));
}

Shipped Shipper::ship_records(Turn& turn, Generation& generation) {
  for (std::vector<Record> batch; !(batch = next_batch(generation)).empty();) {
    if (!turn.has_time()) return Shipped::kSome;
    ship_batch(turn, generation, batch);
    if (turn.outlet.is_paused()) return Shipped::kPaused;
  }
  return generation.begin_next_pass() ? Shipped::kAllButHeld : Shipped::kAll;
}

void Shipper::ship_batch(Turn& turn, Generation& generation, std::span<Record> batch) {
  const Time start = steady_time();
  Outlet::Step step = turn.outlet.take(generation, batch);
  if (step.done > 0) last_wait = steady_time() - start;
  turn.report.drained += step.delivered;
  if (step.done == batch_size_) batch_size_ = std::min(2 * batch_size_, kLargestBatch);
  if (step.done < batch.size() / 2) batch_size_ = batch.size() / 2;
  if (step.cause) give_up(turn, generation, batch[step.done++], step);
  if (step.done > 0) generation.note_shipped(batch[step.done - 1].end);
  turn.progressed |= step.done > 0;
  if (step.outage) throw Error(*step.outage);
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

// The fact is set aside, or else stays for the next pass.
void Shipper::give_up(Turn& turn, Generation& generation, Record& record,
                      const Outlet::Step& step) {
  const Fact& fact = record.fact;
  const std::string what = concat(
      step.cause.value(), ". The ",
      fact.kind == Kind::kReturn ? concat("return of ", in_quotes(fact.key), " to") : "record of",
      " job ", in_quotes(fact.job));
  const auto hold = [&](std::string_view why) {
    generation.hold(record);
    if (generation.header().pass > 0) return;
    log_.emplace_back(LogLevel::kError,
                      concat(what, " stays in the spool, to be tried again", why));
  };
  if (!step.rejected && record.end - record.offset < kSuspectSize) return hold("");

  turn.outlet.do_without(record);
  try {
    generation.read_payload(record);
    rejected().put({&fact, 1});
  } catch (const std::exception& error) {
    return hold(concat(", for it cannot be set aside: ", error.what()));
  }
  ++turn.report.rejected;
  log_.emplace_back(LogLevel::kError, concat(what, " is set aside in ", rejected_path_));
}

}  // namespace jobcache
