// Checks the servers' settings, and whether the indexes and the data agree.
#include <charconv>
#include <set>

#include "reader.hpp"
#include "store.hpp"

namespace jobcache::redis {
namespace {

using plugin::Call;
using plugin::concat;

constexpr size_t kChecksAtOnce = 50;
constexpr size_t kEntriesAtOnce = 1000;

// A field of INFO's text; empty if it is not there.
std::string_view info_field(std::string_view info, std::string_view name) {
  const size_t at = info.find(concat("\n", name, ":"));
  if (at == std::string_view::npos) return {};
  info.remove_prefix(at + name.size() + 2);
  return info.substr(0, info.find('\r'));
}

// Takes digits and the colon after them, if any, off the front.
std::optional<uint64_t> take_number(std::string_view& text) {
  uint64_t number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc()) return std::nullopt;
  text.remove_prefix(std::min(static_cast<size_t>(end - text.data()) + 1, text.size()));
  return number;
}

// One shard's VERIFY or REPAIR. Each check is a script, so writers cause no false alarm.
class Audit {
 public:
  Audit(Call& call, Servers& servers, const Keys& keys, size_t shard, bool repair,
        std::function<std::string()> token)
      : call_(call),
        servers_(servers),
        keys_(keys),
        shard_(shard),
        repair_(repair),
        token_(std::move(token)) {}

  void run() {
    bool usable = check_type(keys_.history(), "zset");
    usable = check_type(keys_.erased(), "hash") && usable;
    usable = check_type(keys_.feed(), "stream") && usable;
    check_type(keys_.spares(), "hash");
    for (uint8_t space = 0; space < kSpaces; ++space) {
      usable = check_type(keys_.starts(space), "zset") && usable;
    }
    if (!usable) return;
    check_jobs();
    check_index(keys_.history(), std::nullopt);
    for (uint8_t space = 0; space < kSpaces; ++space) check_index(keys_.starts(space), space);
    if (repair_) ask({"HDEL", keys_.marker(), "jobs"});  // The next write counts them anew.
    if (repair_ && found_) ask({"HSET", keys_.marker(), "bytes", concat(bytes_)});
  }

 private:
  // A page of one of a job's hashes; see check_job.lua.
  struct Check {
    uint8_t space;
    uint8_t kind;
    std::string job;
    std::string cursor;
  };

  Reply ask(Words words) { return servers_.run(call_, {shard_, std::move(words)}); }
  std::string unused_name() { return keys_.damaged(token_()); }

  void report(const std::string& finding) {
    found_ = true;
    call_.warn(repair_ ? concat(finding, "; repaired, with any damaged bytes set aside under ",
                                keys_.damaged("*"))
                       : concat(finding, "; run `jobcache verify --repair`"));
  }

  bool check_type(const std::string& key, std::string_view expected) {
    const Reply type = ask({"TYPE", key});
    if (type.text() == "none" || type.text() == expected) return true;
    report(concat("the index ", key, " has been overwritten with a ", type.text()));
    if (repair_) ask({"RENAME", key, unused_name()});
    return repair_;
  }

  // Goes by the keys themselves, as no index can be trusted here.
  void check_jobs() {
    std::string cursor = "0";
    do {
      const Reply page = ask({"SCAN", cursor, "MATCH", keys_.stem() + "*", "COUNT", "1000"});
      cursor = page[0].text();
      std::vector<Check> checks;
      for (size_t i = 0; i < page[1].size(); ++i) {
        std::string_view name = page[1][i].text().substr(keys_.stem().size());
        const bool own = name.starts_with("job:");
        if (!own && !name.starts_with("heads:")) continue;
        name.remove_prefix(name.find(':') + 1);
        const uint64_t space = take_number(name).value_or(kSpaces);
        const uint64_t kind = own ? 0 : take_number(name).value_or(kKinds);
        if (space >= kSpaces || kind >= kKinds) continue;
        checks.push_back({static_cast<uint8_t>(space), static_cast<uint8_t>(kind),
                          std::string(name), own ? "0" : ""});
      }
      while (!checks.empty()) check_some(checks);
    } while (cursor != "0");
  }

  // Takes checks off the end, and adds those that follow from them.
  void check_some(std::vector<Check>& checks) {
    const auto count = static_cast<ptrdiff_t>(std::min(checks.size(), kChecksAtOnce));
    const std::vector<Check> some(checks.end() - count, checks.end());
    checks.erase(checks.end() - count, checks.end());
    std::vector<Command> commands;
    commands.reserve(some.size());
    for (const auto& [space, kind, job, cursor] : some) {
      const std::string own = keys_.job(space, job);
      commands.push_back({shard_,
                          {"6", keys_.marker(), keys_.starts(space), keys_.history(), own,
                           kind == 0 ? own : keys_.heads(space, kind, job), unused_name(),
                           repair_ ? "1" : "0", job, concat(kind), listed_kinds(space), cursor},
                          "check_job.lua"});
    }
    const std::vector<Reply> replies = servers_.run(call_, commands);
    for (size_t i = 0; i < some.size(); ++i) {
      const auto& [space, kind, job, cursor] = some[i];
      const Value& reply = replies[i];
      for (size_t j = 0; j < reply[3].size(); ++j) {
        report(concat("job ", printable(job), " has ", reply[3][j].text()));
      }
      if (reply[0].text() != "0") checks.push_back({space, kind, job, concat(reply[0].text())});
      if (kind != 0) continue;
      bytes_ += reply[2].number();
      for (const uint8_t keyed : kinds_in(static_cast<uint32_t>(reply[1].number()))) {
        checks.push_back({space, keyed, job, "0"});
      }
    }
  }

