#include "spool/order.hpp"

#include <algorithm>
#include <array>
#include <map>
#include <unordered_map>

#include "facts/kinds.hpp"

namespace jobcache {
namespace {

// Moving a Fact is dear, and so is a look at its texts, which lie all over the heap. This is sorted
// in its place: a group, then the first bytes of the key. Only ties need the fact itself.
struct SortEntry {
  std::array<uint64_t, 3> lead{};
  Fact* fact;

  SortEntry(uint64_t group, Fact& of) : lead{group}, fact(&of) {
    for (size_t i = 0; i < std::min<size_t>(of.key.size(), 16); ++i) {
      lead[1 + i / 8] |= uint64_t{static_cast<uint8_t>(of.key[i])} << (56 - i % 8 * 8);
    }
  }
  SortEntry(uint64_t group, Time latest_first, Fact& of)
      : lead{group, ~static_cast<uint64_t>(latest_first)}, fact(&of) {}
};

template <class Less>
void sort_by(std::vector<SortEntry> entries, const Less& less, std::vector<Fact>& facts) {
  std::sort(entries.begin(), entries.end(), [&](const SortEntry& one, const SortEntry& other) {
    for (size_t i = 0; i < one.lead.size(); ++i) {
      if (one.lead[i] != other.lead[i]) return one.lead[i] < other.lead[i];
    }
    return less(*one.fact, *other.fact);
  });
  std::vector<Fact> sorted;
  sorted.reserve(facts.size());
  for (const SortEntry& entry : entries) sorted.push_back(std::move(*entry.fact));
  facts.swap(sorted);
}

void sort_by_identity(std::vector<Fact>& facts) {
  const auto less = [](const Fact& left, const Fact& right) {
    const auto relation = left.identity() <=> right.identity();
    return relation != 0 ? relation < 0 : left.outranks(right);
  };
  if (std::is_sorted(facts.begin(), facts.end(), less)) return;

  // A job's facts mostly come together, so its number is looked up once for all of them.
  std::map<std::string_view, uint64_t> numbers;
  std::vector<const uint64_t*> number_of(facts.size());
  for (size_t i = 0; i < facts.size(); ++i) {
    const bool same_job = i > 0 && facts[i].job == facts[i - 1].job;
    number_of[i] = same_job ? number_of[i - 1] : &numbers[facts[i].job];
  }
  uint64_t next = 0;
  for (auto& job : numbers) job.second = next++;

  std::vector<SortEntry> entries;
  entries.reserve(facts.size());
  for (size_t i = 0; i < facts.size(); ++i) {
    entries.emplace_back(*number_of[i] << 8 | static_cast<uint8_t>(facts[i].kind), facts[i]);
  }
  sort_by(std::move(entries), less, facts);
}

}  // namespace

std::vector<Fact> settle(std::vector<Fact>& facts) {
  sort_by_identity(facts);
  std::vector<Fact> conflicts;
  const auto repeats = [&conflicts](const Fact& kept, const Fact& other) {
    if (kept.key != other.key || kept.identity() != other.identity()) return false;
    if (auto conflict = conflict_between(other, kept.rank, kept.digest)) {
      conflicts.push_back(std::move(*conflict));
    }
    return true;
  };
  facts.erase(std::unique(facts.begin(), facts.end(), repeats), facts.end());
  return conflicts;
}

void sort_as_history(std::vector<Fact>& facts) {
  const auto less = [](const Fact& left, const Fact& right) {
    return std::tie(left.key, right.time, right.job) < std::tie(right.key, left.time, left.job);
  };
  // Keys are few, and often alike in their first bytes, so each gets a number.
  std::unordered_map<std::string_view, uint64_t> numbers;
  std::vector<const uint64_t*> number_of;
  number_of.reserve(facts.size());
  for (const Fact& fact : facts) number_of.push_back(&numbers[fact.key]);
  std::vector<std::string_view> keys;
  for (const auto& key : numbers) keys.push_back(key.first);
  std::ranges::sort(keys);
  for (size_t i = 0; i < keys.size(); ++i) numbers[keys[i]] = i;

  std::vector<SortEntry> entries;
  entries.reserve(facts.size());
  for (size_t i = 0; i < facts.size(); ++i) {
    entries.emplace_back(*number_of[i], facts[i].time, facts[i]);
  }
  sort_by(std::move(entries), less, facts);
}

}  // namespace jobcache
