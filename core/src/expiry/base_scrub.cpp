// Takes the text of erased jobs out of the bases that other jobs still need.
#include <algorithm>
#include <set>

#include "base/hash.hpp"
#include "bases/coded_store.hpp"
#include "expiry/base_expiry.hpp"
#include "facts/seal.hpp"

namespace jobcache {
namespace {

constexpr size_t kRunsReadAtOnce = 32;

using TextHashes = std::set<uint64_t>;

// The same for whichever minion the base was made from. A malformed base has a text that no run
// has.
TextHashes hashes_in_base(std::string_view base_text) {
  TextHashes hashes;
  for (const std::string& text : texts_in_base(base_text, "\1.\2").value_or(Texts{""})) {
    hashes.insert(hash(text));
  }
  return hashes;
}

class BaseScrub {
 public:
  explicit BaseScrub(Core& core) : core_(core) {
    core_.storage.with_store([&](Store& store) {
      runs_.emplace(store);
      if (!store.may_hold_bases()) return;
      for (const uint64_t id : list_bases(store)) suspects_[id];
    });
  }

  bool run() {
    if (suspects_.empty()) return true;
    for_each_suspect_run([&](const ReadQuery& query) { find_texts(query); });
    core_.storage.with_store([&](Store& store) {
      for (const auto& suspect : suspects_) close_base(store, suspect.first);
    });
    if (std::ranges::any_of(suspects_, [](const auto& each) { return each.second.has_value(); })) {
      for_each_suspect_run([&](const ReadQuery& query) { code_anew(query); });
    }
    BaseExpiry::finish(core_);
    std::vector<uint64_t> left;
    core_.storage.with_store([&left](Store& store) { left = list_bases(store); });
    return std::ranges::none_of(left, [&](uint64_t id) { return suspects_.contains(id); });
  }

 private:
  // Gives queries for the returns of suspect bases, a few of one job at a time.
  void for_each_suspect_run(const std::function<void(const ReadQuery&)>& each) {
    const auto of_job = [&](const Place& place, std::span<const Fact> facts) {
      const Kinds returns = kinds(Kind::kReturn);
      for (auto next = facts.begin(); next != facts.end();) {
        std::vector<std::string> minions;
        for (; next != facts.end() && minions.size() < kRunsReadAtOnce; ++next) {
          if (next->kind == Kind::kReturn && suspects_.contains(base_id_of(*next)))
            minions.push_back(next->key);
        }
        if (!minions.empty())
          each({Space::kJobs, {&place.position.job, 1}, returns, returns, minions});
      }
      return !suspects_.empty();
    };
    bare_store_walker(core_.storage)
        .for_each_job({.newest_first = true, .after = Position::newest()}, of_job);
  }

  // A base is cleared once each of its texts has been found in one of its returns.
  void find_texts(const ReadQuery& query) {
    std::vector<Fact> runs;
    core_.storage.with_store([&](Store&) { runs = runs_->read(query); });
    for (const Fact& run : runs) {
      const auto suspect = suspects_.find(base_id_of(run));
      if (suspect == suspects_.end() || !intact(run, true)) continue;
      std::optional<TextHashes>& unfound = suspect->second;
      if (!unfound) unfound = hashes_in_base(run.base->text());
      for (const uint64_t text :
           hashes_in_base(base_text_of(Value::trusted(payload_of(run)), run.key))) {
        unfound->erase(text);
      }
      if (unfound->empty()) suspects_.erase(suspect);
    }
  }

  // Each is ranked just ahead, so that it takes its own place.
  void code_anew(const ReadQuery& query) {
    core_.storage.with_store([&](Store& store) {
      // With the load, in case the job expires meanwhile.
      const Kinds load = kinds(Kind::kLoad);
      std::vector<Fact> again = store.read({Space::kJobs, query.jobs, load, load});
      for (const Fact& run : runs_->read(query)) {
        if (intact(run, true)) again.push_back(resealed(run, run, run.rank - 1));
      }
      runs_->put(again);
    });
  }

  Core& core_;
  std::optional<CodedStore> runs_;  // Only used within Storage::with_store.
  // The bases that may hold an erased job's text, with the texts that no return has shown yet.
  std::map<uint64_t, std::optional<TextHashes>> suspects_;
};

}  // namespace

bool scrub_bases(Core& core) { return BaseScrub(core).run(); }

}  // namespace jobcache
