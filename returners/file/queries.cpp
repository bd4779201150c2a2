// Reading. A query may have to begin again with a new view, so each keeps its progress outside the
// attempt, and yields nothing of a job or a key before it has all that it needs.

#include <bit>
#include <memory_resource>

#include "store.hpp"

namespace jobcache::file {
namespace {

using plugin::view;
using Found = std::vector<std::pair<uint8_t, Entry>>;

// Records this close together are fetched by one read, of at most that size.
constexpr uint64_t kNearby = 2 << 10;
constexpr uint64_t kLongestRead = 256 << 10;
constexpr uint64_t kFetchAhead = 16 << 10;
constexpr size_t kFactsAtOnce = 50'000;

// Fetches records by their entries, and reports those that are damaged.
class Fetcher {
 public:
  Fetcher(Call& call, Log& log) : call_(call), log_(log) {}

  // Lasts until the next call. Reads on up to `ahead`, for the sake of later calls.
  const Record* fetch(const Entry& entry, bool with_payload, Position ahead = 0) {
    const Segment& segment = log_.segment_at(entry.at);
    if (!window_ || &window_->segment() != &segment) window_.emplace(segment);
    // Small jobs that are listed in order lie in order.
    if (entry.at >= last_end_ && entry.at < last_end_ + kNearby) {
      ahead = std::max(ahead, entry.at + kFetchAhead);
    }
    last_end_ = entry.extent < kNearby ? entry.at + entry.extent : 0;
    frame_ = with_payload ? window_->whole(entry.at, entry.extent, ahead)
                          : window_->head(entry.at, entry.at + entry.extent, ahead);
    if (frame_.state == Frame::kSound) return &frame_.record;
    call_.warn(segment.damage_report(entry.at, entry.extent));
    return nullptr;
  }

 private:
  Call& call_;
  Log& log_;
  std::optional<Window> window_;
  Frame frame_;
  Position last_end_ = 0;
};

void find_by_keys(Index& index, const Job& job, const jobcache_read_query& query, Found& found) {
  for (uint32_t kinds = query.kinds; kinds != 0; kinds &= kinds - 1) {
    const auto kind = static_cast<uint8_t>(std::countr_zero(kinds));
    for (const jobcache_bytes key : std::span(query.keys, query.key_count)) {
      if (const auto entry = index.fact(job, kind, view(key))) found.emplace_back(kind, *entry);
    }
  }
}

// Where a read that starts with the first of `facts` had best end.
template <class Label>
Position end_of_cluster(std::span<const std::pair<Label, Entry>> facts) {
  const Position start = facts.front().second.at;
  Position end = start;
  for (const auto& [label, entry] : facts) {
    if (entry.at > end + kNearby || entry.extent > kNearby || end > start + kLongestRead) break;
    end = entry.at + entry.extent;
  }
  return end;
}

void yield_facts(Call& call, Index& index, Fetcher& fetcher, const Job& job,
                 std::span<const Found::value_type> facts, uint32_t payload_kinds) {
  Position ahead = 0;
  try {
    for (; !facts.empty(); facts = facts.subspan(1)) {
      const auto& [kind, entry] = facts.front();
      if (entry.at >= ahead) ahead = end_of_cluster(facts);
      if (const Record* record =
              fetcher.fetch(entry, plugin::has_kind(payload_kinds, kind), ahead)) {
        call.yield(fact_of(*record, job.started));
      } else {
        report_losses(call, index, Keys().fact(job.space, job.name, kind, {}), entry.at,
                      entry.at + 1);
      }
    }
  } catch (const DamagedRun&) {
    call.lost({.known = JOBCACHE_KNOWN_JOB, .space = job.space, .job = plugin::bytes(job.name)});
  } catch (const Vanished& vanished) {
    // Only NFS takes an open file away. Beginning again would yield some facts twice.
    throw Failure(vanished);
  }
}

// The latest facts of many keys. They are fetched and checked in the order of the log, where the
// returns of one job lie together, as they do in the index.
class LatestFacts {
 public:
  LatestFacts(Call& call, Ledger& ledger, size_t limit)
      : call_(call), ledger_(ledger), limit_(limit == 0 ? SIZE_MAX : limit) {}

