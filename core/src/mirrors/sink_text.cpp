#include "mirrors/sink_text.hpp"

#include <algorithm>

#include "base/json.hpp"
#include "base/text.hpp"
#include "salt/outcome.hpp"

namespace jobcache {
namespace {

using Reasons = std::vector<std::string>;

constexpr size_t kLongestExcerpt = 200;
constexpr size_t kMostReasons = 5;

std::string in_one_line(std::string text) {
  std::ranges::replace(text, '\n', ' ');
  return printable(text);
}

std::string excerpt(std::string_view text) {
  return in_one_line(cut_to_bytes(text, kLongestExcerpt));
}
std::string excerpt(jobcache_bytes text) { return excerpt(plugin::view(text)); }

std::string some_of(Value minions) {
  std::string text;
  size_t shown = 0;
  for (const Value minion : minions.items()) {
    if (text.size() >= kLongestExcerpt) break;
    text += concat(shown++ > 0 ? ", " : "", excerpt(minion.text()));
  }
  return shown < minions.size() ? concat(text, " and ", minions.size() - shown, " more") : text;
}

// A diff can hold secrets that no pattern finds, and a chat has many readers.
bool holds_diff(Value result) {
  const std::string json = to_json(result);
  return json.find(R"("diff":)") != json.npos || json.find(R"(\n@@ )") != json.npos;
}

// Why a result failed, where no state says so.
std::string reason_in(Value result, int64_t retcode) {
  const bool is_texts = result.is(Value::Type::kArray) && (*result.items()).is_text();
  const std::string text = is_texts ? join(result.texts(), "; ") : text_or_json(result);
  const std::string code = retcode != 0 ? concat("it failed with retcode ", retcode) : "it failed";
  if (text.empty() || text == "{}" || text == "[]") return code + ", and its result is empty";
  if (result.is(Value::Type::kBool)) return concat(code, ", and returned ", text);
  return holds_diff(result) ? code + "; its result holds a diff, and is left out" : excerpt(text);
}

std::string reason_of_state(std::string_view id, Value comment, Value error_output = {}) {
  std::string words = text_or_json(comment);
  words.resize(std::min(words.size(), words.find("\n@@ ")));
  const std::string_view error = error_output.text();
  return concat(excerpt(id), words.empty() ? "" : ": ", excerpt(words), error.empty() ? "" : ": ",
                in_one_line(last_bytes(error, kLongestExcerpt)));
}

Reasons reasons_of_return(Value payload, int64_t retcode) {
  const Envelope envelope(payload);
  Reasons reasons;
  bool has_states = false;
  for_each_state(envelope, [&](std::string_view key, Value state, StateResult result) {
    has_states = true;
    if (result != StateResult::kFailed) return;
    reasons.push_back(
        reason_of_state(state["__id__"] ? text_or_json(state["__id__"]) : key, state["comment"]));
  });
  if (!reasons.empty()) return reasons;
  return {has_states ? concat("no state failed, but the run has retcode ", retcode)
                     : reason_in(result_of(envelope), retcode)};
}

std::string reason_of_group(Value group) {
  if (group["outcome"].text() == "killed") return "it was killed";
  const Value state = *group["states"].items();  // Failures come first.
  if (state["result"].text() == "failed")
    return reason_of_state(state["id"].text(), state["comment"]);
  const int64_t retcode = group["retcode"].integer_or(0);
  if (group["left_out"].integer_or(0) > 0 || group["states"].size() > 0)
    return concat("it failed with retcode ", retcode);
  return reason_in(group["return"], retcode);
}

Reasons reasons_of_job(Value data) {
  Reasons reasons;
  if (data["missing"].size() > 0) reasons.push_back("no answer: " + some_of(data["missing"]));
  for (const Value group : data["failures"].items()) {
    reasons.push_back(concat(some_of(group["minions"]), ": ", reason_of_group(group)));
  }
  if (data["failures"].size() > 0) return reasons;
  for (const Value note : data["notes"].items()) reasons.push_back(excerpt(note.text()));
  return reasons;
}

std::string with_reasons(std::string text, const Reasons& reasons) {
  for (size_t i = 0; i < std::min(reasons.size(), kMostReasons); ++i) text += "\n  " + reasons[i];
  if (reasons.size() > kMostReasons)
    text += concat("\n  and ", reasons.size() - kMostReasons, " more");
  return text;
}

std::string text_of_change(const jobcache_columns& columns, Value data) {
  const std::string_view change = data["change"].text();
  const size_t count = std::max<size_t>(data["minions"].size(), 1);
  const std::string_view remark = data["remark"].text();
  std::string text =
      concat(count > 1 ? concat(count, " minions") : excerpt(columns.minion), ": ", change);
  if (const auto seen = data["last_seen"].text();
      change == "silent" && count == 1 && !seen.empty()) {
    text += concat(" (last seen ", seen.substr(0, seen.find('.')), "Z)");
  } else if (columns.job.size > 0 && change != "silent") {
    text += concat(" (job ", excerpt(columns.job),
                   count > 1 ? " on " + excerpt(columns.minion) : "", ")");
  }
  if (const auto master = data["unheard_master"].text(); !master.empty()) {
    text += concat(", or master ", excerpt(master), " is cut off from the store");
  }
  if (data["correction"].boolean() == true) text += ", learnt from a return that came late";
  if (!remark.empty()) text += concat(", ", remark);
  if (count > 1) text += "\n  " + some_of(data["minions"]);
  Reasons reasons;
  for (const Value cause : data["causes"].items()) {
    if (change != "failing" || (cause["by_requisite"].boolean() == true && !reasons.empty()))
      continue;
    const bool is_old = cause["new"].boolean() == false;
    reasons.push_back((is_old ? "still: " : "") +
                      reason_of_state(cause["id"].text(), cause["comment"], cause["stderr"]));
  }
  return with_reasons(std::move(text), reasons);
}

}  // namespace

std::string message_text(Kind kind, const jobcache_columns& columns, Value data) {
  if (kind == Kind::kEvent) return "event " + excerpt(columns.tag);
  if (kind == Kind::kChange) return text_of_change(columns, data);
  const bool of_job = kind == Kind::kFinished;
  const jobcache_bytes where = kind == Kind::kReturn ? columns.minion : columns.target;
  const bool is_dry = plugin::view(columns.run_kind) == "dry";
  const std::string fails = is_dry ? "would fail" : "failed";
  std::string state = kind == Kind::kLoad      ? "started"
                      : columns.succeeded != 0 ? "succeeded"
                                               : fails;
  if (of_job && data["state"].text() != "failed") {
    state = excerpt(data["state"].text());
    if (data["failed"].size() > 0) state += concat(", ", data["failed"].size(), " ", fails);
  }
  std::string text = concat(of_job && data["correction"].boolean() == true ? "correction: " : "",
                            is_dry ? "dry run of " : "",
                            of_job && data["run"].text() == "batch" ? "batch of " : "",
                            excerpt(columns.function), where.size > 0 ? " on " : "", excerpt(where),
                            ": ", state, " (job ", excerpt(columns.job),
                            columns.user.size > 0 ? ", by " : "", excerpt(columns.user), ")");
  if (kind == Kind::kLoad || columns.succeeded != 0) return text;
  return with_reasons(std::move(text),
                      of_job ? reasons_of_job(data) : reasons_of_return(data, columns.retcode));
}

}  // namespace jobcache
