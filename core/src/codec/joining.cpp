// Puts a state run together again from its columns.
#include <array>
#include <utility>

#include "codec/columns.hpp"
#include "codec/steps.hpp"
#include "codec/tokens.hpp"

namespace jobcache {
namespace {

// Nearly all pieces are short, and a copy of a fixed size needs no call and no branch. So whatever
// a Joiner reads or writes has this much room behind it.
using Block = std::array<char, 48>;

[[gnu::always_inline]] inline void move_bytes(std::string_view bytes, char* to) {
  if (bytes.size() > sizeof(Block)) {
    std::memmove(to, bytes.data(), bytes.size());
  } else if (!bytes.empty()) {
    Block block;
    std::memcpy(&block, bytes.data(), sizeof block);
    std::memcpy(to, &block, sizeof block);
  }
}

constexpr size_t kHeaderRoom = 2;  // What most strings with a word in them need.

using Bodies = std::array<std::string_view, kStateContexts>;

// It owns nothing large and is inlined whole, so that its members can live in registers.
class Joiner {
 public:
  Joiner(std::string_view keys, std::string_view bodies, TimingReader& timings, Words& words,
         Bodies& last_bodies)
      : keys_(keys), bodies_(bodies), timings_(timings), words_(words), last_bodies_(last_bodies) {}

  // Where the run ends, or null.
  char* join(char* from, const char* limit) {
    end_ = from;
    limit_ = limit;
    return follow<Part::kRun>(keys_) ? end_ : nullptr;
  }

 private:
  enum class Part { kRun, kBody, kSls };  // Each can hold only the next.

  template <Part kPart>
  bool follow(std::string_view& steps) {
    for (bool sound = true; sound;) {
      const auto [bytes, mark] = take_step(steps);
      if (!add(bytes)) break;
      sound = false;
      switch (mark) {
        case Mark::kEnd:
          return true;
        case Mark::kText:
          sound = begin_text();
          break;
        case Mark::kEndOfText:
          sound = end_text().has_value();
          break;
        case Mark::kEndOfKey:
          if constexpr (kPart == Part::kRun) sound = add_state(end_text());
          break;
        case Mark::kMinion:
        case Mark::kHost:
        case Mark::kId:
        case Mark::kName:
          sound = add(words_[mark]);
          break;
        case Mark::kSls:
          if constexpr (kPart == Part::kBody) sound = follow<Part::kSls>(keys_);
          break;
        case Mark::kRunNumber:
          sound = add(integer_token(words_.keys - 1));
          break;
        case Mark::kStart:
          sound = add(start_token(timings_.start()));
          break;
        case Mark::kDuration:
          sound = add(duration_token(timings_.duration()));
          break;
      }
    }
    return false;
  }

  bool add_state(std::optional<std::string_view> key) {
    if (!key) return false;
    words_.key = KeyParts(*key);
    ++words_.keys;
    timings_.begin_state(words_.key.context);
    std::string_view& last = last_bodies_[words_.key.context];
    const bool same = bodies_.starts_with(kSameBody);
    std::string_view steps = same ? last : bodies_;
    if (!follow<Part::kBody>(steps)) return false;
    const size_t read = same ? kSameBody.size() : bodies_.size() - steps.size();
    if (!same && read <= kLongestRepeatedBody) last = bodies_.substr(0, read);
    bodies_.remove_prefix(read);
    return true;
  }

  bool has_room(size_t size) const { return size <= static_cast<size_t>(limit_ - end_); }

  bool add(std::string_view bytes) {
    if (!has_room(bytes.size())) return false;
    move_bytes(bytes, std::exchange(end_, end_ + bytes.size()));
    return true;
  }

  bool add(const Token& token) {
    if (!has_room(token.size)) return false;
    std::memcpy(std::exchange(end_, end_ + token.size), &token.bits, sizeof token.bits);
    return true;
  }

  bool begin_text() {
    if (!has_room(kHeaderRoom)) return false;
    text_ = end_ += kHeaderRoom;
    return true;
  }

  std::optional<std::string_view> end_text() {
    if (text_ == nullptr) return std::nullopt;
    const std::string_view text(std::exchange(text_, nullptr), end_);
    const Token header = text_header(text.size());
    char* const start = end_ -= text.size() + kHeaderRoom;
    if (!has_room(header.size + text.size())) return std::nullopt;
    if (header.size == kHeaderRoom) {
      std::memcpy(start, &header.bits, kHeaderRoom);
    } else {
      move_bytes(text, start + header.size);
      for (size_t i = 0; i < header.size; ++i) start[i] = static_cast<char>(header.bits >> 8 * i);
    }
    end_ += header.size + text.size();
    return std::string_view(start + header.size, text.size());
  }

  std::string_view keys_, bodies_;
  TimingReader& timings_;
  Words& words_;
  Bodies& last_bodies_;
  char* end_ = nullptr;
  const char* limit_ = nullptr;
  char* text_ = nullptr;  // Where the open string begins.
};

}  // namespace

[[gnu::flatten]] std::optional<std::string> joined(std::string_view text, std::string_view timings,
                                                   std::string_view minion, size_t most) {
  uint32_t size = 0;
  text.copy(reinterpret_cast<char*>(&size), sizeof size);
  if (size < sizeof size || size > text.size()) return std::nullopt;
  std::string padded;
  padded.reserve(text.size() + minion.size() + sizeof(Block));
  const std::string_view given = padded.append(text).append(minion).append(sizeof(Block), '\0');

  std::string run(most + kHeaderRoom + sizeof(Block), '\0');
  TimingReader reader(timings);
  Words words(given.substr(text.size(), minion.size()));
  Bodies last_bodies;
  Joiner joiner(given.substr(sizeof size, size - sizeof size),
                given.substr(size, text.size() - size), reader, words, last_bodies);
  const char* const end = joiner.join(run.data(), &run[most + kHeaderRoom]);
  if (end == nullptr || end > &run[most]) return std::nullopt;
  run.resize(end - run.data());
  return run;
}

}  // namespace jobcache
