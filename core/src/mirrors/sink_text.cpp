#include "mirrors/sink_text.hpp"

#include "base/json.hpp"
#include "base/text.hpp"
#include "salt/outcome.hpp"

namespace jobcache {
namespace {

constexpr size_t kLongestExcerpt = 200;
constexpr size_t kMostReasons = 5;

std::string excerpt(std::string_view text) {
  if (text.size() <= kLongestExcerpt) return printable(text);
  size_t size = kLongestExcerpt;
  while (size > 0 && (text[size] & 0xc0) == 0x80) --size;  // Not inside a character.
  return printable(text.substr(0, size)) + "...";
}

std::string excerpt(jobcache_bytes text) { return excerpt(plugin::view(text)); }

std::string excerpt(Value value) { return excerpt(text_or_json(value)); }

std::string some_of(Value minions) {
  return concat(excerpt(join(minions.texts(), ", ")),
                minions.size() > 1 ? concat(" (", minions.size(), ")") : "");
}

std::vector<std::string> reasons_of_return(Value payload) {
  const Envelope envelope(payload);
  std::vector<std::string> reasons;
  for_each_state(envelope, [&](std::string_view key, Value state, StateResult result) {
    if (result != StateResult::kFailed) return;
    const Value id = state["__id__"];
    reasons.push_back(concat(id ? excerpt(id) : excerpt(key), ": ", excerpt(state["comment"])));
  });
  if (reasons.empty()) reasons.push_back(excerpt(result_of(envelope)));
  return reasons;
}

std::vector<std::string> reasons_of_job(Value data) {
  std::vector<std::string> reasons;
  if (data["missing"].size() > 0) reasons.push_back("no answer: " + some_of(data["missing"]));
  for (const Value group : data["failures"].items()) {
    const Value state = *group["states"].items();  // Failures come first.
    reasons.push_back(concat(some_of(group["minions"]), ": ",
                             state["result"].text() == "failed"
                                 ? concat(excerpt(state["id"]), ": ", excerpt(state["comment"]))
                                 : excerpt(group["return"])));
  }
  return reasons;
}

}  // namespace

std::string message_text(Kind kind, const jobcache_columns& columns, Value data) {
  if (kind == Kind::kEvent) return "event " + excerpt(columns.tag);
  const bool of_minion = kind == Kind::kReturn;
  const jobcache_bytes where = of_minion ? columns.minion : columns.target;
  std::string text =
      concat(excerpt(columns.function), where.size > 0 ? " on " : "", excerpt(where), ": ",
             kind == Kind::kLoad      ? "started"
             : !of_minion             ? excerpt(data["state"])
             : columns.succeeded != 0 ? "succeeded"
                                      : "failed",
             " (job ", excerpt(columns.job), columns.user.size > 0 ? ", by " : "",
             excerpt(columns.user), ")");
  if (kind == Kind::kLoad || columns.succeeded != 0) return text;
  const std::vector<std::string> reasons =
      of_minion ? reasons_of_return(data) : reasons_of_job(data);
  for (size_t i = 0; i < std::min(reasons.size(), kMostReasons); ++i) text += "\n  " + reasons[i];
  if (reasons.size() > kMostReasons)
    text += concat("\n  and ", reasons.size() - kMostReasons, " more");
  return text;
}

}  // namespace jobcache
