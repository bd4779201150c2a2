// What release 1 spooled: a file store, `waiting`, beside the queue. Its processes may still write
// there, as between an upgrade and the master's restart, so the folder is emptied but stays.
#pragma once

#include <functional>
#include <optional>

#include "store/store.hpp"

namespace jobcache {

// Gives every fact of a store, without its payload.
void for_each_fact_in(Store& store, const std::function<void(const Fact&)>& each);

// Gives some jobs' facts to `keep`, and then erases them. False if there were none.
bool move_some_jobs(Store& store, const std::function<void(std::span<const Fact>)>& keep);

// Options for the file stores in a spool, which take only these from a master's.
Options spool_store_options(const Options& options);

class OldSpool {
 public:
  OldSpool(std::string spool, const Options& options, LogLines& log)
      : spool_(std::move(spool)), options_(spool_store_options(options)), log_(log) {}

  void close() { store_.reset(); }
  Store* store();  // Null unless facts wait there.
  void for_each_fact(const std::function<void(const Fact&)>& each);

  // As move_some_jobs, while release 1's writers are kept out.
  bool hand_over(const std::function<void(std::span<const Fact>)>& keep);

 private:
  std::string spool_;
  Options options_;
  LogLines& log_;
  std::optional<Store> store_;
};

}  // namespace jobcache
