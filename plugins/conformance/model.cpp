#include "conformance/model.hpp"

#include <algorithm>
#include <set>

namespace jobcache::conformance {
namespace {

std::string text_of(const jobcache_receipt& receipt) {
  if (receipt.verdict == JOBCACHE_ADDED) return "ADDED";
  if (receipt.verdict == JOBCACHE_DROPPED) return "DROPPED";
  return concat(receipt.verdict == JOBCACHE_REPLACED ? "REPLACED"
                : receipt.verdict == JOBCACHE_KEPT   ? "KEPT"
                                                     : concat("verdict ", receipt.verdict),
                ", naming the incumbent's rank ", receipt.rank, " and digest ", receipt.digest);
}

std::string text_of(const Position& position) {
  return concat("job ", shown(position.job), " started ", position.started);
}

Lines position_lines(const std::vector<Position>& positions) {
  Lines lines;
  for (const Position& position : positions) lines.push_back(text_of(position));
  return lines;
}

bool is_among(std::span<const std::string> keys, const std::string& key) {
  return keys.empty() || std::find(keys.begin(), keys.end(), key) != keys.end();
}

}  // namespace

jobcache_receipt Model::offer(const Fact& fact, Kinds guarded) {
  Job& job = spaces_[fact.space][fact.job];
  job.started = std::min(job.started, fact.started);
  // The one use that the host makes of `unless_kind`.
  if (fact.space == Space::kJobs && fact.kind == Kind::kReturn &&
      job.facts.contains({Kind::kNocache, ""})) {
    return {JOBCACHE_DROPPED};
  }
  const auto [place, added] = job.facts.try_emplace({fact.kind, fact.key}, fact);
  if (added) return {JOBCACHE_ADDED};
  Fact& incumbent = place->second;
  const bool barred = (guarded & kinds(fact.kind)) != 0 && fact.digest != incumbent.digest;
  const bool wins = !barred && fact.outranks(incumbent);
  const jobcache_receipt receipt{wins ? JOBCACHE_REPLACED : JOBCACHE_KEPT, incumbent.rank,
                                 incumbent.digest};
  if (wins) incumbent = fact;
  return receipt;
}

void Model::put(const std::vector<Sample>& samples, Kinds guarded) {
  std::vector<Fact> facts;
  for (const Sample& sample : samples) facts.push_back(sample.fact());
  put_facts(facts, guarded);
}

void Model::put_facts(const std::vector<Fact>& facts, Kinds guarded) {
  const std::vector<jobcache_receipt> receipts = subject_.store().put(facts, guarded);
  for (size_t i = 0; i < facts.size(); ++i) {
    const std::string expected = text_of(offer(facts[i], guarded));
    if (expected == text_of(receipts[i])) continue;
    throw Breach(contrast(concat("the receipt for ", lines_of({facts[i]}).front()), expected,
                          text_of(receipts[i])));
  }
}

void Model::erase(std::vector<Erasure> erasures) {
  subject_.store().erase(erasures);
  for (const Erasure& erasure : erasures) {
    Job& job = spaces_[erasure.space][erasure.job];
    Time newest = -1;
    for (const auto& entry : job.facts) newest = std::max(newest, entry.second.time);
    const bool due = !job.facts.empty() && newest <= erasure.newest;
    expect_number(concat("`erased` for job ", shown(erasure.job), " with newest=", erasure.newest,
                         ", which held ",
                         job.facts.empty() ? "nothing" : concat("facts up to time ", newest)),
                  due, erasure.erased);
    if (due) job = {};
  }
}

void Model::expect_read(const ReadQuery& query) {
  std::vector<Fact> expected;
  for (const std::string& name : query.jobs) {
    const Job& job = spaces_[query.space][name];
    for (const auto& [identity, fact] : job.facts) {
      if ((query.kinds & kinds(fact.kind)) == 0 || !is_among(query.keys, fact.key)) continue;
      expected.push_back(fact);
      expected.back().started = job.started;
      if ((query.payloads & kinds(fact.kind)) == 0) expected.back().payload.clear();
    }
  }
  expect_in_any_order(concat("a read of ", query.jobs.size(), " job(s) and ", query.keys.size(),
                             " key(s), kinds=0x", hex(query.kinds).substr(8), " payload_kinds=0x",
                             hex(query.payloads).substr(8)),
                      lines_of(expected), lines_of(subject_.store().read(query)));
}

std::vector<Position> Model::expect_scan(const ScanQuery& query) {
  std::vector<Position> expected;
  for (const auto& [name, job] : spaces_[query.space]) {
    const Position position{job.started, name};
    const bool is_past = query.newest_first ? position < query.after : position > query.after;
    if (is_past && !job.facts.empty()) expected.push_back(position);
  }
  std::sort(expected.begin(), expected.end());
  if (query.newest_first) std::reverse(expected.begin(), expected.end());
  expected.resize(std::min(expected.size(), query.limit));
  expect_in_order(concat(query.newest_first ? "a descending" : "an ascending", " scan of space ",
                         static_cast<int>(query.space), " for ", query.limit, " jobs past ",
                         text_of(query.after)),
                  position_lines(expected), position_lines(subject_.store().scan(query)));
  return expected;
}

// The host cuts the answer to the limit itself, so facts beyond it are forgiven if they are true.
void Model::expect_history(const HistoryQuery& query) {
  std::map<std::string, std::multimap<Time, Fact, std::greater<>>> by_key;
  for (const auto& [name, job] : spaces_[Space::kJobs]) {
    for (auto [identity, fact] : job.facts) {
      if (fact.kind != query.kind || !is_among(query.keys, fact.key)) continue;
      fact.started = 0;
      fact.payload.clear();
      by_key[fact.key].emplace(fact.time, fact);
    }
  }
  std::vector<Fact> answer = subject_.store().history(query);
  for (Fact& fact : answer) fact.started = 0;
  const Lines came = lines_of(answer);
  const std::set<std::string> given(came.begin(), came.end());

  Lines expected;
  for (const auto& [key, facts] : by_key) {
    size_t owed = query.limit == 0 ? facts.size() : query.limit;
    for (auto tie = facts.begin(); tie != facts.end();) {
      Lines absent;
      for (const auto end = facts.upper_bound(tie->first); tie != end; ++tie) {
        const std::string line = lines_of({tie->second}).front();
        (given.contains(line) ? expected : absent).push_back(line);
        if (given.contains(line) && owed > 0) --owed;
      }
      for (; owed > 0 && !absent.empty(); --owed, absent.pop_back()) {
        expected.push_back(absent.back());
      }
    }
  }
  expect_in_any_order(concat("the history of kind ", static_cast<int>(query.kind), " for ",
                             query.keys.size(), " key(s), limit=", query.limit),
                      expected, came);
}

void Model::expect_everything() {
  for (const Space space : kSpaces) {
    std::vector<std::string> names;
    for (const auto& entry : spaces_[space]) names.push_back(entry.first);
    if (!names.empty()) expect_read({.space = space, .jobs = names, .payloads = kAllKinds});
    expect_scan({.space = space, .limit = names.size() + 1});
  }
  expect_history({.kind = Kind::kReturn});
  expect_history({.kind = Kind::kRoster});
}

}  // namespace jobcache::conformance
