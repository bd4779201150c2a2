#include "facts/loss.hpp"

#include <algorithm>

#include "base/hash.hpp"
#include "base/text.hpp"
#include "facts/seal.hpp"

namespace jobcache {
namespace {

enum LossField { kLostKind = kFirstOwnField, kLostKey, kLostEarliest, kLostLatest, kLostRecords };

// No verdict rests on these.
bool is_harmless(const Loss& loss) {
  if (!loss.kind) return false;
  const Fact lost{.kind = *loss.kind, .key = loss.key};
  return is_reservation(lost) || is_tally(lost) || lost.kind == Kind::kEndTime;
}

// What Loss::records counts: the facts that a copy of the job would have too, less its losses.
int64_t records_until(std::span<const Fact> of_job, Time latest) {
  return std::ranges::count_if(of_job, [latest](const Fact& fact) {
    return fact.time <= latest && fact.kind != Kind::kLoss && !is_reservation(fact) &&
           !is_tally(fact);
  });
}

// Older stores have a claim for a loss: "lost KIND KEY", or "lost beside" a count of other facts.
bool is_old_loss(const Fact& claim, std::span<const Fact> of_job) {
  if (!claim.key.starts_with("lost ")) return false;
  if (claim.key.starts_with("lost beside ")) {
    const auto counts = [&](const Fact& fact) {
      return fact.time <= claim.time && fact.kind != Kind::kClaim && fact.kind != Kind::kLoss;
    };
    return "lost beside " + hex(std::ranges::count_if(of_job, counts)) <= claim.key;
  }
  return std::ranges::none_of(of_job, [&](const Fact& fact) {
    const std::string key = concat("lost ", static_cast<int>(fact.kind), " ", fact.key);
    return key.substr(0, JOBCACHE_MAX_NAME) == claim.key;
  });
}

}  // namespace

Loss loss_of(const Fact& damaged) {
  return {damaged.space, damaged.job, damaged.kind, damaged.key};
}

Fact loss_fact(const Loss& loss, Time started, std::string_view cause) {
  const int kind = static_cast<int>(loss.kind.value_or(Kind{}));
  const uint64_t what = hash(loss.key, hash(concat(kind, " ", loss.earliest, " ", loss.records)));
  // It bears its job's start, so that it does not lengthen the job's life.
  Fact fact = new_fact(loss.job ? Space::kJobs : Space::kNotes, Kind::kLoss,
                       loss.job.value_or(kLossNotes), hex(what), {started, cause});
  fact.rank = -loss.latest;  // The longest span wins.
  MapPacker summary;
  if (loss.kind) {
    summary.numbered(kLostKind).integer(kind);
    summary.numbered(kLostKey).text(loss.key);
  }
  summary.numbered(kLostEarliest).integer(loss.earliest);
  summary.numbered(kLostLatest).integer(loss.latest);
  summary.numbered(kLostRecords).integer(loss.records);
  seal(fact, std::move(summary));
  return fact;
}

std::optional<Loss> loss_in(const Fact& fact) {
  if (fact.kind != Kind::kLoss) return std::nullopt;
  const Summary summary(fact);
  Loss loss{.space = Space::kJobs,
            .key = std::string(summary[kLostKey].text()),
            .earliest = summary.integer(kLostEarliest),
            .latest = summary.integer(kLostLatest),
            .records = summary.integer(kLostRecords)};
  if (fact.space == Space::kJobs) loss.job = fact.job;
  if (summary[kLostKind]) loss.kind = static_cast<Kind>(summary.integer(kLostKind));
  return loss;
}

bool is_still_lost(const Fact& fact, std::span<const Fact> of_job) {
  if (fact.kind == Kind::kClaim) return is_old_loss(fact, of_job);
  const std::optional<Loss> loss = loss_in(fact);
  if (!loss) return false;
  if (loss->records > 0) return records_until(of_job, loss->latest) < loss->records;
  return std::ranges::none_of(of_job, [&](const Fact& other) {
    return other.kind == loss->kind && other.key == loss->key;
  });
}

std::vector<Fact> losses_in_job(const Losses& losses, const Position& job,
                                std::span<const Fact> left, Time now) {
  Losses own;
  const auto add = [&](Loss loss) {
    if (loss.space.value_or(Space::kJobs) != Space::kJobs || is_harmless(loss)) return;
    // Any job that had begun may have received one more fact.
    if (!loss.job && (loss.kind || left.empty() || job.started > loss.latest)) return;
    if (!loss.kind) loss.latest = std::min(loss.latest, now);
    if (loss.job && !loss.kind) loss.records = records_until(left, loss.latest) + 1;
    loss.space = Space::kJobs;
    loss.job = job.job;
    own.insert(std::move(loss));
  };
  if (is_old_loss_job(job.job)) return {};
  for (const std::optional<Space> space : {std::optional<Space>(), std::optional(Space::kJobs)}) {
    for (const auto& name : {std::optional<std::string>(), std::optional(job.job)}) {
      auto next = losses.lower_bound({space, name, {}, {}, INT64_MIN});
      while (next != losses.end() && next->space == space && next->job == name) add(*next++);
    }
  }
  std::vector<Fact> facts;
  for (const Loss& loss : own) facts.push_back(loss_fact(loss, job.started));
  return facts;
}

void Doubts::add(const Loss& loss) {
  if (loss.space == Space::kNotes && loss.job == kLossNotes) return add(Loss{});
  if (loss.kind == Kind::kMinion) return add({.kind = Kind::kReturn, .key = loss.key});
  if (loss.space == Space::kNotes && !loss.job) {  // It may have held any minion's record.
    return add({.kind = Kind::kReturn, .latest = loss.latest});
  }
  if (loss.job || loss.space.value_or(Space::kJobs) != Space::kJobs) return;
  Time& until =
      loss.kind ? returns_until_.try_emplace(loss.key, INT64_MIN).first->second : jobs_until_;
  until = std::max(until, loss.latest);
}

void Doubts::add(std::span<const Fact> losses, std::span<const std::string> unanswered) {
  for (const Fact& fact : losses) {
    const auto doubt = [&](const std::string& minion) {
      add({.kind = Kind::kReturn, .key = minion, .latest = fact.time - 1});
    };
    const Loss loss = loss_in(fact).value();
    if (loss.kind == Kind::kReturn) doubt(loss.key);
    if (loss.records > 0) std::ranges::for_each(unanswered, doubt);
  }
}

bool Doubts::cover_newest(const std::string& minion, Time time) const {
  const auto lost_later = [&](const std::string& name) {
    const auto found = returns_until_.find(name);
    return found != returns_until_.end() && time <= found->second;
  };
  return time <= jobs_until_ || lost_later(minion) || lost_later({});
}

std::vector<Fact> Doubts::notes(Time now) const {
  std::vector<Fact> facts;
  const auto note = [&](std::optional<Kind> kind, const std::string& key, Time until) {
    until = std::min(until, now);
    if (until >= 0) facts.push_back(loss_fact({.kind = kind, .key = key, .latest = until}, until));
  };
  note(std::nullopt, {}, jobs_until_);
  for (const auto& [minion, until] : returns_until_) note(Kind::kReturn, minion, until);
  return facts;
}

Losses old_losses(std::span<const Fact> facts, const Losses& met) {
  constexpr std::string_view kOfMinion = "doubt of minion ";
  Losses losses;
  const auto add_damage = [&](const std::string& job, Time latest) {
    if (job == kOldLossJobs[0]) losses.insert({.latest = latest});
    if (job == kOldLossJobs[1]) losses.insert({.kind = Kind::kReturn, .latest = latest});
  };
  for (const Loss& loss : met) add_damage(loss.job.value_or(""), INT64_MAX);
  for (const Fact& fact : facts) {
    if (!intact(fact, false) || fact.key == "doubt of jobs") {
      add_damage(fact.job, fact.time);
    } else if (fact.key.starts_with(kOfMinion)) {
      losses.insert({{}, {}, Kind::kReturn, fact.key.substr(kOfMinion.size()), 0, fact.time - 1});
    }
  }
  return losses;
}

}  // namespace jobcache