  // Takes the key whose history entries begin with `prefix`.
  void add(Merged& entries, std::string_view prefix) {
    trails_.push_back({std::string(prefix), std::string(prefix), limit_});
    take(entries, trails_.size() - 1);
  }
  bool is_full() const { return wanted_.size() >= kFactsAtOnce; }

  // An entry may outlive its fact, so a key that comes up short is followed further.
  void yield(Merged& entries) {
    while (!wanted_.empty()) {
      fetch();
      for (size_t i = 0; i < trails_.size(); ++i) take(entries, i);
    }
    for (const Record& record : found_) call_.yield(fact_of(record, record.started));
    trails_.clear();
    found_.clear();
    texts_.release();
  }

 private:
  struct Trail {
    std::string prefix;
    std::string unread;  // Where its entries go on; empty after the last.
    size_t lacking;
  };

  void take(Merged& entries, size_t number) {
    Trail& trail = trails_[number];
    if (trail.lacking == 0 || trail.unread.empty()) return;
    entries.seek(trail.unread);
    for (size_t left = trail.lacking; left > 0 && entries.within(trail.prefix); entries.next()) {
      if (entries.entry().at < ledger_.log().floor()) continue;
      wanted_.emplace_back(number, entries.entry());
      --left;
    }
    trail.unread = entries.within(trail.prefix) ? entries.key() : "";
  }

  void fetch() {
    std::ranges::sort(wanted_, {}, [](const auto& fact) { return fact.second.at; });
    Index& index = ledger_.index();
    Fetcher fetcher(call_, ledger_.log());
    std::string_view name;
    std::optional<Job> job;
    Position ahead = 0;
    for (std::span rest = std::as_const(wanted_); !rest.empty(); rest = rest.subspan(1)) {
      const auto& [number, entry] = rest.front();
      if (entry.at >= ahead) ahead = end_of_cluster(rest);
      const Record* fetched = fetcher.fetch(entry, false, ahead);
      if (fetched == nullptr) call_.lost({.known = JOBCACHE_KNOWN_SPACE});
      if (fetched == nullptr || fetched->type != Record::kFact) continue;
      Record record = *fetched;
      if (!job || name != record.job) job = index.job(record.space, name = kept(record.job));
      const std::optional<Entry> held =
          job ? index.fact(*job, record.kind, record.key) : std::nullopt;
      if (!held || held->at != entry.at) continue;
      record.job = name;
      for (auto* text : {&record.key, &record.master, &record.summary}) *text = kept(*text);
      record.payload = "";
      found_.push_back(record);
      --trails_[number].lacking;
    }
    wanted_.clear();
  }

  std::string_view kept(std::string_view text) {
    auto* copy = static_cast<char*>(texts_.allocate(text.size() + 1, 1));
    return {copy, text.copy(copy, text.size())};
  }

