// Bases as a store holds them: each twice, in two groups of the notes space, so that no one damaged
// record costs the returns that share it. docs/state-runs.md has the layout and the rules.
#pragma once

#include <array>
#include <optional>
#include <span>
#include <vector>

#include "facts/fact.hpp"

namespace jobcache {

class Store;

// A base's start is not a time. It files the base under its state tree, behind all other notes.
inline constexpr Time kFirstBaseStart = Time{1} << 62;
Time base_start(uint64_t tree, Time time);
bool is_of_tree(Time start, uint64_t tree);
bool is_base_group(const Position& position);

// An open base takes new returns. Closing is for good, and a base without a state is not open.
// A probe is a state that loses to both, so that its receipt tells which the store holds.
enum class BaseState { kClosed = 0, kOpen = 1, kProbe = 2 };

// Which of a put's facts a store takes first is its own affair. So a probe speaks for the returns
// beside it only if the put took at most this long, and expiry waits longer after closing a base.
inline constexpr Duration kLongestProbe = 20 * kMillisecond;

struct StoredBase {
  uint64_t id = 0;  // Never 0, and never given again once the base has gone.
  Time start = 0;
  std::optional<BaseState> state;
  std::array<std::optional<Fact>, 2> copies;  // The sound ones.

  const Fact* copy() const { return copies[0] ? &*copies[0] : copies[1] ? &*copies[1] : nullptr; }
  bool has_both() const { return copies[0] && copies[1]; }
  bool is_sound() const { return has_both() && state; }
};

Fact base_state_fact(uint64_t id, Time start, BaseState state);

// Stores an open base under a new id.
StoredBase create_base(Store& store, uint64_t tree, std::string_view text, Stamp stamp);

// One for each of `ids`, which are distinct, also for those that are gone.
std::vector<StoredBase> read_bases(Store& store, std::span<const uint64_t> ids, bool with_texts);

// The last `limit` or so of those with a start from `first` to just before `end`.
std::vector<uint64_t> list_bases(Store& store, Time first = kFirstBaseStart, Time end = INT64_MAX,
                                 size_t limit = SIZE_MAX);

void close_base(Store& store, const StoredBase& base);
void erase_base(Store& store, uint64_t id);

// Writes a missing or damaged copy again from its twin. False if none is, or both are.
bool mend_base(Store& store, uint64_t id);

}  // namespace jobcache
