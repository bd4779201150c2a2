// A Storage whose reads may keep the cause of an outage to themselves, since that names the store's
// address and user.
#pragma once

#include "storage/storage.hpp"

namespace jobcache {

class DiscreetStorage : public Storage {
 public:
  DiscreetStorage(const Options& options, bool tells_why)
      : Storage(options), tells_why_(tells_why) {}

  Facts read(const ReadQuery& query) override {
    return discreetly<Facts>([&] { return Storage::read(query); });
  }
  Page scan(const ScanQuery& query) override {
    return discreetly<Page>([&] { return Storage::scan(query); });
  }
  Facts history(const HistoryQuery& query) override {
    return discreetly<Facts>([&] { return Storage::history(query); });
  }
  FeedPage feed(std::string_view cursor, size_t limit = 10'000) override {
    return discreetly<FeedPage>([&] { return Storage::feed(cursor, limit); });
  }

 private:
  template <class Answer>
  Answer discreetly(const std::function<Answer()>& ask) const {
    try {
      return ask();
    } catch (const Error& error) {
      if (tells_why_ || error.code() != Error::kUnavailable) throw;
      throw Error(Error::kUnavailable, "the store is unreachable; try again later");
    }
  }

  bool tells_why_;
};

}  // namespace jobcache
