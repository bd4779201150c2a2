// The reading functions of Salt's returner interface, in the shapes that local_cache gives.
#include <algorithm>
#include <array>
#include <jobcache/questions.hpp>
#include <map>

#include "base/packer.hpp"
#include "core.hpp"
#include "facts/codec.hpp"
#include "facts/kinds.hpp"
#include "facts/outcome.hpp"
#include "question.hpp"
#include "storage/job_walker.hpp"

namespace jobcache {
namespace {

// Sends one large map as several, so that neither side holds all of its msgpack at once.
class Chunks {
 public:
  explicit Chunks(const Reply& reply) : reply_(reply) {}

  void add(std::string_view key, std::string_view value) {
    entries_.keyed(Value::trusted(Packer().text(key).bytes())).raw(value);
    if ((bytes_ += value.size()) >= kBytesAChunk) flush();
  }

  void flush() {
    if (entries_.size() > 0) reply_.row(entries_.take());
    bytes_ = 0;
  }

 private:
  static constexpr size_t kBytesAChunk = 256 << 10;

  const Reply& reply_;
  MapPacker entries_;
  size_t bytes_ = 0;
};

Exit get_load(Cache& cache, const Request& request, const Reply& reply) {
  const auto load = cache.load(*request.text("jid"));
  MapPacker out;
  if (load) {
    for (const auto& [key, value] : Value::trusted(load->payload).entries()) {
      if (key.text() != "Minions") out.keyed(key).value(value);
    }
    if (!load->minions.empty()) out["Minions"].texts(load->minions);
  }
  reply.row(out.take());
  return exit_of_listing(load && load->partial);
}

Exit get_jid(Cache& cache, const Request& request, const Reply& reply) {
  const std::string jobs[] = {*request.text("jid")};
  if (jobs[0].size() > JOBCACHE_MAX_NAME) return Exit::kFine;
  // The caller will hold every value anyway, so one read of the compressed payloads is cheapest.
  const Facts read = cache.core().storage.read({.jobs = jobs,
                                                .kinds = kinds(Kind::kReturn, Kind::kNocache),
                                                .payloads = kinds(Kind::kReturn)});
  if (read.facts.empty() || read.facts.back().kind == Kind::kNocache)
    return exit_of_listing(read.partial);
  Chunks chunks(reply);
  for (const Fact& fact : read.facts) {
    const std::string payload = payload_of(fact);
    const Envelope envelope(Value::trusted(payload));
    MapPacker out;
    out["return"].value(envelope.value);
    if (envelope.retcode) out["retcode"].value(envelope.retcode);
    if (envelope.success) out["success"].value(envelope.success);
    if (envelope.out) out["out"].value(envelope.out);
    chunks.add(fact.key, out.take());
  }
  chunks.flush();
  return exit_of_listing(read.partial);
}

Exit get_endtime(Cache& cache, const Request& request, const Reply& reply) {
  const std::string jobs[] = {*request.text("jid")};
  const Facts read =
      jobs[0].size() > JOBCACHE_MAX_NAME
          ? Facts()
          : cache.core().storage.read({.jobs = jobs, .kinds = kinds(Kind::kEndTime)});
  Packer out;
  reply.row(
      (read.facts.empty() ? out.boolean(false) : out.text(end_time_of(read.facts[0]))).bytes());
  return exit_of_listing(read.partial);
}

// A job as Salt's listings show it.
MapPacker listed(Cache& cache, const Fact& load, bool with_jid) {
  const Summary summary(load);
  MapPacker out;
  const auto field = [&](std::string_view name, LoadField source, std::string_view fallback) {
    summary[source] ? out[name].value(summary[source]) : out[name].string(fallback);
  };
  field("Function", kFunField, "unknown-function");
  Value arguments = summary[kArgField];
  std::optional<Load> whole;
  if (arguments.is(Value::Type::kNil) && (whole = cache.load(load.job))) {
    arguments = Value::trusted(whole->payload)["arg"];
  }
  arguments.is(Value::Type::kArray) ? out["Arguments"].value(arguments) : out["Arguments"].array(0);
  field("Target", kTgtField, "unknown-target");
  field("Target-type", kTgtTypeField, "list");
  field("User", kUserField, "root");
  if (summary[kMetadataField]) out["Metadata"].value(summary[kMetadataField]);
  if (with_jid) out["JID"].text(load.job);
  const auto start = time_of_jid(load.job);
  out["StartTime"].string(start ? salt_time(*start) : "");
  return out;
}

Exit get_jids(Cache& cache, const Request& /*request*/, const Reply& reply) {
  Core& core = cache.core();
  const Kinds wanted =
      kinds(Kind::kLoad) | (core.options.list_end_times ? kinds(Kind::kEndTime) : 0);
  Chunks chunks(reply);
  JobWalker walker(core.storage);
  walker.for_each_page({}, [&](const std::vector<Place>& page) {
    const std::vector<Fact> facts = walker.read(page, wanted);
    for (auto fact = facts.begin(); fact != facts.end(); ++fact) {
      if (fact->kind != Kind::kLoad) continue;
      MapPacker job = listed(cache, *fact, false);
      if (const auto next = fact + 1; next != facts.end() && next->job == fact->job) {
        job["EndTime"].text(end_time_of(*next));
      }
      chunks.add(fact->job, job.take());
    }
    return true;
  });
  chunks.flush();
  return exit_of_listing(walker.partial());
}

// The last `count` jobs, oldest first.
Exit get_jids_filter(Cache& cache, const Request& request, const Reply& reply) {
  const auto count = static_cast<size_t>(request.count("count").value_or(0));
  const bool hide_probes = !request["filter_find_job"] || request.flag("filter_find_job");
  std::vector<std::string> jobs;
  JobWalker walker(cache.core().storage);
  const JobRange range{.newest_first = true, .after = Position::newest()};
  walker.for_each_page(range, [&](const std::vector<Place>& page) {
    const std::vector<Fact> loads = walker.read(page, kinds(Kind::kLoad));
    for (const Place& place : page) {
      const auto load = facts_of(loads, place);
      if (jobs.size() == count || load.empty()) continue;
      if (hide_probes && Summary(load[0])[kFunField].text() == "saltutil.find_job") continue;
      jobs.push_back(listed(cache, load[0], true).take());
    }
    return jobs.size() < count;
  });
  Packer out;
  out.array(jobs.size());
  std::for_each(jobs.rbegin(), jobs.rend(), [&out](const std::string& job) { out.raw(job); });
  reply.row(out.bytes());
  return exit_of_listing(walker.partial());
}

std::string glob_for_just(std::string_view text) {
  std::string glob;
  for (const char letter : text) {
    const bool special = letter == '*' || letter == '?' || letter == '[';
    glob += special ? std::string{'[', letter, ']'} : std::string{letter};
  }
  return glob;
}

// Each minion's last return of one function.
Exit get_fun(Cache& cache, const Request& request, const Reply& reply) {
  Latest found = latest(cache, {.functions = {glob_for_just(*request.text("fun"))}, .all = true});
  std::map<std::string, std::vector<Return>> by_job;
  for (Return& last : found.returns) by_job[last.jid].push_back(std::move(last));
  Chunks chunks(reply);
  for (const auto& job : by_job) {
    found.partial |= with_payloads(cache.core().storage, job.second,
                                   [&](Return& last) { chunks.add(last.minion, last.payload); });
  }
  chunks.flush();
  return exit_of_listing(found.partial);
}

Exit get_minions(Cache& cache, const Request& /*request*/, const Reply& reply) {
  const Latest found = latest(cache, {.all = true});
  Packer out;
  out.array(found.returns.size());
  for (const Return& last : found.returns) out.text(last.minion);
  reply.row(out.bytes());
  return exit_of_listing(found.partial);
}

const Parameter kSaltsJid{"jid", Parameter::kText, "JID", "", Parameter::kRequired};

const std::array kSaltsQuestions = {
    Registered<Question>({.name = "salt.get_load", .parameters = {kSaltsJid}, .answer = get_load}),
    Registered<Question>({.name = "salt.get_jid", .parameters = {kSaltsJid}, .answer = get_jid}),
    Registered<Question>(
        {.name = "salt.get_endtime", .parameters = {kSaltsJid}, .answer = get_endtime}),
    Registered<Question>({.name = "salt.get_jids", .answer = get_jids}),
    Registered<Question>(
        {.name = "salt.get_jids_filter",
         .parameters = {{"count", Parameter::kCount}, {"filter_find_job", Parameter::kFlag}},
         .answer = get_jids_filter}),
    Registered<Question>(
        {.name = "salt.get_fun",
         .parameters = {{"fun", Parameter::kText, "FUN", "", Parameter::kRequired}},
         .answer = get_fun}),
    Registered<Question>({.name = "salt.get_minions", .answer = get_minions}),
};

}  // namespace
}  // namespace jobcache
