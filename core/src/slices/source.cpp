#include "slices/source.hpp"

#include <algorithm>

#include "facts/seal.hpp"
#include "store/losses.hpp"

namespace jobcache {

std::vector<Space> SliceSource::spaces() const {
  return view_ == kStore ? std::vector{Space::kJobs, Space::kEvents} : std::vector{Space::kJobs};
}

Facts SliceSource::read(const ReadQuery& query) {
  if (view_ == kReader) {
    Facts found = storage_.read(query);
    gaps_ += found.partial || !found.losses.empty();
    return found;
  }
  Facts found;
  storage_.with_store(
      [&](Store& store) { found.facts = read_noting_losses(store, query, found.losses); });
  const auto is_intact = [](const Fact& fact) { return intact(fact, false); };
  gaps_ += !found.losses.empty() || !std::ranges::all_of(found.facts, is_intact);
  std::ranges::sort(found.facts, by_identity);
  return found;
}

Page SliceSource::scan(const ScanQuery& query) {
  if (view_ == kReader) {
    Page page = storage_.scan(query);
    gaps_ += page.partial;
    return page;
  }
  Page page;
  storage_.with_store([&](Store& store) {
    store.take_losses();
    page.jobs = store.scan(query);
    gaps_ += !store.take_losses().empty();
  });
  return page;
}

FeedPage SliceSource::feed(std::string_view cursor) {
  if (view_ == kReader) return storage_.feed(cursor);
  FeedPage page;
  storage_.with_store([&](Store& store) { page = store.feed(cursor); });
  return page;
}

std::vector<FactId> SliceSource::unshipped() {
  return view_ == kReader ? storage_.unshipped(Space::kJobs) : std::vector<FactId>();
}

JobWalker SliceSource::walker() {
  return {[this](const ScanQuery& query) { return scan(query); },
          [this](const ReadQuery& query) { return read(query); }};
}

}  // namespace jobcache
