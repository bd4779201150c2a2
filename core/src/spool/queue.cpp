#include "spool/queue.hpp"

#include <algorithm>
#include <bit>
#include <filesystem>
#include <map>

#include "base/text.hpp"
#include "base/units.hpp"
#include "facts/kinds.hpp"
#include "facts/seal.hpp"
#include "facts/stand_in.hpp"
#include "spool/store_health.hpp"

namespace jobcache {
namespace {

constexpr int64_t kGenerationSize = 4 << 20;

bool is_generation_name(std::string_view name) {
  return name.size() == hex(0).size() && name.find_first_not_of("0123456789abcdef") == name.npos;
}

std::string name_after(const std::string& name) {
  return hex(name.empty() ? 1 : std::stoull(name, nullptr, 16) + 1);
}

bool is_among(const std::set<std::string_view>& names, std::string_view name) {
  return names.empty() || names.contains(name);
}

}  // namespace

Queue::Queue(const std::string& spool, bool for_mirror, const Options& options, LogLines& log)
    : path_(spool + "/queue"), for_mirror_(for_mirror), options_(options), log_(log) {}

void Queue::close() { newest_.reset(); }

std::vector<std::string> Queue::generations() const {
  std::vector<std::string> names;
  std::error_code error;
  for (const auto& entry : std::filesystem::directory_iterator(path_, error)) {
    if (std::string name = entry.path().filename(); is_generation_name(name)) names.push_back(name);
  }
  // A reader who may not list the spool gets its answers from the store alone.
  if (error && error.value() != ENOENT && error.value() != ENOTDIR && error.value() != EACCES) {
    throw plugin::system_failure("read", path_, error.value());
  }
  std::ranges::sort(names);
  return names;
}

std::optional<Generation> Queue::open(const std::string& name, int flags) const {
  return Generation::open(plugin::Folder(path_, options_.group, (flags & O_CREAT) != 0), name,
                          flags);
}

void Queue::remove(const Generation& generation) const {
  const std::string file = concat(path_, "/", generation.name());
  const std::string kept = concat(path_, "/damaged-", system_time());
  if ((generation.header().damaged != 0 ? rename(file.c_str(), kept.c_str())
                                        : unlink(file.c_str())) != 0) {
    throw plugin::system_failure("remove", file);
  }
}

int64_t Queue::bytes_before(const std::string& name) const {
  int64_t bytes = 0;
  for (const std::string& older : generations()) {
    struct stat about {};
    if (older >= name || stat(concat(path_, "/", older).c_str(), &about) != 0) continue;
    bytes += Generation::bytes_in_file(about.st_size);
  }
  return bytes;
}

// The default is a share of the free room, counting what this queue has taken of it. So several
// queues leave room for each other and for the master.
int64_t Queue::cap() const {
  if (options_.spool_max_size > 0) return options_.spool_max_size;
  std::filesystem::path place = path_;
  std::error_code error;
  auto disk = std::filesystem::space(place, error);
  while (error && place.has_relative_path()) {
    disk = std::filesystem::space(place = place.parent_path(), error);
  }
  if (error || disk.capacity == 0) return INT64_MAX;
  const uint64_t share = (disk.available + bytes_before("~")) / (for_mirror_ ? 4 : 2);
  // Rounded down, so that it does not change with every write to the disk.
  return static_cast<int64_t>(share - share % (std::bit_floor(share) / 16 + 1));
}

// The last fifth of the room is kept for outcomes, which take far less of it than whole returns.
void Queue::make_room(std::vector<Generation::Entry>& entries, std::forward_list<Fact>& outcomes) {
  const auto total = [&] {
    int64_t bytes = older_bytes_ + newest_->bytes();
    for (const auto& entry : entries) bytes += Generation::bytes_of(*entry.fact);
    return bytes;
  };
  const auto is_near = [&] { return total() > cap_ - cap_ / 5; };
  if (total() < cap_ / 2) near_cap_ = false;
  if (!is_near()) return;
  // Counting gets a tenth of the time at most, since it takes longer the more waits.
  if (const Time start = steady_time(); start >= next_count_) {
    older_bytes_ = bytes_before(newest_->name());
    cap_ = cap();
    next_count_ = steady_time() + 9 * (steady_time() - start);
  }
  if (!is_near()) return;

  const std::string cure = concat(
      " its cap of ", size_text(cap_), "; bring the ", for_mirror_ ? "mirror" : "store",
      " back, or ", options_.spool_max_size > 0 ? "raise" : "free some room on its disk, or set",
      " jobcache.spool_max_size");
  for (auto& entry : entries) {
    if (entry.fact->kind != Kind::kReturn) continue;
    auto outcome = stand_in_for(*entry.fact, "the spool was nearly full");
    if (!outcome || Generation::bytes_of(*outcome) >= Generation::bytes_of(*entry.fact)) continue;
    entry = {&outcomes.emplace_front(std::move(*outcome)), true};
  }
  if (total() > cap_) {
    throw plugin::Failure(JOBCACHE_PLUGIN_FAILED,
                          concat("the spool ", path_, " has reached", cure));
  }
  if (outcomes.empty() || std::exchange(near_cap_, true)) return;
  log_.emplace_back(
      LogLevel::kError,
      concat("only the outcomes of returns are kept, for the spool ", path_, " is near", cure));
}

// Opens the newest generation, or begins one if that is not past `after`.
void Queue::open_newest(const std::string& after) {
  std::vector<std::string> names = generations();
  if (names.empty() || names.back() <= after) names.push_back(name_after(after));
  const plugin::Folder folder(path_, options_.group, true);
  newest_ = Generation::open(folder, names.back(), O_RDWR | O_CREAT);
  previous_ = names.size() > 1 ? names.end()[-2] : "";
  older_bytes_ = bytes_before(names.back());
  cap_ = cap();
  job_with_load_.clear();
  must_sync_ = options_.power_safe || plugin::on_network_filesystem(folder.fd());
  if (must_sync_) fsync(folder.fd());
}

// Jids follow the clock, so only the last two generations can hold one that was just drawn.
bool Queue::is_taken(const std::string& jid) const {
  if (newest_->may_hold({&jid, 1})) return true;
  const auto previous = previous_.empty() ? std::nullopt : open(previous_, O_RDONLY);
  return previous && previous->may_hold({&jid, 1});
}

std::vector<jobcache_receipt> Queue::add(std::span<const Fact> facts, bool taken_over) {
  std::vector<jobcache_receipt> receipts(facts.size());
  std::map<size_t, Fact> packed;
  for (size_t i = 0; i < facts.size(); ++i) {
    if (auto run = self_contained(facts[i])) packed[i] = std::move(*run);
  }
  for (std::string unusable;; unusable = newest_ ? newest_->name() : "") {
    // Begin after the generation that would not do, unless it is gone: numbers then start again.
    if (!newest_ || !unusable.empty())
      open_newest(newest_ && newest_->is_in_place() ? unusable : "");
    const auto lock = newest_ ? newest_->lock_for_writing() : std::nullopt;
    if (!lock || newest_->header().sealed != 0 || !newest_->is_in_place()) continue;
    if (newest_->bytes() >= kGenerationSize) {
      newest_->seal();
      continue;
    }

    std::vector<Generation::Entry> wanted;
    std::string_view job_with_load = job_with_load_;
    for (size_t i = 0; i < facts.size(); ++i) {
      const Fact& fact = packed.contains(i) ? packed[i] : facts[i];
      if (is_reservation(fact) && is_taken(fact.job)) {
        receipts[i].verdict = JOBCACHE_KEPT;
        continue;
      }
      // Every return comes with a derived load, but a generation needs only the job's first.
      if (is_derived_load(fact) && std::exchange(job_with_load, fact.job) == fact.job) continue;
      wanted.push_back({&fact});
    }
    std::forward_list<Fact> outcomes;
    if (!taken_over) make_room(wanted, outcomes);
    newest_->append(wanted, taken_over);
    job_with_load_ = std::string(job_with_load);
    break;
  }
  if (must_sync_) newest_->sync();
  return receipts;
}

void Queue::for_each_generation(const std::function<void(Generation&)>& each) const {
  for (const std::string& name : generations()) {
    if (auto generation = open(name, O_RDONLY)) each(*generation);
  }
}

std::vector<Fact> Queue::read(const ReadQuery& query) {
  std::vector<Fact> facts;
  std::set<std::string_view> jobs;
  const std::set<std::string_view> keys(query.keys.begin(), query.keys.end());
  for_each_generation([&](Generation& generation) {
    if (!generation.may_hold(query.jobs)) return;
    if (jobs.empty()) jobs.insert(query.jobs.begin(), query.jobs.end());
    generation.for_each(0, [&](Record& record) {
      const Fact& fact = record.fact;
      if (fact.space == query.space && (query.kinds & kinds(fact.kind)) != 0 &&
          jobs.contains(fact.job) && is_among(keys, fact.key)) {
        if ((query.payloads & kinds(fact.kind)) != 0) generation.read_payload(record);
        facts.push_back(std::move(record.fact));
      }
      return true;
    });
  });
  return facts;
}

void Queue::for_each_record(const std::function<void(const Record&)>& each) {
  for_each_generation([&](Generation& generation) {
    generation.for_each(0, [&](const Record& record) {
      each(record);
      return true;
    });
  });
}

std::vector<Fact> Queue::history(const HistoryQuery& query) {
  const std::set<std::string_view> keys(query.keys.begin(), query.keys.end());
  std::vector<Fact> facts;
  for_each_record([&](const Record& record) {
    const Fact& fact = record.fact;
    if (fact.space == Space::kJobs && fact.kind == query.kind && is_among(keys, fact.key)) {
      facts.push_back(fact);
    }
  });
  return facts;
}

void Queue::Listing::add(const Fact& fact) {
  Time& started = starts.try_emplace({fact.space, fact.job}, INT64_MAX).first->second;
  if (fact.started >= started) return;
  positions[fact.space].erase({started, fact.job});
  positions[fact.space].insert({started = fact.started, fact.job});
}

void Queue::update_listing() {
  Listing old = std::exchange(listing_, {});
  size_t still_there = 0;
  for_each_generation([&](const Generation& generation) {
    still_there += old.read_up_to.count({generation.name(), generation.header().created});
  });
  if (still_there == old.read_up_to.size()) listing_ = std::move(old);
  for_each_generation([this](Generation& generation) {
    int64_t& offset = listing_.read_up_to[{generation.name(), generation.header().created}];
    generation.for_each(offset, [&](const Record& record) {
      listing_.add(record.fact);
      offset = record.end;
      return true;
    });
  });
}

std::vector<Position> Queue::scan(const ScanQuery& query) {
  update_listing();
  const std::set<Position>& all = listing_.positions[query.space];
  std::vector<Position> page;
  const auto take = [&](auto next, auto end) {
    while (next != end && page.size() < query.limit) page.push_back(*next++);
  };
  if (query.newest_first) {
    take(std::reverse_iterator(all.lower_bound(query.after)), all.rend());
  } else {
    take(all.upper_bound(query.after), all.end());
  }
  return page;
}

Time Queue::shipped_until(Time now) {
  Time until = now;
  for_each_generation([&](const Generation& generation) {
    const Generation::Header& header = generation.header();
    if (header.shipped >= header.end && header.holds == 0) return;
    until = std::min(until, header.newest > now + kMinute ? 0 : header.oldest);
  });
  return until;
}

int64_t Queue::erase(const std::function<bool(const Fact&)>& concerns, bool dry_run,
                     std::vector<std::string>& unreached) {
  int64_t count = 0;
  for (const std::string& name : generations()) {
    auto generation = open(name, dry_run ? O_RDONLY : O_RDWR);
    if (!generation) continue;
    const auto lock =
        dry_run ? std::nullopt : generation->lock_for_shipping(kShipperPatience * options_.timeout);
    if (!dry_run && !lock) {
      if (!generation->is_in_place()) continue;
      unreached.push_back(concat(path_, "/", name, ": another process holds it; try again"));
      continue;
    }
    generation->for_each_even_shipped([&](Record& record) {
      generation->read_payload(record);
      if (!concerns(record.fact)) return true;
      ++count;
      if (!dry_run) generation->erase(record);
      return true;
    });
    if (!dry_run) generation->sync();
  }
  std::error_code absent;
  for (const auto& entry : std::filesystem::directory_iterator(path_, absent)) {
    if (is_generation_name(entry.path().filename().string())) continue;
    unreached.push_back(concat(entry.path().string(), ": it is damaged; delete it"));
  }
  listing_ = {};
  return count;
}

}  // namespace jobcache
