#include "storage/storage.hpp"

#include <algorithm>
#include <iterator>
#include <list>
#include <set>
#include <thread>

#include "base/text.hpp"
#include "base/units.hpp"
#include "facts/codec.hpp"
#include "facts/kinds.hpp"
#include "storage/channel.hpp"
#include "storage/damage.hpp"
#include "storage/fork_guard.hpp"
#include "storage/order.hpp"

namespace jobcache {
namespace {

// Other threads get their turn this often during a long drain.
constexpr Duration kDrainTurn = 50 * kMillisecond;

void append(std::vector<Fact>& all, std::vector<Fact> more) {
  if (all.empty()) return all.swap(more);
  std::move(more.begin(), more.end(), std::back_inserter(all));
}

// Whether a fact told the store something that it did not know. One that meets its own stamp is
// taken for news: the plugin retried after its reply was lost.
bool is_news(const Fact& offered, const jobcache_receipt& receipt) {
  if (receipt.verdict == JOBCACHE_REPLACED) {
    return offered.kind == Kind::kLoad && source_of(offered.rank) != source_of(receipt.rank);
  }
  return receipt.verdict == JOBCACHE_ADDED ||
         (receipt.verdict == JOBCACHE_KEPT && receipt.rank == offered.rank &&
          receipt.digest == offered.digest);
}

bool is_empty(Store& store, Space space) {
  return store.scan({.space = space, .limit = 1}).empty();
}

// A page of the spool's jobs, without those that the store lists already.
std::vector<Position> unlisted(Store& spool, Store& store, ScanQuery query) {
  std::vector<Position> found;
  while (found.size() < query.limit) {
    const std::vector<Position> page = spool.scan(query);
    std::set<std::string> listed;
    const Kinds sure_to_be_there = kinds(Kind::kLoad, Kind::kClaim, Kind::kRoster, Kind::kPulse);
    for (const Fact& fact : store.read({query.space, jobs_of(page), sure_to_be_there})) {
      listed.insert(fact.job);
    }
    std::ranges::copy_if(page, std::back_inserter(found),
                         [&](const Position& job) { return !listed.contains(job.job); });
    if (page.size() < query.limit) break;
    query.after = page.back();
  }
  return found;
}

}  // namespace

struct Storage::Parts {
  explicit Parts(const Options& given)
      : options(given), primary(given.url, Channel::Role::kPrimary, given, log) {
    for (const std::string& url : given.mirrors) {
      mirrors.emplace_back(url, Channel::Role::kMirror, given, log);
    }
    guard.emplace(mutex, [this] {
      primary.close();
      for (Channel& mirror : mirrors) mirror.close();
    });
  }

  // Runs `body` alone, and afterwards delivers what it logged.
  template <class Body>
  void in_turn(const Body& body) {
    std::exception_ptr failure;
    LogLines lines;
    {
      const std::lock_guard lock(mutex);
      try {
        body();
      } catch (const plugin::Failure& error) {  // From the spool's own files.
        failure = std::make_exception_ptr(Error(Error::kFailed, error.what()));
      } catch (...) {
        failure = std::current_exception();
      }
      lines.swap(log);
    }
    for (const auto& [level, line] : lines) jobcache::log(options, level, line);
    if (failure) std::rethrow_exception(failure);
  }

  // What `ask` gives of the spool and of the store, less the damaged facts.
  template <class Ask, class Knows>
  Facts gather(Kinds payloads, const Ask& ask, const Knows& spool_knows) {
    Facts out;
    in_turn([&] {
      Store* spool = primary.waiting();
      if (spool != nullptr) out.facts = ask(*spool);
      const auto cause = primary.ask([&](Store& store) { append(out.facts, ask(store)); });
      out.partial = cause.has_value();
      if (cause && out.facts.empty() && (spool == nullptr || !spool_knows(*spool))) {
        throw Error(Error::kUnavailable, *cause);
      }
      std::erase_if(out.facts, [&](const Fact& fact) {
        if (intact(fact, plugin::has_kind(payloads, static_cast<uint8_t>(fact.kind)))) return false;
        log.emplace_back(LogLevel::kWarning,
                         concat(primary.store().name(), ": skipped a damaged record of job ",
                                in_quotes(fact.job), "; run `jobcache verify`"));
        out.damaged.push_back(fact.job);
        return true;
      });
    });
    return out;
  }

  void copy_to_mirrors(std::span<const Fact> facts, std::span<const jobcache_receipt> receipts) {
    const Time deadline = steady_time() + options.timeout;
    for (Channel& mirror : mirrors) {
      std::vector<Fact> copies;
      for (size_t i = 0; i < facts.size(); ++i) {
        // A store merges repeats itself, and may have missed the first. A sink cannot.
        const bool wanted = mirror.is_sink() ? is_news(facts[i], receipts[i])
                                             : receipts[i].verdict != JOBCACHE_DROPPED;
        if (wanted) copies.push_back(facts[i]);
      }
      try {
        if (!copies.empty()) mirror.put(copies, deadline - steady_time());
        mirror.loses_writes = false;
      } catch (const std::exception& error) {
        if (std::exchange(mirror.loses_writes, true)) continue;
        log.emplace_back(LogLevel::kError, concat("a mirror is missing writes: ", error.what()));
      }
    }
  }

