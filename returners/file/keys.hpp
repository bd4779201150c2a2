// What the index holds: one ordered map from keys to entries, in which the newest entry wins.
#pragma once

#include "record.hpp"

namespace jobcache::file {

// A key's first byte is its section.
inline constexpr uint8_t kJobSections = 0;          // Plus the space: jobs and their facts.
inline constexpr uint8_t kStartSections = kSpaces;  // Plus the space: jobs by start.
inline constexpr uint8_t kHistorySection = 2 * kSpaces;
inline constexpr uint8_t kSections = kHistorySection + 1;

inline uint8_t section_of(std::string_view key) { return static_cast<uint8_t>(key.front()); }

//             at                     extent                       time
// job         its latest record      its birth; 0 if erased       its start
// fact        the record             the frame's size             the fact's time
// start       the job's latest       1; 0 if erased               0
// history     the record             the frame's size             0
// gap         its first byte         its size                     the latest time known before it
struct Entry {
  Position at = 0;
  uint64_t extent = 0;
  int64_t time = 0;
};

// Builds keys in a buffer of its own. Each result lasts until the next call.
class Keys {
 public:
  // Whether the functions below can take this key apart.
  static bool is_whole(std::string_view key) {
    const uint8_t section = section_of(key);
    const bool is_start = section >= kStartSections && section < kHistorySection;
    return section < kSections && key.size() > (is_start ? kWord : 1);
  }

  // Also the prefix of the keys of all the job's facts.
  std::string_view job(uint8_t space, std::string_view job) {
    begin(kJobSections + space);
    put_text(key_, job);
    return key_;
  }

  std::string_view fact(uint8_t space, std::string_view name, uint8_t kind, std::string_view key) {
    job(space, name);
    key_ += static_cast<char>(kind);
    return key_ += key;
  }

  // The last stretch of damage that may have held any records. No fact has the kind 0.
  std::string_view gap() { return fact(0, {}, 0, {}); }

  // For a key of a job section.
  static bool is_fact(std::string_view key) {
    Decoder in(key.substr(1));
    in.text();
    return !in.done();
  }

  std::string_view start(uint8_t space, int64_t started, std::string_view job) {
    begin(kStartSections + space);
    put_ordered(started);
    return key_ += job;
  }

  static std::string_view job_in_start(std::string_view key) { return key.substr(1 + kWord); }

  static int64_t time_in_start(std::string_view key) {
    uint64_t time = 0;
    for (const char byte : key.substr(1, kWord)) time = time << 8 | static_cast<uint8_t>(byte);
    return static_cast<int64_t>(time);
  }

  // The prefixes of the history of a kind, and of one of its keys.
  std::string_view history(uint8_t kind) {
    begin(kHistorySection);
    return key_ += static_cast<char>(kind);
  }

  std::string_view history(uint8_t kind, std::string_view key) {
    history(kind);
    put_text(key_, key);
    return key_;
  }

  // Latest first. The position only tells equal times apart.
  std::string_view history(const Record& fact, Position at) {
    history(fact.kind, fact.key);
    put_ordered(INT64_MAX - fact.time);
    put_numbers(key_, at);
    return key_;
  }

  static std::string_view key_in_history(std::string_view key) {
    return Decoder(key.substr(2)).text();
  }

 private:
  static constexpr size_t kWord = 8;

  void begin(int section) {
    key_.clear();
    key_ += static_cast<char>(section);
  }

  void put_ordered(int64_t value) {
    char bytes[kWord];
    for (size_t i = 0; i < kWord; ++i) bytes[i] = static_cast<char>(value >> (56 - 8 * i));
    key_.append(bytes, kWord);
  }

  std::string key_;
};

// A place in one layer of the index. It may rest one step past either end.
class Cursor {
 public:
  enum Direction { kBackward = -1, kForward = 1 };

  virtual ~Cursor() = default;
  // Goes to the first key that is not less than `key`.
  virtual void seek(std::string_view key) = 0;
  virtual void step(Direction direction) = 0;

  bool valid() const { return !key_.empty(); }
  std::string_view key() const { return key_; }
  const Entry& entry() const { return entry_; }

 protected:
  void rest_on(std::string_view key, const Entry& entry) {
    key_ = key;
    entry_ = entry;
  }

 private:
  std::string_view key_;
  Entry entry_;
};

}  // namespace jobcache::file
