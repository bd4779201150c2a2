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
  // What the later views add goes where a fact's kind leaves room; see 002-bases.sql.
  std::string_view minion = view(columns.minion);
  std::string_view target = view(columns.target);
  std::string target_type(view(columns.target_type));
  std::string_view origin = view(columns.origin);
  if (JOBCACHE_HAS(&columns, list)) {
    (fact.kind == JOBCACHE_KIND_LOAD ? minion : origin) = view(columns.run_kind);
    if (columns.list.size > 0) target = view(columns.list);
    if (columns.states_pending > 0) target_type = std::to_string(columns.states_pending);
  }
  array.field(minion, minion != view(fact.key));
  array.field(view(columns.master), view(columns.master) != view(fact.master));
  for (const std::string_view text : {view(columns.function), target, std::string_view(target_type),
                                      view(columns.user), origin}) {
    array.field(text, !text.empty());
  }
  for (const int64_t number : {columns.succeeded, columns.retcode, columns.states_ok,
                               columns.states_changed, columns.states_failed, columns.size}) {
    array.field(number, number != 0);
  }
  array.end_record();
}

using Transaction = std::vector<Offer>;

void send(Database& database, plugin::Call& call, Pipeline& pipeline, const Transaction& offers) {
  const Offer& largest =
      *std::ranges::max_element(offers, {}, [](const Offer& o) { return o.fact->payload.size; });
  const bool apart = largest.fact->payload.size >= kLargePayload;
  Array array(database.offer_type(), offers.size());
  for (const Offer& offer : offers) add_record(array, offer, !apart || &offer != &largest);
  const std::string guarded = big_endian<int64_t>(call.guarded_kinds());
  pipeline.send(database.put_request(
      call, {plugin::concat("SELECT * FROM jobcache.put(", database.format(), ", ",
                            database.power_safe() ? "true" : "false", ", $1, $2, $3)"),
             {array.bytes(), apart ? view(largest.fact->payload) : "", guarded}}));
}

void receive(Pipeline& pipeline, const Transaction& offers) {
  for (const Offer& offer : offers) *offer.receipt = {JOBCACHE_ADDED};
  pipeline.receive([&](const Row& row) {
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
  std::vector<Transaction> open;
  while (!facts.empty()) {
    Transaction& offers = open.emplace_back();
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
  }
  // Each transaction is emptied once it has committed, so that a second try sends only the rest.
  database.write(call, [&](Pipeline& pipeline) {
    std::erase_if(open, [](const Transaction& offers) { return offers.empty(); });
    for (const Transaction& offers : open) send(database, call, pipeline, offers);
    for (Transaction& offers : open) {
      receive(pipeline, offers);
      offers.clear();
    }
  });
}

}  // namespace jobcache::postgres
