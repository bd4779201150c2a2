// The log's records, and the checksummed frames that hold them. No I/O.
#pragma once

#include <map>
#include <optional>

#include "encoding.hpp"

namespace jobcache::file {

inline constexpr uint8_t kSpaces = 3;
inline constexpr size_t kFrameHeaderSize = 20;
// The most bytes in a payload or a summary.
inline constexpr size_t kMaxPartSize = size_t{1} << 31;

// For each segment, by its first position: how many of its bytes are no longer needed.
using Garbage = std::map<Position, uint64_t>;

std::string encode_garbage(const Garbage& garbage);
void add_garbage(Garbage& total, std::string_view encoded);

// Owns none of its bytes.
struct Record {
  enum Type : uint8_t {
    kFact = 1,
    kStart = 2,    // The job has this start. If `continued`, it is about to leave it.
    kErasure = 3,  // The job is gone.
    kSeal = 4,     // The segment ends here. Has no other field.
  };

  Type type = kFact;
  bool continued = false;  // Takes effect only together with the next record.
  uint8_t space = 0;
  std::string_view job;
  Position born = 0;  // The job's records before this position belong to an erased namesake.
  int64_t started = 0;
  std::string_view frees;  // The encoded Garbage that this record makes.

  // kFact only.
  bool copied = false;  // From a segment that is being retired, and so no news for the feed.
  uint8_t kind = 0;
  std::string_view key;
  std::string_view master;
  int64_t time = 0;
  int64_t rank = 0;
  uint64_t digest = 0;
  std::string_view summary;
  std::string_view payload;
};

// Where a frame lies. It is valid nowhere else, so one inside a payload is never taken for real.
struct Place {
  uint64_t salt;  // The segment's.
  Position at;
};

// A frame is its head, then the record's payload.
void append_head(std::string& out, const Record& record, Place place);

struct Frame {
  enum State {
    kSound,  // The head is; the payload has not been looked at.
    kShort,  // Try again with `head_size` bytes.
    kBad,
  };

  State state = kBad;
  uint64_t head_size = kFrameHeaderSize;  // All that comes before the payload.
  uint64_t size = 0;                      // 0 without a sound header.
  Record record;                          // Without its payload.
};

// Parses the head of the frame at the start of `bytes`, which may be anything.
Frame parse_frame(std::string_view bytes, Place place);

// The same for exactly one whole frame, payload included. Never kShort.
Frame parse_whole_frame(std::string_view bytes, Place place);

// What `size` damaged bytes were, if they are one frame with one changed byte in its head. `bytes`
// are their start. It only tells what was lost: the record itself is never served.
std::optional<Record> salvage(std::string& bytes, uint64_t size, Place place);

}  // namespace jobcache::file
