// Bases as a store holds them. Each has a group in the notes space, with its text and its state,
// and a second copy that the backend keeps far from the first. So no one damaged block or lost node
// costs the returns that share it. docs/state-runs.md has the layout and the rules.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "store/store.hpp"

namespace jobcache {

// A base's start is not a time. It files the base under its state tree, among the hidden notes.
Time base_start(uint64_t tree, Time time);
bool is_of_tree(Time start, uint64_t tree);

// A base takes returns that came within this time of its own, so that what it holds ages out.
inline constexpr Duration kBaseServes = kDay;

// An open base takes new returns. Closing is for good, and a base without a state is not open.
// A probe is a state that loses to both, so that its receipt tells which the store holds.
enum class BaseState { kClosed = 0, kOpen = 1, kProbe = 2 };

// Which of a put's facts a store takes first is its own affair. So a probe speaks for the returns
// beside it only if the put took at most this long, and expiry waits longer after closing a base.
inline constexpr Duration kLongestProbe = 20 * kMillisecond;

// A base that was made from one job serves that job alone, and so goes with it. A shared one holds
// only what two jobs had in common.
inline constexpr uint64_t kSharedBase = 0;
uint64_t as_base_owner(std::string_view jid);

struct BaseContent {
  Time start = 0;
  Time time = 0;  // Of the return that it was made from.
  uint64_t owner = kSharedBase;
  std::string text;
};

struct StoredBase {
  uint64_t id = 0;  // Never 0, and never given again once the base has gone.
  std::optional<BaseState> state;
  std::optional<BaseContent> content;  // From any sound copy.
  size_t size = 0;                     // Of that copy.
  bool has_first = false;
  bool has_second = false;
  bool second_is_near = false;  // It lies beside the first, as in format 2, and should be a spare.

  bool is_sound() const { return has_first && has_second && state; }
};

Fact base_state_fact(uint64_t id, Time start, BaseState state);

// Stores an open base under a new id. Nothing if the store refuses its spare.
std::optional<StoredBase> create_base(Store& store, BaseContent content);

// With kState only `state` is filled. With kContent a second copy is read only for want of a first.
enum class BaseDetail { kState, kContent, kAllCopies };

// One for each of `ids`, which are distinct, also for those that are gone.
std::vector<StoredBase> read_bases(Store& store, std::span<const uint64_t> ids, BaseDetail detail);
StoredBase read_base(Store& store, uint64_t id, BaseDetail detail = BaseDetail::kAllCopies);

// All of which anything is left.
std::vector<uint64_t> list_bases(Store& store);
// The last `limit` or so of those with a start from `first` to just before `end`.
std::vector<uint64_t> list_bases(Store& store, Time first, Time end, size_t limit);

void close_base(Store& store, uint64_t id);
void erase_base(Store& store, uint64_t id);

// Writes the copies again that `base` lacks, or a spare for a near one, from its content. With
// none, it closes the base. False if the store refuses.
bool mend_base(Store& store, const StoredBase& base);

}  // namespace jobcache
