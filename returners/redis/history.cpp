// The latest facts of each key, across jobs.
//
// Every shard lists its facts by key and time. The lists are merged here and only the winners are
// fetched. An entry may outlive its job until `tidy` comes to it, so a key that comes up short is
// looked up again, further down.
#include <algorithm>
#include <unordered_map>

#include "store.hpp"

namespace jobcache::redis {
namespace {

using plugin::Call;
using plugin::concat;

constexpr size_t kKeysAtOnce = 200;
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
    const size_t depth = std::min(limit_, kPage);
    std::unordered_map<std::string_view, Trail> by_key;
    std::vector<Reply> replies;
    for (size_t shard = 0; shard < kShards; ++shard) {
      const Keys& keys = keys_[shard];
      Trail* trail = nullptr;
      size_t taken = 0;  // Of that trail, from this shard.
      for (std::string bound = "(" + encoded(kind_ + 1, 1); !bound.empty();) {
        Words words{"2",   keys.marker(),           keys.history(),
                    bound, "[" + encoded(kind_, 1), concat(depth)};
        const Value reply =
            replies.emplace_back(servers_.run(call_, {shard, std::move(words), "latest.lua"}));
        bound = reply[0].text();
        for (size_t i = 1; i < reply.size(); ++i) {
          const auto entry = HistoryEntry::parse(reply[i].text());
          if (!entry) continue;
          if (!trail || trail->key != entry->key) {
            trail = &by_key.try_emplace(entry->key, Trail{entry->key}).first->second;
            taken = 0;
          }
          trail->members.push_back(reply[i].text());
          if (++taken >= depth) trail->unread.at(shard) = reply[i].text();
        }
      }
    }
    std::vector<Trail> trails;
    trails.reserve(by_key.size());
    for (auto& entry : by_key) trails.push_back(std::move(entry.second));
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

  void follow(std::vector<Trail> trails) {
    std::vector<Reply> pages;
    for (size_t depth = std::min(limit_, kPage);; depth = std::min(depth * 2, kPage)) {
      yield_certain(trails);
      std::erase_if(trails, [&](const Trail& trail) {
        return trail.yielded == limit_ || (trail.members.empty() && trail.horizon().empty());
      });
      if (trails.empty()) return;
      for (size_t first = 0; first < trails.size(); first += kKeysAtOnce) {
        read_on(std::span(trails).subspan(first, std::min(kKeysAtOnce, trails.size() - first)),
                depth, pages);
      }
    }
  }

  void read_on(std::span<Trail> trails, size_t depth, std::vector<Reply>& pages) {
    std::vector<Command> commands;
    std::vector<Trail*> askers;
    for (Trail& trail : trails) {
      const std::string bottom = "[" + HistoryEntry::stem(kind_, trail.key);
      for (size_t shard = 0; shard < kShards; ++shard) {
        if (trail.unread.at(shard).empty()) continue;
        commands.push_back(
            {shard,
             {"ZREVRANGEBYLEX", keys_[shard].history(), concat("(", trail.unread.at(shard)), bottom,
              "LIMIT", "0", concat(depth)}});
        askers.push_back(&trail);
      }
    }
    std::vector<Reply> replies = servers_.run(call_, commands);
    for (size_t i = 0; i < replies.size(); ++i) {
      askers[i]->take(commands[i].shard, pages.emplace_back(std::move(replies[i])), depth);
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
    for (size_t i = 0; i < wanted.size(); ++i) {
      const auto& [trail, entry] = wanted[i];
      jobcache_fact fact{JOBCACHE_SPACE_JOBS, kind_, 0, plugin::bytes(entry.job),
                         plugin::bytes(entry.key)};
      fact.payload = plugin::bytes("");
      const std::string_view head = heads[places[i].first][places[i].second].text();
      if (!parse_head(head, fact) || fact.time != entry.time) continue;
      call_.yield(fact);
      ++trail->yielded;
    }
  }

  Call& call_;
  Servers& servers_;
  std::span<const Keys> keys_;
  uint8_t kind_;
  size_t limit_;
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
