// The latest facts of each key, across jobs.
//
// Every shard lists its facts by key and time. The lists are merged here and only the winners are
// fetched. An entry may outlive its job until `tidy` comes to it, so a key that comes up short is
// looked up again, further down.
#include <algorithm>
#include <map>
#include <set>

#include "store.hpp"

namespace jobcache::redis {
namespace {

using plugin::Call;
using plugin::concat;

constexpr size_t kKeysAtOnce = 200;
constexpr size_t kWalksAtOnce = 10;
constexpr size_t kFactsAtOnce = 2000;
// The most entries that one command takes.
constexpr size_t kPage = 1000;

class History {
 public:
  History(Call& call, Servers& servers, std::span<const Keys> keys,
          const jobcache_history_query& query)
      : call_(call),
        servers_(servers),
        keys_(keys),
        kind_(query.kind),
        limit_(query.limit == 0 ? SIZE_MAX : query.limit) {}

  void yield_all_keys() {
    for (size_t shard = 0; shard < kShards; ++shard) survey(shard);
    std::vector<Trail> trails;
    trails.reserve(found_.size());
    for (auto& entry : found_) trails.push_back(std::move(entry.second));
    follow(std::move(trails));
  }

  void yield_keys(std::span<const jobcache_bytes> keys) {
    for (size_t first = 0; first < keys.size(); first += kKeysAtOnce) {
      std::list<std::string> tops;
      std::vector<Trail> trails(std::min(kKeysAtOnce, keys.size() - first));
      for (size_t i = 0; i < trails.size(); ++i) {
        trails[i].key = plugin::view(keys[first + i]);
        // No time is negative, so none starts with this byte.
        const std::string top = HistoryEntry::stem(kind_, trails[i].key) + '\xff';
        trails[i].unread.fill(tops.emplace_back(top));
      }
      follow(std::move(trails));
      pages_.clear();
    }
  }

 private:
  // One key's entries. As they share a stem, their bytes order them by time.
  struct Trail {
    std::string_view key;
    std::vector<std::string_view> members;
    // For each shard, the member below which it may have more; empty if it has none.
    std::array<std::string_view, kShards> unread{};
    size_t yielded = 0;

    // From a page that was asked for `depth` members.
    void take(size_t shard, Value page, size_t depth) {
      for (size_t i = 0; i < page.size(); ++i) {
        if (HistoryEntry::parse(page[i].text())) members.push_back(page[i].text());
      }
      unread.at(shard) = page[depth - 1].text();
    }
    // Members below this may yet be overtaken by unread ones.
    std::string_view horizon() const { return *std::max_element(unread.begin(), unread.end()); }
  };

  // A stretch of one shard's index, from below `top` down to `bottom`, as Redis writes bounds.
  struct Stretch {
    std::string top;
    std::string bottom;
    Trail* trail;  // The only key known to lie in it, if any.
  };

  // Takes the latest entries of every key in a shard. Only a script can walk from key to key, at
  // three times the cost of a plain command. But shards mostly have the same keys, so each key
  // already known is asked for together with the gap above it, and only gaps that turn out to
  // hold something are walked.
  void survey(size_t shard) {
    std::vector<Stretch> stretches;
    std::string top = "(" + encoded(kind_ + 1, 1);
    for (auto& [stem, trail] : found_) {
      stretches.push_back({std::exchange(top, concat("(", stem)), concat("[", stem), &trail});
    }
    std::vector<Stretch> to_walk{{top, "[" + encoded(kind_, 1), nullptr}};
    const size_t depth = std::min(limit_, kPage);
    for (size_t first = 0; first < stretches.size(); first += kKeysAtOnce) {
      std::vector<Command> commands;
      for (size_t i = first; i < std::min(stretches.size(), first + kKeysAtOnce); ++i) {
        commands.push_back(page(shard, stretches[i].top, stretches[i].bottom, depth));
      }
      size_t i = first;
      for (Reply& reply : servers_.run(call_, commands)) {
        Stretch& stretch = stretches[i++];
        if (reply.size() == 0) continue;
        if (reply[0].text().starts_with(std::string_view(stretch.bottom).substr(1))) {
          stretch.trail->take(shard, pages_.emplace_back(std::move(reply)), depth);
        } else {
          to_walk.push_back(std::move(stretch));
        }
      }
    }
    while (!to_walk.empty()) walk_some(shard, to_walk, depth);
  }

