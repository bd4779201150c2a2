#include "transfer/importer.hpp"

#include <algorithm>
#include <new>
#include <utility>

#include "base/hash.hpp"
#include "base/json.hpp"
#include "base/text.hpp"
#include "base/units.hpp"
#include "facts/event_intake.hpp"
#include "facts/loss.hpp"
#include "facts/seal.hpp"
#include "fleet/notes.hpp"
#include "privacy/rules.hpp"
#include "privacy/screen.hpp"
#include "store/store.hpp"

namespace jobcache {
namespace {

// Small enough that a live master's writes wait only some milliseconds behind one.
constexpr size_t kFactsInImportBatch = 1000;
constexpr size_t kBytesInImportBatch = 2 << 20;

constexpr size_t kJobsInGeneration = 100'000;

// Of a kind that is not known, only the settings can tell.
bool may_hold_secrets(const Fact& fact, const Options& options) {
  if (fact.payload.empty()) return false;
  if (!is_known(fact.kind))
    return !options.redact.empty() || !options.redact_text.empty() || has_store_rule(options.rules);
  if (fact.kind != Kind::kLoad && fact.kind != Kind::kReturn) return fact.kind == Kind::kEvent;
  const std::string payload = payload_of(fact);
  const auto kind = fact.kind == Kind::kLoad ? Message::kLoad : Message::kReturn;
  return screened({kind, Value::trusted(payload)}, options).value.has_value();
}

Error bad_stamp(std::string_view whose, Value given) {
  return {Error::kInvalid,
          concat("the ", whose, "'s '_stamp' must be a time like 2026-12-25T08:45:01, but is ",
                 given ? in_quotes(text_or_json(given)) : "missing")};
}

std::string with_jid(Value message, std::string_view jid) {
  MapPacker out;
  for (const auto& [key, value] : message.entries()) {
    key.text() == "jid" ? out.keyed(key).string(jid) : out.keyed(key).value(value);
  }
  return out.take();
}

}  // namespace

LoadSource source_of_kept_load(Value load) {
  if (load["return"]) return LoadSource::kDerived;
  return load["Minions"] || load["id"] ? LoadSource::kForwarded : LoadSource::kPublished;
}

Importer::Importer(const Options& options, Write write, Observer observer)
    : options_(options),
      write_(std::move(write)),
      observer_(std::move(observer)),
      now_(options.clock ? options.clock() : system_time()) {}

void Importer::add_load(std::string_view jid, std::string_view load,
                        const std::optional<std::vector<std::string>>& minions, Stamp stamp,
                        std::optional<LoadSource> source, std::optional<Time> started) {
  if (!source) {
    source = source_of_kept_load(Value::checked(load, "the load", options_.limits.depth));
  }
  std::vector<Fact> facts;
  take_load(options_, jid, load, minions, stamp, facts, source);
  seen(jid).first_derived = -1;  // The source's own load must not lose to one that is made here.
  for (Fact& fact : facts) {
    fact.started = std::min(fact.started, started.value_or(fact.started));
    add(std::move(fact));
  }
}

void Importer::add_roster(std::string_view jid, Roster roster, Stamp stamp) {
  std::vector<Fact> facts;
  take_roster(options_, jid, std::move(roster), stamp, facts);
  for (Fact& fact : facts) add(std::move(fact));
}

// The earliest wins, so for most returns none need be made.
void Importer::add_derived_load(const CheckedReturn& checked, Stamp stamp) {
  Time& first = seen(checked.jid()).first_derived;
  if (stamp.time >= first) return;
  first = stamp.time;
  add(checked.derived_load(stamp));
}

void Importer::add_return(std::string_view payload, Stamp stamp, bool derive_load) {
  CheckedReturn checked(options_, payload);
  Fact fact = checked.fact(stamp);
  if (derive_load) add_derived_load(checked, stamp);
  add(std::move(fact));
  std::vector<Fact> kills;
  checked.add_kills(stamp, kills);
  for (Fact& kill : kills) add(std::move(kill));
  if (const auto refusal = checked.refusal()) skip("a result", *refusal);
}

void Importer::add_plain_return(Value message, std::optional<Time> time, bool derive_load) {
  const std::string jid = text_or_json(message["jid"]);
  if (!time) time = parse_time(message["_stamp"].text());
  if (!time && message["_stamp"] && !time_of_jid(jid)) throw bad_stamp("return", message["_stamp"]);
  if (jid != "req") {
    const Stamp stamp{time.value_or(time_of_jid(jid).value_or(now_)), {}};
    return add_return(message.bytes(), stamp, derive_load);
  }
  // No master gave this job a jid. Its new one must be the same at every import, and must not
  // allow a guess at a secret to be checked.
  CheckedReturn checked(options_, message.bytes());
  const Stamp stamp{time.value_or(0), {}};
  const std::string own = "req-" + hex(hash(payload_of(checked.fact(stamp)), stamp.time));
  add_return(with_jid(message, own), {time.value_or(now_), {}}, true);
}

void Importer::add_plain_event(std::string_view tag, Value data, std::optional<Time> time,
                               std::string_view master) {
  if (!time) time = parse_time(data["_stamp"].text());
  if (!time) throw bad_stamp("event", data["_stamp"]);
  add(event_fact(options_, tag, data, {*time, master.substr(0, JOBCACHE_MAX_NAME)}));
}

void Importer::add_stored(Fact fact) {
  if (fact.kind == Kind::kParkedMinion) {  // As a record, it is merged and redacted at once.
    for (const auto& [minion, record] : parked_records({.parked = {fact}}, now_)) {
      add(record_fact(minion, record, 1, now_));
    }
    return;
  }
  if (!may_hold_secrets(fact, options_)) return add(std::move(fact));
  if (!is_known(fact.kind)) {
    throw Error(Error::kInvalid,
                "a newer jobcache wrote it, so this one cannot redact it; upgrade this one");
  }
  const Stamp stamp{fact.time, fact.master};
  const std::string payload = payload_of(fact);
  if (fact.kind == Kind::kLoad) {
    add_load(fact.job, payload, std::nullopt, stamp, source_of(fact.rank), fact.started);
  } else if (fact.kind == Kind::kEvent) {
    add(event_fact(options_, event_of(fact).tag, Value::trusted(payload), stamp));
  } else if (fact.kind == Kind::kReturn && Summary(fact).integer(kWithheldField) == 0) {
    add_return(payload, stamp, false);
  } else {
    add(std::move(fact));
  }
}

void Importer::add(Fact fact) {
  batch_bytes_ += fact.summary.size() + fact.payload.size();
  batch_.push_back(std::move(fact));
  if (batch_.size() >= kFactsInImportBatch || batch_bytes_ >= kBytesInImportBatch) flush();
}

void Importer::skip(std::string_view item, std::string_view why) {
  ++skipped_;
  if (observer_.skipped) observer_.skipped(concat(item, ": ", why));
}

void Importer::lose(const Fact& fact) {
  if (fact.space != Space::kJobs || fact.kind == Kind::kLoss) return;
  losses_.push_back(loss_fact(loss_of(fact), fact.started));
}

void Importer::flush() {
  if (batch_.empty() && losses_.empty()) return;
  if (!batch_.empty()) write(batch_);
  if (!losses_.empty()) write(std::exchange(losses_, {}));
  batch_.clear();
  batch_bytes_ = 0;
  if (observer_.wrote) observer_.wrote();
}

Importer::SeenJob& Importer::seen(std::string_view jid) {
  const uint64_t key = hash(jid);
  if (const auto found = recent_.find(key); found != recent_.end()) return found->second;
  const auto before = older_.find(key);
  const SeenJob job = before == older_.end() ? SeenJob() : before->second;
  if (recent_.size() >= kJobsInGeneration) older_ = std::exchange(recent_, {});
  return recent_[key] = job;
}

void Importer::write(std::span<const Fact> facts) {
  std::vector<jobcache_receipt> receipts;
  const auto halve = [&](std::string_view why) {
    if (facts.size() == 1) {
      lose(facts[0]);
      return skip(concat("a record of job ", in_quotes(facts[0].job)), why);
    }
    write(facts.first(facts.size() / 2));
    write(facts.subspan(facts.size() / 2));
  };
  try {
    receipts = write_(facts);
  } catch (const Rejection& rejection) {
    return halve(rejection.what());
  } catch (const std::bad_alloc&) {
    return halve(kTooLargeForMemory);
  } catch (const Error& error) {
    throw WriteFailure{error};
  }
  for (size_t i = 0; i < facts.size(); ++i) count(facts[i], receipts[i]);
}

void Importer::count(const Fact& fact, const jobcache_receipt& receipt) {
  if (receipt.verdict == JOBCACHE_DROPPED) {
    return skip(concat("the return of ", in_quotes(fact.key), " for job ", in_quotes(fact.job)),
                "the job was published with nocache, so its returns are not kept");
  }
  ImportCounts& counts = receipt.verdict == JOBCACHE_ADDED ? imported_ : present_;
  if (fact.kind == Kind::kReturn) {
    ++counts.returns;
  } else if (fact.kind == Kind::kEvent) {
    ++counts.events;
  } else if (fact.kind == Kind::kLoad && !std::exchange(seen(fact.job).counted, true)) {
    ++counts.jobs;
  } else {
    return;
  }
  if (observer_.counted) observer_.counted(fact);
}

}  // namespace jobcache
