// How a cache is set up. docs/configuration.md describes each setting.
#pragma once

#include <functional>
#include <jobcache/grant.hpp>
#include <jobcache/job.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace jobcache {

// A retention of 0 keeps for ever.
inline constexpr Duration kForever = 0;

// Matches when all of its conditions do. An empty condition matches everything.
struct Rule {
  enum class Outcome { kAny, kFailed, kSucceeded };  // kFailed: a minion failed or is missing.
  enum class Store { kEverything, kOutcome };

  std::vector<std::string> functions;  // Globs.
  std::vector<std::string> users;      // Globs.
  std::vector<Origin> origins;
  Outcome outcome = Outcome::kAny;

  // Each is decided by the first matching rule that sets it.
  std::optional<Duration> keep;
  std::optional<Store> store;

  std::vector<std::string> minions;  // Globs. Only a mirror's `when` has this condition.
};

// A store or a sink that gets copies, by way of the spool. docs/mirrors.md describes it.
struct Mirror {
  enum Send : unsigned { kLoads = 1, kReturns = 2, kEvents = 4, kJobs = 8, kMinions = 16 };

  std::string url;
  std::string name;  // For its spool and in messages. Without one, the URL serves.
  std::vector<std::pair<std::string, std::string>> options;  // For the plugin.
  Rule when;                                                 // Just its conditions count.
  unsigned send = kLoads | kReturns | kEvents;
  std::string problem;  // What from_config found wrong. Until that is mended, its copies wait.
};

struct Limits {
  int64_t return_size = int64_t{256} << 20;
  int64_t id_length = 1024;
  int64_t depth = 512;
};

// When returns, end times and events go through the spool although the store is up. It takes a
// shipper, so without one they never do.
enum class WriteBehind { kAuto, kAlways, kNever };

enum class LogLevel { kInfo = 20, kWarning = 30, kError = 40 };

struct Options {
  std::string url;
  Duration timeout = 2 * kSecond;
  bool power_safe = false;
  std::string group;
  std::vector<std::string> plugin_dirs;
  std::vector<Mirror> mirrors;
  bool must_exist = false;  // Reading a store that was never written is an error, not emptiness.

  std::string spool_dir;  // Without one, an outage is an error.
  bool spool_on_outage = true;
  int64_t spool_max_size = 0;  // Of each queue. 0: a share of the free disk.

  std::string master;  // This master's id; the host's name if empty.
  bool unique_jid = false;
  bool list_end_times = false;
  Limits limits;
  std::vector<std::string> redact;

  std::optional<Duration> keep;  // Without it, expiry refuses to run.
  std::optional<Duration> keep_events;
  std::vector<Rule> rules;
  Duration abandon_after = kHour;
  int64_t max_size = 0;  // 0: no cap.

  // Called with no lock held, on the thread that is using the cache.
  std::function<void(LogLevel, const std::string&)> log;
  std::function<Time()> clock;  // The system's, if empty.

  // What from_config found wrong, a sentence each. While there is any, expiry refuses to run.
  std::vector<std::string> problems;
  std::string write_problem;  // One that makes storing unsafe: every write fails with it.

  WriteBehind write_behind = WriteBehind::kAuto;
  bool read_only = false;  // Whatever would change the store or the spool throws kInvalid.

  std::vector<std::string> redact_text;  // RE2 expressions. A malformed one fails every write.
  // Masked wherever a load, a return or an event holds them. from_config adds those of the URLs.
  std::vector<std::string> secrets;
  bool mask_secrets = true;  // The setting `secrets`: mask, or keep.

  std::optional<Grant> grant;  // With one, the cache shows no more than that. Set read_only too.
  std::function<void()> before_read;  // Called before each read; it may throw to end a question.

  // Reads a Salt configuration, given as a JSON object. Keys that are not jobcache's concern are
  // ignored. A wrong setting keeps its default and is named in `problems`; only text that is no
  // JSON object, or a missing or unusable `url`, throws.
  static Options from_config(std::string_view json);
};

}  // namespace jobcache
