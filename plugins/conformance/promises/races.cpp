// The slots among processes that race and die.
#include <algorithm>
#include <filesystem>

#include "conformance/promises/promises.hpp"

namespace jobcache::conformance {
namespace {

std::vector<Fact> whole_job(const std::string& job, int64_t rank = 0) {
  std::vector<Fact> facts = {Sample{.kind = Kind::kLoad, .job = job, .rank = rank}.fact()};
  for (const std::string& key : numbered_names("web", 8)) {
    facts.push_back(Sample{.job = job, .key = key, .rank = rank, .payload_size = 1500}.fact());
  }
  return facts;
}

void expect_whole(Subject& subject, const std::string& job, std::string_view what) {
  expect_in_any_order(what, lines_of(whole_job(job)), lines_of(subject.facts_of(job)));
}

// Returns whether the job is there.
bool expect_whole_or_absent(Subject& subject, const std::string& job, std::string_view what) {
  const std::vector<Fact> facts = subject.facts_of(job);
  if (facts.empty()) return false;
  expect_in_any_order(what, lines_of(whole_job(job, facts.front().rank)), lines_of(facts));
  return true;
}

void without_may_create_no_store_is_made(Subject& subject) {
  Store& store = subject.store();
  if (store.exists() && subject.new_path().empty()) {
    throw Skip("the store exists, whoever made it; give the URL of a new one");
  }
  store.scan({});
  subject.erase("job");
  store.tidy();
  store.close();
  expect(!store.exists(), "opening a new store with may_create 0", "ABSENT", "OK");
  expect(!std::filesystem::exists(subject.new_path()), concat("the path ", subject.new_path()),
         "nothing there", "a file or a folder");
}

void many_processes_may_open_a_new_store_at_once(Subject& subject) {
  const Lines jobs = subject.at_once(8, [&](int process) {
    subject.store().put(whole_job(numbered("job", process)));
    return numbered("job", process);
  });
  expect_in_order("the jobs", jobs, subject.all_jobs());
  for (const std::string& job : jobs) expect_whole(subject, job, "a job of one of the processes");
}

void an_open_handle_sees_at_once_what_another_process_did(Subject& subject) {
  constexpr int kRounds = 12;
  SharedCount asked;
  SharedCount done;
  Child other = subject.fork([&] {
    for (int round = 0; round < kRounds; ++round) {
      asked.await(round + 1);
      if (round % 2 == 0) subject.store().put(whole_job("job"));
      if (round % 2 == 1) subject.erase("job");
      if (round % 4 == 1) subject.tidy();
      done.add();
    }
  });
  for (int round = 0; round < kRounds; ++round) {
    asked.add();
    done.await(round + 1, &other);
    if (done.get() <= round) break;
    const bool is_there = round % 2 == 0;
    const std::string what = is_there ? " after another's put" : " after another's erase";
    expect_in_any_order("a read" + what, is_there ? lines_of(whole_job("job")) : Lines{},
                        lines_of(subject.facts_of("job")));
    expect_in_order("a scan" + what, is_there ? Lines{"job"} : Lines{}, subject.all_jobs());
  }
  other.wait();
}

void receipts_are_exact_among_racing_processes(Subject& subject) {
  constexpr int kRacers = 4;
  constexpr int kRaces = 100;
  // Each process offers its own number as the rank, and reports two bytes a race.
  const Lines reports = subject.at_once(kRacers, [&](int racer) {
    std::string report;
    for (int race = 0; race < kRaces; ++race) {
      const Fact fact = Sample{.job = concat(race / 2), .key = concat(race), .rank = racer}.fact();
      const jobcache_receipt receipt = subject.store().put({&fact, 1}).front();
      report += static_cast<char>(receipt.verdict);
      report += static_cast<char>(receipt.rank);
    }
    return report;
  });
  for (int race = 0; race < kRaces; ++race) {
    // Whoever got in was either pushed out by exactly one other, or is the winner.
    Lines entered;
    Lines accounted = {"rank 0"};
    int added = 0;
    for (int racer = 0; racer < kRacers; ++racer) {
      const int verdict = static_cast<uint8_t>(reports[racer][2 * race]);
      const int incumbent = static_cast<uint8_t>(reports[racer][2 * race + 1]);
      added += verdict == JOBCACHE_ADDED;
      if (verdict != JOBCACHE_KEPT) entered.push_back(concat("rank ", racer));
      if (verdict == JOBCACHE_REPLACED) accounted.push_back(concat("rank ", incumbent));
    }
    expect_number("ADDED receipts among four offers of one identity", 1, added);
    expect_in_any_order("the lowest offer and the incumbents that receipts name as REPLACED",
                        entered, accounted);
    for (const Fact& fact : subject.facts_of(concat(race / 2))) {
      expect_number("the rank that won a race", 0, fact.rank);
    }
  }
}

void a_guard_holds_among_racing_processes(Subject& subject) {
  if (!subject.store().guards()) throw Skip("the plugin does not set guards_kinds");
  constexpr int kRaces = 50;
  subject.at_once(4, [&](int racer) {
    for (int race = 0; race < kRaces; ++race) {
      const Fact fact =
          Sample{.key = concat(race), .rank = racer, .digest = static_cast<uint64_t>(racer)}.fact();
      expect(subject.store().put({&fact, 1}, kAllKinds).front().verdict != JOBCACHE_REPLACED,
             "the receipt for a guarded fact with a digest of its own", "ADDED or KEPT",
             "REPLACED");
    }
    return "";
  });
  expect_number("the facts", kRaces, std::ssize(subject.facts_of("job")));
}

void puts_of_several_jobs_do_not_deadlock_with_erases(Subject& subject) {
  const Lines jobs = numbered_names("job", 6);
  subject.at_once(4, [&](int process) {
    std::vector<Fact> facts;
    std::vector<Erasure> erasures;
    for (const std::string& job : jobs) {
      for (const Fact& fact : whole_job(job)) facts.push_back(fact);
      erasures.push_back({Space::kJobs, job, kNoon});
    }
    if (process % 2 == 1) std::reverse(erasures.begin(), erasures.end());
    for (int round = 0; round < 8; ++round) {
      std::vector<Erasure> batch = erasures;
      subject.store().erase(batch);
      subject.store().put(facts);
    }
    return "";
  });
  for (const std::string& job : jobs) expect_whole(subject, job, "a job that was put last");
}

void a_reader_never_sees_half_of_a_put_or_an_erase(Subject& subject) {
  Child writer = subject.fork([&] {
    for (int round = 0; round < 60; ++round) {
      subject.store().put(whole_job("job", 1));
      subject.store().put(whole_job("job", 0));
      subject.erase("job");
      if (round % 8 == 0) subject.store().tidy();
    }
  });
  while (!writer.finished()) {
    expect_whole_or_absent(subject, "job", "a job that is being put, replaced and erased");
    pause_for(50);
  }
  writer.wait();
}

void an_erase_is_one_step_against_a_racing_put(Subject& subject) {
  const Lines jobs = numbered_names("job", 100);
  const auto late_fact = [](const std::string& job) {
    return Sample{.job = job, .key = "late", .time = kNoon + 1}.fact();
  };
  for (const std::string& job : jobs) subject.store().put(whole_job(job));
  SharedCount started;
  Child writer = subject.fork([&] {
    Dice dice(3);
    for (size_t i = 0; i < jobs.size(); ++i) {
      const Fact fact = late_fact(jobs[i]);
      started.await(static_cast<int64_t>(i) + 1);
      pause_for(dice.below(100));
      subject.store().put({&fact, 1});
    }
  });
  std::vector<bool> erased;
  Dice dice(4);
  for (const std::string& job : jobs) {
    started.add();
    pause_for(dice.below(300));
    erased.push_back(subject.erase(job, kNoon));
  }
  writer.wait();
  for (size_t i = 0; i < jobs.size(); ++i) {
    std::vector<Fact> expected = erased[i] ? std::vector<Fact>{} : whole_job(jobs[i]);
    expected.push_back(late_fact(jobs[i]));
    expect_in_any_order(erased[i] ? "a job erased just before a put" : "a job spared for a put",
                        lines_of(expected), lines_of(subject.facts_of(jobs[i])));
  }
  expect_in_order("the jobs", jobs, subject.all_jobs());
}

void a_process_killed_in_a_put_an_erase_or_a_tidy_leaves_whole_jobs(Subject& subject) {
  Dice dice(5);
  Lines kept;
  for (int round = 0; round < 15; ++round) {
    const auto name = [&](const char* fate, int64_t step) {
      return concat(fate, round, "-", step);
    };
    SharedCount steps;
    Child victim = subject.fork([&] {
      for (int step = 0; step < 200; ++step) {
        subject.store().put(whole_job(name("kept", step)));
        subject.store().put(whole_job(name("erased", step)));
        subject.erase(name("erased", step));
        subject.store().tidy();
        steps.add();
      }
    });
    steps.await(1, &victim);
    pause_for(dice.below(3 * kMillisecond));
    victim.kill();
    for (int64_t step = 0; step < steps.get(); ++step) {
      kept.push_back(name("kept", step));
      expect_in_any_order("a job erased before the kill", {},
                          lines_of(subject.facts_of(name("erased", step))));
    }
    for (const char* fate : {"kept", "erased"}) {
      expect_whole_or_absent(subject, name(fate, steps.get()), "a job in hand at the kill");
    }
  }
  subject.tidy();
  for (const std::string& job : kept) expect_whole(subject, job, "a job put before a kill");
  const Lines listed = subject.all_jobs();
  for (const std::string& job : kept) {
    expect_number(concat("how often a scan lists ", job), 1,
                  std::count(listed.begin(), listed.end(), job));
  }
}

}  // namespace

std::vector<Promise> race_promises() {
  return {
      JOBCACHE_PROMISE(without_may_create_no_store_is_made),
      JOBCACHE_PROMISE(many_processes_may_open_a_new_store_at_once),
      JOBCACHE_PROMISE(an_open_handle_sees_at_once_what_another_process_did),
      JOBCACHE_PROMISE(receipts_are_exact_among_racing_processes),
      JOBCACHE_PROMISE(a_guard_holds_among_racing_processes),
      JOBCACHE_PROMISE(puts_of_several_jobs_do_not_deadlock_with_erases),
      JOBCACHE_PROMISE(a_reader_never_sees_half_of_a_put_or_an_erase),
      JOBCACHE_PROMISE(an_erase_is_one_step_against_a_racing_put),
      JOBCACHE_PROMISE(a_process_killed_in_a_put_an_erase_or_a_tidy_leaves_whole_jobs),
  };
}

}  // namespace jobcache::conformance
