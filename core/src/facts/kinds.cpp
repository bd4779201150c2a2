#include "facts/kinds.hpp"

#include <algorithm>
#include <jobcache/error.hpp>

#include "base/hash.hpp"
#include "base/json.hpp"
#include "base/text.hpp"
#include "base/units.hpp"
#include "codec/state_run.hpp"
#include "facts/seal.hpp"
#include "salt/origin.hpp"
#include "salt/outcome.hpp"

namespace jobcache {
namespace {

constexpr std::string_view kOriginNames[] = {"published", "scheduled", "salt-call", "runner",
                                             "foreign"};

// A load's rank is its source above its time, which fits these bits until the year 38000.
constexpr int kSourceShift = 60;

// A trimmed copy ranks as if it had come so much later.
constexpr Duration kTrimmedDelay = 7 * kDay;

constexpr int kEndTimeField = kFirstOwnField;
constexpr int kOthersField = kFirstOwnField;

// Salt also takes `metadata=` among a function's own arguments.
Value metadata_among(Value arguments) {
  for (const Value argument : arguments.items()) {
    if (argument["__kwarg__"] && argument["metadata"].is(Value::Type::kMap)) {
      return argument["metadata"];
    }
  }
  return {};
}

Value arguments_in(const Summary& load) {
  return load[kArgField] ? load[kArgField] : load[kFunArgsField];
}

bool has_cut_arguments(const Summary& load) {
  return arguments_in(load).is(Value::Type::kNil) &&
         load.integer(kSizeField) > static_cast<int64_t>(kLargestSummarisedArguments);
}

void pack_scope(Packer& out, const RunScope& scope) {
  out.array(2).unsigned_integer(scope.environment).boolean(scope.narrowed);
}

RunScope scope_in(Value packed) {
  if (packed.size() < 2) return {};
  auto item = packed.items();
  return {(*item).unsigned_integer().value_or(0), (*++item).boolean() == true};
}

// What the summary of a load is made from, found in one pass.
struct LoadFields {
  Value fun, arg, fun_args, tgt, tgt_type, user, metadata, kwargs, id, schedule;

