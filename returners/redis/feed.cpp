// The feed is a stream for each shard. A cursor has two words a shard: its server's replication id,
// which a restart or a failover changes, and the id of the last entry that was read.
#include <algorithm>
#include <array>
#include <sstream>

#include "store.hpp"

namespace jobcache::redis {
namespace {

using plugin::Call;
using plugin::concat;

// For each shard.
constexpr int64_t kEntriesKept = 2000;
constexpr size_t kMostEntriesAtOnce = 2000;

// Takes a text of a two-byte size off the front.
std::string_view take_text(std::string_view& bytes) {
  const std::string_view text = bytes.substr(2, decoded(bytes.substr(0, 2)));
  bytes.remove_prefix(2 + text.size());
  return text;
}

// `announce` in prelude.lua has the form of an entry. Returns the number of changes.
size_t yield_entry(Call& call, std::string_view entry) {
  if (entry.empty()) return 0;
  const auto space = static_cast<uint8_t>(entry[0] - '0');
  entry.remove_prefix(1);
  const jobcache_bytes job = plugin::bytes(take_text(entry));
  size_t count = 0;
  for (; !entry.empty(); ++count) {
    const auto kind = static_cast<uint8_t>(entry[0]);
    entry.remove_prefix(1);
    const std::string_view key = take_text(entry);
    call.change(kind == 0 ? jobcache_change{space, 0, job, {}, static_cast<int64_t>(decoded(key))}
                          : jobcache_change{space, kind, job, plugin::bytes(key)});
  }
  return count;
}

struct Place {
  std::string server;
  std::string entry;
};

std::string text_of(std::span<const Place> places) {
  std::string text;
  for (const auto& [server, entry] : places) text += concat(server, " ", entry, " ");
  return text;
}

// Where INFO is denied, only the loss of a cursor's own entry shows.
std::string server_id(std::string_view info) {
  constexpr std::string_view kField = "master_replid:";
  const size_t at = info.find(kField);
  return std::string(at == std::string_view::npos ? "?" : info.substr(at + kField.size(), 16));
}

}  // namespace

void Store::feed(Call& call, const jobcache_feed_query& query) {
  if (format_ < kFormat) read_markers(call);
  if (format_ < kFormat) return call.cursor("", JOBCACHE_FEED_TOO_OLD);

  std::array<Place, kShards> places;
  std::istringstream words{std::string(plugin::view(query.cursor))};
  const size_t share = std::min(query.limit / kShards, kMostEntriesAtOnce) + 1;
  std::vector<Command> commands;
  for (size_t shard = 0; shard < kShards; ++shard) {
    words >> places.at(shard).server >> places.at(shard).entry;
    const std::string key = keys_[shard].feed();
    // The first entry is the cursor's own, unless that has been trimmed or lost.
    commands.push_back(
        {shard, {"XRANGE", key, places.at(shard).entry, "+", "COUNT", concat(share + 1)}});
    commands.push_back({shard, {"XREVRANGE", key, "+", "-", "COUNT", "1"}});
    commands.push_back({shard, {"INFO", "replication"}});
  }
  const std::vector<Reply> replies = servers_.run(call, commands, Servers::Mode::kAnyError);

  std::array<Place, kShards> present;
  bool too_old = false;
  for (size_t shard = 0; shard < kShards; ++shard) {
    const Place& now = present.at(shard) = {server_id(replies[3 * shard + 2].text()),
                                            std::string(replies[3 * shard + 1][0][0].text())};
    if (now.entry.empty()) return call.cursor("", JOBCACHE_FEED_TOO_OLD);  // The shard was lost.
    too_old = too_old || now.server != places.at(shard).server ||
              replies[3 * shard][0][0].text() != places.at(shard).entry ||
              replies[3 * shard].size() == 0;
  }
  if (too_old) return call.cursor(text_of(present), JOBCACHE_FEED_TOO_OLD);

  bool more = false;
  for (size_t shard = 0; shard < kShards; ++shard) {
    const Value& entries = replies[3 * shard];
    size_t next = 1;
    for (size_t count = 0; next < entries.size() && count < share; ++next) {
      count += yield_entry(call, entries[next][1][1].text());
    }
    places.at(shard).entry = entries[next - 1][0].text();
    more = more || next < entries.size() || entries.size() > share;
  }
  call.cursor(text_of(places), more ? JOBCACHE_FEED_MORE : JOBCACHE_FEED_CAUGHT_UP);
}

bool Store::shorten_feed(Call& call) {
  std::vector<Command> commands;
  for (size_t shard = 0; shard < kShards; ++shard) {
    // With "~" Redis removes whole nodes of the stream, and only a hundred at a time.
    commands.push_back(
        {shard, {"XTRIM", keys_[shard].feed(), "MAXLEN", "~", concat(kEntriesKept)}});
  }
  return std::ranges::any_of(servers_.run(call, commands, Servers::Mode::kLocalDamage),
                             [](const Reply& removed) { return removed.number() > 0; });
}

}  // namespace jobcache::redis
