// One round of expiry: its moment, its deadline, and the erasing that it does.
#pragma once

#include <jobcache/upkeep.hpp>
#include <vector>

#include "core.hpp"
#include "expiry/master_notes.hpp"
#include "expiry/retention.hpp"
#include "fleet/keeper.hpp"
#include "storage/stored_job.hpp"

namespace jobcache {

// Brings the digests up to date and gives room back: a step of each, and more until `deadline`, by
// steady_time(). True when all is done.
bool tidy_store(Core& core, Time deadline, bool has_erased);

class Round {
 public:
  // Both `core` and `order` must outlive it. Throws as Retention does.
  Round(Core& core, const ExpiryOrder& order, const std::vector<MasterNote>& notes,
        const ExpiryClock& clock);

  Core& core;
  const Retention retention;
  const Time now;
  JobWalker walker;

  bool is_dry() const { return order_.dry_run; }
  void allow(Duration budget) { deadline_ = later(steady_time(), budget); }
  Time deadline() const { return deadline_; }  // By steady_time().
  bool has_time() const { return steady_time() < deadline_; }

  // Each adds to a batch, which goes when it is full and at flush().
  void erase_expired(const StoredJob& stored, const Decision& decision);
  void erase_for_room(const StoredJob& stored);

  // From now on the job ages, although its date lies far ahead.
  void notice_future_date(const StoredJob& stored);

  // Returns what was spared since the last call, for a newer write, for facts in the spool or for
  // a mirror that has yet to be told.
  std::vector<Place> flush();

  bool tidy();  // See tidy_store().

  const ExpiryReport& report() const { return report_; }

 private:
  struct PendingErasure {
    Place place;
    Time newest = 0;
    std::optional<ExpiredJob> job;
    int64_t events = 0;
    int64_t size = 0;
    std::vector<NewsKeeper::Run> highstates;
  };

  void add(const StoredJob& stored, Time newest, std::string reason, Duration keep);
  void erase_batch();
  std::vector<bool> erase(Space space);

  const ExpiryOrder& order_;
  Time deadline_ = 0;
  std::vector<PendingErasure> batch_;
  int64_t batch_size_ = 0;
  std::vector<Place> spared_;
  NewsKeeper keeper_{core};
  ExpiryReport report_;
};

}  // namespace jobcache
