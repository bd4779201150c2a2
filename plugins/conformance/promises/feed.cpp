// The feed: each change at least once, or else "too old".
#include <algorithm>
#include <jobcache/plugin.hpp>
#include <map>
#include <set>

#include "conformance/promises/promises.hpp"

namespace jobcache::conformance {
namespace {

std::string line_for(const FactId& change) {
  return concat("space=", static_cast<int>(change.space), " job=", shown(change.job),
                " kind=", static_cast<int>(change.kind), " key=", shown(change.key));
}

std::string line_for(const Fact& fact) {
  return line_for(FactId{fact.space, fact.job, fact.kind, fact.key});
}

std::string line_for(const Position& left) {
  return concat("job=", shown(left.job), " left ", left.started);
}

// Follows the feed from the present on.
class FeedReader {
 public:
  explicit FeedReader(Subject& subject) : store_(subject.store()) {
    if (store_.plugin().slots.feed == nullptr) throw Skip("the plugin has no feed slot");
    store_.put(std::vector{Sample{.job = "earlier"}.fact()});
    const FeedPage page = store_.feed("");
    expect(page.too_old && !page.cursor.empty(), "the feed without a cursor",
           "too old, and the present cursor", page.too_old ? "no cursor" : "not too old");
    cursor_ = page.cursor;
  }

