// Reads frames from one file of the log.
#pragma once

#include <memory>

#include "directory.hpp"
#include "record.hpp"

namespace jobcache::file {

struct Segment {
  SegmentName name;
  File file;

  Place place(Position at) const { return {name.salt, at}; }
  // Says that `size` bytes at `at` cannot be read.
  std::string damage_report(Position at, uint64_t size) const;
};

// A buffered view of a segment. What it returns lasts until its next use.
class Window {
 public:
  explicit Window(const Segment& segment) : segment_(segment) {}

  const Segment& segment() const { return segment_; }
  // Shorter only where the file ends. If it has to read, it reads on up to `ahead`.
  std::string_view bytes(Position at, uint64_t size, Position ahead = 0);
  // The frame at `at`, without its payload. kShort if the file, or `end`, comes first.
  Frame head(Position at, Position end, Position ahead = 0);
  Frame whole(Position at, uint64_t size, Position ahead = 0);

 private:
  const Segment& segment_;
  std::unique_ptr<char[]> buffer_;
  size_t capacity_ = 0;
  Position from_ = 0;
  Position to_ = 0;
};

// A stretch of a segment, as Scanner tells it.
struct Piece {
  enum Kind {
    kRecord,  // Its payload is neither read nor checked.
    kDamage,  // Up to the next sound frame.
    kTorn,    // The beginning of a frame, and then the end.
    kEnd,
  };

  Kind kind;
  Position at;
  uint64_t size;
  Record record;
};

// Walks through a segment from the start of a frame, past any damage.
class Scanner {
 public:
  Scanner(const Segment& segment, Position from, Position end)
      : window_(segment), at_(from), end_(end) {}

  Piece next();
  Position position() const { return at_; }
  void go_back_to(Position at) { at_ = at; }
  Window& window() { return window_; }

 private:
  Frame head_at(Position at);

  Window window_;
  Position at_;
  Position end_;
  uint64_t last_size_ = 0;
};

}  // namespace jobcache::file
