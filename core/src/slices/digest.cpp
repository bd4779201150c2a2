#include "slices/digest.hpp"

#include <algorithm>
#include <iterator>

#include "base/items.hpp"
#include "facts/seal.hpp"
#include "facts/verdict.hpp"

namespace jobcache {
namespace {

// Its verdict also rests on other jobs or on payloads, of whose changes its own slice is not told.
bool is_judged_by_more(const JobRecord& record) {
  return record.batch || record.from_format_1 || !record.soft_kills.empty();
}

JobClass class_of(const StoredJob& stored) {
  const JobRecord& record = stored.record;
  if (!stored.is_job && !record.known) return {};  // Only expiry cares for what is left of a job.
  const bool unsure = is_judged_by_more(record);
  return {.functions = record.job.functions,
          .user = record.job.user,
          .origin = record.job.origin,
          .has_metadata = !record.job.metadata.empty(),
          .may_have_failed = unsure || record.any_failed(),
          .may_be_incomplete = unsure || verdict_of(record) == Verdict::kIncomplete,
          .may_be_anything = !record.has_load || !stored.understood,
          .outcome = !record.soft_kills.empty() ? Rule::Outcome::kAny
                     : all_succeeded(record)    ? Rule::Outcome::kSucceeded
                                                : Rule::Outcome::kFailed};
}

void count_outcomes(const JobRecord& record, std::vector<int64_t>& sums) {
  const auto is_real = [](RunKind kind) {
    return kind == RunKind::kHighstate || kind == RunKind::kSls;
  };
  if (record.nocache || !record.belongs_to.empty()) return;
  for_each_minion(record, {}, [&](const std::string&, Standing standing, const Return* answer) {
    const bool is_told = answer != nullptr && answer->kind != RunKind::kUnknown;
    if (!is_real(is_told ? answer->kind : record.asked.kind)) return;
    ++sums[standing == Standing::kSucceeded ? Digest::kSucceeded
           : standing == Standing::kMissing ? Digest::kMissing
                                            : Digest::kFailed];
  });
}

// Whether the job's counts and its other facts give the verdict that its returns give.
bool counts_will_do(const JobRecord& record, std::span<const Fact> facts) {
  if (is_judged_by_more(record) || !record.has_load || record.damaged) return false;
  std::vector<Fact> others;
  std::ranges::copy_if(facts, std::back_inserter(others), [](const Fact& fact) {
    return fact.kind != Kind::kReturn && fact.kind != Kind::kRoster;
  });
  JobRecord counted = std::move(assemble(others, false).front());
  counted.stored_tally = record.tally();
  return verdict_of(counted) == verdict_of(record);
}

}  // namespace

void ClassTotals::add(const ClassTotals& other) {
  jobs += other.jobs;
  returns += other.returns;
  size += other.size;
  first = std::min(first, other.first);
  last = std::max(last, other.last);
}

void Digest::add(const StoredJob& stored, std::span<const Fact> facts) {
  const JobRecord& record = stored.record;
  sums[kEvents] += stored.events;
  sums[kPayloadBytes] += record.size;
  sums[kStoredBytes] += record.stored_size;
  sums[kSize] += stored.size();
  for (const Fact& fact : facts) {
    if (const uint64_t base = fact.kind == Kind::kReturn ? base_id_of(fact) : 0) bases.insert(base);
  }
  if (stored.place.space != Space::kJobs) return;

  const Time started = stored.place.position.started;
  classes[class_of(stored)].add(
      {stored.is_job, std::ssize(record.returns), stored.size(), started, started});
  if (!stored.is_job && !record.known) return;
  sums[kConflicts] += std::ssize(record.conflicting) + record.reused;
  count_outcomes(record, sums);
  if (std::ssize(record.returns) >= kReturnsOfLargeJob && counts_will_do(record, facts)) {
    large_jobs[record.job.jid] = record.tally();
  }
}

void Digest::add(const Digest& part) {
  for (size_t i = 0; i < sums.size(); ++i) sums[i] += part.sums[i];
  for (const auto& [each, totals] : part.classes) classes[each].add(totals);
  bases.insert(part.bases.begin(), part.bases.end());
}

void Digest::pack(Packer& out) const {
  out.array(4).array(sums.size());
  for (const int64_t sum : sums) out.integer(sum);
  out.array(13 * classes.size());
  for (const auto& [each, totals] : classes) {
    out.texts(each.functions).string(each.user).integer(static_cast<int>(each.origin));
    out.integer(each.has_metadata).integer(each.may_have_failed).integer(each.may_be_incomplete);
    out.integer(each.may_be_anything).integer(static_cast<int>(each.outcome));
    out.integer(totals.jobs).integer(totals.returns);
    out.integer(totals.size).integer(totals.first).integer(totals.last);
  }
  out.array(bases.size());
  for (const uint64_t base : bases) out.unsigned_integer(base);
  out.array(5 * large_jobs.size());
  for (const auto& [jid, tally] : large_jobs) {
    out.string(jid).integer(tally.expected).integer(tally.succeeded).integer(tally.failed);
    out.integer(tally.missing);
  }
}

Digest Digest::unpacked(Value packed) {
  Digest digest;
  Items parts(packed);
  Items sums(parts.next());
  for (int64_t& sum : digest.sums) sum = sums.integer();
  for (Items in(parts.next()); in.has_more();) {
    const JobClass each{
        in.next().texts(), in.text(), static_cast<Origin>(in.integer()),       in.flag(), in.flag(),
        in.flag(),         in.flag(), static_cast<Rule::Outcome>(in.integer())};
    digest.classes[each] = {in.integer(), in.integer(), in.integer(), in.integer(), in.integer()};
  }
  for (const Value base : parts.next().items()) {
    digest.bases.insert(base.unsigned_integer().value_or(0));
  }
  for (Items in(parts.next()); in.has_more();) {
    const std::string jid = in.text();
    digest.large_jobs[jid] = {in.integer(), in.integer(), in.integer(), in.integer()};
  }
  return digest;
}

}  // namespace jobcache
