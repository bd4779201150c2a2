#include "fleet/last_states.hpp"

#include <algorithm>
#include <map>

#include "base/hash.hpp"
#include "base/text.hpp"
#include "facts/seal.hpp"
#include "fleet/notes.hpp"
#include "fleet/state_run.hpp"

namespace jobcache {
namespace {

enum LastStatesField { kListIdField = kFirstOwnField, kListField };

// Equal for runs with equal marks. So a minion whose every highstate expires before the next does
// not need a new note for each.
uint64_t list_id_of(const Return& run) {
  const bool is_usual = run.states_hash != 0 && run.states.changed == 0;
  return hash(is_usual ? hex(run.states_hash) : run.jid, run.scope.environment);
}

// Those that are stored already, by minion.
std::map<std::string, Fact> read_states_notes(Storage& storage, std::span<const Return> runs) {
  std::map<std::string, std::vector<std::string>> groups;
  std::map<std::string, uint64_t> ids;
  for (const Return& run : runs) {
    groups[states_group_of(run.minion)].push_back(run.minion);
    ids[run.minion] = list_id_of(run);
  }
  std::map<std::string, Fact> notes;
  for (const auto& [group, minions] : groups) {
    Facts read = storage.read({Space::kNotes, {&group, 1}, kinds(Kind::kLastStates), 0, minions});
    for (Fact& note : read.facts) {
      if (Summary(note)[kListIdField].unsigned_integer() != ids[note.key]) continue;
      notes.emplace(std::string(note.key), std::move(note));
    }
  }
  return notes;
}

Fact note_of_states(const Return& run, std::string_view payload, Time now) {
  Fact note = new_fact(Space::kNotes, Kind::kLastStates, states_group_of(run.minion), run.minion,
                       {now, {}});
  note.rank = -run.time;
  MapPacker summary;
  summary.numbered(kListIdField).unsigned_integer(list_id_of(run));
  summary.numbered(kListField).binary(bytes_of(states_of_highstate(run, payload)));
  seal(note, std::move(summary));
  return note;
}

}  // namespace

std::vector<Fact> notes_of_states(Core& core, std::vector<Return> runs) {
  const std::map<std::string, Fact> stored = read_states_notes(core.storage, runs);
  std::map<std::string, std::vector<Return>> jobs;
  std::ranges::sort(runs, {}, &Return::minion);
  for (Return& run : runs) {
    if (run.withheld != Withheld::kNo || stored.contains(run.minion)) continue;
    jobs[run.jid].push_back(std::move(run));
  }
  std::vector<Fact> notes;
  for (const auto& job : jobs) {
    with_payloads(core.storage, job.second, [&](const Return& whole) {
      // The record's copy knows what the job's arguments add to it.
      const Return& run = *std::ranges::lower_bound(job.second, whole.minion, {}, &Return::minion);
      notes.push_back(note_of_states(run, whole.payload, core.now()));
    });
  }
  return notes;
}

std::vector<StateMark> noted_states(Storage& storage, const Return& run) {
  const std::map<std::string, Fact> notes = read_states_notes(storage, {&run, 1});
  if (notes.empty()) return {};
  return marks_in(Summary(notes.begin()->second)[kListField].text());
}

}  // namespace jobcache