  Call& call_;
  Ledger& ledger_;
  size_t limit_;
  std::vector<Trail> trails_;
  std::vector<std::pair<size_t, Entry>> wanted_;  // Each with the number of its trail.
  std::vector<Record> found_;
  std::pmr::monotonic_buffer_resource texts_;
};

}  // namespace

void report_losses(Call& call, Index& index, std::string_view prefix, Position from, Position to) {
  const auto space = static_cast<uint8_t>(section_of(prefix) - kJobSections);
  Merged entries = index.entries(section_of(prefix));
  for (entries.seek(prefix); entries.within(prefix); entries.next()) {
    const Position at = entries.entry().at;
    if (at < from || at >= to || !Keys::is_fact(entries.key())) continue;
    const std::string key(entries.key().substr(1));
    Decoder in(key);
    const std::optional<Job> job = index.job(space, in.text());
    const uint8_t kind = in.byte();
    if (!job || at < job->born || kind == 0) continue;
    const size_t key_at = Keys().fact(space, job->name, kind, {}).size() - 1;
    call.lost({.known = JOBCACHE_KNOWN_FACT,
               .space = space,
               .kind = kind,
               .job = plugin::bytes(job->name),
               .key = plugin::bytes(std::string_view(key).substr(key_at))});
  }
}

void Store::read(Call& call, const jobcache_read_query& query) {
  size_t next = 0;
  ledger_.attempt(call, [&] {
    ledger_.catch_up(call);
    ledger_.report_gap(call);
    Index& index = ledger_.index();
    Fetcher fetcher(call, ledger_.log());
    for (Found found; next < query.job_count; ++next) {
      const std::optional<Job> job = index.job(query.space, view(query.jobs[next]));
      if (!job) continue;
      found.clear();
      if (query.key_count == 0) {
        index.facts(*job, query.kinds, found);
      } else {
        find_by_keys(index, *job, query, found);
      }
      std::ranges::sort(found, {}, [](const auto& fact) { return fact.second.at; });
      // Once open, a segment can be read even if it is removed.
      for (const auto& [kind, entry] : found) ledger_.log().segment_at(entry.at);
      yield_facts(call, index, fetcher, *job, found, query.payload_kinds);
    }
  });
}

void Store::count_returns(Call& call, std::span<const jobcache_bytes> jobs,
                          std::span<int64_t> returns) {
  ledger_.attempt(call, [&] {
    ledger_.catch_up(call);
    Found found;
    for (size_t i = 0; i < jobs.size(); ++i) {
      found.clear();
      if (const std::optional<Job> job = ledger_.index().job(JOBCACHE_SPACE_JOBS, view(jobs[i]))) {
        ledger_.index().facts(*job, JOBCACHE_KIND_BIT(JOBCACHE_KIND_RETURN), found);
      }
      returns[i] = std::ssize(found);
    }
  });
}

void Store::scan(Call& call, const jobcache_scan_query& query) {
  for (const auto& [started, job] : starts(call, query)) call.yield(job, started);
}

Store::Starts Store::starts(Call& call, const jobcache_scan_query& query) {
  const bool forward = query.newest_first == 0;
  if (query.after_started < 0 && !forward) return {};
  const std::string section(1, static_cast<char>(kStartSections + query.space));
  std::string last = section;
  if (query.after_started >= 0) {
    last = Keys().start(query.space, query.after_started, view(query.after_job));
  }
  Starts found;
  ledger_.attempt(call, [&] {
    ledger_.catch_up(call);
    Index& index = ledger_.index();
    Merged starts =
        index.entries(section_of(section), forward ? Cursor::kForward : Cursor::kBackward);
    for (starts.seek(forward ? last + '\0' : last);
         found.size() < query.limit && starts.within(section); starts.next()) {
      if (starts.entry().extent == 0 || starts.entry().at < ledger_.log().floor()) continue;
      // A job whose start has moved leaves its old entry behind.
      const std::optional<Job> job = index.job(query.space, Keys::job_in_start(starts.key()));
      if (!job || job->started != Keys::time_in_start(starts.key())) continue;
      found.emplace_back(job->started, job->name);
      last = starts.key();
    }
  });
  return found;
}

void Store::history(Call& call, const jobcache_history_query& query) {
  Keys keys;
  const std::string kind(keys.history(query.kind));
  std::string rest = kind;  // Where to go on, when going through every key.
  size_t next = 0;
  ledger_.attempt(call, [&] {
    ledger_.catch_up(call);
    ledger_.report_gap(call);
    Merged entries = ledger_.index().entries(kHistorySection);
    LatestFacts latest(call, ledger_, query.limit);
    for (size_t i = next; i < query.key_count;) {
      latest.add(entries, keys.history(query.kind, view(query.keys[i++])));
      if (i < query.key_count && !latest.is_full()) continue;
      latest.yield(entries);
      next = i;
    }
    if (query.key_count > 0) return;
    std::string from = rest;
    for (entries.seek(from); entries.within(kind); entries.seek(from)) {
      const std::string_view prefix = keys.history(query.kind, Keys::key_in_history(entries.key()));
      latest.add(entries, prefix);
      from = concat(prefix, "\xff");  // A time's first byte is less.
      if (!latest.is_full()) continue;
      latest.yield(entries);
      rest = from;
    }
    latest.yield(entries);
  });
}

}  // namespace jobcache::file
