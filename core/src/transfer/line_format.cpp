#include "transfer/line_format.hpp"

#include <algorithm>
#include <charconv>

#include "base/base64.hpp"
#include "base/json.hpp"
#include "base/text.hpp"
#include "base/units.hpp"
#include "config/setting.hpp"
#include "facts/event_intake.hpp"
#include "facts/loss.hpp"
#include "facts/seal.hpp"
#include "salt/run_kind.hpp"
#include "transfer/walk.hpp"

namespace jobcache {
namespace {

// In the order of Kind, from 1; of LoadSource; and of Withheld, from 1.
constexpr std::string_view kLineKinds[] = {"load",     "minions",  "return", "event",
                                           "conflict", "end_time", "nocache"};
constexpr std::string_view kOpaque = "opaque";  // Any other kind.
constexpr std::string_view kLossLine = "loss";
constexpr std::string_view kSourceNames[] = {"published", "forwarded", "derived"};
constexpr std::string_view kWithheldNames[] = {"too-large", "by-rule"};

// The deepest that any store may be set to take, which bounds what an export can hold.
constexpr int64_t kDeepestExported = 2048;

void describe_load(const Fact& fact, MapPacker& line) {
  const Job job = job_of(fact);
  line["function"].text(join(job.functions, ","));
  line["started"].string(iso_time(job.started));
  line["source"].string(kSourceNames[std::min(static_cast<size_t>(source_of(fact.rank)),
                                              std::size(kSourceNames) - 1)]);
}

void describe_return(const Return& answer, uint64_t digest, MapPacker& line) {
  line["function"].text(join(answer.functions, ","));
  line["minion"].text(answer.minion);
  line["succeeded"].boolean(answer.succeeded);
  if (answer.withheld == Withheld::kNo) return;
  // The marker in `data` does not tell these.
  MapPacker withheld;
  withheld["reason"].string(kWithheldNames[answer.withheld == Withheld::kByRule ? 1 : 0]);
  withheld["digest"].string(hex(digest));
  withheld["retcode"].integer(answer.retcode);
  withheld["states_ok"].integer(answer.states.ok);
  withheld["states_changed"].integer(answer.states.changed);
  withheld["states_failed"].integer(answer.states.failed);
  if (answer.states.pending > 0) withheld["states_pending"].integer(answer.states.pending);
  if (answer.kind != RunKind::kUnknown) withheld["run"].string(name_of(answer.kind));
  line["withheld"].raw(withheld.take());
}

void describe_loss(const Loss& loss, MapPacker& line) {
  if (loss.kind) line["number"].integer(static_cast<int>(*loss.kind));
  if (loss.kind) line["key"].text(loss.key);
  if (loss.earliest > 0) line["since"].string(iso_time(loss.earliest));
  if (loss.latest < INT64_MAX) line["until"].string(iso_time(loss.latest));
  if (loss.records > 0) line["records"].integer(loss.records);
}

void describe_part(const Fact& fact, JobPart part, MapPacker& line) {
  if (fact.space != Space::kJobs || part.of == 0) return;
  line["part"].integer(part.number);
  line["parts"].integer(part.of);
}

// Salt never writes these as text, but a log shipper may, and "1" would pass for a success.
void check_outcome_types(Value message) {
  for (const std::string_view key : {"retcode", "success"}) {
    if (!message[key].is_text()) continue;
    throw Error(Error::kInvalid,
                concat("its '", key, "' is the text ", in_quotes(message[key].text()),
                       "; write it without quotes"));
  }
}

// The fields of one exported line, each checked as it is asked for.
class ExportedLine {
 public:
  ExportedLine(Value line, Importer& importer)
      : line_(line), importer_(importer), limits_(importer.options().limits) {}

