// What one or two masters see of a job.
#include <jobcache/upkeep.hpp>

#include "base/packer.hpp"
#include "conformance/promises/promises.hpp"
#include "core.hpp"
#include "storage/storage.hpp"

namespace jobcache::conformance {
namespace {

using namespace std::string_literals;

Load load_of(Cache& cache, const std::string& jid) {
  std::optional<Load> load = cache.load(jid);
  expect(load.has_value(), concat("job ", shown(jid)), "it is known", "it is unknown");
  return *load;
}

JobRecord record_of(Cache& cache, const std::string& jid) {
  std::optional<JobRecord> record = read_job(cache.core().storage, jid);
  expect(record.has_value(), concat("job ", shown(jid)), "it is known", "it is unknown");
  return *record;
}

std::string payload_of(Cache& cache, const std::string& jid, const std::string& minion) {
  std::string payload;
  cache.returns(jid, {minion}, [&](Return& each) { payload += each.payload; });
  return payload;
}

void expect_error(std::string_view what, Error::Code code, const std::function<void()>& call) {
  try {
    call();
  } catch (const Error& error) {
    expect(error.code() == code, what, concat("error ", static_cast<int>(code)), error.what());
    return;
  }
  throw Breach(contrast(what, concat("error ", static_cast<int>(code)), "success"));
}

void an_unknown_job_differs_from_one_without_returns(Subject& subject) {
  Cache cache(subject.options());
  cache.save_load("quiet", a_load("quiet"), Lines{"web1"});
  expect_returns(cache, "quiet", {});
  for (const std::string& jid : {"unknown"s, cache.new_jid()}) {
    expect(!cache.load(jid), "a job that nobody published", "it is unknown", "a load");
    expect_error("its returns", Error::kUnknownJob, [&] { expect_returns(cache, jid, {}); });
  }
}

void a_published_load_outranks_those_that_returns_bring(Subject& subject) {
  Cache early(subject.master("m1", kNoon));
  Cache late(subject.master("m2", kNoon + kSecond));
  early.save_return(a_return("job", "web1"));
  late.save_load("job", a_load("job"), Lines{"web1", "web2"});
  early.save_load("job", a_return("job", "web2"));
  early.save_return(a_return("job", "web2"));
  for (Cache* cache : {&early, &late}) {
    expect_bytes("the load", a_load("job"), load_of(*cache, "job").payload);
    expect_returns(*cache, "job", {"web1", "web2"});
  }
}

void a_jid_published_twice_keeps_its_first_load(Subject& subject) {
  Cache early(subject.master("m2", kNoon));
  Cache late(subject.master("m1", kNoon + 1));
  late.save_load("job", a_load("job", "cmd.run"), Lines{"web1"});
  early.save_load("job", a_load("job"), Lines{"web1"});
  late.save_load("job", a_load("job", "cmd.run"), Lines{"web1"});
  expect_bytes("the load", a_load("job"), load_of(late, "job").payload);
  expect(record_of(late, "job").reused, "the jid", "marked as reused", "no mark");
}

void the_earliest_return_wins_and_only_a_different_one_is_a_conflict(Subject& subject) {
  Cache early(subject.master("m2", kNoon));
  Cache late(subject.master("m1", kNoon + 1));
  const std::string other_value = Packer().string("other").take();
  late.save_return(a_return("job", "differs-1", other_value));
  for (const char* minion : {"differs-1", "differs-2", "same"}) {
    early.save_return(a_return("job", minion));
  }
  late.save_return(a_return("job", "differs-2", other_value));
  expect(!late.save_return(a_return("job", "same", {}, "another stamp")), "a repeated return",
         "it is reported as there already", "as new");
  expect_returns(late, "job", {"differs-1", "differs-2", "same"});
  expect_in_order("the minions in conflict", {"differs-1", "differs-2"},
                  record_of(late, "job").conflicting);
}

void expected_minions_add_up_and_the_latest_end_time_stays(Subject& subject) {
  Cache one(subject.master("m1", kNoon));
  Cache two(subject.master("m2", kNoon + 1));
  Lines minions = numbered_names("web", 20'000);
  one.save_load("job", a_load("job"), minions);
  two.save_minions("job", {minions[7], "zone1"});
  one.save_minions("job", {"zone2"}, "syndic");
  one.save_end_time("job", "2026, Jan 01 12:00:02.000000");
  two.save_end_time("job", "2026, Jan 01 12:00:03.000000");
  two.save_end_time("job", "2026, Jan 01 12:00:01.000000");
  minions.insert(minions.end(), {"zone1", "zone2"});
  const Load load = load_of(one, "job");
  expect_in_order("the expected minions", minions, load.minions);
  expect_bytes("the end time", "2026, Jan 01 12:00:03.000000", load.end_time);
}

void no_return_of_a_nocache_job_is_stored(Subject& subject) {
  Cache publisher(subject.options());
  publisher.set_nocache("job");
  publisher.save_load("job", a_load("job"), Lines{"web1"});
  Cache worker(subject.options());
  worker.save_return(a_return("job", "web1"));
  const std::string job = "job";
  expect_in_order(
      "the stored returns", {},
      lines_of(subject.store().read({.jobs = {&job, 1}, .kinds = kinds(Kind::kReturn)})));
}

void any_msgpack_comes_back_byte_for_byte(Subject& subject) {
  const Lines values = {
      Packer().string("a\0b\xff"s).take(),
      Packer().binary(noise(1, 300)).take(),
      Packer().string(std::string(1 << 20, 'x')).take(),
      Packer().number(1.0).take(),
      Packer().integer(INT64_MIN).take(),
      Packer().unsigned_integer(UINT64_MAX).take(),
      Packer().ext(78, "20260101T12:00:00.000000").take(),
      Packer().map(3).string("z").nil().integer(1).nil().string("a").nil().take(),
      "\xcb\x7f\xf8\0\0\0\0\0\1"s,  // A NaN with a payload.
      "\xd3\0\0\0\0\0\0\0\1"s,      // 1, in its longest form.
      std::string(500, '\x91') + "\xc0",
  };
  Cache cache(subject.options());
  for (size_t i = 0; i < values.size(); ++i) {
    const std::string payload = a_return("job", concat(i), values[i]);
    cache.save_return(payload);
    expect_bytes(concat("a return of ", shown(values[i])), payload,
                 payload_of(cache, "job", concat(i)));
  }
}

void jids_minions_and_functions_are_opaque_text(Subject& subject) {
  Lines names = awkward_names();
  names.push_back(noise(1, 1024));
  Cache cache(subject.options());
  for (const std::string& name : names) {
    if (name == "req") continue;  // Salt's word for "no jid yet".
    cache.save_load(name, a_load(name, name), Lines{name});
    cache.save_return(a_return(name, name));
  }
  for (const std::string& name : names) {
    if (name == "req") continue;
    const Load load = load_of(cache, name);
    expect_bytes("a load", a_load(name, name), load.payload);
    expect_in_order("its minions", {name}, load.minions);
    expect_returns(cache, name, {name});
  }
}

void credentials_never_reach_the_store(Subject& subject) {
  const auto load = [](bool with_credentials) {
    MapPacker kwargs;
    if (with_credentials) kwargs["password"].string("secret");
    if (with_credentials) kwargs["token"].string("secret");
    kwargs["show_jid"].boolean(true);
    MapPacker fields;
    fields["fun"].string("test.arg");
    fields["arg"].array(1).string("key=stays");
    if (with_credentials) fields["key"].string("secret");
    if (with_credentials) fields["token"].string("secret");
    fields["kwargs"].raw(kwargs.take());
    return fields.take();
  };
  Cache cache(subject.options());
  cache.save_load("job", load(true), Lines{"web1"});
  const std::string stored = load_of(cache, "job").payload;
  expect(
      stored.find("secret") == std::string::npos && stored.find("key=stays") != std::string::npos,
      "a load that carried credentials", printable(load(false)), printable(stored));
}

void a_return_over_the_limit_is_refused_but_its_minion_has_answered(Subject& subject) {
  Options options = subject.options();
  options.limits.return_size = 1000;
  Cache cache(options);
  expect_error("a return over the limit", Error::kInvalid, [&] {
    cache.save_return(a_return("job", "web1", Packer().binary(noise(1, 2000)).bytes()));
  });
  expect_error("an id over the limit", Error::kInvalid,
               [&] { cache.save_return(a_return("job", std::string(1025, 'm'))); });
  const std::vector<Return> returns = record_of(cache, "job").returns;
  expect_number("the job's returns", 1, std::ssize(returns));
  expect(returns[0].withheld == Withheld::kTooLarge, "that return", "a marker", "a payload");
}

void the_latest_job_is_the_last_to_start_whatever_its_jid(Subject& subject) {
  Cache(subject.master("m1", kNoon)).save_load("deploy-42", a_load("deploy-42"), Lines{"web1"});
  Cache later(subject.master("m1", kNoon + kMinute));
  const std::string jid = later.new_jid();
  later.save_load(jid, a_load(jid), Lines{"web1"});
  later.save_return(a_return("deploy-42", "web1"));
  expect_in_order("the jobs, oldest first", {"deploy-42", jid}, subject.all_jobs());
}

void a_job_expires_whole_once_its_newest_write_is_due(Subject& subject) {
  const std::string old_looking = "20000101000000000000";
  const std::string new_looking = "20990101000000000000";
  Cache before(subject.master("m1", kNoon - 3 * kHour));
  Cache lately(subject.master("m1", kNoon - kMinute));
  for (const std::string& jid : {"idle"s, "revived"s, new_looking}) {
    before.save_load(jid, a_load(jid), Lines{"web1", "web2"});
    before.save_return(a_return(jid, "web1"));
  }
  lately.save_return(a_return("revived", "web2"));
  lately.save_return(a_return(old_looking, "web1"));

  Cache now(subject.master("m1", kNoon));
  expect_number("jobs expired when keeping for ever", 0, expire(now, {.keep = kForever}).jobs);
  expect_number("jobs expired when keeping an hour", 2, expire(now, {.keep = kHour}).jobs);
  expect_in_any_order("the jobs left", {"revived", old_looking}, subject.all_jobs());
  for (const std::string& jid : {"idle"s, new_looking}) {
    expect_in_any_order("what is left of an expired job", {}, lines_of(subject.facts_of(jid)));
  }
  expect_bytes("a spared job's load", a_load("revived"), load_of(now, "revived").payload);
  expect_returns(now, "revived", {"web1", "web2"});
}

}  // namespace

std::vector<Promise> job_promises() {
  return {
      JOBCACHE_PROMISE(an_unknown_job_differs_from_one_without_returns),
      JOBCACHE_PROMISE(a_published_load_outranks_those_that_returns_bring),
      JOBCACHE_PROMISE(a_jid_published_twice_keeps_its_first_load),
      JOBCACHE_PROMISE(the_earliest_return_wins_and_only_a_different_one_is_a_conflict),
      JOBCACHE_PROMISE(expected_minions_add_up_and_the_latest_end_time_stays),
      JOBCACHE_PROMISE(no_return_of_a_nocache_job_is_stored),
      JOBCACHE_PROMISE(any_msgpack_comes_back_byte_for_byte),
      JOBCACHE_PROMISE(jids_minions_and_functions_are_opaque_text),
      JOBCACHE_PROMISE(credentials_never_reach_the_store),
      JOBCACHE_PROMISE(a_return_over_the_limit_is_refused_but_its_minion_has_answered),
      JOBCACHE_PROMISE(the_latest_job_is_the_last_to_start_whatever_its_jid),
      JOBCACHE_PROMISE(a_job_expires_whole_once_its_newest_write_is_due),
  };
}

}  // namespace jobcache::conformance
