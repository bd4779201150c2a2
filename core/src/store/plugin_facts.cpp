#include "store/plugin_facts.hpp"

#include <algorithm>

#include "base/hash.hpp"
#include "base/json.hpp"
#include "base/text.hpp"
#include "base/units.hpp"
#include "facts/kill.hpp"
#include "facts/kinds.hpp"
#include "facts/seal.hpp"
#include "mirrors/sink_text.hpp"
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

std::string json_line(const Fact& fact, const jobcache_columns& columns, Value data,
                      bool as_message) {
  MapPacker line;
  line["kind"].string(fact.kind == Kind::kLoad       ? "load"
                      : fact.kind == Kind::kReturn   ? "return"
                      : fact.kind == Kind::kFinished ? "job"
                                                     : "event");
  if (as_message) line["id"].string(view(columns.id));
  line["time"].string(iso_time(fact.time));
  line["master"].string(view(columns.master));
  if (fact.kind == Kind::kEvent) {
    line["tag"].string(view(columns.tag));
  } else {
    line["jid"].string(view(columns.job));
    line["function"].string(view(columns.function));
  }
  if (as_message && fact.kind != Kind::kEvent) {
    line["user"].string(view(columns.user));
    line["target"].string(view(columns.target));
  }
  if (fact.kind == Kind::kReturn) line["minion"].string(view(columns.minion));
  if (fact.kind == Kind::kReturn || fact.kind == Kind::kFinished) {
    line["succeeded"].boolean(columns.succeeded != 0);
  }
  line["data"].value(data);
  return to_json(Value::trusted(line.take()));
}

}  // namespace

bool concerns_sinks(const Fact& fact) {
  return fact.kind == Kind::kReturn || fact.kind == Kind::kEvent || fact.kind == Kind::kFinished ||
         (fact.kind == Kind::kLoad && source_of(fact.rank) != LoadSource::kDerived);
}

PluginFacts::PluginFacts(size_t most, bool to_sink) : to_sink_(to_sink) {
  facts_.reserve(most);
  columns_.reserve(most);  // Facts point into it.
}

void PluginFacts::add(const Fact& fact) { add(fact, nullptr, false); }

void PluginFacts::add_message(const Fact& fact, const Fact* load) { add(fact, load, true); }

void PluginFacts::add(const Fact& fact, const Fact* load, bool as_message) {
  jobcache_columns& columns = columns_.emplace_back();
  describe(fact, columns);
  if (load != nullptr) {
    jobcache_columns of_load{};
    describe(*load, of_load);
    if (columns.function.size == 0) columns.function = of_load.function;
    columns.target = of_load.target;
    columns.target_type = of_load.target_type;
    columns.user = of_load.user;
  }
  jobcache_bytes payload = bytes(fact.payload);
  if (to_sink_) {
    const std::string data = payload_of(fact);
    columns.id =
        kept(hex(hash(fact.key, hash(fact.job, fact.digest + static_cast<int>(fact.kind)))));
    columns.text = kept(message_text(fact.kind, columns, Value::trusted(data)));
    payload = kept(json_line(fact, columns, Value::trusted(data), as_message));
  }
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
                    .payload = payload,
                    .columns = &columns});
}

void PluginFacts::describe(const Fact& fact, jobcache_columns& columns) {
  const jobcache_bytes none = bytes("");
  columns = {sizeof columns, clean(fact.job),
             none,           clean(fact.master),
             none,           none,
             none,           none,
             none,           none};
  columns.id = columns.text = columns.run_kind = columns.list = none;
  const bool described = fact.kind == Kind::kLoad || concerns_sinks(fact);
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
  if (fact.kind == Kind::kFinished) columns.succeeded = summary.integer(kFailedField) == 0 ? 1 : 0;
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