  // Takes stretches off the end, and puts back those that are not finished.
  void walk_some(size_t shard, std::vector<Stretch>& stretches, size_t depth) {
    const Keys& keys = keys_[shard];
    std::vector<Stretch> some;
    std::vector<Command> commands;
    for (; !stretches.empty() && some.size() < kWalksAtOnce; stretches.pop_back()) {
      const Stretch& next = some.emplace_back(std::move(stretches.back()));
      commands.push_back(
          {shard,
           {"2", keys.marker(), keys.history(), next.top, next.bottom, concat(depth)},
           "latest.lua"});
    }
    std::vector<Reply> replies = servers_.run(call_, commands);
    for (size_t i = 0; i < some.size(); ++i) {
      const Value reply = pages_.emplace_back(std::move(replies[i]));
      Trail* trail = nullptr;
      size_t taken = 0;
      for (size_t j = 1; j < reply.size(); ++j) {
        const auto entry = HistoryEntry::parse(reply[j].text());
        if (!entry) continue;
        if (!trail || trail->key != entry->key) {
          trail = &found_[HistoryEntry::stem(kind_, entry->key)];
          trail->key = entry->key;
          taken = 0;
        }
        trail->members.push_back(reply[j].text());
        if (++taken >= depth) trail->unread.at(shard) = reply[j].text();
      }
      some[i].top = reply[0].text();
      if (!some[i].top.empty()) stretches.push_back(std::move(some[i]));
    }
  }

  Command page(size_t shard, std::string_view top, std::string_view bottom, size_t depth) const {
    return {shard,
            {"ZREVRANGEBYLEX", keys_[shard].history(), top, bottom, "LIMIT", "0", concat(depth)}};
  }

  void follow(std::vector<Trail> trails) {
    for (size_t depth = std::min(limit_, kPage);; depth = std::min(depth * 2, kPage)) {
      yield_certain(trails);
      std::erase_if(trails, [&](const Trail& trail) {
        return trail.yielded == limit_ || (trail.members.empty() && trail.horizon().empty());
      });
      if (trails.empty()) return;
      for (size_t first = 0; first < trails.size(); first += kKeysAtOnce) {
        read_on(std::span(trails).subspan(first, std::min(kKeysAtOnce, trails.size() - first)),
                depth);
      }
    }
  }

  void read_on(std::span<Trail> trails, size_t depth) {
    std::vector<Command> commands;
    std::vector<Trail*> askers;
    for (Trail& trail : trails) {
      const std::string bottom = "[" + HistoryEntry::stem(kind_, trail.key);
      for (size_t shard = 0; shard < kShards; ++shard) {
        if (trail.unread.at(shard).empty()) continue;
        commands.push_back(page(shard, concat("(", trail.unread.at(shard)), bottom, depth));
        askers.push_back(&trail);
      }
    }
    std::vector<Reply> replies = servers_.run(call_, commands);
    for (size_t i = 0; i < replies.size(); ++i) {
      askers[i]->take(commands[i].shard, pages_.emplace_back(std::move(replies[i])), depth);
    }
  }

  // Fetches and yields the latest members of each trail, as far as nothing unread can be later.
  void yield_certain(std::span<Trail> trails) {
    std::vector<std::pair<Trail*, HistoryEntry>> wanted;
    for (Trail& trail : trails) {
      std::sort(trail.members.begin(), trail.members.end());
      const std::string_view horizon = trail.horizon();
      for (size_t short_by = limit_ - trail.yielded;
           short_by > 0 && !trail.members.empty() && trail.members.back() >= horizon; --short_by) {
        wanted.emplace_back(&trail, HistoryEntry::parse(trail.members.back()).value());
        trail.members.pop_back();
      }
    }
    // Keys mostly share their latest jobs, and a command for each job is cheaper than one a fact.
    std::sort(wanted.begin(), wanted.end(), [](const auto& a, const auto& b) {
      return std::pair(a.second.job, a.second.key.empty()) <
             std::pair(b.second.job, b.second.key.empty());
    });
    for (size_t first = 0; first < wanted.size(); first += kFactsAtOnce) {
      fetch(std::span(wanted).subspan(first, std::min(kFactsAtOnce, wanted.size() - first)));
    }
  }

