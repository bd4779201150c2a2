#include "repair/verify.hpp"

#include <algorithm>
#include <optional>
#include <set>

#include "base/text.hpp"
#include "base/units.hpp"
#include "bases/coded_store.hpp"
#include "facts/intake.hpp"
#include "facts/seal.hpp"
#include "fleet/follower.hpp"
#include "repair/quarantine.hpp"
#include "slices/tree.hpp"
#include "transfer/walk.hpp"

namespace jobcache {
namespace {

// Checking a large index is slow even when all is well.
constexpr Duration kVerifyPatience = kMinute;

constexpr std::string_view kRunRepair = "; run `jobcache verify --repair`";

// One pass over a store.
struct VerifyPass {
  VerifyReport report;
  bool backend_complains = false;
  std::set<std::pair<Space, std::string>> damaged_jobs;
  std::vector<Fact> losses;   // That stand for what is damaged,
  std::vector<Fact> records;  // and for minions' records that are.
  std::set<std::string> jobs_without_load;
  std::vector<uint64_t> damaged_bases;

  // One with no copy left shows in its returns.
  void look_at_bases(Store& store) {
    for (const uint64_t id : list_bases(store)) {
      const StoredBase base = read_base(store, id);
      if (base.is_sound() || !base.content) continue;
      damaged_bases.push_back(id);
      report.problems.push_back(
          concat("base ", hex(id), ", which state runs share, has a damaged record", kRunRepair));
    }
  }

  void look_at_job(std::span<const Fact> heads) {
    const auto has = [&](Kind kind) {
      return std::ranges::any_of(heads, [kind](const Fact& fact) { return fact.kind == kind; });
    };
    if (heads[0].space != Space::kJobs) return;
    report.jobs +=
        std::ranges::any_of(heads, [](const Fact& fact) { return makes_a_job(fact.kind); });
    if (std::ranges::any_of(heads, [heads](const Fact& fact) {
          return fact.kind == Kind::kLoss && fact.master == kLostInExport && intact(fact, false) &&
                 is_still_lost(fact, heads);
        })) {
      report.problems.push_back(
          concat("job ", in_quotes(heads[0].job),
                 " lacks a line of the export that it came from; import the whole export"));
    }
    if (has(Kind::kLoad) || !has(Kind::kReturn)) return;
    jobs_without_load.insert(heads[0].job);
    report.problems.push_back(
        concat("job ", in_quotes(heads[0].job), " has lost its load", kRunRepair));
  }

