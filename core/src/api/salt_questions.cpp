// The reading functions of Salt's returner interface, in the shapes that local_cache gives.
#include <algorithm>
#include <array>
#include <jobcache/questions.hpp>
#include <map>

#include "base/json.hpp"
#include "base/packer.hpp"
#include "base/text.hpp"
#include "core.hpp"
#include "facts/kinds.hpp"
#include "facts/seal.hpp"
#include "question.hpp"
#include "questions/filter.hpp"
#include "rosters.hpp"
#include "salt/outcome.hpp"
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

void pack_target(Packer& out, const std::vector<std::string>& targets, std::string_view type) {
  type == "list" || targets.size() != 1 ? out.texts(targets) : out.text(targets[0]);
}

Exit get_load(Cache& cache, const Request& request, const Reply& reply) {
  const auto load = cache.load(*request.text("jid"));
  MapPacker out;
  if (load) {
    const Value given = Value::trusted(load->payload);
    const Job& job = load->job;
    // A batch with one jid has the target of its whole run, and its load that of the first slice.
    const bool is_batch = given["tgt_type"].text() == "list" &&
                          given["tgt"].is(Value::Type::kArray) &&
                          given["tgt"].texts() != job.targets;
    for (const auto& [key, value] : given.entries()) {
      if (is_batch && key.text() == "tgt") {
        pack_target(out.keyed(key), job.targets, job.target_type);
      } else if (is_batch && key.text() == "tgt_type") {
        out.keyed(key).text(job.target_type);
      } else if (key.text() != "Minions") {
        out.keyed(key).value(value);
      }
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

// A job as Salt's listings show it. `batch` is its roster, if it is a batch with one jid.
MapPacker listed(Cache& cache, const Fact& load, const Roster* batch) {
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
  if (batch) {
    pack_target(out["Target"], batch->batch_target, batch->batch_target_type);
    out["Target-type"].text(batch->batch_target_type);
  } else {
    field("Target", kTgtField, "unknown-target");
    field("Target-type", kTgtTypeField, "list");
  }
  field("User", kUserField, "root");
  if (const Value metadata = metadata_in(summary)) out["Metadata"].value(metadata);
  return out;
}

std::string start_time_of(std::string_view jid) {
  const auto start = time_of_jid(jid);
  return start ? salt_time(*start) : "";
}

// The conditions of Salt's jobs.list_jobs, which are not those of our own filter.
struct SaltSearch {
  std::vector<std::string> functions;  // Globs.
  std::vector<std::string> targets;
  Value metadata;  // Any one of its keys must have the value given.
  bool hides_probes = false;

  static bool any_passes(std::span<const std::string> globs, Value field, std::string_view absent) {
    if (globs.empty()) return true;
    if (!field || field.is_text()) return any_glob_matches(globs, field ? field.text() : absent);
    return std::ranges::any_of(
        field.texts(), [globs](const std::string& text) { return any_glob_matches(globs, text); });
  }

  bool passes_but_for_target(const Summary& load) const {
    if (hides_probes && load[kFunField].text() == kFindJob) return false;
    if (!any_passes(functions, load[kFunField], "unknown-function")) return false;
    for (const auto& [key, wanted] : metadata.entries()) {
      const Value value = metadata_in(load)[key.text()];
      if (value && to_json(value) == to_json(wanted)) return true;
    }
    return metadata.size() == 0;
  }

  bool target_passes(Value target) const { return any_passes(targets, target, "unknown-target"); }
};

// Those of these jobs that are batches with one jid, each with the roster that says so.
std::map<std::string, Roster> batches_among(JobWalker& walker, std::span<const Place> jobs) {
  std::map<std::string, Roster> batches;
  for (const Fact& fact : walker.read(jobs, kinds(Kind::kRoster))) {
    if (Roster roster = roster_of(fact); !roster.batch_target.empty()) {
      batches[fact.job] = std::move(roster);
    }
  }
  return batches;
}

// Gives `each` up to `most` jobs that pass, each with its end time if `ends` is Kind::kEndTime.
Exit list_jobs(Cache& cache, const JobRange& range, const SaltSearch& search, size_t most,
               Kinds ends, const std::function<void(const std::string&, MapPacker&)>& each) {
  JobWalker walker(cache.core().storage);
  walker.for_each_page(range, [&](std::vector<Place>& page) {
    const std::vector<Fact> facts = walker.read(page, kinds(Kind::kLoad) | ends);
    std::vector<std::span<const Fact>> found;
    std::vector<Place> slices;  // Perhaps: a slice's target is a list.
    for (Place& place : page) {
      const auto job = facts_of(facts, place);
      if (job.empty() || job[0].kind != Kind::kLoad) continue;
      const Summary load(job[0]);
      if (!search.passes_but_for_target(load)) continue;
      if (load[kTgtTypeField].text() == "list" && load[kFunField].text() != kFindJob) {
        slices.push_back(std::move(place));
      } else if (!search.target_passes(load[kTgtField])) {
        continue;
      }
      found.push_back(job);
    }
    const std::map<std::string, Roster> batches = batches_among(walker, slices);
    for (const std::span<const Fact> job : found) {
      if (most == 0) break;
      const auto batch = batches.find(job[0].job);
      MapPacker out = listed(cache, job[0], batch == batches.end() ? nullptr : &batch->second);
      if (!search.targets.empty() &&
          !search.target_passes(Value::trusted(MapPacker(out).take())["Target"])) {
        continue;
      }
      out["StartTime"].string(start_time_of(job[0].job));
      if (job.size() > 1) out["EndTime"].text(end_time_of(job[1]));
      each(job[0].job, out);
      --most;
    }
    return most > 0;
  });
  return exit_of_listing(walker.partial());
}

Exit get_jids(Cache& cache, const Request& request, const Reply& reply) {
  const Position first{request.time("since").value_or(-1), {}};
  const auto until = request.time("until");
  const Position last = until ? Position{*until + 1, {}} : Position::newest();
  const auto count = request.count("last");
  const JobRange range = count ? JobRange{.newest_first = true, .after = last, .last = first}
                               : JobRange{.after = first, .last = last};
  const SaltSearch search{request.texts("function"), request.texts("target"), request["metadata"]};
  const Kinds ends = cache.core().options.list_end_times ? kinds(Kind::kEndTime) : 0;
  Chunks chunks(reply);
  const Exit exit =
      list_jobs(cache, range, search, count.value_or(INT64_MAX), ends,
                [&chunks](const std::string& jid, MapPacker& job) { chunks.add(jid, job.take()); });
  chunks.flush();
  return exit;
}

// The last `count` jobs, oldest first.
Exit get_jids_filter(Cache& cache, const Request& request, const Reply& reply) {
  const JobRange range{.newest_first = true, .after = Position::newest()};
  const SaltSearch search{.hides_probes =
                              !request["filter_find_job"] || request.flag("filter_find_job")};
  std::vector<std::string> jobs;
  const Exit exit = list_jobs(cache, range, search, request.count("count").value_or(0), 0,
                              [&jobs](const std::string& jid, MapPacker& job) {
                                job["JID"].text(jid);
                                jobs.push_back(job.take());
                              });
  Packer out;
  out.array(jobs.size());
  std::for_each(jobs.rbegin(), jobs.rend(), [&out](const std::string& job) { out.raw(job); });
  reply.row(out.bytes());
  return exit;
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

Exit answer_syndics_heard(Cache& cache, const Request& request, const Reply& /*reply*/) {
  close_rosters(cache.core(), *request.duration("wait"));
  return Exit::kFine;
}

const Parameter kSaltsJid{"jid", Parameter::kText, "JID", "", Parameter::kRequired};

const std::array kSaltsQuestions = {
    Registered<Question>({.name = "salt.get_load", .parameters = {kSaltsJid}, .answer = get_load}),
    Registered<Question>({.name = "salt.get_jid", .parameters = {kSaltsJid}, .answer = get_jid}),
    Registered<Question>(
        {.name = "salt.get_endtime", .parameters = {kSaltsJid}, .answer = get_endtime}),
    Registered<Question>({.name = "salt.get_jids",
                          .parameters = {{"function", Parameter::kTexts},
                                         {"target", Parameter::kTexts},
                                         {"metadata", Parameter::kPairs},
                                         {"since", Parameter::kTime},
                                         {"until", Parameter::kTime},
                                         {"last", Parameter::kCount}},
                          .answer = get_jids}),
    Registered<Question>(
        {.name = "salt.get_jids_filter",
         .parameters = {{"count", Parameter::kCount}, {"filter_find_job", Parameter::kFlag}},
         .answer = get_jids_filter}),
    Registered<Question>(
        {.name = "salt.get_fun",
         .parameters = {{"fun", Parameter::kText, "FUN", "", Parameter::kRequired}},
         .answer = get_fun}),
    Registered<Question>({.name = "salt.get_minions", .answer = get_minions}),
    Registered<Question>(
        {.name = "salt.syndics_heard",
         .parameters = {{"wait", Parameter::kDuration, "DURATION", "", Parameter::kRequired}},
         .answer = answer_syndics_heard,
         .writes = true}),
};

}  // namespace
}  // namespace jobcache