  LinePlace import() {
    const std::string_view kind = line_["kind"].text();
    if (kind == "begin") return {LinePlace::kFirst};
    if (kind == "end") return {LinePlace::kLast};
    const JobPart part{count(line_, "part"), count(line_, "parts")};
    if (kind == kOpaque) {
      import_opaque();
      if (line_["space"].integer() != JOBCACHE_SPACE_JOBS) return {};
      return {LinePlace::kWithin, std::string(text("job")), line_["time"].integer_or(0), part};
    }
    kind == kLossLine ? import_loss() : import_named();
    return {LinePlace::kWithin, std::string(line_["jid"].text()), time("time"), part};
  }

 private:
  void import_named() {
    const auto kind = static_cast<Kind>(1 + choice(line_["kind"], "kind", kLineKinds));
    const Stamp stamp{time("time"), line_["master"].text().substr(0, JOBCACHE_MAX_NAME)};
    if (kind == Kind::kEvent) {
      return importer_.add(event_fact(importer_.options(), text("tag"), data(), stamp));
    }
    if (kind == Kind::kReturn) return import_return(stamp);
    const std::string_view jid = text("jid");
    check_id(jid, "jid", limits_);
    if (kind == Kind::kLoad) import_load(jid, stamp);
    if (kind == Kind::kRoster) {
      Roster roster = roster_in(line_);
      roster.minions = names("minions");
      roster.dropped = names("dropped");
      importer_.add_roster(jid, std::move(roster), stamp);
    }
    if (kind == Kind::kConflict) {
      if (line_["minion"]) check_id(text("minion"), "minion id", limits_);
      importer_.add(conflict_fact(jid, line_["minion"].text(), stamp));
    }
    if (kind == Kind::kEndTime) importer_.add(end_time_fact(jid, text("end_time"), stamp));
    if (kind == Kind::kNocache) importer_.add(nocache_fact(jid, stamp));
  }

  void import_loss() {
    Loss loss{.earliest = line_["since"] ? time("since") : 0,
              .latest = line_["until"] ? time("until") : INT64_MAX,
              .records = line_["records"] ? number("records", 1, INT64_MAX) : 0};
    if (line_["jid"]) check_id(loss.job.emplace(text("jid")), "jid", limits_);
    if (line_["number"]) {
      loss.kind = static_cast<Kind>(number("number", 0, UINT8_MAX));
      loss.key = text("key");
    }
    importer_.add(loss_fact(loss, time("time")));
  }

  static Error wrong(std::string_view key, std::string_view wanted) {
    return {Error::kInvalid, concat("its '", key, "' must be ", wanted)};
  }

  static size_t choice(Value value, std::string_view key, std::span<const std::string_view> known) {
    const auto found = std::ranges::find(known, value.text());
    if (found != known.end()) return found - known.begin();
    const std::vector<std::string> names(known.begin(), known.end());
    throw wrong(key,
                concat("one of ", join(names, ", "), ", not ", in_quotes(text_or_json(value))));
  }

  std::string_view text(std::string_view key) const {
    if (!line_[key].is_text()) throw wrong(key, "text");
    return line_[key].text();
  }

  Time time(std::string_view key) const {
    const auto parsed = parse_time(line_[key].text());
    if (!parsed) throw wrong(key, "a time like 2026-12-25T08:45:01Z");
    return *parsed;
  }

  std::vector<std::string> names(std::string_view key) const {
    const Value list = line_[key];
    if (list && !list.is(Value::Type::kArray)) throw wrong(key, "a list of minion ids");
    return list.texts();
  }

  // The exact bytes, if the line has them and `data` was not edited since.
  Value data() {
    const Value given = line_["data"];
    if (!given) throw wrong("data", "there");
    Value::checked(given.bytes(), "its 'data'", limits_.depth);
    if (!line_["msgpack"]) return given;
    exact_ = from_base64(text("msgpack")).value_or("");
    const Value exact = Value::checked(exact_, "its 'msgpack'", limits_.depth);
    const bool same = to_json(exact, JsonStyle::kLossless) == to_json(given, JsonStyle::kLossless);
    return same ? exact : given;
  }

