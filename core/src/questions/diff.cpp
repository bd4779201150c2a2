// The states that differ between two runs of a minion.
#include <algorithm>

#include "base/text.hpp"
#include "question.hpp"
#include "questions/past.hpp"
#include "questions/rows.hpp"

namespace jobcache {
namespace {

// The latest highstate and the last good one before it, the older first. Fewer if there are none.
std::vector<std::string> runs_to_compare(PastReader& reader, const std::string& minion) {
  std::vector<std::string> jids;
  const auto take = [&jids](Past& past) {
    const PastRun& run = past.runs.back();
    if (jids.empty() ? run.is_highstate() : run.is_good_highstate()) {
      jids.insert(jids.begin(), run.outcome.jid);
    }
    return jids.size() == 2;
  };
  reader.read({.minions = {minion}, .literal = true, .enough = take}, [](Past&) {});
  return jids;
}

bool equal_but_for_timings(Value one, Value other) {
  if (!one.is(Value::Type::kMap) || !other.is(Value::Type::kMap)) {
    return one.bytes() == other.bytes();
  }
  const auto telling = [](Value map) {
    std::map<std::string_view, Value> fields;
    for (const auto& [key, value] : map.entries()) {
      const std::string_view name = key.text();
      if (name != "pid" && name != "duration" && name != "start_time") fields[key.bytes()] = value;
    }
    return fields;
  };
  return std::ranges::equal(telling(one), telling(other), [](const auto& a, const auto& b) {
    return a.first == b.first && equal_but_for_timings(a.second, b.second);
  });
}

bool ended_alike(const StateReport& one, const StateReport& other) {
  if (one.result != other.result) return false;
  return one.result == StateResult::kOk ||
         (equal_but_for_timings(one.fields["changes"], other.fields["changes"]) &&
          (one.result != StateResult::kFailed || one.comment() == other.comment()));
}

std::string packed_ending(const std::string& jid, const StateReport* state) {
  if (state == nullptr) return Packer().nil().take();
  MapPacker ending;
  ending["jid"].text(jid);
  ending["result"].string(name_of(state->result));
  ending["comment"].text(state->comment());
  ending["changes"].value(state->fields["changes"]);
  return ending.take();
}

void tell_differences(const Return& older, const Return& newer, const Reply& reply) {
  const auto tell = [&](const StateReport* before, const StateReport* after) {
    MapPacker row;
    pack_state(row, after != nullptr ? *after : *before);
    row["difference"].string(before == nullptr ? "added" : after == nullptr ? "removed" : "ended");
    row["before"].raw(packed_ending(older.jid, before));
    row["after"].raw(packed_ending(newer.jid, after));
    reply.row(row.take());
  };
  const ResultParts before(older.payload);
  const ResultParts after(newer.payload);
  std::map<std::string_view, const StateReport*> unmatched;
  for (const StateReport& state : before.states) unmatched[state.key] = &state;
  for (const StateReport& state : after.states) {
    const auto same = unmatched.extract(state.key);
    if (same.empty()) {
      tell(nullptr, &state);
    } else if (!ended_alike(*same.mapped(), state)) {
      tell(same.mapped(), &state);
    }
  }
  for (const auto& entry : unmatched) tell(entry.second, nullptr);
}

Exit answer_diff(Cache& cache, const Request& request, const Reply& reply) {
  const std::string minion = request.text("minion").value_or("");
  std::vector<std::string> jids = request.texts("jids");
  if (!jids.empty() && jids.size() != 2) {
    throw Error(Error::kInvalid, "give two jids, or none for the last good and the last highstate");
  }
  PastReader reader(cache.core(), reply);
  const auto cannot = [&](const std::string& why) {
    reply.note(why);
    return std::max(reader.exit_status(), Exit::kIncomplete);
  };
  if (jids.empty()) jids = runs_to_compare(reader, minion);
  if (jids.size() < 2) {
    return cannot(in_quotes(minion) +
                  " has no good highstate before its latest; name two jobs of `jobcache history`");
  }
  std::vector<Return> runs;
  for (const std::string& jid : jids) {
    std::optional<Return> run = reader.whole(jid, minion);
    if (!run && !read_job(cache.core().storage, jid)) throw unknown_job(jid);
    if (!run || ResultParts(run->payload).states.empty()) {
      return cannot(concat("job ", in_quotes(jid), " has no list of states from ",
                           in_quotes(minion), "; see `jobcache show`"));
    }
    runs.push_back(std::move(*run));
  }
  if (reply.detailed)
    reply.note(concat("from job ", in_quotes(jids[0]), " to ", in_quotes(jids[1])));
  tell_differences(runs[0], runs[1], reply);
  return reader.exit_status();
}

const Registered<Question> kDiffQuestion(
    {.name = "diff",
     .summary = "List the states that differ between two runs of a minion",
     .examples = "jobcache diff web01\n"
                 "jobcache diff web01 20261224020000104233 20261225020000118021",
     .parameters = {{"minion", Parameter::kText, "MINION", "The minion", Parameter::kRequired},
                    {"jids", Parameter::kTexts, "JID",
                     "Two jobs (default: the last good highstate and the latest)",
                     Parameter::kPositional}},
     .answer = answer_diff,
     .command = "diff",
     .runner_key = "states"});

}  // namespace
}  // namespace jobcache
