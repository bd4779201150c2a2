#include "fleet/troubles.hpp"

#include <algorithm>
#include <array>
#include <iterator>
#include <unordered_map>

namespace jobcache {
namespace {

using TroubleKind = Trouble::Kind;
using Stage = GoodRun::Stage;

constexpr size_t kMostProofs = 32;

// What a mark shows: a bit for each kind of trouble that it clears, and kPresent.
using Shown = unsigned;
constexpr Shown bit_of(TroubleKind kind) { return 1U << static_cast<unsigned>(kind); }
constexpr Shown kPresent = 1U << 4;  // A real run had the state, and it did not fail.

Shown shown_by(StateMark mark, Proof::Sort sort) {
  if (sort == Proof::Sort::kEnding) return 1U << (mark - state_in(mark));
  const bool dry = sort == Proof::Sort::kDry;
  const auto result = static_cast<StateResult>(mark - state_in(mark));
  const bool passed = result == StateResult::kOk || result == StateResult::kChanged;
  const bool failed = result == StateResult::kFailed;
  return (passed && !dry ? bit_of(TroubleKind::kFailing) : 0) |
         (failed ? 0 : bit_of(TroubleKind::kWouldFail)) |
         (passed ? bit_of(TroubleKind::kPending) : 0) |
         (dry || result == StateResult::kChanged ? 0 : bit_of(TroubleKind::kFlapping)) |
         (dry || failed ? 0 : kPresent);
}

Time last_shown(std::span<const Proof> proofs, StateId state, Shown wanted) {
  Time last = 0;
  for (const Proof& proof : proofs) {
    for (auto mark = std::ranges::lower_bound(proof.marks, state);
         mark != proof.marks.end() && state_in(*mark) == state; ++mark) {
      if ((shown_by(*mark, proof.sort) & wanted) != 0) last = std::max(last, proof.time);
    }
  }
  return last;
}

// Without it, a highstate in which the state was pending would seem to lack it.
bool shows_pending(const Proof& proof) {
  return proof.sort == Proof::Sort::kReal && std::ranges::any_of(proof.marks, [](StateMark mark) {
           return mark == mark_of(state_in(mark), StateResult::kPending);
         });
}

// Joins those of one run, and drops each mark that shows no more than newer ones do.
void settle_proofs(std::vector<Proof>& proofs) {
  const auto run = [](const Proof& proof) {
    return std::tuple(-proof.time, proof.borrowed, proof.sort);
  };
  std::ranges::sort(proofs, {}, run);
  std::vector<Proof> joined;
  for (Proof& proof : proofs) {
    if (joined.empty() || run(joined.back()) != run(proof)) {
      joined.push_back(std::move(proof));
    } else {
      std::ranges::copy(proof.marks, std::back_inserter(joined.back().marks));
      std::ranges::sort(joined.back().marks);
    }
  }
  proofs.clear();
  const Time newest = joined.empty() ? 0 : joined.front().time;
  std::unordered_map<StateId, Shown> shown;
  for (Proof& proof : joined) {
    std::erase_if(proof.marks, [&](StateMark mark) {
      Shown& all = shown[state_in(mark)];
      const Shown before = std::exchange(all, all | shown_by(mark, proof.sort));
      return all == before;
    });
    const bool has_room = proofs.size() < kMostProofs && newest - proof.time <= kLapse;
    if (!proof.borrowed && !proof.marks.empty() && (has_room || shows_pending(proof))) {
      proofs.push_back(std::move(proof));
    }
  }
}

// One trouble as two records have it, standing or dropped.
using TroubleParts = std::array<TroubleRecord, 4>;

TroubleRecord take_trouble(Troubles& troubles, TroubleKey key) {
  auto node = troubles.extract(key);
  return node ? std::move(node.mapped()) : TroubleRecord();
}

// The newest occurrence in `scope` from `begin` up to `end`, or 0.
Time last_within(const Streak& streak, Scope scope, Time begin, Time end) {
  Time last = 0;
  for (const Occurrence& each : streak.kept) {
    if (each.scope == scope && each.time >= begin && each.time < end) last = each.time;
  }
  return scope == kNoScope ? 0 : last;
}

// Occurrences before `firm` are over for good. Those before `end` are, unless a kill comes.
struct Cut {
  Time firm = 0;
  Time end = 0;

