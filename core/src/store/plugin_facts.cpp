#include "store/plugin_facts.hpp"

#include <algorithm>

#include "base/json.hpp"
#include "base/text.hpp"
#include "base/units.hpp"
#include "facts/kill.hpp"
#include "facts/kinds.hpp"
#include "facts/seal.hpp"
#include "salt/run_kind.hpp"
#include "salt/state_marks.hpp"

namespace jobcache {
namespace {

using plugin::bytes;
using plugin::view;

constexpr size_t kLongestColumn = 4096;

bool is_clean(std::string_view text) {
  const bool ascii =
      std::ranges::all_of(text, [](char letter) { return static_cast<int8_t>(letter) > 0; });
  return ascii || (text.find('\0') == std::string_view::npos && is_utf8(text));
}

void pack_clean(Packer& packer, std::string_view text) {
  is_clean(text) ? packer.string(text) : packer.string(printable(text));
}

std::string json_array(size_t size, const Packer& items) {
  return to_json(Value::trusted(Packer().array(size).raw(items.bytes()).bytes()));
}

std::string listed_minions(const Roster& roster) {
  Packer names;
  for (const std::string& minion : roster.minions) pack_clean(names, minion);
  for (const std::string& minion : roster.dropped) pack_clean(names, minion);
  return json_array(roster.minions.size() + roster.dropped.size(), names);
}

std::string listed_states(Value payload) {
  Packer states;
  size_t count = 0;
  for_each_state(Envelope(payload), [&](std::string_view key, Value fields, StateResult result) {
    if (result == StateResult::kOk) return;
    const StateKey parts(key, fields);
    states.array(4).string(name_of(result));
    pack_clean(states, parts.id);
    pack_clean(states, parts.full_function());
    pack_clean(states, fields["__sls__"].text());
    ++count;
  });
  return json_array(count, states);
}

}  // namespace

PluginFacts::PluginFacts(size_t most) {
  facts_.reserve(most);
  columns_.reserve(most);  // Facts point into it.
}

void PluginFacts::add(const Fact& fact) {
  jobcache_columns& columns = columns_.emplace_back();
  describe(fact, columns);
  const bool is_return = fact.space == Space::kJobs && fact.kind == Kind::kReturn;
  facts_.push_back({.space = static_cast<uint8_t>(fact.space),
                    .kind = static_cast<uint8_t>(fact.kind),
                    .unless_kind = is_return ? static_cast<uint8_t>(Kind::kNocache) : uint8_t{0},
                    .job = bytes(fact.job),
                    .key = bytes(fact.key),
                    .rank = fact.rank,
                    .master = bytes(fact.master),
                    .digest = fact.digest,
                    .time = fact.time,
                    .started = fact.started,
                    .summary = bytes(fact.summary),
                    .payload = bytes(fact.payload),
                    .columns = &columns});
}

void PluginFacts::set_payload(std::string payload) {
  facts_.back().payload = kept(std::move(payload));
}

void PluginFacts::describe(const Fact& fact, jobcache_columns& columns) {
  const jobcache_bytes none = bytes("");
  columns = {sizeof columns, clean(fact.job),
             none,           clean(fact.master),
             none,           none,
             none,           none,
             none,           none};
  columns.id = columns.text = columns.run_kind = columns.list = none;
  const bool described =
      fact.kind == Kind::kLoad || fact.kind == Kind::kReturn || fact.kind == Kind::kEvent;
  if (!described || !intact(fact, false)) return;

  const Summary summary(fact);
  const auto text = [&](int field) {
    const Value value = summary[field];
    if (!value) return none;
    if (value.is_text() && summary.lies_in_fact()) return clean(value.text());
    return clean(view(kept(join(value.texts(), ",").substr(0, kLongestColumn))));
  };
  columns.size = summary.integer(kSizeField);
  if (fact.kind == Kind::kEvent) columns.tag = text(kTagField);
  if (fact.kind == Kind::kLoad) {
    columns.function = text(kFunField);
    columns.target = text(kTgtField);
    columns.target_type = text(kTgtTypeField);
    columns.user = text(kUserField);
    columns.origin = bytes(name_of(origin_numbered(summary.integer(kOriginField))));
  }
  if (fact.kind == Kind::kReturn) {
    columns.minion = clean(fact.key);
    columns.function = text(kFunctionsField);
    columns.succeeded = summary.integer(kFailedField) == 0 ? 1 : 0;
    columns.retcode = summary.integer(kRetcodeField);
    columns.states_ok = summary.integer(kStatesOkField);
    columns.states_changed =
        summary.integer(kStatesChangedField) - summary.integer(kStatesPendingField);
    columns.states_failed = summary.integer(kStatesFailedField);
  }
}

void PluginFacts::report(const Fact& fact) {
  if (fact.space != Space::kJobs || !intact(fact, false)) return;
  jobcache_columns& columns = columns_.back();
  if (fact.kind == Kind::kLoad) {
    columns.run_kind = bytes(name_of(asked_run_of(fact).kind));
  } else if (fact.kind == Kind::kRoster) {
    const Roster roster = roster_of(fact);
    columns.minion = clean(view(kept(roster.syndic)));
    columns.list = kept(listed_minions(roster));
  } else if (fact.kind == Kind::kReturn) {
    const Summary summary(fact);
    columns.run_kind = bytes(name_of(static_cast<RunKind>(summary.integer(kRunKindField))));
    columns.states_pending = summary.integer(kStatesPendingField);
    const int64_t notable = columns.states_changed + columns.states_failed + columns.states_pending;
    if (notable == 0 || !intact(fact, true)) return;
    std::string room;
    columns.list = kept(listed_states(Value::trusted(payload_of(fact, room))));
  } else if (auto kill = kill_of(fact); kill && !kill->soft) {
    columns.minion = clean(view(kept(std::move(kill->minion))));
  }
}

jobcache_bytes PluginFacts::clean(std::string_view text) {
  return is_clean(text) ? bytes(text) : kept(printable(text));
}

jobcache_bytes PluginFacts::kept(std::string text) {
  return bytes(texts_.emplace_front(std::move(text)));
}

}  // namespace jobcache
