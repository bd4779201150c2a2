#include "segment.hpp"

namespace jobcache::file {
namespace {

constexpr uint64_t kUsualHeadSize = 512;
constexpr uint64_t kReadAhead = 64 << 10;
// Past this size, a system call costs less than copying a payload that nobody looks at.
constexpr uint64_t kLargeFrame = 4 << 10;

}  // namespace

std::string Segment::damage_report(Position at, uint64_t size) const {
  return concat(file.path(), " is damaged or cut short: skipped ", size, " bytes at offset ",
                at - name.base, "; run 'jobcache verify --repair'");
}

std::string_view Window::bytes(Position at, uint64_t size, Position ahead) {
  if (at < from_ || at + size > to_) {
    const size_t wanted = std::max(at + size, ahead) - at;
    from_ = to_ = at;
    if (wanted > capacity_) {
      buffer_ = std::make_unique_for_overwrite<char[]>(wanted);
      capacity_ = wanted;
    }
    to_ += segment_.file.read(at - segment_.name.base, buffer_.get(), wanted);
  }
  return {buffer_.get() + (at - from_), std::min(size, to_ - at)};
}

Frame Window::head(Position at, Position end, Position ahead) {
  const uint64_t room = end - at;
  Frame frame = parse_frame(bytes(at, std::min(room, kUsualHeadSize), ahead), segment_.place(at));
  if (frame.state == Frame::kShort && frame.head_size <= room) {
    frame = parse_frame(bytes(at, frame.head_size, ahead), segment_.place(at));
  }
  return frame;
}

Frame Window::whole(Position at, uint64_t size, Position ahead) {
  return parse_whole_frame(bytes(at, size, ahead), segment_.place(at));
}

Frame Scanner::head_at(Position at) {
  return window_.head(at, end_, last_size_ > kLargeFrame ? 0 : std::min(end_, at + kReadAhead));
}

Piece Scanner::next() {
  const Position at = at_;
  if (at >= end_) return {Piece::kEnd, at, 0};
  const Frame frame = head_at(at);
  if (frame.state == Frame::kSound && frame.size <= end_ - at) {
    at_ += last_size_ = frame.size;
    return {Piece::kRecord, at, frame.size, frame.record};
  }
  if (frame.state == Frame::kSound) {
    at_ = end_;
    return {Piece::kTorn, at, end_ - at};
  }
  last_size_ = 0;
  // Damage ends at a torn frame too: left in place, the next write's first bytes could complete it.
  const auto ends_here = [&](const Frame& next) {
    const bool has_header = next.state == Frame::kShort && next.size > 0;
    return next.state == Frame::kSound || (has_header && frame.state == Frame::kBad);
  };
  do ++at_;
  while (at_ < end_ && !ends_here(head_at(at_)));
  // What is torn gets cut off, so nothing is called so that has a sound frame after it.
  const bool torn = frame.state == Frame::kShort && at_ == end_;
  return {torn ? Piece::kTorn : Piece::kDamage, at, at_ - at};
}

}  // namespace jobcache::file
