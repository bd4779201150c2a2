// Where every source of an import delivers. It makes facts by the same rules as a live write,
// stores them in batches, and keeps count. Its memory does not grow with the source.
#pragma once

#include <functional>
#include <jobcache/error.hpp>
#include <jobcache/options.hpp>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "facts/intake.hpp"

namespace jobcache {

struct ImportCounts {
  int64_t jobs = 0;
  int64_t returns = 0;
  int64_t events = 0;

  int64_t total() const { return jobs + returns + events; }
};

// Told of each item that is left out: what it is and why, in one sentence.
using OnSkip = std::function<void(const std::string&)>;

inline constexpr std::string_view kTooLargeForMemory =
    "it is too large for the memory that this process may use; raise that limit";

// The store failed. Unlike an Error, which is about one item, this ends the import.
struct WriteFailure {
  Error error;
};

class Importer {
 public:
  using Write = std::function<std::vector<jobcache_receipt>(std::span<const Fact>)>;

  struct Observer {
    OnSkip skipped;
    std::function<void(const Fact&)> counted;  // Each event and return, and one load for each job.
    std::function<void()> wrote;
  };

  // The options must outlive it.
  Importer(const Options& options, Write write, Observer observer);

  const Options& options() const { return options_; }
  Time now() const { return now_; }  // When the import began.

  // These throw kInvalid for a malformed item. Without a `source`, a load's shape tells.
  void add_load(std::string_view jid, std::string_view load,
                const std::optional<std::vector<std::string>>& minions, Stamp stamp,
                std::optional<LoadSource> source = std::nullopt,
                std::optional<Time> started = std::nullopt);
  void add_roster(std::string_view jid, Roster roster, Stamp stamp);
  void add_return(std::string_view payload, Stamp stamp, bool derive_load);
  void add_derived_load(const CheckedReturn& checked, Stamp stamp);

  // What Salt's own returners wrote: without a stamp, and perhaps with the jid "req". `time` is
  // when it was written, if that is known.
  void add_plain_return(Value message, std::optional<Time> time, bool derive_load);
  void add_plain_event(std::string_view tag, Value data, std::optional<Time> time,
                       std::string_view master);

  // An intact fact of another store: as it is, unless this one redacts or withholds.
  void add_stored(Fact fact);
  void add(Fact fact);

  void skip(std::string_view item, std::string_view why);
  void lose(const Fact& fact);  // Keeps on record that a fact of the source is left out.

  // Runs `step`, and skips the item if that throws an Error. Returns whether it did not.
  template <class Name, class Step>
  bool attempt(const Name& item, const Step& step) {
    try {
      step();
      return true;
    } catch (const Error& error) {
      skip(item(), error.what());
      return false;
    }
  }

  void flush();

  const ImportCounts& imported() const { return imported_; }
  const ImportCounts& present() const { return present_; }  // In the store already.
  int64_t skipped() const { return skipped_; }

 private:
  struct SeenJob {
    Time first_derived = INT64_MAX;  // Of the loads derived from its returns.
    bool counted = false;
  };

  SeenJob& seen(std::string_view jid);
  void write(std::span<const Fact> facts);
  void count(const Fact& fact, const jobcache_receipt& receipt);

  const Options& options_;
  Write write_;
  Observer observer_;
  Time now_;
  std::vector<Fact> batch_;
  size_t batch_bytes_ = 0;
  std::vector<Fact> losses_;  // To be written after the batch.
  // Jobs seen lately, by the hash of the jid. When `recent_` is full it replaces `older_`, which
  // is enough because a source keeps a job's records close together.
  std::unordered_map<uint64_t, SeenJob> recent_;
  std::unordered_map<uint64_t, SeenJob> older_;
  ImportCounts imported_;
  ImportCounts present_;
  int64_t skipped_ = 0;
};

// Where a load that a stock cache kept is from.
LoadSource source_of_kept_load(Value load);

}  // namespace jobcache
