// What read, scan, history and the optional slots answer.
#include <cstdlib>
#include <set>

#include "base/units.hpp"
#include "conformance/promises/promises.hpp"

namespace jobcache::conformance {
namespace {

// Twelve jobs over several hours, each with a load, a roster and the returns of some minions.
void fill(Model& model) {
  for (int i = 0; i < 12; ++i) {
    const std::string job = numbered("job", i);
    const Time time = kNoon + (i * 5 % 12) * 20 * kMinute;
    std::vector<Sample> samples = {{.kind = Kind::kLoad, .job = job, .time = time},
                                   {.kind = Kind::kRoster, .job = job, .key = "r", .time = time},
                                   {.kind = Kind::kConflict, .job = job, .key = "web1"}};
    for (int minion = 0; minion <= i % 3; ++minion) {
      samples.push_back({.job = job, .key = concat("web", minion), .time = time + minion});
    }
    model.put(samples);
  }
}

void need_slot(bool present, std::string_view name) {
  if (!present) throw Skip(concat("the plugin has no ", name, " slot"));
}

void an_empty_store_answers_with_nothing(Subject& subject) {
  Model model(subject);
  const std::string job = "unknown";
  model.expect_read({.jobs = {&job, 1}});
  model.expect_scan({.newest_first = true, .after = Position::newest()});
  model.erase({{.job = job, .newest = kNoon}});
  model.expect_everything();
}

void read_gives_only_the_jobs_kinds_keys_and_payloads_asked_for(Subject& subject) {
  Model model(subject);
  fill(model);
  const Lines jobs = {numbered("job", 5), "unknown", numbered("job", 1)};
  for (const Lines& keys : {Lines{}, Lines{""}, Lines{"web1"}, Lines{"web2", "web", "", "r"}}) {
    for (const Kinds wanted : {kAllKinds, kinds(Kind::kLoad), kinds(Kind::kReturn, Kind::kRoster),
                               kinds(Kind::kNocache)}) {
      for (const Kinds payloads : {Kinds{0}, wanted, wanted & kinds(Kind::kReturn)}) {
        model.expect_read({.jobs = jobs, .kinds = wanted, .payloads = payloads, .keys = keys});
      }
    }
  }
}

void scan_pages_by_start_and_then_by_job_in_both_directions(Subject& subject) {
  Model model(subject);
  Dice dice(1);
  for (int i = 0; i < 40; ++i) {
    model.put({{.job = concat(dice.next()), .started = kNoon + dice.below(4) * kHour}});
  }
  for (const bool newest_first : {false, true}) {
    for (const size_t limit : {1, 7, 40, 41}) {
      ScanQuery query{.newest_first = newest_first,
                      .after = newest_first ? Position::newest() : Position::oldest(),
                      .limit = limit};
      for (auto page = model.expect_scan(query); !page.empty(); page = model.expect_scan(query)) {
        query.after = page.back();
      }
    }
  }
}

void a_scan_may_begin_where_no_job_is(Subject& subject) {
  Model model(subject);
  model.put({{.job = "b"}, {.job = "d"}, {.job = "f"}, {.job = "a", .started = kNoon + 2}});
  model.erase({{.job = "d", .newest = kNoon}});
  for (const bool newest_first : {false, true}) {
    for (const Time started : {Time{0}, kNoon - 1, kNoon, kNoon + 1, kNoon + 3}) {
      for (const char* job : {"", "c", "d", "z"}) {
        model.expect_scan({.newest_first = newest_first, .after = {started, job}, .limit = 2});
      }
    }
  }
}

void a_scan_fills_its_page_past_hundreds_of_erased_jobs(Subject& subject) {
  std::vector<Sample> samples;
  std::vector<Erasure> erasures;
  for (const std::string& job : numbered_names("job", 600)) {
    samples.push_back({.job = job, .started = kNoon + std::ssize(samples) / 2});
    if (samples.size() > 100 && samples.size() <= 400)
      erasures.push_back({Space::kJobs, job, kNoon});
  }
  Model model(subject);
  model.put(samples);
  model.expect_everything();
  model.erase(erasures);
  model.expect_scan({.limit = 250});
  model.expect_scan({.newest_first = true, .after = Position::newest(), .limit = 250});
}

void history_gives_the_newest_facts_of_each_key(Subject& subject) {
  need_slot(subject.store().plugin().slots.history != nullptr, "history");
  Model model(subject);
  fill(model);
  model.put({{.space = Space::kEvents, .key = "web1", .time = kNoon + kDay}});
  for (const Lines& keys : {Lines{}, Lines{"web1"}, Lines{"web2", "web", "r", "web0"}}) {
    for (const size_t limit : {0, 1, 3, 100}) {
      model.expect_history({Kind::kReturn, keys, limit});
      model.expect_history({Kind::kRoster, keys, limit});
    }
  }
}

void history_forgets_replaced_facts_and_erased_jobs(Subject& subject) {
  need_slot(subject.store().plugin().slots.history != nullptr, "history");
  Model model(subject);
  for (int i = 0; i < 5; ++i) {
    model.put({{.job = concat(i), .key = "web1", .time = kNoon + i * kHour}});
  }
  model.put({{.job = "4", .key = "web1", .rank = -1, .time = kNoon - 1}});
  const Lines keys = {"web1"};
  for (const char* job : {"3", "0", "2", "1", "4"}) {
    model.expect_history({.limit = 1});
    model.expect_history({.keys = keys, .limit = 2});
    model.erase({{.job = job, .newest = INT64_MAX}});
  }
  model.expect_everything();
}

void count_returns_counts_what_read_would_give(Subject& subject) {
  need_slot(subject.store().plugin().slots.count_returns != nullptr, "count_returns");
  Model model(subject);
  fill(model);
  const Lines jobs = {numbered("job", 5), "absent", numbered("job", 1), numbered("job", 2)};
  model.put({{.space = Space::kEvents, .job = jobs[0], .key = "web7"},
             {.job = jobs[0], .key = "web1", .rank = -1}});
  model.erase({{.job = jobs[2], .newest = INT64_MAX}, {.job = jobs[3], .newest = INT64_MAX}});
  model.put({{.job = jobs[3], .key = "web7"}});
  if (subject.store().count_returns(jobs) != std::vector<int64_t>{3, 0, 0, 1}) {
    throw Breach("count_returns did not give 3, 0, 0 and 1 for jobs that have so many returns");
  }
}

void tidying_changes_no_answer(Subject& subject) {
  need_slot(subject.store().plugin().slots.tidy != nullptr, "tidy");
  Model model(subject);
  fill(model);
  for (int i = 0; i < 12; i += 2) model.erase({{.job = numbered("job", i), .newest = INT64_MAX}});
  subject.tidy();
  model.expect_everything();
}

void a_sound_store_verifies_and_repairing_it_changes_no_answer(Subject& subject) {
  need_slot(subject.store().plugin().slots.examine != nullptr, "examine");
  Model model(subject);
  fill(model);
  for (int i = 0; i < 12; i += 2) model.erase({{.job = numbered("job", i), .newest = INT64_MAX}});
  subject.tidy();
  expect_in_order("what verifying a sound store finds", {},
                  subject.store().examine(JOBCACHE_EXAMINE_VERIFY));
  subject.store().examine(JOBCACHE_EXAMINE_SETUP);
  subject.store().examine(JOBCACHE_EXAMINE_REPAIR);
  model.expect_everything();
}

void describe_gives_plausible_figures_or_none(Subject& subject) {
  need_slot(subject.store().plugin().slots.describe != nullptr, "describe");
  Model(subject).put({{.key = "web1"}});
  const jobcache_about about = subject.store().describe();
  expect(about.format >= 0, "the format", "0 or more", concat(about.format));
  expect(about.bytes >= 0, "the room taken", "0 or more", concat(about.bytes));
  expect(about.clock == 0 || std::abs(about.clock - system_time()) < kDay, "the server's clock",
         concat("0, or microseconds near ", system_time()), concat(about.clock));
}

std::vector<Sample> random_batch(Dice& dice) {
  constexpr Kind kKinds[] = {Kind::kLoad, Kind::kRoster, Kind::kReturn, Kind::kReturn};
  std::vector<Sample> batch;
  std::set<std::tuple<Space, Kind, std::string, std::string>> identities;
  for (int64_t left = 1 + dice.below(6); left > 0; --left) {
    const Sample sample{.space = dice.below(5) == 0 ? Space::kEvents : Space::kJobs,
                        .kind = kKinds[dice.below(4)],
                        .job = concat("job", dice.below(8)),
                        .key = concat("web", dice.below(3)),
                        .rank = dice.below(5),
                        .master = concat("m", dice.below(2)),
                        .digest = dice.next() % 2,
                        .time = kNoon + dice.below(5 * kHour),
                        .started = kNoon + dice.below(5) * kHour,
                        .payload_size = dice.next() % 2 * 3000};
    if (identities.emplace(sample.space, sample.kind, sample.job, sample.key).second) {
      batch.push_back(sample);
    }
  }
  return batch;
}

void a_long_mix_of_operations_keeps_every_answer_right(Subject& subject) {
  Model model(subject);
  Dice dice(2);
  for (int step = 0; step < 400; ++step) {
    const std::string job = concat("job", dice.below(8));
    const int64_t roll = dice.below(40);
    if (roll < 20) {
      model.put(random_batch(dice));
    } else if (roll < 21) {
      model.put({{.kind = Kind::kNocache, .job = job}});
    } else if (roll < 28) {
      model.erase({{.job = job, .newest = kNoon + 3 * kHour + dice.below(4 * kHour)}});
    } else if (roll < 31) {
      subject.store().tidy();
    } else if (roll < 32) {
      subject.store().close();
    } else if (roll < 36) {
      model.expect_history({.limit = 1 + dice.next() % 3});
    } else {
      model.expect_everything();
    }
  }
}

}  // namespace

std::vector<Promise> query_promises() {
  return {
      JOBCACHE_PROMISE(an_empty_store_answers_with_nothing),
      JOBCACHE_PROMISE(read_gives_only_the_jobs_kinds_keys_and_payloads_asked_for),
      JOBCACHE_PROMISE(scan_pages_by_start_and_then_by_job_in_both_directions),
      JOBCACHE_PROMISE(a_scan_may_begin_where_no_job_is),
      JOBCACHE_PROMISE(a_scan_fills_its_page_past_hundreds_of_erased_jobs),
      JOBCACHE_PROMISE(history_gives_the_newest_facts_of_each_key),
      JOBCACHE_PROMISE(history_forgets_replaced_facts_and_erased_jobs),
      JOBCACHE_PROMISE(count_returns_counts_what_read_would_give),
      JOBCACHE_PROMISE(tidying_changes_no_answer),
      JOBCACHE_PROMISE(a_sound_store_verifies_and_repairing_it_changes_no_answer),
      JOBCACHE_PROMISE(describe_gives_plausible_figures_or_none),
      JOBCACHE_PROMISE(a_long_mix_of_operations_keeps_every_answer_right),
  };
}

}  // namespace jobcache::conformance
