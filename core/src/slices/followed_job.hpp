// A job that is kept current by the feed, at the cost of what is new in it.
#pragma once

#include <optional>
#include <set>
#include <string>
#include <unordered_map>
#include <vector>

#include "core.hpp"

namespace jobcache {

// For one thread. What it gives depends only on the facts that the reader sees and on the time,
// never on what else the feed holds.
class FollowedJob {
 public:
  FollowedJob(Core& core, std::string jid) : core_(core), jid_(std::move(jid)) {}

  // Most news of a large job is of returns that were awaited. These come as a small job of their
  // own, sent to just those minions, which any code can judge as it would the whole. Other news
  // brings the whole.
  struct News {
    bool is_whole = false;
    std::vector<Fact> facts;  // Sorted, without payloads.
    JobRecord record;         // Fit for verdict_of().
  };
  std::optional<News> catch_up();

  // Its counts stand for its returns and its lists of minions, as in a listing.
  const JobRecord& outline() const { return outline_; }

  // Frees what it keeps of each minion. Any news then brings the whole.
  void forget_minions();
  size_t minions_kept() const { return prints_.size() + awaited_.size(); }
  void start_anew() { read_at_.reset(); }

 private:
  struct Changes {
    bool known = true;  // If not, any fact may have come or gone.
    std::vector<std::string> keys;
    Kinds wanted = kinds(Kind::kLoad, Kind::kConflict);  // A read finds conflicts in the spool.
  };

  Changes read_feed();
  News read_whole();
  bool take_in(Facts read, bool is_all, std::vector<Fact>& returns);
  bool adds_nobody(const Fact& roster) const;
  std::optional<News> add(std::vector<Fact> returns);

  Core& core_;
  std::string jid_;
  std::string cursor_;
  std::optional<Time> read_at_;  // On the steady clock: when it was last read whole.
  JobRecord outline_;
  std::optional<Fact> load_;  // Set if its returns are to be judged apart.
  std::set<std::string> awaited_;
  std::unordered_map<uint64_t, uint64_t> prints_;  // Hashes: of each fact, by that of its identity.
};

}  // namespace jobcache
