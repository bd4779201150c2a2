#include "spool/store_outlet.hpp"

#include <algorithm>
#include <iterator>

#include "facts/stand_in.hpp"
#include "spool/delivery.hpp"
#include "spool/order.hpp"

namespace jobcache {

// Of a batch that fails it takes nothing, and the shipper then offers half as much, until the fact
// that is to blame stands alone.
Outlet::Step StoreOutlet::take(Generation& generation, std::span<const Record> batch) {
  const Step step = attempt(generation, batch);
  if (!step.cause) return step;
  if (batch.size() > 1) return {};
  return step.rejected ? step : attempt(generation, batch);
}

Outlet::Step StoreOutlet::attempt(Generation& generation, std::span<const Record> batch) {
  try {
    std::vector<Fact> facts;
    for (const Record& record : batch) {
      if (auto fact = read_intact(generation, record)) facts.push_back(std::move(*fact));
    }
    return {batch.size(), deliver_batch(std::move(facts), batch[0].taken_over)};
  } catch (const std::bad_alloc&) {
    return {.cause = "there is not enough memory to send it"};
  } catch (const Error& error) {
    // If the store fails a trial write too, it is down, and these facts are not to blame.
    store_.close();  // A server may hold on to the memory of a request that it refused.
    try_a_write(store_);
    return {.cause = error.what(), .rejected = dynamic_cast<const Rejection*>(&error) != nullptr};
  }
}

// Gives the number of distinct facts.
int64_t StoreOutlet::deliver_batch(std::vector<Fact> facts, bool taken_over) {
  // Each repeat, such as a job's many end times, would cost a round trip.
  std::ranges::move(settle(facts), std::back_inserter(facts));
  // In one put a job's returns come before its nocache, and would be kept.
  std::vector<Fact> first;
  std::ranges::copy_if(facts, std::back_inserter(first),
                       [](const Fact& fact) { return fact.kind == Kind::kNocache; });
  store_.put(first);
  const std::vector<jobcache_receipt> receipts = deliver(store_, coded_, facts);
  if (receiver_ && !taken_over) receiver_(facts, receipts);
  return std::ssize(facts);
}

void StoreOutlet::do_without(const Record& record) {
  try {
    const auto outcome = stand_in_for(record.fact, "the store refused it");
    if (outcome) deliver_batch({*outcome}, record.taken_over);
  } catch (const Rejection&) {
    // Then its minion stays missing.
  }
}

}  // namespace jobcache
