#include "codec/timings.hpp"

#include <algorithm>
#include <bit>
#include <cstring>

namespace jobcache {
namespace {

// No miss between times in range is wider.
constexpr int kWidestMiss = 48;
constexpr int kFirstOrder = 10;

int width_of(uint64_t number) { return static_cast<int>(std::bit_width(number)); }
uint64_t low_bits(uint64_t number, int count) { return number & ((uint64_t{1} << count) - 1); }

}  // namespace

// The median, which one slow state does not move.
int64_t TimingModel::Series::guess() const {
  return std::clamp(last[0], std::min(last[1], last[2]), std::max(last[1], last[2]));
}

int TimingModel::Series::order() const { return begun ? std::max(width - 4, 0) / 16 : kFirstOrder; }

void TimingModel::Series::learn(int64_t value, uint64_t miss) {
  if (begun) {
    last = {value, last[0], last[1]};
    width = (3 * width + 16 * width_of(miss)) / 4;
  } else {
    *this = {{value, value, value}, 12 * width_of(miss), true};
  }
}

void TimingWriter::start(int64_t time) { write(gaps(), (start_ = time) - previous_end_); }
void TimingWriter::duration(int64_t time) { write(durations(), duration_ = time); }

// An Exp-Golomb code of the miss in zigzag form.
void TimingWriter::write(Series& series, int64_t value) {
  const int64_t off = value - series.guess();
  const auto miss = static_cast<uint64_t>(off < 0 ? -2 * off - 1 : 2 * off);
  const int order = series.order();
  const uint64_t code = miss + (uint64_t{1} << order);
  const int width = width_of(code) - 1;
  write_bits(uint64_t{1} << (width - order), width - order + 1);
  write_bits(low_bits(code, width), width);
  series.learn(value, miss);
}

void TimingWriter::write_bits(uint64_t bits, int count) {
  waiting_ |= bits << waiting_count_;
  waiting_count_ += count;
  if (waiting_count_ < 64) return;
  bytes_.append(reinterpret_cast<const char*>(&waiting_), sizeof waiting_);
  waiting_count_ -= 64;
  waiting_ = bits >> (count - waiting_count_);
}

std::string TimingWriter::take() {
  bytes_.append(reinterpret_cast<const char*>(&waiting_), (waiting_count_ + 7) / 8);
  return std::move(bytes_);
}

int64_t TimingReader::start() { return start_ = read(gaps(), previous_end_); }
int64_t TimingReader::duration() { return duration_ = read(durations(), 0); }

int64_t TimingReader::read(Series& series, int64_t from) {
  const int order = series.order();
  const int width = std::min(order + std::countr_zero(peek()), kWidestMiss);
  position_ += width - order + 1;
  const uint64_t miss = (uint64_t{1} << width) + read_bits(width) - (uint64_t{1} << order);
  const auto half = static_cast<int64_t>(miss / 2);
  const int64_t off = miss % 2 == 0 ? half : -half - 1;
  const int64_t time = std::clamp<int64_t>(from + series.guess() + off, 0, kLongestTiming);
  series.learn(time - from, low_bits(miss, kWidestMiss));
  return time;
}

// At least the next 57 bits; zeros past the end.
uint64_t TimingReader::peek() const {
  uint64_t bits = 0;
  if (const size_t at = position_ / 8; at + sizeof bits <= bytes_.size()) {
    std::memcpy(&bits, bytes_.data() + at, sizeof bits);
  } else if (at < bytes_.size()) {
    std::memcpy(&bits, bytes_.data() + at, bytes_.size() - at);
  }
  return bits >> (position_ % 8);
}

uint64_t TimingReader::read_bits(int count) {
  const uint64_t bits = low_bits(peek(), count);
  position_ += count;
  return bits;
}

}  // namespace jobcache
