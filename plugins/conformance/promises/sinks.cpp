// A sink cannot be read back, so all that can be seen is that it takes what it is given.
#include <cmath>

#include "base/json.hpp"
#include "base/packer.hpp"
#include "conformance/promises/promises.hpp"
#include "facts/event_intake.hpp"
#include "facts/intake.hpp"
#include "mirrors/sink.hpp"

namespace jobcache::conformance {
namespace {

constexpr char kCheckedJid[] = "check-plugin";
constexpr Stamp kSent{kNoon, "m1"};

Fact load_of_check(Subject& subject) {
  std::vector<Fact> facts;
  take_load(subject.options(), kCheckedJid, a_load(kCheckedJid), std::nullopt, kSent, facts);
  return facts.front();
}

// As the shipper does, but for giving up on a sink that fails three times in a row. A sink may
// refuse `awkward` facts for good.
void send(Subject& subject, const std::vector<Fact>& facts, bool awkward = false) {
  const Fact load = load_of_check(subject);
  std::vector<Message> messages;
  messages.reserve(facts.size());
  for (const Fact& fact : facts) {
    messages.push_back({&fact, fact.space == Space::kJobs ? &load : nullptr});
  }
  Sink sink(subject.store());
  int failures = 0;
  for (std::span<const Message> rest = messages; !rest.empty();) {
    const Delivery delivery = sink.send(rest);
    const size_t done =
        delivery.taken + (awkward && (delivery.rejected || delivery.refused) ? 1 : 0);
    rest = rest.subspan(done);
    failures = done > 0 ? 0 : failures + 1;
    if (failures == 3 || (failures > 0 && delivery.error.value().code() != Error::kUnavailable)) {
      throw Error(delivery.error.value());
    }
    if (!delivery.refused) pause_for(delivery.pause);
  }
}

Fact return_of(Subject& subject, std::string_view minion, std::string_view value = {}) {
  const std::string payload = a_return(kCheckedJid, minion, value);
  return CheckedReturn(subject.options(), payload).fact(kSent);
}

Fact return_from_json(Subject& subject, std::string_view fields) {
  const std::string payload = from_json(concat(R"({"jid": ")", kCheckedJid, "\", ", fields, "}"));
  return CheckedReturn(subject.options(), payload).fact(kSent);
}

void many_processes_may_write_to_a_sink_at_once(Subject& subject) {
  if (subject.store().plugin().is_queued()) throw Skip("only the shipper feeds this one");
  subject.at_once(8, [&](int process) {
    for (const std::string& minion : numbered_names(concat("web", process), 5)) {
      send(subject, {return_of(subject, minion)});
    }
    return "";
  });
}

void a_sink_takes_loads_returns_and_events(Subject& subject) {
  const std::string data = from_json(R"({"id": "web1", "act": "accept"})");
  send(subject, {load_of_check(subject), return_of(subject, "web1", "\xc3"),
                 event_fact(subject.options(), "salt/auth", Value::trusted(data), kSent)});
}

void a_sink_takes_failed_returns_and_highstates(Subject& subject) {
  const auto highstate = [&](const char* minion, const char* result, int retcode) {
    return return_from_json(subject, concat(R"("fun": "state.highstate", "id": ")", minion,
                                            R"(", "retcode": )", retcode, R"(,
        "return": {
          "pkg_|-nginx_|-nginx_|-installed": {"__id__": "nginx", "__run_num__": 0, "result": true,
            "comment": "Installed", "changes": {"nginx": {"old": "", "new": "1.22"}}},
          "service_|-web_|-nginx_|-running": {"__id__": "web", "__run_num__": 1, "changes": {},
            "comment": "Port 80 is in use", "result": )",
                                            result, "}}"));
  };
  send(subject, {return_from_json(subject, R"("fun": "cmd.run", "id": "web2", "retcode": 127,
                                     "success": false, "return": "sh: 1: deploy: not found")"),
                 highstate("web3", "true", 0), highstate("web4", "false", 2),
                 return_from_json(subject, R"("fun": "state.highstate", "id": "web5", "retcode": 1,
                                     "return": ["Rendering SLS 'base:web' failed"])")});
}

void a_sink_takes_a_finished_job(Subject& subject) {
  const std::string data = from_json(R"({"type": "status", "jid": "check-plugin",
      "functions": ["test.ping"], "targets": ["web*"], "target_type": "glob", "user": "deploy",
      "state": "incomplete", "expected": ["web1", "web2", "web3"], "succeeded": ["web1"],
      "failed": ["web2"], "missing": ["web3"],
      "failures": [{"outcome": "failed", "count": 1, "minions": ["web2"], "retcode": 1,
                    "return": "no such module", "states": null}]})");
  const std::string change = from_json(R"({"minion": "web2", "change": "failing",
      "causes": [{"id": "nginx", "function": "pkg.installed", "comment": "No such package"}]})");
  send(subject, {message_fact(Kind::kFinished, kCheckedJid, {}, 1, false, data, kSent),
                 message_fact(Kind::kChange, kCheckedJid, "web2", 2, false, change, kSent)});
}

void a_sink_takes_or_rejects_awkward_payloads(Subject& subject) {
  std::string deep(100, '\x91');  // Lists within lists.
  std::vector<Fact> facts;
  for (const std::string& value :
       {Packer().nil().take(), Packer().number(NAN).take(), deep + "\xc0",
        Packer().unsigned_integer(UINT64_MAX).take(), Packer().map(1).integer(1).nil().take(),
        Packer().ext(78, "2026").take(), Packer().binary({"\0\xff", 2}).take(),
        Packer().string("\"'\\\n\x1b[2J %s ${HOME} ``` <!channel> @all <b>&").take()}) {
    MapPacker answer;
    answer["jid"].string(kCheckedJid);
    answer["id"].string(numbered("odd", std::ssize(facts)));
    answer["retcode"].integer(1);
    answer["return"].raw(value);
    facts.push_back(CheckedReturn(subject.options(), answer.take()).fact(kSent));
  }
  send(subject, facts, true);
}

void a_sink_takes_any_name_and_a_large_return(Subject& subject) {
  std::vector<Fact> facts;
  for (const std::string& name : awkward_names()) facts.push_back(return_of(subject, name));
  facts.push_back(return_of(subject, std::string(1024, 'm')));
  send(subject, facts);
  send(subject, {return_of(subject, "large", Packer().binary(noise(1, 1 << 20)).bytes())}, true);
}

void a_sink_works_again_after_a_close_and_a_fork(Subject& subject) {
  send(subject, {return_of(subject, "before")});
  subject.fork([&] { send(subject, {return_of(subject, "child")}); }).wait();
  send(subject, {return_of(subject, "after")});
}

}  // namespace

std::vector<Promise> sink_promises() {
  return {
      JOBCACHE_PROMISE(many_processes_may_write_to_a_sink_at_once),
      JOBCACHE_PROMISE(a_sink_takes_loads_returns_and_events),
      JOBCACHE_PROMISE(a_sink_takes_failed_returns_and_highstates),
      JOBCACHE_PROMISE(a_sink_takes_a_finished_job),
      JOBCACHE_PROMISE(a_sink_takes_or_rejects_awkward_payloads),
      JOBCACHE_PROMISE(a_sink_takes_any_name_and_a_large_return),
      JOBCACHE_PROMISE(a_sink_works_again_after_a_close_and_a_fork),
  };
}

}  // namespace jobcache::conformance