  void move_to(Time time, Stage stage) {
    end = std::max(end, time);
    if (stage != Stage::kRevocable) firm = std::max(firm, time);
  }
};

// A whole highstate ends a streak that has a run in its scope, and with it the runs outside.
Cut cut_of(TroubleKey key, const TroubleParts& parts, std::span<const Proof> proofs,
           std::span<const GoodRun> runs) {
  Cut cut;
  cut.firm = cut.end = last_shown(proofs, key.state, bit_of(key.kind));
  if (key.kind == TroubleKind::kFlapping) {
    for (const TroubleRecord& part : parts) cut.move_to(part.ended, Stage::kSettled);
    return cut;
  }
  for (const GoodRun& run : runs) {
    if (run.has_pending && run.time <= last_shown(proofs, key.state, kPresent)) continue;
    Time last = 0;
    for (const TroubleRecord& part : parts) {
      last = std::max(last, last_within(part.streak, run.scope, cut.end, run.time));
    }
    // The run that really ended it may have come before later occurrences outside the scope.
    if (last > 0) cut.move_to(run.stage == Stage::kForgotten ? last + 1 : run.time, run.stage);
  }
  return cut;
}

void join_troubles(TroubleRecord& trouble, TroubleRecord part) {
  if (part.streak.empty()) return;
  const auto newness = [](const TroubleRecord& each) {
    return std::tuple(!each.id.empty(), each.streak.kept.back(), !each.words.comment.empty());
  };
  if (trouble.streak.empty() || newness(part) > newness(trouble)) std::swap(trouble, part);
  trouble.streak.add(std::move(part.streak));
}

struct Divided {
  TroubleRecord standing, dropped;
  bool ended = false;  // For good.
};

// Each part is cut before they join, so that an old repeat cannot become a streak's first.
Divided divide(TroubleParts parts, Cut cut) {
  Divided divided;
  for (TroubleRecord& part : parts) {
    divided.ended = !part.streak.cut_before(cut.firm).empty() || divided.ended;
    if (Streak before = part.streak.cut_before(cut.end); !before.empty()) {
      TroubleRecord over = part;
      over.streak = std::move(before);
      if (!part.streak.empty()) over.words = {};  // They are a later run's.
      join_troubles(divided.dropped, std::move(over));
    }
    join_troubles(divided.standing, std::move(part));
  }
  return divided;
}

void drop_lapsed(Streak& streak, Time last_seen) {
  Time end = 0;
  for (size_t i = 0; i < streak.kept.size() && streak.kept[i].scope == kNoScope; ++i) {
    if (i == 0 && streak.gap_end > 0) continue;
    const Time next = i + 1 < streak.kept.size() ? streak.kept[i + 1].time : last_seen;
    if (next - streak.kept[i].time > kLapse) end = next;
  }
  streak.cut_before(end);
}

// A whole highstate that did not change the state parts its changes before from those after. A kill
// makes no difference to that: a change is no failure, and needs no evidence against it.
Time end_of_changes(TroubleKey key, std::array<const MinionRecord*, 2> sides, Time now) {
  Time end = 0;
  std::vector<const Streak*> streaks;
  std::vector<const Return*> runs;
  for (const MinionRecord* side : sides) {
    end = std::max(end, last_shown(side->evidence.proofs, key.state, bit_of(key.kind)));
    const auto found = side->troubles.find(key);
    const TroubleRecord* trouble = found == side->troubles.end() ? nullptr : &found->second;
    if (trouble != nullptr) {
      end = std::max(end, trouble->ended);
      streaks.push_back(&trouble->streak);
    }
    for (const auto* list : {&side->answers, &side->evidence.highstates}) {
      for (const Return& run : *list) {
        if (!can_be_listed(run) || run.time > now + kClockSkew) continue;
        if (trouble == nullptr || !trouble->streak.is_in_gap(run.time)) runs.push_back(&run);
      }
    }
  }
  std::ranges::sort(runs, {}, &Return::time);
  for (const Return* run : runs) {
    const auto has_run = [run](const Streak* streak) { return streak->has(run->jid); };
    const auto has_scope = [&](const Streak* streak) {
      return last_within(*streak, scope_of(*run), end, INT64_MAX) > 0;
    };
    if (std::ranges::none_of(streaks, has_run) && std::ranges::any_of(streaks, has_scope)) {
      end = std::max(end, run->time);
    }
  }
  return end;
}

void merge_failed_highstates(MinionRecord& record, MinionRecord& other,
                             std::span<const GoodRun> runs, Time now) {
  record.dismissed = std::max(record.dismissed, other.dismissed);
  Cut cut{record.dismissed, record.dismissed};
  for (const GoodRun& run : runs) cut.move_to(run.time, run.stage);
  TroubleParts parts{{{std::move(record.failed_highstates)},
                      {std::move(record.evidence.mended_highstates)},
                      {std::move(other.failed_highstates)},
                      {std::move(other.evidence.mended_highstates)}}};
  for (TroubleRecord& part : parts) part.streak.redate(now);
  Divided divided = divide(std::move(parts), cut);
  record.failed_highstates = std::move(divided.standing.streak);
  record.evidence.mended_highstates = std::move(divided.dropped.streak);
}

}  // namespace

void end_changes(MinionRecord& record, MinionRecord& other, Time now) {
  for (MinionRecord* side : {&record, &other}) {
    for (auto& [key, trouble] : side->troubles) {
      if (key.kind == TroubleKind::kFlapping)
        trouble.ended = end_of_changes(key, {&record, &other}, now);
    }
  }
}

void merge_troubles(MinionRecord& record, MinionRecord& other, std::span<const GoodRun> runs,
                    Time now) {
  merge_failed_highstates(record, other, runs, now);
  std::vector<Proof>& proofs = record.evidence.proofs;
  const size_t settled_proofs = proofs.size();
  std::ranges::move(other.evidence.proofs, std::back_inserter(proofs));

  std::array<Troubles, 4> sides{std::exchange(record.troubles, {}),
                                std::exchange(record.evidence.dropped, {}),
                                std::move(other.troubles), std::move(other.evidence.dropped)};
  std::vector<Proof> endings;
  for (const Troubles& side : sides) {
    while (!side.empty()) {
      const TroubleKey key = side.begin()->first;
      TroubleParts parts;
      for (size_t i = 0; i < parts.size(); ++i) {
        parts.at(i) = take_trouble(sides.at(i), key);
        parts.at(i).streak.redate(now);
      }
      const Cut cut = cut_of(key, parts, proofs, runs);
      auto [standing, dropped, ended] = divide(std::move(parts), cut);
      if (key.kind == TroubleKind::kFlapping) {
        // The run that makes it flap will bring the words.
        if (standing.streak.jobs() < kFewestFlaps) standing = {std::move(standing.streak)};
        standing.ended = cut.end;
      } else if (ended) {
        endings.push_back(proof_against(key, cut.firm));
      }
      drop_lapsed(standing.streak, std::min(record.last_seen(), now));
      if (!standing.streak.empty()) record.troubles.emplace(key, std::move(standing));
      if (!dropped.streak.empty()) record.evidence.dropped.emplace(key, std::move(dropped));
    }
  }
  std::ranges::move(endings, std::back_inserter(proofs));
  if (proofs.size() > settled_proofs) settle_proofs(proofs);
}

Proof proof_against(TroubleKey key, Time time) {
  return {time, Proof::Sort::kEnding, {key.state | static_cast<StateMark>(key.kind)}};
}

}  // namespace jobcache
