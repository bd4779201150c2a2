#include "storage/storage.hpp"

#include <algorithm>
#include <deque>
#include <iterator>
#include <set>

#include "base/text.hpp"
#include "base/units.hpp"
#include "facts/kinds.hpp"
#include "facts/seal.hpp"
#include "spool/order.hpp"
#include "storage/fork_guard.hpp"
#include "storage/mirror_queue.hpp"
#include "storage/spooled_store.hpp"
#include "store/losses.hpp"

namespace jobcache {
namespace {

void append(std::vector<Fact>& all, std::vector<Fact> more) {
  if (all.empty()) return all.swap(more);
  std::move(more.begin(), more.end(), std::back_inserter(all));
}

bool has_jobs(Queue* spool, Space space) {
  return spool != nullptr && !spool->scan({.space = space, .limit = 1}).empty();
}

// A page of the spool's jobs, without those that the store lists already.
std::vector<Position> unlisted(Queue& spool, Store& store, ScanQuery query) {
  std::vector<Position> found;
  while (found.size() < query.limit) {
    const std::vector<Position> page = spool.scan(query);
    std::set<std::string> listed;
    const Kinds sure_to_be_there = kinds(Kind::kLoad, Kind::kClaim, Kind::kRoster, Kind::kEvent);
    if (page.empty()) break;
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
      : options(given), primary(given, log, [this](auto facts, auto receipts) {
          copy_to_mirrors(facts, receipts, MirrorQueue::Stage::kShipped);
        }) {
    for (const Mirror& mirror : given.mirrors) {
      mirrors.emplace_back(mirror, given, log, [this](auto jobs) { return loads_of(jobs); });
    }
    guard.emplace(mutex, [this] {
      primary.close();
      for (MirrorQueue& mirror : mirrors) mirror.close();
    });
  }

  void copy_to_mirrors(std::span<const Fact> facts, std::span<const jobcache_receipt> receipts,
                       MirrorQueue::Stage stage) {
    for (MirrorQueue& mirror : mirrors) mirror.offer(facts, receipts, stage);
  }

  void refuse_if_read_only() const {
    if (!options.read_only) return;
    throw Error(Error::kInvalid, "this cache is read-only; open it without read_only to write");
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
  template <class AskSpool, class AskStore, class Knows>
  Facts gather(Kinds payloads, const AskSpool& ask_spool, const AskStore& ask_store,
               const Knows& spool_knows) {
    if (options.before_read) options.before_read();
    Facts out;
    in_turn([&] {
      Queue* spool = primary.waiting();
      if (spool != nullptr) out.facts = ask_spool(*spool);
      const auto cause = primary.ask([&](Store& store) { append(out.facts, ask_store(store)); });
      out.partial = cause.has_value();
      if (cause && out.facts.empty() && (spool == nullptr || !spool_knows(*spool))) {
        throw Error(Error::kUnavailable, *cause);
      }
      std::erase_if(out.facts, [&](const Fact& fact) {
        if (intact(fact, plugin::has_kind(payloads, static_cast<uint8_t>(fact.kind)))) return false;
        log.emplace_back(LogLevel::kWarning,
                         concat(primary.store().name(), ": skipped a damaged record of job ",
                                in_quotes(fact.job), "; run `jobcache verify`"));
        out.losses.insert(loss_of(fact));
        return true;
      });
    });
    return out;
  }

  std::vector<Fact> loads_of(std::span<const std::string> jobs) {
    std::vector<Fact> loads;
    const auto read = [&](Store& store) {
      loads = store.read({.jobs = jobs, .kinds = kinds(Kind::kLoad)});
    };
    if (const auto cause = jobs.empty() ? std::nullopt : primary.ask(read)) {
      throw Error(Error::kUnavailable, concat("a mirror waits for the store: ", *cause));
    }
    std::erase_if(loads, [](const Fact& load) { return !intact(load, false); });
    settle(loads);
    return loads;
  }

  const Options& options;
  std::mutex mutex;
  LogLines log;
  SpooledStore primary;
  std::deque<MirrorQueue> mirrors;
  std::optional<ForkGuard> guard;
};

Storage::Storage(const Options& options) : parts_(std::make_unique<Parts>(options)) {}
Storage::~Storage() = default;

std::vector<jobcache_receipt> Storage::put(std::span<const Fact> facts) {
  if (facts.empty()) return {};
  parts_->refuse_if_read_only();
  Written written;
  parts_->in_turn([&] {
    written = parts_->primary.put(facts);
    using enum MirrorQueue::Stage;
    parts_->copy_to_mirrors(facts, written.receipts, written.queued ? kQueued : kStored);
  });
  if (written.refusal) std::rethrow_exception(written.refusal);
  return std::move(written.receipts);
}

bool Storage::defers_writes() {
  bool defers = false;
  parts_->in_turn([&] { defers = parts_->primary.defers_writes(); });
  return defers;
}

Facts Storage::read(const ReadQuery& query) {
  if (query.jobs.empty()) return {};
  Losses lost;
  Facts out = parts_->gather(
      query.payloads, [&](Queue& spool) { return spool.read(query); },
      [&](Store& /*store*/) { return parts_->primary.coded().read(query, &lost); },
      [&](Queue& spool) {
        return !spool.read({query.space, query.jobs}).empty();
      });
  out.losses.merge(lost);
  std::vector<Fact> conflicts = settle(out.facts);
  if (!conflicts.empty() && (query.kinds & kinds(Kind::kConflict)) != 0) {
    append(out.facts, std::move(conflicts));
    settle(out.facts);
  }
  if (!out.losses.empty()) mark_damaged_jobs(query, out);
  return out;
}

Facts Storage::history(const HistoryQuery& query) {
  bool may_repeat = false;
  const auto ask_spool = [&](Queue& spool) {
    may_repeat = true;
    return spool.history(query);
  };
  Losses lost;
  const auto ask_store = [&](Store& store) {
    store.take_losses();
    std::vector<Fact> facts = store.history(query);
    lost = store.take_losses();
    return facts;
  };
  Facts out = parts_->gather(0, ask_spool, ask_store,
                             [&](Queue& spool) { return has_jobs(&spool, Space::kJobs); });
  out.losses.merge(lost);
  for (const Loss& loss : out.losses) {
    // A loss that may lie in any space is the whole store's, and Doubts tell whom it concerns.
    if (loss.space) out.damaged.push_back(loss.job.value_or(""));
  }
  if (may_repeat) settle(out.facts);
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

std::vector<int64_t> Storage::count_returns(std::span<const std::string> jobs) {
  const std::vector<std::string> waiting = spooled(Space::kJobs, jobs);
  std::vector<int64_t> returns(jobs.size());
  parts_->in_turn(
      [&] { parts_->primary.ask([&](Store& store) { returns = store.count_returns(jobs); }); });
  for (size_t i = 0; i < jobs.size(); ++i) {
    if (std::ranges::binary_search(waiting, jobs[i])) returns[i] = 0;
  }
  return returns;
}

FeedPage Storage::feed(std::string_view cursor, size_t limit) {
  FeedPage page;
  parts_->in_turn([&] {
    const auto cause = parts_->primary.ask([&](Store& store) { page = store.feed(cursor, limit); });
    if (cause) throw Error(Error::kUnavailable, *cause);
  });
  return page;
}

std::vector<FactId> Storage::unshipped(Space space) {
  std::vector<FactId> changes;
  parts_->in_turn([&] {
    Queue* spool = parts_->primary.waiting();
    for (ScanQuery query{.space = space}; spool != nullptr;) {
      const std::vector<Position> page = spool->scan(query);
      for (Fact& fact : spool->read({space, jobs_of(page)})) {
        changes.push_back({space, std::move(fact.job), fact.kind, std::move(fact.key)});
      }
      if (page.size() < query.limit) break;
      query.after = page.back();
    }
  });
  return changes;
}

Page Storage::scan(const ScanQuery& query) {
  if (parts_->options.before_read) parts_->options.before_read();
  Page page;
  parts_->in_turn([&] {
    Queue* spool = parts_->primary.waiting();
    const auto ask = [&](Store& store) {
      if (spool != nullptr) page.jobs = unlisted(*spool, store, query);
      std::ranges::move(store.scan(query), std::back_inserter(page.jobs));
    };
    const auto cause = parts_->primary.ask(ask);
    if (cause) {
      if (!has_jobs(spool, query.space)) throw Error(Error::kUnavailable, *cause);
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

DrainReport Storage::drain(Duration budget, bool as_shipper) {
  parts_->refuse_if_read_only();
  DrainReport report;
  report.finished = drain_in_turns(steady_time() + budget, [&](Time deadline) {
    Shipped state{};
    parts_->in_turn([&] { state = parts_->primary.drain(deadline, as_shipper, report); });
    return state;
  });
  return report;
}

void Storage::queue_rejected() {
  with_spool([&](Spool& spool) {
    spool.queue_rejected();
    for (MirrorQueue& mirror : parts_->mirrors) mirror.spool.queue_rejected();
  });
}

void Storage::with_spool(const std::function<void(Spool&)>& use) {
  parts_->refuse_if_read_only();
  parts_->in_turn([&] { use(parts_->primary.spool()); });
}

void Storage::with_mirror(size_t index, const std::function<void(MirrorQueue&)>& use) {
  parts_->refuse_if_read_only();
  parts_->in_turn([&] { use(parts_->mirrors.at(index)); });
}

Time Storage::shipped_until(Time now) {
  Time until = now;
  parts_->in_turn([&] {
    if (Spool& spool = parts_->primary.spool(); spool.exists()) until = spool.shipped_until(now);
  });
  return until;
}

std::vector<std::string> Storage::spooled(Space space, std::span<const std::string> jobs) {
  std::set<std::string> found;
  parts_->in_turn([&] {
    Queue* spool = parts_->primary.waiting();
    if (spool == nullptr) return;
    for (const Fact& fact : spool->read({space, jobs})) found.insert(fact.job);
  });
  return {found.begin(), found.end()};
}

std::vector<Backlog> Storage::backlogs() {
  std::vector<Backlog> all;
  if (parts_->options.spool_dir.empty()) return all;
  parts_->in_turn([&] {
    all.push_back(parts_->primary.spool().backlog());
    for (MirrorQueue& mirror : parts_->mirrors) all.push_back(mirror.spool.backlog());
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
