// The start times and durations of a state run, as a string of bits. Each is coded by how far it
// lies from those of the last states of the same function. docs/state-runs.md has the layout.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

namespace jobcache {

// Times are microseconds, from 0 up to this. A start counts from midnight.
inline constexpr int64_t kLongestTiming = int64_t{1} << 40;

// States of one function have the same context: a number below this.
inline constexpr size_t kStateContexts = 128;

// What the writer and the reader both expect next.
class TimingModel {
 public:
  void begin_state(size_t context) {
    context_ = context;
    previous_end_ = start_ + duration_;
  }

 protected:
  struct Series {
    std::array<int64_t, 3> last{};
    int width = 0;  // The usual bits in a miss, in sixteenths.
    bool begun = false;

    int64_t guess() const;
    int order() const;
    void learn(int64_t value, uint64_t miss);
  };

  Series& gaps() { return series_[context_][0]; }
  Series& durations() { return series_[context_][1]; }

  int64_t start_ = 0;
  int64_t duration_ = 0;
  int64_t previous_end_ = 0;

 private:
  std::array<std::array<Series, 2>, kStateContexts> series_{};
  size_t context_ = 0;
};

class TimingWriter : public TimingModel {
 public:
  void start(int64_t time);
  void duration(int64_t time);
  std::string take();

 private:
  void write(Series& series, int64_t value);
  void write_bits(uint64_t bits, int count);

  std::string bytes_;
  uint64_t waiting_ = 0;
  int waiting_count_ = 0;
};

// Any bytes are safe to read, and give times in range.
class TimingReader : public TimingModel {
 public:
  explicit TimingReader(std::string_view bytes) : bytes_(bytes) {}

  int64_t start();
  int64_t duration();

 private:
  int64_t read(Series& series, int64_t from);
  uint64_t peek() const;
  uint64_t read_bits(int count);

  std::string_view bytes_;
  size_t position_ = 0;  // In bits.
};

}  // namespace jobcache