  // False if the cursor was too old.
  bool catch_up(size_t limit, const std::function<void(const FeedPage&)>& look = {}) {
    for (int pages = 0;; ++pages) {
      expect(pages < 100'000, "the feed", "an end", "more after 100,000 pages");
      const FeedPage page = store_.feed(cursor_, limit);
      cursor_ = page.cursor;
      for (const FactId& change : page.changes) seen_.insert(line_for(change));
      for (const Position& left : page.vacated) seen_.insert(line_for(left));
      if (look) look(page);
      if (!page.more) return !page.too_old;
    }
  }

  // That these have come since this was last asked. Others may have too.
  void expect_news(const Lines& expected, size_t limit = 1000) {
    expect(catch_up(limit), "a recent cursor", "the changes since", "too old");
    Lines missing;
    for (const std::string& line : expected) {
      if (!seen_.contains(line)) missing.push_back(line);
    }
    expect_in_any_order("changes that the feed left out", {}, missing);
    seen_.clear();
  }

 private:
  Store& store_;
  std::string cursor_;
  std::set<std::string> seen_;
};

void the_feed_tells_of_each_fact_stored_and_each_start_left(Subject& subject) {
  FeedReader reader(subject);
  Dice dice(7);
  const Lines names = awkward_names();
  std::map<std::string, Time> starts;
  for (int round = 0; round < 150; ++round) {
    const std::string& job = names[dice.below(std::min<int64_t>(std::ssize(names), 8))];
    Lines expected;
    if (dice.below(6) == 0) {
      if (subject.erase(job)) expected.push_back(line_for(Position{starts.at(job), job}));
      starts.erase(job);
    } else {
      const Sample sample{.space = dice.below(5) == 0 ? Space::kEvents : Space::kJobs,
                          .kind = dice.below(3) == 0 ? Kind::kLoad : Kind::kReturn,
                          .job = job,
                          .key = dice.below(3) == 0 ? "" : names[dice.below(2)],
                          .rank = dice.below(9),
                          .started = kNoon + dice.below(9) * kHour};
      const Fact fact = sample.fact();
      if (plugin::is_stored(subject.store().put({&fact, 1})[0])) expected.push_back(line_for(fact));
      if (fact.space == Space::kJobs) {
        Time& start = starts.try_emplace(job, fact.started).first->second;
        if (fact.started < start) expected.push_back(line_for(Position{start, job}));
        start = std::min(start, fact.started);
      }
    }
    if (round % 40 == 0) subject.store().close();  // A cursor outlives its handle.
    reader.expect_news(expected, 1 + dice.below(3));
  }
}

void the_feed_comes_in_pages_and_falls_silent(Subject& subject) {
  FeedReader reader(subject);
  Lines expected;
  for (const std::string& job : numbered_names("job", 200)) {
    const Fact fact = Sample{.job = job, .key = "web1"}.fact();
    subject.store().put({&fact, 1});
    expected.push_back(line_for(fact));
  }
  reader.catch_up(10, [](const FeedPage& page) {
    expect(page.changes.size() <= 20, "a page of 10", "about 10", concat(page.changes.size()));
  });
  reader.expect_news(expected);
  subject.store().put(std::vector{Sample{.space = Space::kNotes, .job = "note"}.fact()});
  Erasure note{Space::kNotes, "note", INT64_MAX};
  subject.store().erase({&note, 1});
  reader.catch_up(10, [](const FeedPage& page) {
    expect_number("changes after only notes were written", 0,
                  std::ssize(page.changes) + std::ssize(page.vacated));
  });
}

void a_cursor_that_the_store_never_gave_is_too_old(Subject& subject) {
  const FeedReader reader(subject);
  for (const std::string& cursor :
       {noise(1, 16), noise(2, 200), std::string("1"), std::string(" ")}) {
    expect(subject.store().feed(cursor).too_old, concat("the cursor ", shown(cursor)), "too old",
           "changes");
  }
}

void the_feed_misses_no_write_among_racing_processes(Subject& subject) {
  constexpr int kWriters = 4;
  constexpr int kWrites = 60;
  FeedReader reader(subject);
  const auto fact_of = [](int writer, int number) {
    return Sample{.job = numbered("job", number % 7), .key = concat(writer, "-", number)}.fact();
  };
  std::vector<Child> writers;
  Lines expected;
  for (int writer = 0; writer < kWriters; ++writer) {
    for (int i = 0; i < kWrites; ++i) expected.push_back(line_for(fact_of(writer, i)));
    writers.push_back(subject.fork([&] {
      for (int i = 0; i < kWrites; ++i) subject.store().put(std::vector{fact_of(writer, i)});
    }));
  }
  const auto expect_readable = [&subject](const FeedPage& page) {
    expect(!page.too_old, "a recent cursor", "the changes since", "too old");
    for (const FactId& change : page.changes) {
      const auto found = subject.store().read({.jobs = {&change.job, 1}, .keys = {&change.key, 1}});
      expect(!found.empty(), line_for(change), "a read finds what the feed told of", "nothing");
    }
  };
  while (!std::ranges::all_of(writers, &Child::finished)) reader.catch_up(5, expect_readable);
  for (Child& writer : writers) writer.wait();
  reader.expect_news(expected);
}

void after_tidying_the_feed_is_whole_or_says_too_old(Subject& subject) {
  FeedReader reader(subject);
  Lines expected;
  for (const std::string& job : numbered_names("job", 24)) {
    std::vector<Fact> facts;
    for (const std::string& key : numbered_names("web", 500)) {
      facts.push_back(Sample{.job = job, .key = key}.fact());
    }
    subject.store().put(facts);
    expected.push_back(job.ends_with('0') ? line_for(facts[0]) : line_for(Position{kNoon, job}));
    if (!job.ends_with('0')) subject.erase(job);
  }
  subject.tidy();
  if (reader.catch_up(1000)) reader.expect_news(expected);
  const Fact later = Sample{.job = "later"}.fact();
  subject.store().put({&later, 1});
  reader.expect_news({line_for(later)});
}

}  // namespace

std::vector<Promise> feed_promises() {
  return {
      JOBCACHE_PROMISE(the_feed_tells_of_each_fact_stored_and_each_start_left),
      JOBCACHE_PROMISE(the_feed_comes_in_pages_and_falls_silent),
      JOBCACHE_PROMISE(a_cursor_that_the_store_never_gave_is_too_old),
      JOBCACHE_PROMISE(the_feed_misses_no_write_among_racing_processes),
      JOBCACHE_PROMISE(after_tidying_the_feed_is_whole_or_says_too_old),
  };
}

}  // namespace jobcache::conformance
