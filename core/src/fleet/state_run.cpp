#include "fleet/state_run.hpp"

#include <algorithm>
#include <map>
#include <optional>

#include "base/hash.hpp"
#include "base/json.hpp"
#include "base/text.hpp"
#include "salt/run_kind.hpp"
#include "salt/state_report.hpp"

namespace jobcache {
namespace {

constexpr size_t kMostNames = 20;
constexpr size_t kBytesOfName = 300;
constexpr size_t kBytesOfError = 1000;

// An error's start says what went wrong, and its end often why.
std::string both_ends(std::string_view text, size_t bytes) {
  if (text.size() <= bytes) return std::string(text);
  return concat(cut_to_bytes(text, bytes / 2), "\n", last_bytes(text, bytes / 2));
}

void for_each_report(std::string_view payload, bool with_ok,
                     const std::function<void(StateId, const StateReport&)>& each) {
  for_each_state(Envelope(Value::trusted(payload)),
                 [&](std::string_view key, Value fields, StateResult result) {
                   if (!with_ok && result == StateResult::kOk) return;
                   each(state_id_of(key, fields), {result, key, fields});
                 });
}

// Keeps one mark of each state: a failure, else a pending change, else a change.
void keep_worst(std::vector<StateMark>& marks) {
  std::ranges::sort(marks, {}, [](StateMark mark) {
    constexpr int kPlaces[] = {3, 1, 2, 0};  // By StateResult.
    return std::pair(state_in(mark), kPlaces[mark - state_in(mark)]);
  });
  const auto same = [](StateMark one, StateMark other) { return state_in(one) == state_in(other); };
  marks.erase(std::unique(marks.begin(), marks.end(), same), marks.end());
}

bool leaves_mark(const StateReport& state) {
  return state.result != StateResult::kOk || state.ran();
}

void add_trouble(TroubleRecord& trouble, const StateReport& state, const Occurrence& occurrence) {
  const bool failed = state.result == StateResult::kFailed;
  const bool by_requisite = failed && state.failed_by_requisite();
  if (trouble.streak.empty() || (trouble.by_requisite && !by_requisite)) {
    trouble.streak.kept = {occurrence};
    trouble.by_requisite = by_requisite;
    trouble.id = cut_to_bytes(state.id(), kBytesOfName);
    trouble.function = cut_to_bytes(state.function(), kBytesOfName);
    trouble.sls = cut_to_bytes(state.sls(), kBytesOfName);
    trouble.words.comment = both_ends(state.comment(), failed ? kBytesOfError : kBytesOfName);
    if (failed) trouble.words.error_output = last_bytes(state.error_output(), kBytesOfError);
  }
  std::vector<std::string>& names = trouble.words.names;
  if (names.size() < kMostNames) names.push_back(cut_to_bytes(state.name(), kBytesOfName));
}

std::optional<Trouble::Kind> trouble_kind(StateResult result, bool dry) {
  if (result == StateResult::kFailed) {
    return dry ? Trouble::Kind::kWouldFail : Trouble::Kind::kFailing;
  }
  if (result == StateResult::kPending) return Trouble::Kind::kPending;
  if (result == StateResult::kChanged && !dry) return Trouble::Kind::kFlapping;
  return std::nullopt;
}

// The run as a whole stands for a state, which fails when it has no list of states to show.
StateId state_of_run(const Return& run, const Job& job, bool narrowed) {
  const uint64_t asked = run.scope.top_file ? hash(narrowed ? "narrowed" : "whole")
                                            : hash(job.arguments, hash(join(run.functions, ",")));
  return state_in(hash(hex(run.scope.environment), asked));
}

void judge_whole_run(const Return& run, const Job& job, std::string_view payload,
                     const Occurrence& occurrence, Proof& proof, MinionRecord& record) {
  const bool withheld = run.withheld != Withheld::kNo;
  if (run.succeeded || (!withheld && state_count(run.states) > 0)) {
    proof.marks.push_back(mark_of(state_of_run(run, job, true), StateResult::kChanged));
    if (run.scope.narrowed || !run.scope.top_file) return;
    proof.marks.push_back(mark_of(state_of_run(run, job, false), StateResult::kChanged));
    return;
  }
  // A mistyped sls is no failure of the minion's.
  if (!run.scope.top_file && run.states.failed == 0) return;
  TroubleRecord& trouble = record.troubles[{*trouble_kind(StateResult::kFailed, proof.dry),
                                            state_of_run(run, job, run.scope.narrowed)}];
  trouble.streak.kept = {{occurrence.time, run.jid, proof.scope}};
  trouble.subject = withheld ? Trouble::Subject::kWithheld : Trouble::Subject::kUnrendered;
  trouble.id = run.scope.top_file ? "highstate" : "states";
  trouble.function = join(run.functions, ",");
  if (withheld) {
    trouble.words.comment = "The run failed, and only its outcome was stored.";
  } else if (!payload.empty()) {
    const Value error = result_of(Envelope(Value::trusted(payload)));
    trouble.words.comment =
        both_ends(error.is(Value::Type::kArray) ? join(error.texts(), "\n") : text_or_json(error),
                  kBytesOfError);
  }
}

}  // namespace

bool is_state_run(const Return& answer) {
  return really_ran(answer) ||
         (answer.kind == RunKind::kDry && std::ranges::any_of(answer.functions, runs_states));
}

bool is_clean(const Return& run) { return is_whole_highstate(run) && is_good_highstate(run); }

bool is_uneventful(const Return& run) { return is_clean(run) && run.states.changed == 0; }

void describe_state_run(const Return& run, const Job& job, std::string_view payload,
                        MinionRecord& record) {
  const bool clean = is_clean(run);
  Proof proof{run.time, run.scope.top_file ? scope_of(run) : kNoScope, !really_ran(run)};
  // A state that came with the run's own pillar may be in no other highstate.
  const Occurrence occurrence{run.time, run.jid, run.scope.narrowed ? kNoScope : proof.scope};
  for_each_report(payload, !clean, [&](StateId state, const StateReport& report) {
    if (!clean && leaves_mark(report)) proof.marks.push_back(mark_of(state, report.result));
    if (const auto kind = trouble_kind(report.result, proof.dry)) {
      add_trouble(record.troubles[{*kind, state}], report, occurrence);
    }
  });
  std::erase_if(record.troubles, [&record](const auto& entry) {
    return entry.first.kind == Trouble::Kind::kFlapping &&
           record.troubles.contains({Trouble::Kind::kFailing, entry.first.state});
  });
  if (run.kind == RunKind::kHighstate && !run.succeeded) {
    record.failed_highstates.kept = {{run.time, run.jid}};
  }
  if (clean) {
    record.clean_runs[proof.scope] = {run.time};
    return;
  }
  judge_whole_run(run, job, payload, occurrence, proof, record);
  keep_worst(proof.marks);
  record.proofs.push_back(std::move(proof));
}

// A clean run leaves no marks, so for a trouble from outside its scope its states must be read. One
// with pending states has left marks, but is no clean run, so there it is absence that is sought.
Proof further_proof(const Return& run, const MinionRecord& record,
                    const std::function<std::string()>& payload) {
  std::map<StateId, bool> older;  // Whether it began in the run's scope.
  for (const auto& [key, trouble] : record.troubles) {
    const Occurrence& first = trouble.streak.kept.front();
    const bool in_scope = first.scope == scope_of(run);
    if (first.time < run.time && in_scope != is_clean(run)) older[key.state] = in_scope;
  }
  Proof proof{run.time};
  const std::string bytes = older.empty() || run.withheld != Withheld::kNo ? "" : payload();
  if (bytes.empty()) return proof;
  for_each_report(bytes, true, [&](StateId state, const StateReport& report) {
    const auto found = older.find(state);
    if (found == older.end()) return;
    if (!found->second && leaves_mark(report)) proof.marks.push_back(mark_of(state, report.result));
    if (found->second) older.erase(found);
  });
  for (const auto& [state, in_scope] : older) {
    if (in_scope) proof.marks.push_back(mark_of(state, StateResult::kOk));
  }
  keep_worst(proof.marks);
  return proof;
}

}  // namespace jobcache
