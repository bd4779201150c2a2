// Cuts what a Storage reads down to a grant. Every question reads through it, so none needs to know
// of grants. A kind of fact that has no rule here is dropped.
//
// A store starts a job no later than its first fact, which may be an outsider's. Here it starts no
// later than the first that the reader may see, so a few jobs move, and scans are put in that
// order.
#pragma once

#include <functional>
#include <jobcache/grant.hpp>
#include <map>
#include <mutex>
#include <set>

#include "storage/discreet_storage.hpp"

namespace jobcache {

// How a higher layer lets its kind of note through:  const Registered<NoteRule> kRule({...});
struct NoteRule {
  Kind kind;
  // What `grant` may see of it, if anything.
  std::optional<Fact> (*as_seen)(Fact note, const Grant& grant);
};

bool shows(const Grant& grant, std::string_view minion);
bool shows_results(const Grant& grant, std::string_view minion);

std::unique_ptr<Storage> open_storage(const Options& options);  // As Options::grant asks.

class GrantedStorage : public Storage {
 public:
  explicit GrantedStorage(const Options& options);  // Which has a grant, and must outlive it.

  Facts read(const ReadQuery& query) override;
  Page scan(const ScanQuery& query) override;
  Facts history(const HistoryQuery& query) override;
  std::vector<int64_t> count_returns(std::span<const std::string> jobs) override;
  FeedPage feed(std::string_view cursor, size_t limit) override;
  std::vector<FactId> unshipped(Space space) override;

  // For the store's figures, which need a grant of all minions.
  std::vector<Backlog> backlogs() override { return for_figures().backlogs(); }
  void with_store(const std::function<void(Store&)>& use) override {
    for_figures().with_store(use);
  }

 private:
  struct JobView;
  struct CutRoster;
  using JobViews = std::map<std::string, JobView>;

  std::shared_ptr<const CutRoster> cut(const Fact& roster) const;
  JobView view_from(std::span<const Fact> heads) const;
  JobViews views_of(std::span<const std::string> jobs, bool& partial);
  void look_past_load(JobView& view, std::span<const Fact> heads);
  void note_moved(std::vector<std::string> jobs);
  void find_moved();
  std::vector<Position> moved_after(const ScanQuery& query);
  bool shows_return(const Fact& answer) const;
  bool shows_id(Space space, Kind kind, std::string_view key) const;
  std::optional<Fact> as_seen(Fact fact, const JobView& job) const;
  void filter(Facts& read, const JobViews& jobs) const;
  Storage& for_figures() { return grant_.has_all_minions() ? whole_ : throw beyond_grant(); }

  const Grant& grant_;
  Options unlimited_;
  DiscreetStorage whole_;

  mutable std::mutex cut_mutex_;
  mutable std::map<uint64_t, std::shared_ptr<const CutRoster>> cut_;  // By a hash of the summary.

  std::mutex moved_mutex_;
  std::map<std::string, std::set<Time>> moved_;  // By jid: each start that it has had here.
  std::string cursor_;                           // Of the feed: `moved_` is whole up to it,
  std::optional<Position> searched_to_;          // once this search of the store has ended.
};

}  // namespace jobcache
