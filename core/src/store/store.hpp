// One store behind its plugin: no spool, no mirrors, no checking of what comes back.
#pragma once

#include <jobcache/error.hpp>
#include <jobcache/options.hpp>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/log.hpp"
#include "facts/fact.hpp"
#include "facts/loss.hpp"
#include "store/loader.hpp"

namespace jobcache {

struct ReadQuery {
  Space space = Space::kJobs;
  std::span<const std::string> jobs;  // Distinct.
  Kinds kinds = kAllKinds;
  Kinds payloads = 0;
  std::span<const std::string> keys;  // Distinct; none means all.
};

struct ScanQuery {
  Space space = Space::kJobs;
  bool newest_first = false;
  Position after = Position::oldest();  // Give Position::newest() with newest_first.
  size_t limit = 1000;
};

std::vector<std::string> jobs_of(std::span<const Position> positions);

struct HistoryQuery {
  Kind kind = Kind::kReturn;          // Or kRoster.
  std::span<const std::string> keys;  // Distinct; none means all.
  size_t limit = 0;                   // The newest so many of each key, ties cut anyhow; 0: all.
};

struct Erasure {
  Space space = Space::kJobs;
  std::string job;
  Time newest = 0;  // The job is spared if it holds a newer fact.
  bool erased = false;
};

// The identity of a fact that was added or replaced.
struct FactId {
  Space space = Space::kJobs;
  std::string job;
  Kind kind = Kind::kLoad;
  std::string key;

  auto operator<=>(const FactId&) const = default;
};

// What happened to jobs and events since a cursor: each thing at least once, in no order. Writes to
// Space::kNotes never show. A changed fact may have been erased since.
struct FeedPage {
  std::vector<FactId> changes;
  // Places that jobs or groups of events have left, by being erased or getting an earlier start.
  std::vector<Position> vacated;
  std::string cursor;  // Any bytes. Empty if the store has no feed.
  bool more = false;   // Ask again at once.
  // Nothing is known of what changed: scan the store, then go on from `cursor`. Always so for an
  // empty cursor, and for a store without a feed.
  bool too_old = false;
};

// A mirror's options for its plugin: names and values, as jobcache_option has them.
using PluginOptions = std::vector<std::pair<std::string, std::string>>;

// The first format of a store in which state runs share bases, and the newest.
inline constexpr int64_t kFormatWithBases = 2;
inline constexpr int64_t kNewestFormat = 3;

// Groups of notes that start here or later are left out of scans. They hold bases.
inline constexpr Time kFirstHiddenStart = Time{1} << 62;

// The store works, but will never take one of the facts of a put.
class Rejection : public Error {
 public:
  explicit Rejection(const std::string& message) : Error(kFailed, message) {}
};

// For one thread at a time, and must be closed before a fork. It opens itself when used. Only a put
// creates the store; until then it reads as empty, unless Options::must_exist.
class Store {
 public:
  // What the plugin warns of is appended to `log`, which must outlive the store. Throws
  // kInvalid for one of `plugin_options` that the plugin does not take.
  Store(std::string url, const Options& options, LogLines& log, PluginOptions plugin_options = {});
  Store(const Store&) = delete;
  Store& operator=(const Store&) = delete;
  ~Store() { close(); }

  const Plugin& plugin() const { return plugin_; }
  const std::string& name() const { return name_; }  // The URL without its password.
  void set_timeout(Duration timeout) { timeout_ = timeout; }
  void close();
  bool exists();
  void open_for_writing();  // Creates the store, as a put would.

  // Takes facts in any order, repeats too, and gives a receipt for each. If guards(), a fact of a
  // `guarded` kind never replaces one with another digest.
  std::vector<jobcache_receipt> put(std::span<const Fact> facts, Kinds guarded = 0);
  // The same, with facts that the caller has coded. Reports are made from the plain ones.
  struct Offer {
    const Fact* stored;
    const Fact* plain;
  };
  std::vector<jobcache_receipt> put_offers(std::span<const Offer> offers, Kinds guarded);
  bool guards() const { return plugin_.slots.guards_kinds != 0; }

  // For Sink: a put of facts as they are. `answer` is filled even if it throws.
  struct Answer {
    std::optional<size_t> taken;
    Duration pause = 0;
    bool refused = false;  // JOBCACHE_PLUGIN_REFUSED
  };
  void hand_over(std::span<const jobcache_fact> facts, Answer& answer);

  // In no order. The payload of a state run may need its base: see CodedStore.
  std::vector<Fact> read(const ReadQuery& query);
  std::vector<Position> scan(const ScanQuery& query);
  std::vector<Position> scan_with_hidden(const ScanQuery& query);
  std::vector<Fact> history(const HistoryQuery& query);  // May give more than the limit asks.
  // For each job; all 0 if the plugin cannot count.
  std::vector<int64_t> count_returns(std::span<const std::string> jobs);
  // About `limit` changes at most. feed("").cursor is the present, and costs no reading.
  FeedPage feed(std::string_view cursor, size_t limit = 10'000);
  void erase(std::span<Erasure> jobs);
  bool tidy();  // True if there is more to do.
  jobcache_about describe();
  std::vector<std::string> examine(jobcache_examination examination);

  // Second copies that the plugin keeps far from its facts; plugin.h has the rules.
  bool keeps_spares() const {
    return plugin_.slots.put_spare != nullptr && plugin_.slots.read_spares != nullptr;
  }
  void put_spare(std::string_view name, std::string_view held);  // Empty bytes remove it.
  std::vector<std::string> read_spare(std::string_view name);    // From each place that keeps it.
  std::vector<std::string> list_spares();

  bool has_feed() const { return plugin_.slots.feed != nullptr; }
  // Bases need a plugin that can raise its store's format.
  bool may_hold_bases() const { return plugin_.slots.raise_format != nullptr; }
  // The store's format, once it is `at_least` that if the plugin can. 0 if there is no store.
  int64_t format(int64_t at_least = 0);
  // What the plugin could not read, in all calls since this was last called.
  Losses take_losses() { return std::exchange(losses_, {}); }
  bool may_have_old_losses = true;  // For read_noting_losses, until it has looked.

 private:
  struct Call;

  bool open(bool may_create);
  bool open_for_reading();
  void require_writable() const;
  void record_dropped();
  std::vector<jobcache_receipt> put_distinct(std::span<const Offer> offers, Kinds guarded);
  std::vector<Fact> spares_named(std::string_view name);
  std::vector<Fact> history_by_reading_all(const HistoryQuery& query);

  std::string url_;
  std::string name_;
  Plugin plugin_;
  PluginOptions plugin_options_;
  std::string group_;
  bool power_safe_;
  bool must_exist_;
  bool read_only_;
  Duration timeout_;
  LogLines& log_;
  Losses losses_;
  Losses dropped_;  // By tidying, and not on record yet.
  void* handle_ = nullptr;
  bool is_open_ = false;
  bool opened_for_writing_ = false;
};

}  // namespace jobcache
