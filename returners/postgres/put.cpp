#include "put.hpp"

#include <algorithm>
#include <optional>

namespace jobcache::postgres {
namespace {

using plugin::view;

// A transaction takes no further job once it has this many bytes.
constexpr size_t kEnoughBytes = size_t{16} << 20;
constexpr size_t kLargePayload = size_t{64} << 10;

struct Offer {
  const jobcache_fact* fact;
  jobcache_receipt* receipt;
  std::optional<int64_t> started;  // Set on the first offer of each job.
};

// The fields of the type jobcache.offer, in order.
void add_record(Array& array, const Offer& offer, bool with_payload) {
  const jobcache_fact& fact = *offer.fact;
  const jobcache_columns& columns = *fact.columns;
  const bool first = offer.started.has_value();
  array.begin_record();
  array.field<int16_t>(fact.space, first);
  array.field(view(fact.job), first);
  array.field(view(columns.job), first && view(columns.job) != view(fact.job));
  array.field(offer.started.value_or(0), first);
  array.field<int16_t>(fact.unless_kind);
  array.field(fact.time);
  array.field(fact.rank);
  array.field<int16_t>(fact.kind);
  array.field(view(fact.key));
  array.field(view(fact.master));
  array.field<std::string_view>(big_endian(fact.digest));  // A bigint would order as signed.
  array.field(view(fact.summary));
  array.field(view(fact.payload), with_payload);
  array.field(view(columns.minion), view(columns.minion) != view(fact.key));
  array.field(view(columns.master), view(columns.master) != view(fact.master));
  for (const jobcache_bytes text :
       {columns.function, columns.target, columns.target_type, columns.user, columns.origin}) {
    array.field(view(text), text.size != 0);
  }
  for (const int64_t number : {columns.succeeded, columns.retcode, columns.states_ok,
                               columns.states_changed, columns.states_failed, columns.size}) {
    array.field(number, number != 0);
  }
  array.end_record();
}

void send(Database& database, plugin::Call& call, const std::vector<Offer>& offers) {
  std::optional<Array> array;
  const auto statement = [&](Oid offer_type) {
    array.emplace(offer_type, offers.size());
    std::string_view large;
    for (const Offer& offer : offers) {
      const bool apart = large.empty() && offer.fact->payload.size >= kLargePayload;
      if (apart) large = view(offer.fact->payload);
      add_record(*array, offer, !apart);
      *offer.receipt = {JOBCACHE_ADDED};
    }
    return Statement{plugin::concat("SELECT * FROM jobcache.put(", Database::format(), ", ",
                                    database.power_safe() ? "true" : "false", ", $1, $2)"),
                     {array->bytes(), large}};
  };
  database.offer(call, statement, [&](const Row& row) {
    *offers.at(row.integer(0)).receipt = {static_cast<int32_t>(row.integer(1)), row.integer(2),
                                          static_cast<uint64_t>(row.integer(3))};
  });
}

// Adds the offers for one job's facts, and returns their size.
size_t add_job(std::vector<Offer>& offers, std::span<const jobcache_fact> facts,
               std::span<jobcache_receipt> receipts) {
  std::optional<int64_t> started = INT64_MAX;
  uint32_t held_kinds = 0;  // The server goes in order, and might meet these too late.
  for (const jobcache_fact& fact : facts) {
    started = std::min(*started, fact.started);
    if (fact.key.size == 0 && fact.unless_kind == 0) held_kinds |= JOBCACHE_KIND_BIT(fact.kind);
  }
  size_t bytes = 0;
  for (size_t i = 0; i < facts.size(); ++i) {
    if (plugin::has_kind(held_kinds, facts[i].unless_kind)) {
      receipts[i] = {JOBCACHE_DROPPED};
      continue;
    }
    offers.push_back({&facts[i], &receipts[i], started});
    started.reset();
    bytes += facts[i].summary.size + facts[i].payload.size;
  }
  return bytes;
}

}  // namespace

void put(Database& database, plugin::Call& call, std::span<const jobcache_fact> facts,
         std::span<jobcache_receipt> receipts) {
  while (!facts.empty()) {
    std::vector<Offer> offers;
    for (size_t jobs = 0, bytes = 0;
         !facts.empty() && jobs < kMostJobsAtOnce && bytes < kEnoughBytes; ++jobs) {
      const auto other_job = std::find_if(facts.begin(), facts.end(), [&](const auto& fact) {
        return fact.space != facts[0].space || view(fact.job) != view(facts[0].job);
      });
      const auto count = static_cast<size_t>(other_job - facts.begin());
      bytes += add_job(offers, facts.first(count), receipts.first(count));
      facts = facts.subspan(count);
      receipts = receipts.subspan(count);
    }
    send(database, call, offers);
  }
}

}  // namespace jobcache::postgres
