// Any bytes as a return, a load and an event's data: they are refused, or they come back the same.

#include <jobcache/error.hpp>

#include "base/json.hpp"
#include "codec/phrases.hpp"
#include "facts/intake.hpp"
#include "facts/seal.hpp"
#include "privacy/screen.hpp"
#include "require.hpp"

namespace jobcache {
namespace {

constexpr Stamp kFuzzStamp{1'800'000'000 * kSecond, "master"};

void require_msgpack(std::string_view bytes, const char* promise) {
  try {
    Value::checked(bytes, "it", 600);
  } catch (const Error&) {
    require(false, promise);
  }
}

void read_back(const Fact& fact) {
  require(intact(fact, true), "a new fact is intact");
  if (fact.kind == Kind::kRoster) return void(roster_of(fact));
  if (fact.kind == Kind::kLoad) job_of(fact);
  const std::string payload = payload_of(fact);
  require_msgpack(payload, "what is stored is msgpack");
  const Value stored = Value::trusted(payload);
  require(!stored["key"] && !stored["token"] && !stored["kwargs"]["token"] &&
              !stored["kwargs"]["password"],
          "no credential is stored");
}

void try_as_return(const Options& options, Value value) {
  std::optional<CheckedReturn> checked;
  try {
    checked.emplace(options, value.bytes());
  } catch (const Error& error) {
    return require(error.code() == Error::kInvalid, "a bad return is called invalid");
  }
  const Fact fact = checked->fact(kFuzzStamp);
  read_back(fact);
  read_back(checked->derived_load(kFuzzStamp));
  const Return stored = return_of(fact);
  if (stored.withheld == Withheld::kNo && !screened({Message::kReturn, value}, options).value) {
    require(stored.payload == value.bytes(), "a return without secrets is kept byte for byte");
  }
  for_each_state(Envelope(value), [](std::string_view, Value, StateResult) {});
}

void try_as_load(const Options& options, Value value) {
  std::vector<Fact> facts;
  std::optional<std::vector<std::string>> minions;
  if (options.redact.empty()) minions = {"web01", "db01"};
  try {
    take_load(options, "20261225084420151201", value.bytes(), minions, kFuzzStamp, facts);
  } catch (const Error& error) {
    require(error.code() == Error::kInvalid && facts.empty(), "a bad load leaves nothing");
  }
  for (const Fact& fact : facts) read_back(fact);
}

void try_payload(std::string_view input) {
  lengthened(input, "job", "key");
  Value value;
  try {
    value = Value::checked(input, "the input");
  } catch (const Error&) {
    return;
  }
  Options strict;
  strict.redact = {"pillar", "*password*"};
  strict.limits.return_size = 600;
  strict.rules = {{.functions = {"test.*"}, .store = Rule::Store::kOutcome}};
  for (const Options& options : {Options(), strict}) {
    try_as_return(options, value);
    try_as_load(options, value);
  }
  if (const auto event = screened({Message::kEvent, value}, strict).value) {
    require_msgpack(*event, "an event stays msgpack");
  }
  const std::string json = to_json(value, JsonStyle::kLossless);
  const std::string again = from_json(json, JsonStyle::kLossless);
  require(to_json(Value::trusted(again), JsonStyle::kLossless) == json, "JSON is lossless");
  from_json(to_json(value), JsonStyle::kPlain, 600);
}

}  // namespace
}  // namespace jobcache

void fuzz_payload(std::string_view input) { jobcache::try_payload(input); }