  explicit LoadFields(Value load) {
    for (const auto& [key, value] : load.entries()) {
      const std::string_view name = key.text();
      if (name == "fun") fun = value;
      if (name == "arg") arg = value;
      if (name == "fun_args") fun_args = value;
      if (name == "tgt") tgt = value;
      if (name == "tgt_type") tgt_type = value;
      if (name == "user") user = value;
      if (name == "metadata") metadata = value;
      if (name == "kwargs") kwargs = value;
      if (name == "id") id = value;
      if (name == "schedule") schedule = value;
    }
  }
};

Fact marker_fact(Kind kind, std::string_view jid, std::string_view key, Stamp stamp) {
  Fact fact = new_fact(Space::kJobs, kind, jid, key, stamp);
  seal(fact);
  return fact;
}

}  // namespace

std::string_view name_of(Origin origin) { return kOriginNames[static_cast<size_t>(origin)]; }

std::optional<Origin> origin_named(std::string_view name) {
  const auto* found = std::ranges::find(kOriginNames, name);
  if (found == std::end(kOriginNames)) return std::nullopt;
  return static_cast<Origin>(found - kOriginNames);
}

Origin origin_numbered(int64_t number) {
  const bool known = number >= 0 && number < std::ssize(kOriginNames);
  return known ? static_cast<Origin>(number) : Origin::kForeign;
}

LoadSource source_of(int64_t rank) { return static_cast<LoadSource>(rank >> kSourceShift); }

Origin origin_of(Value load_or_return, LoadSource source) {
  return source == LoadSource::kPublished ? Origin::kPublished : origin_told_by(load_or_return);
}

Fact load_fact(std::string_view jid, Value load, LoadSource source, Stamp stamp) {
  const LoadFields fields(load);
  Fact fact = new_fact(Space::kJobs, Kind::kLoad, jid, {}, stamp);
  fact.rank |= static_cast<int64_t>(source) << kSourceShift;
  // Between publishes the digest tells a reused jid; between others it only breaks ties.
  fact.digest = source == LoadSource::kPublished
                    ? hash(fields.arg.bytes(), hash(fields.fun.bytes()))
                    : hash(load.bytes());

  MapPacker summary;
  const auto add = [&summary](LoadField field, Value value) {
    if (value) summary.numbered(field).value(value);
  };
  const Origin origin = origin_of(load, source);
  summary.numbered(kOriginField).integer(static_cast<int>(origin));
  add(kFunField, fields.fun);
  const Value arguments = fields.arg ? fields.arg : fields.fun_args;
  const bool too_long = arguments.bytes().size() > kLargestSummarisedArguments;
  if (arguments) {
    summary.numbered(fields.arg ? kArgField : kFunArgsField).value(too_long ? Value() : arguments);
  }
  if (too_long) summary.numbered(kAskedField).raw(packed(asked_run(fields.fun.texts(), arguments)));
  add(kTgtField, fields.tgt);
  add(kTgtTypeField, fields.tgt_type);
  add(kUserField, fields.user);
  const Value metadata = fields.metadata ? fields.metadata : fields.kwargs["metadata"];
  add(kMetadataField, metadata || !too_long ? metadata : metadata_among(arguments));
  summary.numbered(kScheduleField).value(origin == Origin::kScheduled ? fields.schedule : Value());
  if (origin == Origin::kScheduled && !fields.tgt) add(kRanOnField, fields.id);
  seal(fact, std::move(summary), load.bytes());
  return fact;
}

Job job_of(const Fact& load) {
  const Summary summary(load);
  const Value arguments = arguments_in(summary);
  return {.jid = load.job,
          .started = load.started,
          .origin = origin_numbered(summary.integer(kOriginField)),
          .functions = summary[kFunField].texts(),
          .targets = summary[summary[kRanOnField] ? kRanOnField : kTgtField].texts(),
          .target_type = text_or_json(summary[kTgtTypeField]),
          .user = text_or_json(summary[kUserField]),
          .master = load.master,
          .arguments = std::string(arguments.size() > 0 ? arguments.bytes() : ""),
          .metadata = std::string(metadata_in(summary).bytes()),
          .schedule = text_or_json(summary[kScheduleField]),
          .arguments_cut = has_cut_arguments(summary)};
}

std::string packed(const AskedRun& asked) {
  MapPacker map;
  map["kind"].integer(static_cast<int>(asked.kind));
  pack_scope(map["scope"], asked.scope);
  map["top_file"].boolean(asked.scope.top_file);
  map["test"].boolean(asked.test);
  map["queues"].boolean(asked.queues);
  return map.take();
}

AskedRun asked_run_of(const Fact& load) {
  const Summary summary(load);
  const Value packed = summary[kAskedField];
  if (!packed) {
    AskedRun asked = asked_run(summary[kFunField].texts(), arguments_in(summary));
    asked.scope.narrowed |= has_cut_arguments(summary);  // An older release kept no more.
    return asked;
  }
  AskedRun asked{static_cast<RunKind>(packed["kind"].integer_or(0)), scope_in(packed["scope"]),
                 packed["test"].boolean() == true, packed["queues"].boolean() == true};
  asked.scope.top_file = packed["top_file"].boolean() == true;
  return asked;
}

Value metadata_in(const Summary& load) {
  return load[kMetadataField] ? load[kMetadataField] : metadata_among(arguments_in(load));
}

Fact return_fact(const Return& summary, std::string_view payload, uint64_t digest, Stamp stamp) {
  Fact fact = new_fact(Space::kJobs, Kind::kReturn, summary.jid, summary.minion, stamp);
  fact.digest = digest;
  if (is_trimmed(digest)) fact.rank += kTrimmedDelay;
  MapPacker fields;
  const auto add = [&fields](ReturnField field, int64_t number) {
    if (number != 0) fields.numbered(field).integer(number);
  };
  if (summary.functions.size() == 1) fields.numbered(kFunctionsField).text(summary.functions[0]);
  if (summary.functions.size() > 1) fields.numbered(kFunctionsField).texts(summary.functions);
  add(kFailedField, summary.succeeded ? 0 : 1);
  add(kRetcodeField, summary.retcode);
  add(kStatesOkField, summary.states.ok);
  add(kStatesChangedField, summary.states.changed + summary.states.pending);
  add(kStatesFailedField, summary.states.failed);
  add(kWithheldField, static_cast<int>(summary.withheld));
  add(kRunKindField, static_cast<int>(summary.kind));
  add(kStatesPendingField, summary.states.pending);
  if (!summary.sightings.empty()) {
    Packer& sightings = fields.numbered(kSightingsField).map(summary.sightings.size());
    for (const Sighting& seen : summary.sightings) sightings.text(seen.jid).integer(seen.pid);
  }
  if (summary.scope.environment != 0 || summary.scope.narrowed) {
    pack_scope(fields.numbered(kScopeField), summary.scope);
  }
  if (!summary.queued_as.empty()) fields.numbered(kQueuedAsField).text(summary.queued_as);
  if (summary.kind == RunKind::kHighstate) add(kStatesHashField, summary.states_hash);
  seal(fact, std::move(fields), payload,
       is_worth_coding(state_count(summary.states), payload.size()));
  return fact;
}

bool is_state_run(const Fact& fact) {
  if (fact.kind != Kind::kReturn || fact.space != Space::kJobs) return false;
  if (fact.payload.empty() || !intact(fact, false)) return false;
  const Summary summary(fact);
  return is_worth_coding(summary.integer(kStatesOkField) + summary.integer(kStatesChangedField) +
                             summary.integer(kStatesFailedField),
                         summary.integer(kSizeField));
}

Return return_of(const Fact& fact) {
  const Summary summary(fact);
  const int64_t pending = summary.integer(kStatesPendingField);
  Return out{
      .jid = fact.job,
      .minion = fact.key,
      .functions = summary[kFunctionsField].texts(),
      .succeeded = summary.integer(kFailedField) == 0,
      .retcode = summary.integer(kRetcodeField),
      .states = {summary.integer(kStatesOkField), summary.integer(kStatesChangedField) - pending,
                 summary.integer(kStatesFailedField), pending},
      .withheld = static_cast<Withheld>(summary.integer(kWithheldField)),
      .master = fact.master,
      .time = fact.time,
      .size = summary.integer(kSizeField),
      .stored_size = summary.integer(kStoredSizeField),
      .payload = payload_of(fact),
      .kind = static_cast<RunKind>(summary.integer(kRunKindField)),
      .scope = scope_in(summary[kScopeField]),
      .queued_as = std::string(summary[kQueuedAsField].text()),
      .states_hash = static_cast<uint32_t>(summary.integer(kStatesHashField))};
  weigh_states(out);
  out.scope.top_file = out.kind == RunKind::kHighstate;
  for (const auto& [jid, pid] : summary[kSightingsField].entries()) {
    out.sightings.push_back({std::string(jid.text()), pid.integer_or(0)});
  }
  if (out.kind == RunKind::kUnknown && out.withheld == Withheld::kNo && !out.payload.empty()) {
    judge(Envelope(Value::trusted(out.payload)), out);
  }
  return out;
}

Fact end_time_fact(std::string_view jid, std::string_view text, Stamp stamp) {
  const auto end = parse_time(text);
  if (!end) {
    throw Error(Error::kInvalid, concat("the end time ", in_quotes(text),
                                        " is not like '2026, Dec 25 08:45:01.661122'"));
  }
  Fact fact = new_fact(Space::kJobs, Kind::kEndTime, jid, {}, stamp);
  fact.rank = -*end;
  fact.digest = hash(text);
  MapPacker summary;
  summary.numbered(kEndTimeField).text(text);
  seal(fact, std::move(summary));
  return fact;
}

std::string end_time_of(const Fact& end_time) {
  return std::string(Summary(end_time)[kEndTimeField].text());
}

Fact conflict_fact(std::string_view jid, std::string_view minion, Stamp stamp) {
  return marker_fact(Kind::kConflict, jid, minion, stamp);
}

Fact nocache_fact(std::string_view jid, Stamp stamp) {
  return marker_fact(Kind::kNocache, jid, {}, stamp);
}

Fact claim_fact(std::string_view jid, Time time) {
  Fact fact = new_fact(Space::kJobs, Kind::kClaim, jid, {}, {time, {}});
  fact.rank = 0;  // All claims tie, and a tie leaves the incumbent.
  seal(fact);
  return fact;
}

Fact queued_fact(std::string_view jid, std::string_view minion, std::span<const std::string> others,
                 Stamp stamp) {
  Fact fact = new_fact(Space::kJobs, Kind::kQueued, jid, minion, stamp);
  MapPacker summary;
  summary.numbered(kOthersField).texts(others);
  seal(fact, std::move(summary));
  return fact;
}

std::vector<std::string> others_of(const Fact& queued) {
  return Summary(queued)[kOthersField].texts();
}

std::optional<Fact> conflict_between(const Fact& offered, int64_t rank, uint64_t digest) {
  if (offered.space != Space::kJobs || offered.digest == digest) return std::nullopt;
  const bool two_publishes = offered.kind == Kind::kLoad &&
                             source_of(offered.rank) == LoadSource::kPublished &&
                             source_of(rank) == LoadSource::kPublished;
  if (offered.kind != Kind::kReturn && !two_publishes) return std::nullopt;
  if (offered.kind == Kind::kReturn && !returns_differ(offered.digest, digest)) return std::nullopt;
  // Both rank by their time, and the conflict dates from the later, whichever arrived first.
  const auto time_of = [](int64_t its_rank, uint64_t its_digest) {
    return is_trimmed(its_digest) ? its_rank - kTrimmedDelay : its_rank;
  };
  const Time later = std::max(time_of(offered.rank, offered.digest), time_of(rank, digest));
  return conflict_fact(offered.job, offered.key, {later, {}});
}

}  // namespace jobcache