  void fetch(std::span<std::pair<Trail*, HistoryEntry>> wanted) {
    std::vector<Command> commands;
    std::vector<std::pair<size_t, size_t>> places;  // Of each head: its reply, and where in that.
    const HistoryEntry* last = nullptr;
    for (const auto& [trail, entry] : wanted) {
      if (last && last->job == entry.job && last->key.empty() == entry.key.empty()) {
        places.emplace_back(commands.size() - 1, places.back().second + 1);
      } else {
        const size_t shard = shard_of(entry.job);
        places.emplace_back(commands.size(), 0);
        commands.push_back(
            {shard,
             {"HMGET", keys_[shard].holder(JOBCACHE_SPACE_JOBS, kind_, entry.key, entry.job)}});
      }
      commands.back().words.add(head_field(kind_, entry.key));
      last = &entry;
    }
    const std::vector<Reply> heads = servers_.run(call_, commands, Servers::Mode::kLocalDamage);
    std::set<std::string> headless;
    for (size_t i = 0; i < wanted.size(); ++i) {
      const auto& [trail, entry] = wanted[i];
      jobcache_fact fact{JOBCACHE_SPACE_JOBS, kind_, 0, plugin::bytes(entry.job),
                         plugin::bytes(entry.key)};
      fact.payload = plugin::bytes("");
      const std::string_view head = heads[places[i].first][places[i].second].text();
      const bool parsed = parse_head(head, fact).has_value();
      if (!parsed && !head.empty()) warn_of(entry.job);
      if (!parsed && head.empty() && !entry.key.empty()) headless.emplace(entry.job);
      if (!parsed || fact.time != entry.time) continue;
      call_.yield(fact);
      ++trail->yielded;
    }
    look_for_lost_heads(headless);
  }

  // An erased job leaves entries too. But one whose record still names the kind has lost its hash.
  void look_for_lost_heads(const std::set<std::string>& jobs) {
    if (jobs.empty()) return;
    std::vector<Command> commands;
    for (const std::string& job : jobs) {
      const size_t shard = shard_of(job);
      commands.push_back({shard, {"TYPE", keys_[shard].heads(JOBCACHE_SPACE_JOBS, kind_, job)}});
      commands.push_back({shard, {"HGET", keys_[shard].job(JOBCACHE_SPACE_JOBS, job)}});
      commands.back().words.add(kRecordField);
    }
    const std::vector<Reply> replies = servers_.run(call_, commands, Servers::Mode::kLocalDamage);
    size_t next = 0;
    for (const std::string& job : jobs) {
      const bool has_hash = replies[next++].text() == "hash";
      const auto record = JobRecord::parse(replies[next++].text());
      if (!has_hash && record && plugin::has_kind(record->keyed_kinds, kind_)) warn_of(job);
    }
  }

  void warn_of(std::string_view job) {
    call_.warn(plugin::concat("skipped damaged data in job ", printable(job),
                              "; run `jobcache verify --repair`"));
    call_.lost({.known = JOBCACHE_KNOWN_JOB, .job = plugin::bytes(job)});
  }

  Call& call_;
  Servers& servers_;
  std::span<const Keys> keys_;
  uint8_t kind_;
  size_t limit_;
  std::map<std::string, Trail, std::greater<>> found_;  // By stem, as the index orders them.
  std::vector<Reply> pages_;                            // What the trails point into.
};

}  // namespace

void Store::history(Call& call, const jobcache_history_query& query) {
  History history(call, servers_, keys_, query);
  if (query.key_count == 0) {
    history.yield_all_keys();
  } else {
    history.yield_keys({query.keys, query.key_count});
  }
}

}  // namespace jobcache::redis
