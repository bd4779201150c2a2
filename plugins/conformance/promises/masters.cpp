// What masters see when their processes and threads race and die.
#include <algorithm>
#include <future>
#include <jobcache/upkeep.hpp>

#include "conformance/promises/promises.hpp"

namespace jobcache::conformance {
namespace {

constexpr size_t kJidSize = 20;

// AddressSanitizer's allocator may stay locked in the child of a process with running threads.
#ifdef __SANITIZE_ADDRESS__
constexpr bool kMayForkAmongThreads = false;
#else
constexpr bool kMayForkAmongThreads = true;
#endif

void save_returns(Cache& cache, const std::string& jid, const Lines& minions) {
  for (const std::string& minion : minions) cache.save_return(a_return(jid, minion));
}

void eight_writers_at_once_lose_nothing_and_repeat_nothing(Subject& subject) {
  const Lines jids = numbered_names("job", 3);
  const Lines minions = numbered_names("web", 160);
  const Lines added = subject.at_once(8, [&](int writer) {
    Cache cache(subject.master(concat("m", writer), kNoon));
    int count = 0;
    for (const std::string& jid : jids) {
      cache.save_load(jid, a_load(jid), minions);
      // Two writers deliver each return.
      for (size_t i = writer / 2; i < minions.size(); i += 4) {
        count += cache.save_return(a_return(jid, minions[i]));
      }
    }
    return concat(count);
  });
  int64_t total = 0;
  for (const std::string& count : added) total += std::stoi(count);
  expect_number("returns reported as new", std::ssize(jids) * std::ssize(minions), total);
  Cache cache(subject.options());
  for (const std::string& jid : jids) expect_returns(cache, jid, minions);
}

void an_acknowledged_return_survives_sigkill_and_a_retry_succeeds(Subject& subject) {
  Dice dice(6);
  Cache cache(subject.options());
  const Lines minions = numbered_names("web", 1000);
  const Lines jids = numbered_names("job", 25);
  std::vector<Lines> stored;
  for (const std::string& jid : jids) {
    SharedCount acknowledged;
    Child victim = subject.fork([&] {
      for (const std::string& minion : minions) {
        cache.save_return(a_return(jid, minion));
        acknowledged.add();
      }
    });
    // Some die while they open the store, the others at full speed.
    if (dice.below(4) != 0) acknowledged.await(1, &victim);
    pause_for(dice.below(3 * kMillisecond));
    victim.kill();
    const int64_t tried = std::min(acknowledged.get() + 1, std::ssize(minions));
    stored.emplace_back(minions.begin(), minions.begin() + tried);
    cache.save_return(a_return(jid, stored.back().back()));
  }
  Cache cold(subject.options());
  for (size_t i = 0; i < jids.size(); ++i) expect_returns(cold, jids[i], stored[i]);
}

void a_cache_works_on_both_sides_of_a_fork_after_first_use(Subject& subject) {
  const Lines minions = numbered_names("web", 30);
  Cache cache(subject.options());
  save_returns(cache, "before", minions);
  Child child = subject.fork([&] {
    expect_returns(cache, "before", minions);
    save_returns(cache, "child", minions);
    subject.fork([&] { save_returns(cache, "grandchild", minions); }).wait();
    cache = Cache(subject.options());  // Closing in the child must not harm the parent.
  });
  save_returns(cache, "parent", minions);
  child.wait();
  save_returns(cache, "after", minions);
  for (const char* jid : {"before", "child", "grandchild", "parent", "after"}) {
    expect_returns(cache, jid, minions);
  }
}

void threads_may_share_a_cache_or_have_their_own_while_the_process_forks(Subject& subject) {
  const Lines minions = numbered_names("web", 50);
  const Lines threads = numbered_names("thread", 4);
  const Lines children = numbered_names("child", 4);
  Cache shared(subject.options());
  Cache own(subject.options());
  std::vector<std::future<void>> running;
  for (const std::string& jid : threads) {
    running.push_back(std::async(std::launch::async, [&] {
      Cache& cache = jid == threads.back() ? own : shared;
      save_returns(cache, jid, minions);
      expect_returns(cache, jid, minions);
    }));
  }
  if (!kMayForkAmongThreads) {
    for (auto& thread : running) thread.wait();
  }
  for (const std::string& jid : children) {
    subject.fork([&] { save_returns(shared, jid, {"web1"}); }).wait();
  }
  for (auto& thread : running) thread.get();
  for (const std::string& jid : threads) expect_returns(shared, jid, minions);
  for (const std::string& jid : children) expect_returns(own, jid, {"web1"});
}

void expect_distinct_jids(Subject& subject, const Options& options, int each) {
  const Lines drawn = subject.at_once(4, [&](int) {
    Cache cache(options);
    std::string jids;
    for (int i = 0; i < each; ++i) {
      const std::string jid = cache.new_jid();
      expect(jid.size() == kJidSize && jid.find_first_not_of("0123456789") == std::string::npos,
             "a new jid", "20 digits", jid);
      jids += jid;
    }
    return jids;
  });
  Lines all;
  for (const std::string& jids : drawn) {
    for (size_t at = 0; at < jids.size(); at += kJidSize) all.push_back(jids.substr(at, kJidSize));
  }
  std::sort(all.begin(), all.end());
  if (const auto twice = std::adjacent_find(all.begin(), all.end()); twice != all.end()) {
    throw Breach(contrast(concat("jid ", *twice), "one process draws it", "two did"));
  }
}

void four_processes_draw_5000_jids_each_and_none_twice(Subject& subject) {
  expect_distinct_jids(subject, subject.options(), 5000);
}

void jids_differ_even_when_the_masters_clocks_stand_still(Subject& subject) {
  expect_distinct_jids(subject, subject.master("m1", kNoon), 40);
}

void expiry_is_safe_beside_writers_and_other_expiry(Subject& subject) {
  const Lines old_jids = numbered_names("old", 90);
  const Lines minions = numbered_names("web", 3);
  {
    Cache yesterday(subject.master("m1", kNoon - kDay));
    for (const std::string& jid : old_jids) save_returns(yesterday, jid, minions);
  }
  const auto new_jid = [](size_t i) { return concat("new", i); };
  // Two processes expire. Two bring a late return to a third of the old jobs each, and new jobs.
  const Lines expired = subject.at_once(4, [&](int process) {
    Cache cache(subject.master(concat("m", process), kNoon));
    int64_t jobs = 0;
    if (process >= 2) {
      for (int round = 0; round < 3; ++round) jobs += expire(cache, {.keep = kHour}).jobs;
    } else {
      for (size_t i = process; i < old_jids.size(); i += 3) {
        save_returns(cache, old_jids[i], {"zlate"});
        save_returns(cache, new_jid(i), minions);
      }
    }
    return concat(jobs);
  });

  Cache cache(subject.options());
  Lines whole = minions;
  whole.emplace_back("zlate");
  int64_t gone = 0;
  for (size_t i = 0; i < old_jids.size(); ++i) {
    if (i % 3 == 2) {
      expect_in_any_order("an expired job", {}, lines_of(subject.facts_of(old_jids[i])));
      ++gone;
      continue;
    }
    int returns = 0;
    cache.returns(old_jids[i], {}, [&](Return&) { ++returns; });
    expect_returns(cache, old_jids[i], returns == 1 ? Lines{"zlate"} : whole);
    expect_returns(cache, new_jid(i), minions);
    gone += returns == 1;
  }
  expect_number("jobs reported as expired", gone, std::stoi(expired[2]) + std::stoi(expired[3]));
}

}  // namespace

std::vector<Promise> master_promises() {
  return {
      JOBCACHE_PROMISE(eight_writers_at_once_lose_nothing_and_repeat_nothing),
      JOBCACHE_PROMISE(an_acknowledged_return_survives_sigkill_and_a_retry_succeeds),
      JOBCACHE_PROMISE(a_cache_works_on_both_sides_of_a_fork_after_first_use),
      JOBCACHE_PROMISE(threads_may_share_a_cache_or_have_their_own_while_the_process_forks),
      JOBCACHE_PROMISE(four_processes_draw_5000_jids_each_and_none_twice),
      JOBCACHE_PROMISE(jids_differ_even_when_the_masters_clocks_stand_still),
      JOBCACHE_PROMISE(expiry_is_safe_beside_writers_and_other_expiry),
  };
}

}  // namespace jobcache::conformance
