// What the digests answer beyond the listings, and what happens when their notes go wrong.
#include "slices/slices.hpp"

#include <gtest/gtest.h>

#include <jobcache/questions.hpp>
#include <jobcache/upkeep.hpp>

#include "base/packer.hpp"
#include "conformance/samples.hpp"
#include "conformance/subject.hpp"
#include "scratch.hpp"

namespace jobcache::conformance {
namespace {

class Slices : public testing::Test {
 protected:
  // A highstate that web1 passes, that web2 fails, and that web3 does not answer.
  void run_highstate(Time time) {
    now_ = time;
    const std::string jid = cache_.new_jid();
    cache_.save_load(jid, a_load(jid, "state.highstate"), Lines{"web1", "web2", "web3"});
    for (const bool passes : {true, false}) {
      MapPacker answer;
      answer["jid"].string(jid);
      answer["id"].string(passes ? "web1" : "web2");
      answer["fun"].string("state.highstate");
      answer["retcode"].integer(passes ? 0 : 2);
      Packer& state = answer["return"].map(1).string("test_|-a_|-a_|-nop").map(3);
      state.string("result").boolean(passes).string("changes").map(0).string("comment").string("");
      cache_.save_return(answer.take());
    }
  }

  Lines outcomes(Time since) {
    Lines lines;
    for (const Outcomes& each : outcomes_over_time(cache_, since)) {
      lines.push_back(concat((each.start - kNoon) / kMinute, "+", each.span / kMinute, ": ",
                             each.succeeded, " ", each.failed, " ", each.missing));
    }
    return lines;
  }

  std::vector<Fact> notes() {
    const Lines groups = subject_.all_jobs(Space::kNotes);
    return subject_.store().read({Space::kNotes, groups, kinds(Kind::kSlice), kAllKinds});
  }

  void replace(const Fact& note, bool with_nothing) {
    Erasure erasure{Space::kNotes, note.job, INT64_MAX};
    subject_.store().erase({&erasure, 1});
    if (!with_nothing) subject_.store().put({&note, 1});
  }

  Scratch scratch_;
  Subject subject_{{.url = scratch_.url("sqlite")}};
  Time now_ = kNoon;
  Cache cache_{{.url = scratch_.url("sqlite"), .clock = [this] { return now_; }}};
};

TEST_F(Slices, OutcomesAreCountedByMinuteHourOrDayWithOrWithoutUpkeep) {
  for (const Duration after : {0 * kMinute, 5 * kMinute, 5 * kMinute + kSecond, 2 * kHour}) {
    run_highstate(kNoon + after);
  }
  cache_.save_load("ping", a_load("ping"), Lines{"web1"});
  for (int round = 0; round < 2; ++round) {
    EXPECT_EQ(outcomes(kNoon + kMinute), (Lines{"5+1: 2 2 2", "120+1: 1 1 1"}));
    EXPECT_EQ(outcomes(kNoon - kDay), (Lines{"0+60: 3 3 3", "120+60: 1 1 1"}));
    EXPECT_EQ(outcomes(0), (Lines{"-720+1440: 4 4 4"}));
    keep_slices(cache_.core(), kHour);
  }
}

TEST_F(Slices, AnyNoteMayBeLostOrPutBackByASlowerProcess) {
  for (int hour = 0; hour < 30; hour += 6) run_highstate(kNoon + hour * kHour);
  keep_slices(cache_.core(), kHour);
  const std::vector<Fact> earlier = notes();
  ASSERT_GE(earlier.size(), 8U);
  int64_t jobs = 5;
  for (const bool with_nothing : {false, true}) {
    for (const Fact& note : earlier) {
      run_highstate(kNoon + jobs % 5 * 6 * kHour + jobs * kSecond);
      keep_slices(cache_.core(), kHour);
      replace(note, with_nothing);
      EXPECT_EQ(stats(cache_).jobs, ++jobs) << note.job;
    }
  }
}

TEST_F(Slices, WithNoTimeToSpareEachRoundStillGetsFurther) {
  for (int hour = 0; hour < 60; hour += 6) run_highstate(kNoon + hour * kHour);
  int rounds = 1;
  while (!keep_slices(cache_.core(), 0) && rounds < 100) ++rounds;
  EXPECT_EQ(rounds, 10);
  EXPECT_FALSE(SliceTree(cache_.core().storage, SliceSource::kStore).top().parts[0].stale);
}

TEST_F(Slices, ALostNoteIsStoredAgainEvenIfItComesOutTheSame) {
  for (int hour = 0; hour < 3; ++hour) run_highstate(kNoon + hour * kHour);
  keep_slices(cache_.core(), 0);
  for (const Fact& note : notes()) {
    if (note.job.starts_with("jobcache: slice 2")) replace(note, true);  // The day's.
  }
  int rounds = 1;
  while (!keep_slices(cache_.core(), 0) && rounds < 100) ++rounds;
  EXPECT_EQ(rounds, 3);
}

TEST_F(Slices, TheNotesOfExpiredJobsGoWithThem) {
  for (int day = 0; day < 3; ++day) run_highstate(kNoon + day * 40 * kDay);
  keep_slices(cache_.core(), kHour);
  EXPECT_EQ(notes().size(), 10U);
  expire(cache_, {.keep = kDay});
  EXPECT_EQ(notes().size(), 4U);
}

}  // namespace
}  // namespace jobcache::conformance
