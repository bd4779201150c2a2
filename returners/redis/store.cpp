// Opening a store, describing it and listing its jobs.
#include "store.hpp"

#include <sys/random.h>

namespace jobcache::redis {
namespace {

using plugin::Call;
using plugin::concat;

// One shard's part of a scan. A member is a job's start followed by its name.
struct Listing {
  std::string bound;  // Where the next page begins.
  Reply page;
  size_t next = 0;
  bool last_page = false;

  bool has_front() const { return next < page.size(); }
  std::string_view front() const { return page[next].text(); }
};

}  // namespace

Store::Store(Call& call, const jobcache_settings& settings)
    : Store(call, settings, Location(settings.url)) {}

Store::Store(Call& call, const jobcache_settings& settings, const Location& location)
    : servers_(location), power_safe_(settings.power_safe != 0) {
  if (getrandom(&next_token_, sizeof next_token_, 0) != sizeof next_token_) {
    throw plugin::system_failure("get", "random bytes");
  }
  for (size_t shard = 0; shard < kShards; ++shard) keys_.emplace_back(location.prefix, shard);

  const std::vector<Reply> markers = read_markers(call);
  marked_ = std::ranges::all_of(markers, [](const Reply& marker) { return marker[0].is_text(); });
  if (settings.may_create) {
    // A full server or a user who may only read refuses this; a later put would make up for it.
    const auto made = servers_.run(call, raising(markers), Servers::Mode::kAnyError);
    marked_ = marked_ || std::ranges::none_of(made, [](const Reply& r) { return r.is_error(); });
    if (power_safe_) check_settings(call);  // Only the server can keep that promise.
  } else if (format_ == 0) {
    throw plugin::Failure(
        JOBCACHE_PLUGIN_ABSENT,
        concat("Redis at ", servers_.owner(0).text(), " has no job cache with the prefix '",
               location.prefix, "' in database ", location.database, "; check the URL"));
  }
}

// Each shard's format and bytes. The greatest format is the store's.
std::vector<Reply> Store::read_markers(Call& call) {
  std::vector<Command> commands;
  for (size_t shard = 0; shard < kShards; ++shard) {
    commands.push_back({shard, {"HMGET", keys_[shard].marker(), "format", "bytes"}});
  }
  std::vector<Reply> markers = servers_.run(call, commands);
  int64_t greatest = 0;
  for (const Reply& marker : markers) {
    if (!marker[0].is_text()) continue;
    const int64_t format = marker[0].number();
    if (format < 1 || format > kFormat) throw unknown_format(marker[0].text());
    greatest = std::max(greatest, format);
  }
  if (greatest > 0) format_ = greatest;
  return markers;
}

// What brings each shard to the newest format. An empty entry gives its feed a first cursor.
std::vector<Command> Store::raising(std::span<const Reply> markers) const {
  std::vector<Command> commands;
  for (size_t shard = 0; shard < kShards; ++shard) {
    if (markers[shard][0].number() == kFormat) continue;
    commands.push_back({shard, {"XADD", keys_[shard].feed(), "*", "", ""}});
    commands.push_back({shard, {"HSET", keys_[shard].marker(), "format", concat(kFormat)}});
  }
  return commands;
}

int64_t Store::raise_format(Call& call, int64_t at_least) {
  const std::vector<Reply> markers = read_markers(call);
  if (at_least == 0) return format_;
  servers_.run(call, raising(markers), Servers::Mode::kReplicated);
  return format_ = kFormat;
}

// The bytes are the store's own count. The server's figure covers whatever else it holds, and a
// size cap would erase every job in the attempt to bring that down.
void Store::describe(Call& call, jobcache_about& about) {
  constexpr int64_t kMarkerCost = 100;
  for (const Reply& marker : read_markers(call)) {
    about.bytes += kMarkerCost + std::max<int64_t>(marker[1].number(), 0);
  }
  about.format = format_;
  std::vector<Command> checks;
  for (size_t shard = 0; shard < kShards; ++shard) {
    checks.push_back({shard,
                      {"2", keys_[shard].marker(), keys_[shard].starts(JOBCACHE_SPACE_JOBS)},
                      "lost_starts.lua"});
  }
  for (const Reply& lost : servers_.run(call, checks)) {
    if (lost.number() != 0)
      call.lost({.known = JOBCACHE_KNOWN_SPACE, .space = JOBCACHE_SPACE_JOBS});
  }
  const Reply time = servers_.run(call, {0, {"TIME"}}, Servers::Mode::kAnyError);
  about.clock = time[0].number() * 1'000'000 + time[1].number();
  about.local_only = servers_.is_local();
}

// Merges the shards' indexes. Each is asked for a little over its share, and again if it runs dry.
void Store::scan(Call& call, const jobcache_scan_query& query) {
  const bool descending = query.newest_first != 0;
  if (descending && query.after_started < 0) return;
  std::array<Listing, kShards> listings;
  for (Listing& listing : listings) {
    listing.bound = query.after_started < 0
                        ? "-"
                        : concat("(", encoded(static_cast<uint64_t>(query.after_started)),
                                 plugin::view(query.after_job));
  }
  for (size_t left = query.limit; left > 0; --left) {
    const size_t page_size = std::min<size_t>(left / (kShards - 1) + 8, 2000);
    std::vector<Command> commands;
    for (size_t shard = 0; shard < kShards; ++shard) {
      const Listing& listing = listings.at(shard);
      if (listing.has_front() || listing.last_page) continue;
      commands.push_back(
          {shard,
           {descending ? "ZREVRANGEBYLEX" : "ZRANGEBYLEX", keys_[shard].starts(query.space),
            listing.bound, descending ? "-" : "+", "LIMIT", "0", concat(page_size)}});
    }
    if (!commands.empty()) {
      std::vector<Reply> pages = servers_.run(call, commands);
      for (size_t i = 0; i < pages.size(); ++i) {
        const size_t size = pages[i].size();
        listings.at(commands[i].shard) = {concat("(", pages[i][size - 1].text()),
                                          std::move(pages[i]), 0, size < page_size};
      }
    }
    Listing* first = nullptr;
    for (Listing& listing : listings) {
      if (!listing.has_front()) continue;
      if (!first || (listing.front() < first->front()) != descending) first = &listing;
    }
    if (!first) return;
    const std::string_view member = first->front();
    ++first->next;
    if (member.size() < 8) {
      call.warn("skipped a damaged entry in the index of jobs; run `jobcache verify --repair`");
      call.lost({.known = JOBCACHE_KNOWN_SPACE, .space = query.space});
      ++left;
    } else {
      call.yield(member.substr(8), static_cast<int64_t>(decoded(member.substr(0, 8))));
    }
  }
}

}  // namespace jobcache::redis

JOBCACHE_PLUGIN(jobcache::redis::Store,
                "keeps jobs in Redis: one server, Sentinel or Cluster (rediss over TLS)")