  static uint64_t digest_in(Value map) {
    uint64_t digest = 0;
    const std::string_view digits = map["digest"].text();
    std::from_chars(digits.data(), digits.data() + digits.size(), digest, 16);
    if (hex(digest) != digits) throw wrong("digest", "16 hexadecimal digits");
    return digest;
  }

  // 0 if it is absent. Some tools write 3 as 3.0.
  static int64_t count(Value map, std::string_view key) {
    const double given = map[key] ? map[key].number().value_or(-1) : 0;
    if (!(given >= 0 && given <= 1e15)) throw wrong(key, "a whole number, without quotes");
    return static_cast<int64_t>(given);
  }

  int64_t number(std::string_view key, int64_t least, int64_t most) const {
    return Setting{concat("its '", key, "'"), line_[key]}.integer(least, most);
  }

  void import_opaque() {
    Fact fact{
        .space = static_cast<Space>(number("space", JOBCACHE_SPACE_JOBS, JOBCACHE_SPACE_NOTES)),
        .kind = static_cast<Kind>(number("number", std::ssize(kLineKinds) + 1, 31)),
        .job = std::string(text("job")),
        .key = std::string(text("key")),
        .rank = line_["rank"].integer_or(0),
        .master = std::string(text("master")),
        .digest = digest_in(line_),
        .time = number("time", 0, INT64_MAX),
        .started = number("started", 0, INT64_MAX),
        .summary = std::string(text("summary")),
        .payload = std::string(text("payload"))};
    const size_t longest = std::max({fact.job.size(), fact.key.size(), fact.master.size()});
    if (fact.job.empty() || longest > JOBCACHE_MAX_NAME || !is_sound(fact)) {
      throw Error(Error::kInvalid, "it fails its checksum; import it as it was exported");
    }
    fact.started = std::min(fact.started, fact.time);
    importer_.add_stored(std::move(fact));
  }

  void import_load(std::string_view jid, Stamp stamp) {
    std::optional<LoadSource> source;
    if (const Value name = line_["source"]) {
      source = static_cast<LoadSource>(choice(name, "source", kSourceNames));
    }
    importer_.add_load(jid, data().bytes(), std::nullopt, stamp, source,
                       line_["started"] ? time("started") : stamp.time);
  }

  void import_return(Stamp stamp) {
    const Value payload = data();
    const Value withheld = line_["withheld"];
    if (!withheld && line_["succeeded"].boolean() == false && payload["success"].is_text() &&
        return_of(CheckedReturn(importer_.options(), payload.bytes()).fact(stamp)).succeeded) {
      check_outcome_types(payload);  // Quotes that a tool added must not turn a failure green.
    }
    // The load's line may have been filtered out.
    if (!withheld) return importer_.add_return(payload.bytes(), stamp, true);

    CheckedReturn checked(importer_.options(), payload.bytes());
    Return answer = return_of(checked.fact(stamp));
    const auto number = [&](std::string_view key) { return count(withheld, key); };
    answer.withheld =
        static_cast<Withheld>(1 + choice(withheld["reason"], "reason", kWithheldNames));
    answer.succeeded = line_["succeeded"].boolean().value_or(answer.succeeded);
    answer.retcode = withheld["retcode"].integer_or(answer.succeeded ? 0 : 1);
    answer.states = {number("states_ok"), number("states_changed"), number("states_failed"),
                     number("states_pending")};
    answer.kind = kind_named(withheld["run"].text());
    const uint64_t digest = digest_in(withheld);
    importer_.add_derived_load(checked, stamp);
    importer_.add(return_fact(answer, answer.payload, digest, stamp));
  }

