#include "facts/intake.hpp"

#include <algorithm>
#include <iterator>
#include <jobcache/error.hpp>

#include "base/json.hpp"
#include "base/packer.hpp"
#include "base/sorting.hpp"
#include "base/text.hpp"
#include "base/units.hpp"
#include "facts/kill.hpp"
#include "privacy/screen.hpp"
#include "salt/kills.hpp"
#include "salt/target.hpp"

namespace jobcache {
namespace {

using Type = Value::Type;

// A message that is the caller's own bytes until something changes it.
class Draft {
 public:
  explicit Draft(Value original) : value_(original) {}
  Draft(const Draft&) = delete;
  Draft& operator=(const Draft&) = delete;

  Value value() const { return value_; }
  bool changed() const { return !bytes_.empty(); }

  void apply(std::optional<std::string> change) {
    if (!change) return;
    bytes_ = std::move(*change);
    value_ = Value::trusted(bytes_);
  }

  void screen_as_load(const Options& options) {
    apply(screened({Message::kLoad, value_}, options).value);
  }

 private:
  std::string bytes_;
  Value value_;
};

Value checked_map(std::string_view bytes, std::string_view what, const Limits& limits,
                  std::vector<Value::Entry>* entries = nullptr) {
  const Value value = Value::checked(bytes, what, limits.depth, entries);
  if (!value.is(Type::kMap)) throw Error(Error::kInvalid, concat(what, " must be a msgpack map"));
  return value;
}

std::string id_in_return(Value field, std::string_view key, std::string_view what,
                         const Limits& limits) {
  if (!field.is_text() && !field.is(Type::kInt)) {
    throw Error(Error::kInvalid,
                concat("the return has no '", key, "' that is text; it must hold the ", what));
  }
  std::string id = text_or_json(field);
  check_id(id, what, limits);
  return id;
}

LoadSource source_by_shape(Value load, bool has_minions) {
  if (load["return"]) return LoadSource::kDerived;
  if (has_minions) return LoadSource::kPublished;
  // salt-ssh's load has none of these, and what a syndic's get_load gave has at least one.
  const bool forwarded = load["cmd"] || load["Minions"] || load["id"];
  return forwarded ? LoadSource::kForwarded : LoadSource::kPublished;
}

void add_soft_kills(const Options& options, Value function, Value arguments,
                    std::span<const std::string> minions, Stamp stamp, std::vector<Fact>& facts) {
  const auto kill = soft_kill_in(function.text(), arguments);
  if (!kill || std::ssize(kill->jid) > options.limits.id_length) return;
  for (const std::string& minion : minions) {
    facts.push_back(kill_fact(kill->jid, {minion, true, kill->state_id}, stamp));
  }
}

}  // namespace

void check_id(std::string_view id, std::string_view what, const Limits& limits) {
  if (id.empty()) throw Error(Error::kInvalid, concat("the ", what, " is empty"));
  if (static_cast<int64_t>(id.size()) > limits.id_length) {
    throw Error(Error::kInvalid, concat("the ", what, " ", in_quotes(id), " has ", id.size(),
                                        " bytes, over the limit of ", limits.id_length,
                                        "; shorten it or raise jobcache.max_id_length"));
  }
}

void take_load(const Options& options, std::string_view jid, std::string_view load,
               const std::optional<std::vector<std::string>>& minions, Stamp stamp,
               std::vector<Fact>& facts, std::optional<LoadSource> source) {
  check_id(jid, "jid", options.limits);
  const Value given = checked_map(load, "the load", options.limits);
  if (!source) source = source_by_shape(given, minions.has_value());

  Draft draft(given);
  draft.apply(without_keys(given, {"return", "Minions"}));
  draft.screen_as_load(options);
  if (static_cast<int64_t>(draft.value().bytes().size()) > options.limits.return_size) {
    throw Error(Error::kInvalid,
                concat("the load of job ", in_quotes(jid), " is over the limit of ",
                       size_text(options.limits.return_size), "; raise jobcache.max_return_size"));
  }
  Fact fact = load_fact(jid, draft.value(), *source, stamp);

  Roster roster{.minions = minions ? *minions : given["Minions"].texts()};
  if (minions && source == LoadSource::kPublished) {
    sort_distinct(roster.minions);
    roster.dropped = dropped_names(given["tgt_type"].text(), given["tgt"].texts(), roster.minions);
  }
  // From the publish, since the run that it stops may return before it does itself.
  std::vector<Fact> kills;
  add_soft_kills(options, given["fun"], given["arg"], roster.minions, stamp, kills);
  take_roster(options, jid, std::move(roster), stamp, facts);
  std::ranges::move(kills, std::back_inserter(facts));
  facts.push_back(std::move(fact));
}

void take_roster(const Options& options, std::string_view jid, Roster roster, Stamp stamp,
                 std::vector<Fact>& facts) {
  check_id(jid, "jid", options.limits);
  for (const std::string& minion : roster.minions) check_id(minion, "minion id", options.limits);
  if (roster == Roster()) return;
  facts.push_back(roster_fact(jid, std::move(roster), stamp));
}

CheckedReturn::CheckedReturn(const Options& options, std::string_view payload)
    : options_(options),
      payload_(checked_map(payload, "the return", options.limits, &fields_)),
      envelope_(fields_) {
  summary_.jid = id_in_return(envelope_.jid, "jid", "jid", options.limits);
  summary_.minion = id_in_return(envelope_.id, "id", "minion id", options.limits);
  if (!envelope_.value) {
    throw Error(Error::kInvalid, concat("the return of ", in_quotes(summary_.minion),
                                        " has no 'return'; it must hold the function's result"));
  }
  judge(envelope_, summary_);
  if (static_cast<int64_t>(payload.size()) > options.limits.return_size) {
    summary_.withheld = Withheld::kTooLarge;
  }
}

std::optional<std::string> CheckedReturn::refusal() const {
  if (summary_.withheld != Withheld::kTooLarge) return std::nullopt;
  return concat("the return of ", in_quotes(summary_.minion), " for job ", in_quotes(summary_.jid),
                " has ", payload_.bytes().size(), " bytes, ",
                lacks_memory_ ? "more than there is memory for"
                              : "over the limit of " + size_text(options_.limits.return_size),
                "; only its outcome is kept. Raise ",
                lacks_memory_ ? "the master's memory limit" : "jobcache.max_return_size",
                " to keep such returns");
}

Fact CheckedReturn::fact(Stamp stamp) {
  try {
    return whole_fact(stamp);
  } catch (const std::bad_alloc&) {
    lacks_memory_ = true;
    summary_.withheld = Withheld::kTooLarge;
    const std::string marker =
        outcome_with_marker(envelope_, "[jobcache: not stored: out of memory]");
    return return_fact(summary_, marker, digest_of(envelope_), {stamp.time + 1, stamp.master});
  }
}

Fact CheckedReturn::whole_fact(Stamp stamp) {
  Draft draft(payload_);
  Screened safe = screened({Message::kReturn, payload_, &envelope_}, options_);
  draft.apply(std::move(safe.value));
  if (safe.withheld) summary_.withheld = Withheld::kByRule;
  // Taken only of what may be stored: a digest of a short secret could be guessed back.
  if (draft.changed()) summary_.states_hash = states_hash_of(Envelope(draft.value()));
  const bool failed = reports_failure(envelope_, summary_);
  const uint64_t digest =
      holds_trimmed_value(payload_)
          ? trimmed_digest_of(envelope_, failed)
          : digest_of(draft.changed() ? Envelope(draft.value()) : envelope_, failed);
  if (summary_.withheld == Withheld::kTooLarge) {
    draft.apply(
        outcome_with_marker(envelope_, concat("[jobcache: not stored: ", payload_.bytes().size(),
                                              " bytes is over max_return_size]")));
  }
  return return_fact(summary_, draft.value().bytes(), digest, stamp);
}

void CheckedReturn::add_kills(Stamp stamp, std::vector<Fact>& facts) const {
  for (const std::string& jid : jobs_killed(envelope_)) {
    if (std::ssize(jid) > options_.limits.id_length) continue;
    facts.push_back(kill_fact(jid, {summary_.minion}, stamp));
  }
  if (summary_.succeeded) {
    add_soft_kills(options_, envelope_.fun, envelope_.arguments, {&summary_.minion, 1}, stamp,
                   facts);
  }
}

Fact CheckedReturn::derived_load(Stamp stamp) const {
  MapPacker fields;
  for (const auto& [name, value] : fields_) {
    if (name.text() != "return" && name.text() != "Minions") fields.keyed(name).value(value);
  }
  const std::string load = fields.take();
  Draft draft(Value::trusted(load));
  if (static_cast<int64_t>(draft.value().bytes().size()) > options_.limits.return_size) {
    draft.apply(without_keys(Value::trusted(outcome_with_marker(envelope_, {})), {"return"}));
  }
  draft.screen_as_load(options_);
  return load_fact(summary_.jid, draft.value(), LoadSource::kDerived, stamp);
}

}  // namespace jobcache
