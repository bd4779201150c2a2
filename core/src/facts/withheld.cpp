#include "facts/withheld.hpp"

#include <map>

#include "base/text.hpp"
#include "facts/kinds.hpp"
#include "facts/seal.hpp"
#include "privacy/mask.hpp"
#include "salt/state_marks.hpp"
#include "salt/state_report.hpp"

namespace jobcache {
namespace {

void pack_texts(Packer& packer, const std::vector<std::string>& texts) {
  texts.size() == 1 ? packer.text(texts[0]) : packer.texts(texts);
}

// With a mask, so that nobody runs the job again with these.
std::string hidden_arguments() {
  return Packer().array(1).text(concat(kMask, " ", kNotShown)).take();
}

Fact unsealed(const Fact& fact) {
  Fact head = without_payload(fact);
  head.summary.clear();
  return head;
}

// A state's name may be a command line. A number keeps apart the names of one state.
std::string states_without_results(const Envelope& envelope) {
  MapPacker states;
  std::map<std::string, int> seen;
  for_each_state(envelope, [&](std::string_view key, Value fields, StateResult result) {
    const StateReport report{result, key, fields};
    const StateKey parts(key, fields);
    // Without an sls, as in state.single, the id is one of the job's arguments.
    const std::string_view id = report.sls().empty() ? kNotShown : parts.id;
    MapPacker state;
    state["__id__"].text(id);
    state["__sls__"].text(report.sls());
    state["__run_num__"].integer(fields["__run_num__"].integer_or(0));
    if (!report.ran()) state["__state_ran__"].boolean(false);
    if (const auto took = report.milliseconds()) state["duration"].number(*took);
    result == StateResult::kPending ? state["result"].nil()
                                    : state["result"].boolean(result != StateResult::kFailed);
    state["comment"].text(report.failed_by_requisite() ? kRequisiteFailed : kNotShown);
    result == StateResult::kChanged ? state["changes"].map(1).text("hidden").text(kNotShown)
                                    : state["changes"].map(0);
    const std::string plain = concat(parts.module, "_|-", id, "_|-", kNotShown);
    const int before = seen[concat(plain, parts.function)]++;
    states[concat(plain, before > 0 ? concat(" ", before + 1) : "", "_|-", parts.function)].raw(
        state.take());
  });
  return states.size() > 0 ? states.take() : "";
}

}  // namespace

Fact load_as_seen(const Fact& load, const LoadView& view) {
  const Summary old(load);
  const Job job = job_of(load);
  const std::string arguments =
      job.arguments.empty() && !job.arguments_cut ? Packer().array(0).take() : hidden_arguments();
  MapPacker summary;
  const auto keep = [&](std::initializer_list<LoadField> fields) {
    for (const LoadField field : fields) {
      if (old[field]) summary.numbered(field).value(old[field]);
    }
  };
  keep({kOriginField, kFunField, kUserField, kScheduleField, kRanOnField});
  if (view.with_arguments) {
    keep({kArgField, kFunArgsField, kMetadataField, kAskedField});
  } else {
    summary.numbered(kArgField).raw(arguments);
    summary.numbered(kAskedField).raw(packed(asked_run_of(load)));
  }
  if (view.targets) {
    summary.numbered(kTgtField).texts(*view.targets);
    summary.numbered(kTgtTypeField).text("list");
  } else {
    keep({kTgtField, kTgtTypeField});
  }
  if (view.is_part) summary.numbered(kPartField).integer(1);

  MapPacker payload;
  if (!load.payload.empty()) {
    const std::string bytes = payload_of(load);
    const auto copy = [&](std::initializer_list<std::string_view> keys) {
      for (const std::string_view key : keys) {
        if (const Value value = Value::trusted(bytes)[key]) payload[key].value(value);
      }
    };
    copy({"cmd", "jid", "fun", "user", "id", "schedule"});
    view.with_arguments ? copy({"arg", "fun_args", "metadata"})
                        : void(payload["arg"].raw(arguments));
    if (view.targets) {
      payload["tgt"].texts(*view.targets);
      payload["tgt_type"].text("list");
    } else {
      copy({"tgt", "tgt_type"});
    }
  }
  Fact seen = unsealed(load);
  seal(seen, std::move(summary), payload.size() > 0 ? payload.take() : "");
  return seen;
}

Fact load_told_by(const Fact& answer, bool with_payload) {
  const Return told = return_of(without_payload(answer));
  MapPacker load;
  load["jid"].text(told.jid);
  pack_texts(load["fun"], told.functions);
  load["arg"].raw(hidden_arguments());
  const std::string bytes = load.take();

  MapPacker summary;
  summary.numbered(kOriginField).integer(static_cast<int>(Origin::kForeign));
  pack_texts(summary.numbered(kFunField), told.functions);
  summary.numbered(kArgField).value(Value::trusted(bytes)["arg"]);
  summary.numbered(kAskedField).raw(packed(AskedRun()));  // Each return tells its own kind.
  summary.numbered(kScheduleField).nil();
  summary.numbered(kPartField).integer(1);
  Fact fact = load_fact(told.jid, Value::trusted(bytes), LoadSource::kDerived,
                        {answer.time, answer.master});
  fact.started = answer.started;
  seal(fact, std::move(summary), with_payload ? bytes : "");
  if (!with_payload) fact.payload.clear();
  return fact;
}

Fact return_without_results(const Fact& answer) {
  if (answer.payload.empty()) return answer;  // A summary holds only the outcome.
  const Return whole = return_of(answer);
  const std::string states = states_without_results(Envelope(Value::trusted(whole.payload)));
  MapPacker payload;
  payload["id"].text(whole.minion);
  payload["jid"].text(whole.jid);
  payload["fun"].text(join(whole.functions, ","));
  payload["retcode"].integer(whole.retcode);
  payload["success"].boolean(whole.succeeded);
  states.empty() ? payload["return"].text(kNotShown) : payload["return"].raw(states);
  Fact seen = return_fact(whole, payload.take(), answer.digest, {answer.time, answer.master});
  seen.started = answer.started;
  return seen;
}

}  // namespace jobcache