  // The starts of a space; without one, the history.
  void check_index(const std::string& index, std::optional<uint8_t> space) {
    int64_t stale = 0;
    for (std::string bound = "-";;) {
      const Reply page =
          ask({"ZRANGEBYLEX", index, bound, "+", "LIMIT", "0", concat(kEntriesAtOnce)});
      if (page.size() == 0) break;
      bound = concat("(", page[page.size() - 1].text());
      Words words{concat(3 + page.size()), keys_.marker(), index, keys_.erased()};
      std::vector<std::string> claims;
      for (size_t i = 0; i < page.size(); ++i) {
        const std::string_view member = page[i].text();
        claims.emplace_back(member);
        if (space) {
          words.add(keys_.job(*space, member.substr(std::min<size_t>(member.size(), 8))));
          claims.emplace_back(kRecordField);
          claims.emplace_back(member.substr(0, 8));
        } else {
          const HistoryEntry entry = HistoryEntry::parse(member).value_or(HistoryEntry{});
          words.add(keys_.holder(JOBCACHE_SPACE_JOBS, entry.kind, entry.key, entry.job));
          claims.push_back(head_field(entry.kind, entry.key));
          claims.push_back(encoded(static_cast<uint64_t>(entry.time)));
        }
      }
      words.add(repair_ ? "1" : "0").add(space ? "0" : "1");
      for (const std::string& claim : claims) words.add(claim);
      stale += servers_.run(call_, {shard_, std::move(words), "check_index.lua"}).number();
    }
    if (stale > 0) report(concat("the index ", index, " has entries for lost data: ", stale));
  }

  Call& call_;
  Servers& servers_;
  const Keys& keys_;
  size_t shard_;
  bool repair_;
  std::function<std::string()> token_;
  bool found_ = false;
  int64_t bytes_ = 0;
};

}  // namespace

void Store::examine(Call& call, jobcache_examination examination) {
  read_markers(call);
  if (examination == JOBCACHE_EXAMINE_SETUP) return check_settings(call);
  for (size_t shard = 0; shard < kShards; ++shard) {
    Audit(call, servers_, keys_[shard], shard, examination == JOBCACHE_EXAMINE_REPAIR, [this] {
      return token();
    }).run();
  }
}

void Store::check_settings(Call& call) {
  std::set<Address> seen;
  for (size_t shard = 0; shard < kShards; ++shard) {
    if (!seen.insert(servers_.owner(shard)).second) continue;
    const std::string server = concat("Redis at ", servers_.owner(shard).text());
    const auto ask = [&](Words words) {
      return servers_.run(call, {shard, std::move(words)}, Servers::Mode::kAnyError);
    };
    const Reply info = ask({"INFO"});
    if (info.is_error()) {
      call.warn(concat(server,
                       " does not show its eviction and persistence settings; grant the "
                       "URL's user +info, or check them by hand"));
      continue;
    }
    const auto field = [&](std::string_view name) { return info_field(info.text(), name); };
    const auto number = [&](std::string_view name) {
      std::string_view text = field(name);
      return take_number(text).value_or(0);
    };
    // The volatile-* policies take only keys with a time to live, which ours never have.
    if (field("maxmemory_policy").starts_with("allkeys")) {
      call.warn(concat(server, " has the eviction policy ", field("maxmemory_policy"),
                       ", which drops parts of jobs; set `maxmemory-policy noeviction`"));
    }
    if (number("maxmemory") > 0 && number("used_memory") > number("maxmemory") / 10 * 9) {
      call.warn(concat(server,
                       " has used over 90% of its maxmemory; raise that, shorten the "
                       "retention or set max_size"));
    }
    if (field("role") != "master") {
      call.warn(concat(server, " is a replica and takes no writes; give the primary's address"));
    }
    if (field("aof_enabled") != "1") {
      call.warn(concat(server,
                       " has no append-only persistence, so a crash loses all jobs since "
                       "its last snapshot; set `appendonly yes`"));
    } else if (power_safe_ && ask({"CONFIG", "GET", "appendfsync"})[1].text() != "always") {
      call.warn(concat("`durability: power` is set, but ", server,
                       " does not show `appendfsync always`; set that, and let the URL's user run "
                       "CONFIG GET to confirm it"));
    }
  }
}

}  // namespace jobcache::redis
