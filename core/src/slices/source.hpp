// Where digests are read and made from: the bare store, or the store and the spool as one.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "storage/job_walker.hpp"

namespace jobcache {

class SliceSource {
 public:
  enum View {
    kStore,   // Jobs and events in the store alone, even while it is too full to take writes.
    kReader,  // Jobs as a listing sees them.
  };

  SliceSource(Storage& storage, View view) : storage_(storage), view_(view) {}

  Storage& storage() { return storage_; }
  std::vector<Space> spaces() const;

  Facts read(const ReadQuery& query);  // Sorted, and in kStore with the damaged facts.
  Page scan(const ScanQuery& query);
  FeedPage feed(std::string_view cursor);
  std::vector<FactId> unshipped();
  JobWalker walker();

  // How many calls have met something that could not be read, or had only the spool to go by.
  int64_t gaps() const { return gaps_; }

 private:
  Storage& storage_;
  View view_;
  int64_t gaps_ = 0;
};

}  // namespace jobcache