  Value line_;
  Importer& importer_;
  const Limits& limits_;
  std::string exact_;
};

}  // namespace

std::string raw_line(const Fact& fact, std::string_view kind, JobPart part) {
  MapPacker line;
  line["kind"].string(kind);
  describe_part(fact, part, line);
  line["what"].string(record_name(fact));
  line["space"].integer(static_cast<int>(fact.space));
  line["number"].integer(static_cast<int>(fact.kind));
  line["job"].text(fact.job);
  line["key"].text(fact.key);
  line["rank"].integer(fact.rank);
  line["master"].text(fact.master);
  line["digest"].string(hex(fact.digest));
  line["time"].integer(fact.time);
  line["started"].integer(fact.started);
  line["summary"].binary(fact.summary);
  line["payload"].binary(fact.payload);
  return to_json(Value::trusted(line.take()), JsonStyle::kLossless);
}

std::string export_line(const Fact& fact, JobPart part) {
  if (!is_sound(fact)) throw Error(Error::kFailed, "it is damaged; run `jobcache verify`");
  const size_t kind = static_cast<size_t>(fact.kind) - 1;
  const std::optional<Loss> loss = loss_in(fact);
  if (kind >= std::size(kLineKinds) && !loss) return raw_line(fact, kOpaque, part);
  MapPacker line;
  line["kind"].string(loss ? kLossLine : kLineKinds[kind]);
  if (fact.space == Space::kJobs) line["jid"].text(fact.job);
  describe_part(fact, part, line);
  line["time"].string(iso_time(fact.time));
  line["master"].text(fact.master);

  std::string payload;
  if (fact.kind == Kind::kReturn) {
    Return answer = return_of(fact);
    describe_return(answer, fact.digest, line);
    payload = std::move(answer.payload);
  } else {
    payload = payload_of(fact);
  }
  if (loss) describe_loss(*loss, line);
  if (fact.kind == Kind::kLoad) describe_load(fact, line);
  if (fact.kind == Kind::kRoster) pack_roster(line, roster_of(fact));
  if (fact.kind == Kind::kEvent) line["tag"].text(Summary(fact)[kTagField].text());
  if (fact.kind == Kind::kEndTime) line["end_time"].text(end_time_of(fact));
  if (fact.kind == Kind::kConflict && !fact.key.empty()) line["minion"].text(fact.key);

  std::string json = to_json(Value::trusted(line.take()), JsonStyle::kLossless);
  if (payload.empty()) return json;
  json.pop_back();
  const std::string data = to_json(Value::trusted(payload), JsonStyle::kLossless);
  // Repeats are told from conflicts by their bytes, and JSON forgets how a value was encoded.
  if (from_json(data, JsonStyle::kLossless, kDeepestExported) != payload) {
    json += concat(R"(,"msgpack":")", to_base64(payload), "\"");
  }
  return json.append(R"(,"data":)").append(data).append("}");
}

LinePlace import_line(std::string_view line, Importer& importer) {
  if (!is_utf8(line)) {
    throw Error(Error::kInvalid, "it is not UTF-8; convert the file with iconv");
  }
  // Only in an export do keys like "$bytes" mean something, so the line is first read as it is.
  // There "$map" spends three levels on one.
  const int64_t depth = importer.options().limits.depth;
  std::string bytes = from_json(line, JsonStyle::kPlain, 3 * depth + 3);
  const Value fields = Value::trusted(bytes);
  if (!fields.is(Value::Type::kMap)) {
    throw Error(Error::kInvalid,
                concat("it is not a JSON object; each line must hold one",
                       fields.is(Value::Type::kArray) ? ", as after `jq -c '.[]'`" : ""));
  }
  if (fields["return"] || (fields["id"] && !fields["kind"])) {
    check_outcome_types(fields);
    importer.add_plain_return(fields, std::nullopt, true);
  } else if (fields["kind"]) {
    if (bytes.find('$') != std::string::npos) {
      bytes = from_json(line, JsonStyle::kLossless, depth + 1);
    }
    return ExportedLine(Value::trusted(bytes), importer).import();
  } else if (fields["tag"].is_text() && fields["data"]) {
    const Value data = Value::checked(fields["data"].bytes(), "the event", depth);
    importer.add_plain_event(fields["tag"].text(), data, std::nullopt, {});
  } else {
    throw Error(Error::kInvalid,
                "it is no return (id, jid, return), event (tag, data) or line of an export (kind)");
  }
  return {};
}

}  // namespace jobcache
