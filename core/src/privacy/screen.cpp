#include "privacy/screen.hpp"

#include "privacy/rules.hpp"
#include "privacy/texts.hpp"
#include "privacy/walk.hpp"
#include "salt/origin.hpp"
#include "salt/run_kind.hpp"

namespace jobcache {
namespace {

Call call_in(const Message& message, const Envelope& envelope, const Options& options) {
  Call call{.functions = envelope.fun.texts(), .arguments = envelope.arguments};
  const bool is_runner = runs_on_master(envelope.fun.text());
  if (!call.arguments && is_runner) call.arguments = envelope.value["fun_args"];
  call.user = envelope.user.text();
  // These two take a pass each, so they are found out only for a rule that asks.
  for (const Rule& rule : options.rules) {
    if (rule.store && !rule.origins.empty() && !call.origin) {
      // A runner's event, unlike its return, does not say who ran it.
      call.origin = is_runner ? Origin::kRunner : origin_told_by(message.value);
    }
    if (rule.store && rule.outcome != Rule::Outcome::kAny && envelope.value && !call.succeeded) {
      Return summary;
      judge(envelope, summary);
      call.succeeded = summary.succeeded;
    }
  }
  return call;
}

std::string event_with_marker(Value data, std::string_view marker) {
  MapPacker kept;
  for (const std::string_view name : {"id", "jid", "fun", "user", "retcode", "success", "_stamp"}) {
    if (const Value value = data[name]) kept[name].value(value);
  }
  kept["return"].string(marker);
  return kept.take();
}

// Each event of a batch repeats every return so far, as state.done.MINION.ret.
Change without_batch_returns(Value data) {
  return edit_values(data, [](Value key, Value state) {
    if (key.text() != "state") return Change();
    return edit_values(state, [](Value name, Value done) {
      if (name.text() != "done") return Change();
      return edit_values(done, [](Value, Value one) {
        return without_keys(one, {"ret", "return"});
      });
    });
  });
}

}  // namespace

std::string outcome_with_marker(const Envelope& envelope, std::string_view marker) {
  MapPacker out;
  const std::pair<std::string_view, Value> kept[] = {
      {"id", envelope.id},           {"jid", envelope.jid},
      {"fun", envelope.fun},         {"retcode", envelope.retcode},
      {"success", envelope.success}, {kQueuedAsKey, envelope.queued_as}};
  for (const auto& [name, value] : kept) {
    if (value) out[name].value(value);
  }
  out["return"].string(marker);
  return out.take();
}

Screened screened(const Message& message, const Options& options) {
  check_patterns(options.redact_text);
  const bool is_event = message.kind == Message::kEvent;
  const Envelope envelope = message.envelope ? *message.envelope : Envelope(message.value);
  const Treatment treatment =
      treatment_of(call_in(message, envelope, options), options.rules, options.mask_secrets);

  Screened out;
  // The tag of `fire_event` has a state's name.
  if (is_event) out.tag = masked_text(message.tag, options, treatment.masks_passwords);
  out.withheld = !treatment.marker.empty() &&
                 (is_event ? envelope.value && envelope.fun : message.kind == Message::kReturn);
  if (out.withheld) {
    out.value = is_event ? event_with_marker(message.value, treatment.marker)
                         : outcome_with_marker(envelope, treatment.marker);
    return out;
  }
  if (message.tag.starts_with("salt/batch/")) out.value = without_batch_returns(message.value);
  const Value whole = out.value ? Value::trusted(*out.value) : message.value;
  Change masked =
      without_secrets(whole, envelope.value, is_event, treatment.masks_passwords, options);
  if (masked) out.value = std::move(masked);
  return out;
}

}  // namespace jobcache
