// A file store under TMPDIR that only this user can enter, and that goes with this object.
#pragma once

#include <jobcache/cache.hpp>
#include <map>
#include <optional>
#include <string>

namespace jobcache::bench {

class TemporaryStore {
 public:
  // It keeps and redacts as `master` does, and logs nothing.
  explicit TemporaryStore(const Options& master);
  TemporaryStore(const TemporaryStore&) = delete;
  TemporaryStore& operator=(const TemporaryStore&) = delete;
  ~TemporaryStore();

  const std::string& folder() const { return folder_; }
  Cache& cache();

  // How long the master would keep each job, by jid. Those that it keeps for ever are left out.
  std::map<std::string, Duration> retentions() const;

 private:
  std::string folder_;
  Options options_;
  std::optional<Cache> cache_;
};

}  // namespace jobcache::bench
