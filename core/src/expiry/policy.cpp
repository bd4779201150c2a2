#include "expiry/policy.hpp"

#include <algorithm>

#include "base/json.hpp"
#include "base/packer.hpp"
#include "facts/kinds.hpp"

namespace jobcache {
namespace {

std::string packed(const Rule& rule) {
  MapPacker map;
  if (!rule.functions.empty()) map["function"].texts(rule.functions);
  if (!rule.users.empty()) map["user"].texts(rule.users);
  if (!rule.origins.empty()) {
    Packer& origins = map["origin"].array(rule.origins.size());
    for (const Origin origin : rule.origins) origins.string(name_of(origin));
  }
  if (rule.outcome != Rule::Outcome::kAny) {
    map["outcome"].string(rule.outcome == Rule::Outcome::kFailed ? "failed" : "succeeded");
  }
  if (rule.keep) map["keep"].seconds(*rule.keep);
  if (rule.store) {
    map["store"].string(*rule.store == Rule::Store::kOutcome ? "outcome" : "everything");
  }
  return map.take();
}

}  // namespace

std::string policy_of(const Options& options) {
  MapPacker map;
  const Duration keep = options.keep.value_or(kForever);
  map["keep"].seconds(keep);
  map["keep_events"].seconds(options.keep_events.value_or(keep));
  map["abandon_after"].seconds(options.abandon_after);
  map["max_size"].integer(options.max_size);
  Packer& rules = map["rules"].array(options.rules.size());
  for (const Rule& rule : options.rules) rules.raw(packed(rule));
  std::vector<std::string> redact = options.redact;
  std::sort(redact.begin(), redact.end());
  map["redact"].texts(redact);
  if (!options.mask_secrets) map["secrets"].string("keep");
  // Only their number: an expression may spell a secret.
  if (!options.redact_text.empty()) map["redact_text"].integer(std::ssize(options.redact_text));
  return to_json(Value::trusted(map.take()));
}

}  // namespace jobcache
