// Where facts wait on local disk for one store or sink: numbered generations, of which writers
// append to the newest and the shipper empties the oldest.
#pragma once

#include <forward_list>
#include <map>
#include <set>
#include <vector>

#include "spool/generation.hpp"
#include "store/store.hpp"

namespace jobcache {

// As Store: one thread at a time, and closed before a fork. Creates nothing until a fact is added.
// Throws plugin::Failure.
class Queue {
 public:
  // In the folder `spool`/queue. The options and the log must outlive it.
  Queue(const std::string& spool, bool for_mirror, const Options& options, LogLines& log);

  const std::string& path() const { return path_; }
  void close();

  // Keeps all of the facts or none, at a cost that does not grow with what waits. A claim is KEPT
  // if its jid may be taken here; any other fact counts as ADDED. Near the cap, a return gives
  // way to its outcome. What is `taken_over` from a side store knows no cap.
  std::vector<jobcache_receipt> add(std::span<const Fact> facts, bool taken_over = false);

  // As a Store's, but a fact may come twice. Read these before the store: a fact that is being
  // shipped is then in one answer or the other.
  std::vector<Fact> read(const ReadQuery& query);
  std::vector<Position> scan(const ScanQuery& query);
  std::vector<Fact> history(const HistoryQuery& query);
  void for_each_record(const std::function<void(const Record&)>& each);  // Without payloads.

  // Overwrites the facts that `concerns` picks, and counts them. It names in `unreached` the files
  // that it could not clear.
  int64_t erase(const std::function<bool(const Fact&)>& concerns, bool dry_run,
                std::vector<std::string>& unreached);

  int64_t cap() const;  // In bytes. Unless it is set, it follows the free room on the disk.
  bool is_empty() const { return generations().empty(); }
  // No fact waits that came before this time. It is 0 if a wrong clock has dated some.
  Time shipped_until(Time now);

  // For the shipper.
  std::vector<std::string> generations() const;  // Oldest first.
  std::optional<Generation> open(const std::string& name, int flags) const;
  void remove(const Generation& generation) const;

 private:
  // The jobs that wait, so that paging through them reads each record once.
  struct Listing {
    std::map<std::pair<std::string, Time>, int64_t> read_up_to;  // By name and creation.
    std::map<std::pair<Space, std::string>, Time> starts;
    std::map<Space, std::set<Position>> positions;

    void add(const Fact& fact);
  };

  void make_room(std::vector<Generation::Entry>& entries, std::forward_list<Fact>& outcomes);
  void open_newest(const std::string& after);
  int64_t bytes_before(const std::string& name) const;
  bool is_taken(const std::string& jid) const;
  void for_each_generation(const std::function<void(Generation&)>& each) const;
  void update_listing();

  std::string path_;
  bool for_mirror_;
  const Options& options_;
  LogLines& log_;
  std::optional<Generation> newest_;
  std::string previous_;     // The generation before it.
  int64_t older_bytes_ = 0;  // In all before it, when last counted.
  int64_t cap_ = 0;          // Likewise.
  Time next_count_ = 0;
  bool near_cap_ = false;  // As this process has last logged.
  bool must_sync_ = false;
  std::string job_with_load_;  // This process has put its derived load into the newest.
  Listing listing_;
};

}  // namespace jobcache