  void look_at(const Fact& fact) {
    ++report.records;
    try {
      if (!is_sound(fact)) {
        damaged_jobs.emplace(fact.space, fact.job);
        const bool lost_base = needs_base(fact) && !fact.base && base_id_of(fact) != 0;
        report.problems.push_back(concat(record_name(fact),
                                         lost_base ? " has lost its base" : " fails its checksum",
                                         kRunRepair));
      } else if (is_known(fact.kind)) {
        payload_of(fact);
      }
    } catch (const Error& error) {
      report.problems.emplace_back(error.what());
    }
  }
};

// Runs `step`, and gives the store's words if it refuses. An outage ends the repair.
template <class Step>
std::optional<std::string> refusal_of(const Step& step) {
  try {
    step();
    return std::nullopt;
  } catch (const Error& error) {
    if (error.code() != Error::kFailed) throw;
    return error.what();
  }
}

// A backend may come upon the same damage twice.
std::vector<std::string> examination(Store& store, jobcache_examination which) {
  std::vector<std::string> findings = store.examine(which);
  std::set<std::string> seen;
  std::erase_if(findings, [&](const std::string& line) { return !seen.insert(line).second; });
  return findings;
}

VerifyPass verify_pass(Store& store, LogLines& warnings,
                       const std::function<void(int64_t)>& progress) {
  VerifyPass found;
  std::vector<std::string>& problems = found.report.problems;
  problems = examination(store, JOBCACHE_EXAMINE_VERIFY);
  found.backend_complains = !problems.empty();
  const auto choose = [&](std::span<const Fact> heads) {
    found.look_at_job(heads);
    progress(found.report.records);
    return true;
  };
  const auto lost = [&](Fact& loss) {
    (loss.kind == Kind::kMinion ? found.records : found.losses).push_back(std::move(loss));
  };
  for (const Space space : kSpaces) {
    const auto look = [&](Fact& fact) { found.look_at(fact); };
    for (std::string& finding : walk_facts(
             store, {.space = space, .choose = choose, .lost = lost, .everything = true}, look)) {
      found.backend_complains = true;
      problems.push_back(std::move(finding));
    }
  }
  if (const auto refusal = refusal_of([&] {
        if (store.may_hold_bases()) found.look_at_bases(store);
      })) {
    found.backend_complains = true;
    problems.push_back("the bases of state runs cannot be read: " + *refusal);
  }
  // Warnings from reading are reported only if the backend's own check found nothing.
  if (!found.backend_complains && !warnings.empty()) {
    found.backend_complains = true;
    for (std::string& line : distinct_messages(warnings)) problems.push_back(std::move(line));
  }
  warnings.clear();
  return found;
}

// Makes a load from the job's returns, as a master does that never saw the publish.
bool derive_lost_load(Store& store, const Options& options, const std::string& jid) {
  const Kinds returns = kinds(Kind::kReturn);
  std::vector<Fact> heads = store.read({.jobs = {&jid, 1}, .kinds = returns});
  const auto first = std::ranges::min_element(heads, {}, &Fact::time);
  if (first == heads.end()) return false;
  for (const Fact& fact :
       CodedStore(store).read({Space::kJobs, {&jid, 1}, returns, returns, {&first->key, 1}})) {
    if (!intact(fact, true)) continue;
    const std::string payload = payload_of(fact);
    const Fact load = CheckedReturn(options, payload).derived_load({fact.time, fact.master});
    return store.put({&load, 1})[0].verdict == JOBCACHE_ADDED;
  }
  return false;
}

// Adds to `jobs` those for which a loss is new. Gives the last refusal.
std::optional<std::string> put_on_record(Store& store, std::span<const Fact> losses,
                                         std::set<std::string>& jobs) {
  std::optional<std::string> last;
  for (const Fact& loss : losses) {
    const auto refusal = refusal_of([&] {
      const bool added = store.put({&loss, 1})[0].verdict == JOBCACHE_ADDED;
      if (added && loss.space == Space::kJobs) jobs.insert(loss.job);
    });
    if (refusal) last = refusal;
  }
  return last;
}

std::string note_on_doubt(const std::set<std::string>& jobs) {
  const std::string first = in_quotes(*jobs.begin());
  return concat(
      jobs.size() == 1 ? concat("job ", first) : concat(jobs.size(), " jobs, such as ", first, ","),
      " may have lost a record, and will show as incomplete unless an import restores it");
}

}  // namespace

VerifyReport verify_store(Core& core, bool repair, const std::function<void(int64_t)>& progress) {
  const Options& options = core.options;
  LogLines warnings;
  Store store(options.url, options, warnings);
  if (!store.exists()) store.scan({});  // Says that it is missing, if that is an error.
  store.set_timeout(std::max(options.timeout, kVerifyPatience));

  VerifyPass found = verify_pass(store, warnings, progress);
  if (!repair) return found.report;

  // Each step may uncover work for the next.
  std::vector<std::string> repairs;
  const auto look_again = [&] {
    warnings.clear();
    found = verify_pass(store, warnings, progress);
  };
  const std::vector<Fact> lost_records = found.records;
  // First, so that no kill can come between the damage going and its being on record.
  std::set<std::string> in_doubt;
  put_on_record(store, found.losses, in_doubt);
  // Always asked: a backend may tidy up what is no problem, such as the remains of a torn write.
  repairs = examination(store, JOBCACHE_EXAMINE_REPAIR);
  // The backend may have refused until its own repair.
  const auto refusal = put_on_record(store, found.losses, in_doubt);
  const std::set<std::string> known(found.report.problems.begin(), found.report.problems.end());
  if (found.backend_complains) look_again();
  if (!found.damaged_bases.empty()) {
    for (const uint64_t id : found.damaged_bases) {
      if (!mend_base(store, read_base(store, id))) continue;
      repairs.push_back(concat("restored base ", hex(id), " from its other copy"));
    }
    look_again();
  }
  // A store that its backend cannot mend is not written to further: the cure is a new store.
  const bool is_mended = !found.backend_complains && !refusal;
  if (is_mended && !found.damaged_jobs.empty()) {
    Quarantine quarantine(store, options);
    for (const auto& [space, job] : found.damaged_jobs) quarantine.rewrite(space, job, repairs);
    look_again();
  }
  if (is_mended && !found.jobs_without_load.empty()) {
    for (const std::string& jid : found.jobs_without_load) {
      if (!derive_lost_load(store, options, jid)) continue;
      repairs.push_back(
          concat("derived the load of job ", in_quotes(jid), " from its first return"));
    }
    look_again();
  }
  if (is_mended && !lost_records.empty()) {
    write_history(core, lost_records);
    repairs.push_back(concat("began the records of ", lost_records.size(),
                             " minions again, from the jobs that are left"));
  }
  if (refusal && !found.backend_complains) {
    found.report.problems.push_back(concat(
        "a loss could not be put on record, so a job may look better than it was: ", *refusal));
  }

  // For a problem that remains, prefer the repair's message: the check's only advises a repair.
  std::vector<std::string>& problems = found.report.problems;
  for (std::string& problem : problems) {
    const std::string cause = problem.substr(0, problem.rfind("; "));
    const auto same = std::ranges::find_if(
        repairs, [&](const std::string& line) { return line.starts_with(cause + "; "); });
    if (same == repairs.end()) continue;
    problem = std::move(*same);
    repairs.erase(same);
  }
  std::erase_if(repairs, [&](const std::string& line) { return known.contains(line); });
  if (!known.empty() && !found.backend_complains) distrust_digests(store);
  if (!in_doubt.empty()) repairs.push_back(note_on_doubt(in_doubt));
  found.report.repairs = std::move(repairs);
  return found.report;
}

}  // namespace jobcache
