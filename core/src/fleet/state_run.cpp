#include "fleet/state_run.hpp"

#include <algorithm>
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
  if (payload.empty()) return;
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

bool lists_its_states(const Return& run) {
  return ended_well(run) || (run.withheld == Withheld::kNo && state_count(run.states) > 0);
}

std::vector<StateMark> marks_of_run(const Return& run, const Job& job, std::string_view payload) {
  std::vector<StateMark> marks;
  for_each_report(payload, true, [&](StateId state, const StateReport& report) {
    if (report.result != StateResult::kOk || report.ran())
      marks.push_back(mark_of(state, report.result));
  });
  if (lists_its_states(run)) {
    marks.push_back(mark_of(state_of_run(run, job, true), StateResult::kChanged));
    if (run.scope.top_file && !run.scope.narrowed) {
      marks.push_back(mark_of(state_of_run(run, job, false), StateResult::kChanged));
    }
  }
  keep_worst(marks);
  return marks;
}

void add_failed_run(const Return& run, const Job& job, std::string_view payload,
                    MinionRecord& record) {
  // A mistyped sls is no failure of the minion's.
  if (!run.scope.top_file && run.states.failed == 0) return;
  const bool withheld = run.withheld != Withheld::kNo;
  TroubleRecord& trouble = record.troubles[{*trouble_kind(StateResult::kFailed, !really_ran(run)),
                                            state_of_run(run, job, run.scope.narrowed)}];
  trouble.streak.kept = {{run.time, run.jid, run.scope.top_file ? scope_of(run) : kNoScope}};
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

bool is_uneventful(const Return& run) { return can_be_listed(run) && run.states.changed == 0; }

void describe_state_run(const Return& run, const Job& job, std::string_view payload,
                        MinionRecord& record) {
  const bool dry = !really_ran(run);
  // A state that came with the run's own pillar may be in no other highstate.
  const bool in_scope = run.scope.top_file && !run.scope.narrowed;
  const Occurrence occurrence{run.time, run.jid, in_scope ? scope_of(run) : kNoScope};
  for_each_report(payload, false, [&](StateId state, const StateReport& report) {
    if (const auto kind = trouble_kind(report.result, dry)) {
      add_trouble(record.troubles[{*kind, state}], report, occurrence);
    }
  });
  std::erase_if(record.troubles, [&record](const auto& entry) {
    return entry.first.kind == Trouble::Kind::kFlapping &&
           record.troubles.contains({Trouble::Kind::kFailing, entry.first.state});
  });
  if (!lists_its_states(run)) add_failed_run(run, job, payload, record);
  if (run.kind == RunKind::kHighstate && !run.succeeded) {
    record.failed_highstates.kept = {{run.time, run.jid}};
  }
  if (!can_be_listed(run)) {
    record.evidence.proofs.push_back(
        {run.time, dry ? Proof::Sort::kDry : Proof::Sort::kReal, marks_of_run(run, job, payload)});
  }
}

std::vector<StateMark> states_of_highstate(const Return& run, std::string_view payload) {
  return marks_of_run(run, {}, payload);
}

bool has_state(std::string_view payload, std::string_view id) {
  bool found = false;
  for_each_report(payload, true,
                  [&](StateId, const StateReport& report) { found = found || report.id() == id; });
  return found;
}

}  // namespace jobcache
