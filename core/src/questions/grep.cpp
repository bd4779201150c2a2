#include "questions/grep.hpp"

#include <algorithm>

#include "base/json.hpp"
#include "facts/seal.hpp"
#include "salt/outcome.hpp"

namespace jobcache {

bool Grep::operator()(const JobRecord& record) {
  constexpr size_t kReturnsInStep = 100;
  reply_.progress("Records searched", ++searched_, 0);
  bool found = is_in(Value::trusted(record.job.arguments)) ||
               (record.job.arguments.empty() && is_in_arguments(record.job.jid));
  for (std::span<const Return> rest = record.returns; !found && !rest.empty();) {
    const auto some = rest.first(std::min(rest.size(), kReturnsInStep));
    rest = rest.subspan(some.size());
    partial_ |= with_payloads(storage_, some, [&](const Return& whole) {
      found = found || (whole.withheld == Withheld::kNo &&
                        is_in(result_of(Envelope(Value::trusted(whole.payload)))));
    });
    reply_.progress("Records searched", searched_ += std::ssize(some), 0);
  }
  return found;
}

// In a key, a text, or a number as JSON spells it.
bool Grep::is_in(Value value) const {
  for (std::string_view rest = value.bytes(); !rest.empty();) {
    const Value token = Value::take_token(rest);
    if (token.is(Value::Type::kMap) || token.is(Value::Type::kArray)) continue;
    const size_t at = token.is_text() ? token.text().find(text_) : to_json(token).find(text_);
    if (at != std::string::npos) return true;
  }
  return false;
}

// Long ones are not in the load's summary.
bool Grep::is_in_arguments(const std::string& jid) {
  const Facts read =
      storage_.read({Space::kJobs, {&jid, 1}, kinds(Kind::kLoad), kinds(Kind::kLoad)});
  partial_ |= read.partial;
  return std::ranges::any_of(read.facts, [this](const Fact& load) {
    const std::string payload = payload_of(load);
    return is_in(Envelope(Value::trusted(payload)).arguments);
  });
}

}  // namespace jobcache