  const Options& options;
  std::mutex mutex;
  LogLines log;
  Channel primary;
  std::list<Channel> mirrors;
  std::optional<ForkGuard> guard;
};

Storage::Storage(const Options& options) : parts_(std::make_unique<Parts>(options)) {}
Storage::~Storage() = default;

std::vector<jobcache_receipt> Storage::put(std::span<const Fact> facts) {
  std::vector<jobcache_receipt> receipts;
  if (facts.empty()) return receipts;
  parts_->in_turn([&] {
    receipts = parts_->primary.put(facts, parts_->options.timeout);
    if (!parts_->mirrors.empty()) parts_->copy_to_mirrors(facts, receipts);
  });
  return receipts;
}

Facts Storage::read(const ReadQuery& query) {
  if (query.jobs.empty()) return {};
  std::vector<std::string> skipped;
  Facts out = parts_->gather(
      query.payloads,
      [&](Store& store) { return read_noting_damage(store, query, parts_->log, skipped); },
      [&](Store& spool) {
        return !spool.read({query.space, query.jobs}).empty();
      });
  out.damaged.insert(out.damaged.end(), skipped.begin(), skipped.end());
  std::vector<Fact> conflicts = settle(out.facts);
  if (!conflicts.empty() && (query.kinds & kinds(Kind::kConflict)) != 0) {
    append(out.facts, std::move(conflicts));
    settle(out.facts);
  }
  return out;
}

Facts Storage::history(const HistoryQuery& query) {
  Facts out = parts_->gather(
      0, [&](Store& store) { return store.history(query); },
      [&](Store& spool) { return !is_empty(spool, Space::kJobs); });
  settle(out.facts);
  sort_as_history(out.facts);
  if (query.limit == 0) return out;
  std::string key;
  size_t of_key = 0;
  std::erase_if(out.facts, [&](const Fact& fact) {
    if (fact.key != key) std::tie(key, of_key) = std::pair(fact.key, 0);
    return ++of_key > query.limit;
  });
  return out;
}

Page Storage::scan(const ScanQuery& query) {
  Page page;
  parts_->in_turn([&] {
    Store* spool = parts_->primary.waiting();
    const auto ask = [&](Store& store) {
      if (spool != nullptr) page.jobs = unlisted(*spool, store, query);
      std::ranges::move(store.scan(query), std::back_inserter(page.jobs));
    };
    const auto cause = parts_->primary.ask(ask);
    if (cause) {
      if (spool == nullptr || is_empty(*spool, query.space))
        throw Error(Error::kUnavailable, *cause);
      page = {spool->scan(query), true};
    } else if (spool != nullptr) {
      std::set<std::string> seen;
      std::erase_if(page.jobs, [&](const Position& job) { return !seen.insert(job.job).second; });
      std::sort(page.jobs.begin(), page.jobs.end());
      if (query.newest_first) std::reverse(page.jobs.begin(), page.jobs.end());
      page.jobs.resize(std::min(page.jobs.size(), query.limit));
    }
  });
  return page;
}

DrainReport Storage::drain(Duration budget) {
  const Time deadline = steady_time() + budget;
  DrainReport report;
  const auto drain_one = [&](Channel& channel) {
    const bool others_finished = report.finished;
    do {
      if (!report.finished) std::this_thread::sleep_for(std::chrono::milliseconds(1));
      report.finished = true;
      parts_->in_turn(
          [&] { channel.drain(std::min(deadline, steady_time() + kDrainTurn), report); });
    } while (!report.finished && steady_time() < deadline);
    report.finished = report.finished && others_finished;
  };
  std::exception_ptr store_down;
  try {
    drain_one(parts_->primary);
  } catch (const Error&) {
    store_down = std::current_exception();
  }
  for (Channel& mirror : parts_->mirrors) {
    try {
      drain_one(mirror);
    } catch (const Error&) {
      report.finished = false;  // The log has the cause already.
    }
  }
  if (store_down) std::rethrow_exception(store_down);
  return report;
}

std::vector<std::string> Storage::spooled(Space space, std::span<const std::string> jobs) {
  std::set<std::string> found;
  parts_->in_turn([&] {
    Store* spool = parts_->primary.waiting();
    if (spool == nullptr) return;
    for (const Fact& fact : spool->read({space, jobs})) found.insert(fact.job);
  });
  return {found.begin(), found.end()};
}

std::vector<Backlog> Storage::backlogs() {
  std::vector<Backlog> all;
  const auto add = [&all](Channel& channel) {
    if (auto backlog = channel.backlog()) all.push_back(std::move(*backlog));
  };
  parts_->in_turn([&] {
    add(parts_->primary);
    for (Channel& mirror : parts_->mirrors) add(mirror);
  });
  return all;
}

void Storage::with_store(const std::function<void(Store&)>& use) {
  parts_->in_turn([&] {
    Store& store = parts_->primary.store();
    store.set_timeout(parts_->options.timeout);
    use(store);
  });
}

}  // namespace jobcache
