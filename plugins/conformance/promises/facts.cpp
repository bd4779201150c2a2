// What put keeps, and what erase removes.
#include "conformance/promises/promises.hpp"

namespace jobcache::conformance {
namespace {

// Doubles and 32-bit numbers cannot tell these from their neighbours.
constexpr int64_t kBeyondDoubles = int64_t{1} << 53;
constexpr int64_t kBeyondInts = int64_t{1} << 32;

// Offers every two of `rivals` for one identity, in both orders.
void hold_contests(Subject& subject, const std::vector<Sample>& rivals) {
  std::vector<Sample> first;
  std::vector<Sample> second;
  for (const Sample& one : rivals) {
    for (const Sample& other : rivals) {
      first.push_back(one);
      second.push_back(other);
      first.back().key = second.back().key = numbered("contest", std::ssize(first));
    }
  }
  Model model(subject);
  model.put(first);
  model.put(second);
  model.expect_everything();
}

void a_fact_comes_back_as_it_was_put(Subject& subject) {
  Model model(subject);
  model.put({{.key = "web1", .rank = 7, .digest = 8, .time = kNoon + 9, .started = kNoon - 10}});
  model.expect_everything();
  subject.store().close();
  model.expect_everything();
}

void the_lowest_rank_wins(Subject& subject) {
  std::vector<Sample> rivals;
  for (const int64_t rank :
       {INT64_MIN, INT64_MIN + 1, -kBeyondDoubles - 1, -kBeyondDoubles, -10L, -1L, 0L, 9L, 10L,
        256L, kBeyondInts, kBeyondDoubles, kBeyondDoubles + 1, INT64_MAX - 1, INT64_MAX}) {
    // The other fields point the other way.
    rivals.push_back({.rank = rank,
                      .master = numbered("m", 99 - std::ssize(rivals)),
                      .digest = 99 - rivals.size(),
                      .time = kNoon - std::ssize(rivals)});
  }
  hold_contests(subject, rivals);
}

void among_equal_ranks_the_lowest_master_wins_byte_by_byte(Subject& subject) {
  using namespace std::string_literals;
  std::vector<Sample> rivals;
  for (const std::string& master :
       {""s, "\0"s, "10"s, "9"s, "B"s, "a"s, "a\0"s, "a\0b"s, "ab"s, "\x7f"s, "\x80"s, "\xff"s}) {
    rivals.push_back({.master = master, .digest = 99 - rivals.size()});
  }
  hold_contests(subject, rivals);
}

void among_equal_masters_the_lowest_digest_wins(Subject& subject) {
  constexpr uint64_t kSign = uint64_t{1} << 63;
  std::vector<Sample> rivals;
  for (const uint64_t digest : {0UL, 9UL, 10UL, 256UL, kSign - 1, kSign, kSign + 1, ~1UL, ~0UL}) {
    rivals.push_back({.digest = digest});
  }
  hold_contests(subject, rivals);
}

void in_a_full_tie_the_stored_fact_stays(Subject& subject) {
  hold_contests(subject, {{.time = kNoon}, {.time = kNoon + 1, .payload_size = 99}});
}

void a_guarded_fact_never_replaces_one_with_another_digest(Subject& subject) {
  if (!subject.store().guards()) throw Skip("the plugin does not set guards_kinds");
  std::vector<Sample> rivals;
  for (const int64_t rank : {1L, 2L, INT64_MAX}) {
    for (const uint64_t digest : {7UL, ~7UL}) rivals.push_back({.rank = rank, .digest = digest});
  }
  std::vector<Sample> first;
  std::vector<Sample> second;
  for (const Kind kind : {Kind::kLoad, Kind::kRoster, Kind::kReturn, static_cast<Kind>(31)}) {
    for (Sample one : rivals) {
      for (Sample other : rivals) {
        one.kind = other.kind = kind;
        one.job = other.job = numbered("job", std::ssize(first) % 100);
        one.key = other.key = kind == Kind::kLoad ? "" : "web1";
        other.started = kNoon - 1;
        first.push_back(one);
        second.push_back(other);
      }
    }
  }
  const Kinds guarded = kinds(Kind::kLoad, Kind::kReturn, 31);
  Model model(subject);
  model.put(first, guarded);
  model.put(second, guarded);
  model.expect_everything();
  model.put(second);
  model.expect_everything();
}

void space_job_kind_and_key_each_tell_facts_apart(Subject& subject) {
  std::vector<Sample> samples;
  for (const Space space : kSpaces) {
    for (int kind = 1; kind <= 31; ++kind) {
      if (static_cast<Kind>(kind) == Kind::kNocache) continue;
      for (const auto& [job, key] : {std::pair("a", "bc"), {"ab", "c"}, {"a", ""}, {"abc", ""}}) {
        samples.push_back({space, static_cast<Kind>(kind), job, key, std::ssize(samples)});
      }
    }
  }
  Model model(subject);
  model.put(samples);
  model.expect_everything();
  model.erase({{Space::kEvents, "a", kNoon}, {Space::kNotes, "ab", kNoon}});
  model.expect_everything();
}

void a_job_starts_at_the_least_start_offered_kept_or_not(Subject& subject) {
  Model model(subject);
  model.put({{.job = "neighbour", .started = kNoon - 15}});
  for (const Sample& sample : std::vector<Sample>{
           {.key = "web1"},
           {.key = "web2", .started = kNoon + kDay},
           {.key = "web3", .started = kNoon - 10},
           {.key = "web1", .rank = 1, .started = kNoon - 20},
           {.key = "web3", .rank = -1, .started = kNoon},
           {.kind = Kind::kNocache},
           {.key = "web4", .started = kNoon - kDay},
       }) {
    model.put({sample});
    model.expect_everything();
  }
}

void unless_kind_drops_a_fact_only_where_that_kind_has_an_empty_key(Subject& subject) {
  Model model(subject);
  model.put({{.job = "marked", .key = "early"}});
  model.put({{.kind = Kind::kNocache, .job = "marked"},
             {.kind = Kind::kNocache, .job = "keyed", .key = "x"},
             {.space = Space::kNotes, .kind = Kind::kNocache, .job = "elsewhere"}});
  model.put({{.job = "marked", .key = "late"},
             {.job = "marked", .key = "early", .rank = -1},
             {.kind = Kind::kRoster, .job = "marked", .key = "late"},
             {.job = "keyed", .key = "late"},
             {.job = "elsewhere", .key = "late"}});
  model.expect_everything();
  model.erase({{.job = "marked", .newest = kNoon}});
  model.put({{.job = "marked", .key = "late"}});
  model.expect_everything();
}

// Uses each name as a job, a key and a master.
void use_names(Subject& subject, const std::vector<std::string>& names) {
  Model model(subject);
  for (const std::string& name : names) {
    model.put({{.job = name, .key = name, .master = name}, {.job = "shared", .key = name}});
  }
  model.expect_everything();
  const std::string shared = "shared";
  for (const std::string& name : names) {
    model.expect_read({.jobs = {&name, 1}});
    model.expect_read({.jobs = {&shared, 1}, .keys = {&name, 1}});
    model.expect_history({.keys = {&name, 1}});
    model.expect_scan({.after = {kNoon, name}, .limit = 2});
    model.expect_scan({.newest_first = true, .after = {kNoon, name}, .limit = 2});
  }
  for (size_t i = 0; i < names.size(); i += 2) model.erase({{.job = names[i], .newest = kNoon}});
  model.expect_everything();
}

void no_name_is_special(Subject& subject) {
  std::vector<std::string> names = awkward_names();
  names.emplace_back();
  use_names(subject, names);
}

void names_of_2048_bytes_differ_by_their_last_byte(Subject& subject) {
  const std::string stem = noise(1, JOBCACHE_MAX_NAME - 1);
  use_names(subject,
            {stem + "c", stem + "a", stem, stem + "\xff", stem + "b", stem.substr(0, 500)});
}

void values_may_be_empty_or_many_megabytes(Subject& subject) {
  Model model(subject);
  model.put({{.key = "none", .payload_size = 0},
             {.key = "large", .payload_size = 6 << 20},
             {.kind = Kind::kRoster, .key = "large", .summary_size = 3 << 20}});
  model.put_facts({{.kind = static_cast<Kind>(31), .job = "bare", .time = kNoon}});
  model.expect_everything();
  model.put({{.key = "large", .rank = -1, .payload_size = 0},
             {.key = "none", .rank = -1, .payload_size = 1 << 20}});
  model.expect_everything();
}

void a_job_may_hold_thousands_of_facts(Subject& subject) {
  const std::vector<std::string> keys = numbered_names("web", 9000);
  std::vector<Sample> samples;
  for (const std::string& key : keys) samples.push_back({.key = key, .payload_size = 4});
  Model model(subject);
  model.put(samples);
  const std::string job = "job";
  model.expect_read({.jobs = {&job, 1}, .payloads = kAllKinds});
  model.expect_read({.jobs = {&job, 1}, .keys = std::span(keys).subspan(500)});
  model.erase({{.job = job, .newest = kNoon}});
  model.expect_everything();
}

void times_run_from_0_to_the_end_of_int64(Subject& subject) {
  Model model(subject);
  const Time times[] = {0, 1, kBeyondInts, kBeyondDoubles, kBeyondDoubles + 1, INT64_MAX - 1};
  for (const Time time : times) {
    model.put({{.job = concat(INT64_MAX - time), .key = "web1", .time = time, .started = time}});
  }
  model.expect_everything();
  for (const Time time : times) {
    model.expect_scan({.after = {time, "~"}});
    model.expect_history({.limit = 2});
    model.erase({{.job = concat(INT64_MAX - time), .newest = time - 1}});
    model.erase({{.job = concat(INT64_MAX - time), .newest = time}});
  }
}

void erase_removes_a_job_whole_and_no_other(Subject& subject) {
  Model model(subject);
  for (const char* job : {"job", "job1", "jo"}) {
    model.put({{.kind = Kind::kLoad, .job = job, .time = kNoon - kDay},
               {.kind = Kind::kRoster, .job = job, .key = "r"},
               {.job = job, .key = "web1", .time = kNoon - kHour}});
    model.put({{.job = job, .key = "web2"}});
  }
  model.erase({{.job = "job", .newest = kNoon}, {.job = "unknown", .newest = kNoon}});
  model.expect_everything();
  model.erase({{.job = "job", .newest = kNoon}});
  subject.tidy();
  subject.store().close();
  model.expect_everything();
}

void erase_spares_a_job_only_for_a_newer_fact_that_it_holds(Subject& subject) {
  Model model(subject);
  model.put({{.job = "newer", .key = "web1"},
             {.kind = Kind::kEndTime, .job = "newer", .time = kNoon + 1},
             {.job = "was offered newer"},
             {.job = "once held newer", .time = kNoon + 1}});
  model.put({{.job = "was offered newer", .rank = 1, .time = kNoon + 1},
             {.job = "once held newer", .rank = -1}});
  model.erase({{.job = "newer", .newest = kNoon},
               {.job = "was offered newer", .newest = kNoon},
               {.job = "once held newer", .newest = kNoon}});
  model.expect_everything();
}

void a_put_after_an_erase_starts_the_job_afresh(Subject& subject) {
  Model model(subject);
  for (int life = 0; life < 4; ++life) {
    model.put({{.key = "web1", .rank = life, .started = kNoon + life},
               {.key = numbered("only", life), .time = kNoon - life, .started = kNoon + life}});
    if (life % 2 == 1) subject.tidy();
    model.expect_everything();
    model.erase({{.job = "job", .newest = kNoon}});
  }
}

}  // namespace

std::vector<Promise> fact_promises() {
  return {
      JOBCACHE_PROMISE(a_fact_comes_back_as_it_was_put),
      JOBCACHE_PROMISE(the_lowest_rank_wins),
      JOBCACHE_PROMISE(among_equal_ranks_the_lowest_master_wins_byte_by_byte),
      JOBCACHE_PROMISE(among_equal_masters_the_lowest_digest_wins),
      JOBCACHE_PROMISE(in_a_full_tie_the_stored_fact_stays),
      JOBCACHE_PROMISE(a_guarded_fact_never_replaces_one_with_another_digest),
      JOBCACHE_PROMISE(space_job_kind_and_key_each_tell_facts_apart),
      JOBCACHE_PROMISE(a_job_starts_at_the_least_start_offered_kept_or_not),
      JOBCACHE_PROMISE(unless_kind_drops_a_fact_only_where_that_kind_has_an_empty_key),
      JOBCACHE_PROMISE(no_name_is_special),
      JOBCACHE_PROMISE(names_of_2048_bytes_differ_by_their_last_byte),
      JOBCACHE_PROMISE(values_may_be_empty_or_many_megabytes),
      JOBCACHE_PROMISE(a_job_may_hold_thousands_of_facts),
      JOBCACHE_PROMISE(times_run_from_0_to_the_end_of_int64),
      JOBCACHE_PROMISE(erase_removes_a_job_whole_and_no_other),
      JOBCACHE_PROMISE(erase_spares_a_job_only_for_a_newer_fact_that_it_holds),
      JOBCACHE_PROMISE(a_put_after_an_erase_starts_the_job_afresh),
  };
}

}  // namespace jobcache::conformance
