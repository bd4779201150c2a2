#include "questions/rows.hpp"

#include "base/packer.hpp"
#include "base/units.hpp"
#include "facts/kinds.hpp"
#include "questions/status.hpp"
#include "salt/outcome.hpp"
#include "salt/run_kind.hpp"
#include "salt/state_report.hpp"

namespace jobcache {
namespace {

void pack_count(Packer& packer, std::optional<int64_t> count) {
  count ? packer.integer(*count) : packer.nil();
}

void pack_name(Packer& packer, const std::string& name) {
  name.empty() ? packer.nil() : packer.text(name);
}

void pack_withheld(Packer& packer, Withheld withheld) {
  if (withheld == Withheld::kNo) {
    packer.nil();
  } else {
    packer.string(withheld == Withheld::kTooLarge ? "too-large" : "by-rule");
  }
}

void pack_job(MapPacker& row, const Job& job, bool known = true) {
  row["jid"].text(job.jid);
  pack_time(row["started"], known ? std::optional(job.started) : std::nullopt);
  row["functions"].texts(job.functions);
  row["targets"].texts(job.targets);
  row["target_type"].text(job.target_type);
  row["user"].text(job.user);
  known ? row["origin"].string(name_of(job.origin)) : row["origin"].nil();
  pack_name(row["schedule"], job.schedule);
  row["arguments_cut"].boolean(job.arguments_cut);
}

void pack_outcome(MapPacker& row, const Return& answer) {
  row["type"].string("return");
  row["jid"].text(answer.jid);
  row["minion"].text(answer.minion);
  row["functions"].texts(answer.functions);
  row["succeeded"].boolean(answer.succeeded);
  row["retcode"].integer(answer.retcode);
  MapPacker states;
  states["ok"].integer(answer.states.ok);
  states["changed"].integer(answer.states.changed);
  states["failed"].integer(answer.states.failed);
  if (answer.kind == RunKind::kDry || answer.states.pending > 0) {
    states["pending"].integer(answer.states.pending);
  }
  row["states"].raw(states.take());
  row["kind"].string(name_of(answer.kind));
  row["master"].text(answer.master);
  pack_time(row["time"], answer.time);
  row["size"].integer(answer.size);
  pack_withheld(row["withheld"], answer.withheld);
  pack_name(row["queued_as"], answer.queued_as);
}

void pack_states(Packer& packer, const std::vector<NotableState>& states, bool detailed) {
  packer.array(states.size());
  for (const NotableState& state : states) {
    MapPacker entry;
    entry["id"].text(state.id);
    entry["function"].text(state.function);
    entry["name"].text(state.name);
    entry["result"].string(state.failed ? "failed" : state.pending ? "pending" : "changed");
    entry["comment"].text(state.comment);
    if (detailed && state.failed && !state.error_output.empty())
      entry["stderr"].text(state.error_output);
    packer.raw(entry.take());
  }
}

std::string packed_report(const StateReport& state) {
  MapPacker entry;
  pack_state(entry, state);
  entry["result"].string(name_of(state.result));
  entry["comment"].text(state.comment());
  entry["fields"].value(state.fields);
  if (const auto duration = state.milliseconds()) entry["duration"].number(*duration);
  return entry.take();
}

}  // namespace

void pack_time(Packer& packer, std::optional<Time> time) {
  time ? packer.string(iso_time(*time)) : packer.nil();
}

void pack_state(MapPacker& row, const StateReport& state) {
  row["id"].text(state.id());
  row["function"].text(state.function());
  row["name"].text(state.name());
  row["sls"].text(state.sls());
}

std::string row_of(const Status& status, bool detailed) {
  MapPacker row;
  row["type"].string("status");
  pack_job(row, status.job, status.known);
  if (detailed) row["arguments"].value(Value::trusted(status.job.arguments));
  row["state"].string(name_of(status.verdict));
  row["exit_status"].integer(static_cast<int>(status.verdict));
  row["expected"].texts(status.expected);
  row["succeeded"].texts(status.succeeded);
  row["failed"].texts(status.failed);
  row["missing"].texts(status.missing);
  row["killed"].texts(status.killed);
  row["changed"].texts(status.changed);
  row["pending"].texts(status.pending);
  row["ignored"].texts(status.ignored);
  row["conflicting"].texts(status.conflicting);
  row["expected_known"].boolean(status.expected_known);
  row["reused"].boolean(status.reused);
  row["nocache"].boolean(status.nocache);
  row["partial"].boolean(status.partial);
  row["damaged"].boolean(status.damaged);
  row["notes"].texts(notes_of(status));
  constexpr std::string_view kRuns[] = {"job", "orchestration", "batch"};
  row["run"].string(kRuns[static_cast<size_t>(status.run)]);
  row["inferred"].boolean(status.inferred);
  pack_name(row["step"], status.step);
  Packer& jobs = row["jobs"].array(status.jobs.size());
  for (const Status& job : status.jobs) jobs.raw(row_of(job, detailed));
  return row.take();
}

std::string row_of(const Progress& progress) {
  MapPacker row;
  row["type"].string("progress");
  row["returned"].integer(progress.returned);
  row["expected"].integer(progress.expected);
  progress.outage.empty() ? row["outage"].nil() : row["outage"].text(progress.outage);
  return row.take();
}

std::string row_of(const ListedJob& job) {
  MapPacker row;
  pack_job(row, job.job);
  row["arguments"].value(Value::trusted(job.job.arguments));
  row["metadata"].value(Value::trusted(job.job.metadata));
  row["master"].text(job.job.master);
  row["state"].string(name_of(job.verdict));
  row["nocache"].boolean(job.nocache);
  row["damaged"].boolean(job.damaged);
  MapPacker counts;
  pack_count(counts["expected"], job.expected);
  counts["succeeded"].integer(job.succeeded);
  counts["failed"].integer(job.failed);
  counts["missing"].integer(job.missing);
  row["counts"].raw(counts.take());
  row["cursor"].string(job.cursor);
  return row.take();
}

std::string row_of(const ActiveJob& job, bool detailed) {
  MapPacker row;
  pack_job(row, job.job);
  if (detailed) row["arguments"].value(Value::trusted(job.job.arguments));
  row["expected_known"].boolean(job.expected_known);
  row["returned"].integer(job.returned);
  Packer& outstanding = row["outstanding"].array(job.outstanding.size());
  for (const Outstanding& minion : job.outstanding) {
    MapPacker entry;
    entry["minion"].text(minion.minion);
    entry["state"].string(name_of(minion.state));
    pack_count(entry["pid"], minion.last_seen ? std::optional(minion.pid) : std::nullopt);
    pack_time(entry["last_seen"], minion.last_seen);
    outstanding.raw(entry.take());
  }
  return row.take();
}

std::string row_of(const ResultGroup& group, bool detailed) {
  const bool missing = group.outcome >= ResultGroup::Outcome::kMissing;
  MapPacker row;
  row["jid"].text(group.jid);
  pack_name(row["step"], group.step);
  row["outcome"].string(name_of(group.outcome));
  row["count"].integer(std::ssize(group.minions));
  row["minions"].texts(group.minions);
  pack_count(row["retcode"], missing ? std::nullopt : std::optional(group.retcode));
  pack_withheld(row["withheld"], group.withheld);
  pack_count(row["left_out"], group.left_out > 0 ? std::optional(group.left_out) : std::nullopt);
  // For a table, no result differs from a result of nil.
  if (!detailed || !group.value.empty()) row["return"].value(Value::trusted(group.value));
  if (group.states) {
    pack_states(row["states"], *group.states, detailed);
  } else {
    row["states"].nil();
  }
  return row.take();
}

std::string return_row(const Return& answer, bool detailed) {
  MapPacker row;
  pack_outcome(row, answer);
  if (!detailed) {
    row["return"].value(Envelope(Value::trusted(answer.payload)).value);
    return row.take();
  }
  const ResultParts parts(answer.payload);
  Packer& reports = row["reports"].array(parts.states.size());
  for (const StateReport& state : parts.states) reports.raw(packed_report(state));
  if (!parts.rest.empty()) row["rest"].raw(parts.rest);
  return row.take();
}

std::string latest_row(const Return& answer, Time now) {
  MapPacker row;
  pack_outcome(row, answer);
  row["age"].integer((now - answer.time) / kSecond);
  return row.take();
}

std::string_view name_of(Outstanding::State state) {
  if (state == Outstanding::State::kSilent) return "silent";
  return state == Outstanding::State::kRunning ? "running" : "not-running";
}

std::string_view name_of(ResultGroup::Outcome outcome) {
  constexpr std::string_view kOutcomes[] = {"succeeded", "failed", "missing", "killed"};
  return kOutcomes[static_cast<size_t>(outcome)];
}

}  // namespace jobcache
