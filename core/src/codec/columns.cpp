#include "codec/columns.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>
#include <vector>

#include "base/hash.hpp"
#include "codec/timings.hpp"
#include "codec/tokens.hpp"

namespace jobcache {
namespace {

using namespace std::string_view_literals;

// A column is a series of steps: a size, that many bytes as they are, and one of these.
enum class Mark : uint8_t {
  kEnd,        // Of the run, of a body or of an sls.
  kText,       // A string's header, which is known
  kEndOfText,  // once this is reached.
  kEndOfKey,   // The same for a state's key. Its body is the next in the column of bodies.
  kMinion,
  kHost,  // The minion's id up to its first dot.
  kId,    // These two are parts of the state's key.
  kName,
  kSls,  // Is next in the column of keys.
  kRunNumber,
  kStart,
  kDuration,
};

struct Step {
  std::string_view bytes;
  Mark mark = Mark::kEnd;
};

constexpr uint8_t kLongStep = 255;  // As a size: the real one is in the next four bytes.

// In place of a body: it is that of the last state of the same function, if that was this short.
constexpr std::string_view kSameBody = "\0\0"sv;
constexpr size_t kLongestRepeatedBody = 512;

constexpr size_t kNowhere = std::string_view::npos;

void add_step(std::string& column, std::string_view bytes, Mark mark) {
  const auto size = static_cast<uint32_t>(bytes.size());
  column += static_cast<char>(std::min<uint32_t>(size, kLongStep));
  if (size >= kLongStep) column.append(reinterpret_cast<const char*>(&size), sizeof size);
  column.append(bytes) += static_cast<char>(mark);
}

// A column that is cut short ends there.
[[gnu::always_inline]] inline Step take_step(std::string_view& column) {
  if (column.empty()) return {};
  uint32_t size = static_cast<uint8_t>(column[0]);
  size_t header = 1;
  if (size == kLongStep && column.size() > sizeof size) {
    std::memcpy(&size, &column[1], sizeof size);
    header += sizeof size;
  }
  if (header + size >= column.size()) return {};
  const Step step{{&column[header], size}, static_cast<Mark>(column[header + size])};
  column.remove_prefix(header + size + 1);
  return step;
}

// module_|-id_|-name_|-function
struct KeyParts {
  std::string_view id, name;
  size_t context = 0;  // The same for all states of one function.
  bool whole = false;

  KeyParts() = default;
  explicit KeyParts(std::string_view key) {
    std::array<size_t, 3> bars{};  // The first, the second and the last.
    size_t count = 0;
    for (size_t at = 0; (at = key.find('|', at + 1)) != kNowhere && at + 1 < key.size();) {
      if (key[at - 1] == '_' && key[at + 1] == '-') bars[std::min<size_t>(count++, 2)] = at;
    }
    if (count < 3) return;
    id = key.substr(bars[0] + 2, bars[1] - bars[0] - 3);
    name = key.substr(bars[1] + 2, bars[2] - bars[1] - 3);
    context = hash(key.substr(bars[2] + 2), hash(key.substr(0, bars[0] - 1))) % kStateContexts;
    whole = true;
  }
};

// Nearly all pieces are so short that a call of memcmp or memcpy would take longer than its work.
// This gives `each` the offset and width of chunks that cover them, perhaps with overlap.
template <class Each>
[[gnu::always_inline]] inline void in_chunks(size_t size, const Each& each) {
  if (size >= sizeof(uint64_t)) {
    for (size_t at = 0; at + sizeof(uint64_t) < size; at += sizeof(uint64_t)) each(at, uint64_t{});
    each(size - sizeof(uint64_t), uint64_t{});
  } else if (size >= sizeof(uint32_t)) {
    each(0, uint32_t{});
    each(size - sizeof(uint32_t), uint32_t{});
  } else {
    for (size_t at = 0; at < size; ++at) each(at, uint8_t{});
  }
}

// Whether `rest` begins with `bytes`. If so, it loses them.
[[gnu::always_inline]] inline bool skip_bytes(std::string_view& rest, std::string_view bytes) {
  if (bytes.size() > rest.size()) return false;
  bool same = true;
  in_chunks(bytes.size(), [&](size_t at, auto chunk) {
    same &= std::memcmp(rest.data() + at, bytes.data() + at, sizeof chunk) == 0;
  });
  rest.remove_prefix(bytes.size());
  return same;
}

// What marks stand for at some point of a run.
struct Words {
  std::string_view minion, host;
  KeyParts key;
  size_t keys = 0;

  explicit Words(std::string_view id) : minion(id), host(id.substr(0, id.find('.'))) {}

  std::string_view operator[](Mark mark) const {
    return mark == Mark::kName     ? key.name
           : mark == Mark::kId     ? key.id
           : mark == Mark::kMinion ? minion
                                   : host;
  }
};

// Writes a column. Each mark replaces some of the run's bytes; those between are kept as they are.
class ColumnWriter {
 public:
  ColumnWriter(const Words& words, const char* from) : words_(words), copied_(from) {}

  std::string steps;

  void skip_to(const char* from) { copied_ = from; }

  void replace(std::string_view part, Mark mark) {
    add_step(steps, {copied_, part.data()}, mark);
    copied_ = part.data() + part.size();
  }

  void end_at(std::string_view rest) { replace(rest.substr(0, 0), Mark::kEnd); }

  // Marks the minion in a key. False if the key is not packed as Salt does it.
  bool key(Value token) {
    const std::string_view text = token.text();
    if (!begin_text(token, text)) return false;
    mark_minion(text);
    replace(text.substr(text.size()), Mark::kEndOfKey);
    return true;
  }

  // Marks the words in any other token, and with `in_body` those of the state's key too.
  void words(Value token, bool in_body) {
    std::string_view text = token.text();
    const Mark word = text == words_.key.id ? Mark::kId : Mark::kName;
    const std::string_view part = in_body ? words_[word] : "";
    size_t at = find(text, part);
    if ((at == kNowhere && find(text, words_.host) == kNowhere) || !begin_text(token, text)) return;
    for (; at != kNowhere; at = find(text, part)) {
      mark_minion(text.substr(0, at));
      replace(text.substr(at, part.size()), word);
      text.remove_prefix(at + part.size());
    }
    mark_minion(text);
    replace(text.substr(text.size()), Mark::kEndOfText);
  }

  // A shorter word is met by chance, and a longer one could make the search slow.
  static size_t find(std::string_view text, std::string_view word) {
    return word.size() >= 3 && word.size() <= 256 ? text.find(word) : kNowhere;
  }

 private:
  bool begin_text(Value token, std::string_view text) {
    const std::string_view header(token.bytes().data(), text.data());
    if (!text_header(text.size()).begins(token.bytes())) return false;
    replace(header, Mark::kText);
    return true;
  }

  void mark_minion(std::string_view text) {
    for (size_t at = 0; (at = find(text, words_.host)) != kNowhere;) {
      const Mark word = text.substr(at).starts_with(words_.minion) ? Mark::kMinion : Mark::kHost;
      replace(text.substr(at, words_[word].size()), word);
      text.remove_prefix(at + words_[word].size());
    }
  }

  const Words& words_;
  const char* copied_;
};

// A value that is cut out of a body.
struct Cut {
  Mark mark = Mark::kEnd;
  std::string_view bytes;  // None if the mark cannot stand for the value that `rest` begins with.
  int64_t time = 0;

  [[gnu::always_inline]] Cut(Mark wanted, std::string_view rest, const Words& words)
      : mark(wanted) {
    const size_t text = mark == Mark::kSls ? text_size_at(rest) : 0;
    const Token token = mark == Mark::kStart      ? start_token(time = start_at(rest))
                        : mark == Mark::kDuration ? duration_token(time = duration_at(rest))
                        : mark == Mark::kSls      ? text_header(text)
                                                  : integer_token(words.keys - 1);
    if (token.begins(rest)) bytes = {rest.data(), token.size + text};
  }
};

// Takes a text to name a field wherever it stands. That can cost room but never a byte, since each
// mark stands for exact bytes.
std::string body_at(std::string_view rest, const Words& words) {
  ColumnWriter body(words, rest.data());
  std::string_view field;
  for (size_t left = 1; left > 0; --left) {
    const Value token = Value::take_token(rest);
    left += token.is(Value::Type::kMap) ? 2 * token.size() : token.size();
    const Mark wanted = field == "start_time"    ? Mark::kStart
                        : field == "duration"    ? Mark::kDuration
                        : field == "__run_num__" ? Mark::kRunNumber
                        : field == "__sls__"     ? Mark::kSls
                                                 : Mark::kEnd;
    if (wanted != Mark::kEnd && !Cut(wanted, token.bytes(), words).bytes.empty()) {
      body.replace(token.bytes(), wanted);
    } else if (token.is_text()) {
      body.words(token, true);
    }
    field = token.text();
  }
  body.end_at(rest);
  return std::move(body.steps);
}

class Splitter {
 public:
  Splitter(Value run, std::string_view minion)
      : rest_(run.bytes()), words_(minion), keys_(words_, rest_.data()) {
    keys_.steps.reserve(rest_.size() / 2);
    keys_.steps.resize(sizeof(uint32_t));
  }

  Columns split() {
    while (!rest_.empty()) {
      const Value token = Value::take_token(rest_);
      const KeyParts key(token.text());
      if (key.whole && Value::trusted(rest_).is(Value::Type::kMap) && keys_.key(token)) {
        take_state(key);
      } else if (token.is_text()) {
        keys_.words(token, false);
      }
    }
    keys_.end_at(rest_);

    const auto size = static_cast<uint32_t>(keys_.steps.size());
    std::memcpy(keys_.steps.data(), &size, sizeof size);
    const uint64_t tree = hash({reinterpret_cast<const char*>(&sls_files_), sizeof sls_files_});
    return {std::move(keys_.steps.append(bodies_)), timings_.take(), tree};
  }

 private:
  void take_state(const KeyParts& key) {
    words_.key = key;
    ++words_.keys;
    timings_.begin_state(key.context);
    if (std::string& last = last_bodies_[key.context]; !last.empty() && take_body(last)) {
      bodies_ += kSameBody;
    } else {
      std::string body = body_at(rest_, words_);
      take_body(body);
      bodies_ += body;
      if (body.size() <= kLongestRepeatedBody) last = std::move(body);
    }
    for (const Cut& cut : cuts_) {
      if (cut.mark == Mark::kStart) timings_.start(cut.time);
      if (cut.mark == Mark::kDuration) timings_.duration(cut.time);
      if (cut.mark == Mark::kSls) take_sls(cut.bytes);
    }
    keys_.skip_to(rest_.data());
  }

  // Moves past the next value and notes its cuts, if it has this body. That is much faster than
  // finding its body anew.
  bool take_body(std::string_view body) {
    std::string_view rest = rest_;
    const char* end_of_text = nullptr;
    cuts_.clear();
    for (;;) {
      const auto [bytes, mark] = take_step(body);
      if (!skip_bytes(rest, bytes)) return false;
      if (mark == Mark::kEnd) break;
      if (mark == Mark::kText) {
        const size_t size = text_size_at(rest);
        const Token header = text_header(size);
        if (!header.begins(rest)) return false;
        rest.remove_prefix(header.size);
        end_of_text = rest.data() + size;
      } else if (mark == Mark::kEndOfText) {
        if (rest.data() != end_of_text) return false;
      } else if (mark <= Mark::kName) {
        if (!skip_bytes(rest, words_[mark])) return false;
      } else {
        const Cut cut(mark, rest, words_);
        if (cut.bytes.empty()) return false;
        rest.remove_prefix(cut.bytes.size());
        cuts_.push_back(cut);
      }
    }
    rest_ = rest;
    return true;
  }

  void take_sls(std::string_view sls) {
    keys_.skip_to(sls.data());
    if (ColumnWriter::find(sls, words_.host) != kNowhere) {
      keys_.words(Value::trusted(sls), false);
    } else {
      const uint64_t bit = hash(sls);
      sls_files_[bit / 64 % sls_files_.size()] |= uint64_t{1} << bit % 64;
    }
    keys_.end_at(sls.substr(sls.size()));
  }

  std::string_view rest_;
  Words words_;
  ColumnWriter keys_;
  std::string bodies_;
  TimingWriter timings_;
  std::array<std::string, kStateContexts> last_bodies_;
  std::vector<Cut> cuts_;
  std::array<uint64_t, 64> sls_files_{};  // A bit for each, so that their order plays no part.
};

class Joiner {
 public:
  Joiner(std::string_view timings, std::string_view minion, size_t most)
      : timings_(timings),
        words_(minion),
        room_(most + kHeaderRoom),
        out_(room_ + sizeof(Token::Bits), '\0') {}

  std::optional<std::string> join(std::string_view text) {
    uint32_t size = 0;
    text.copy(reinterpret_cast<char*>(&size), sizeof size);
    if (size < sizeof size || size > text.size()) return std::nullopt;
    keys_ = text.substr(0, size).substr(sizeof size);
    bodies_ = text.substr(size);
    if (!follow(keys_, Part::kRun) || end_ + kHeaderRoom > room_) return std::nullopt;
    out_.resize(end_);
    return std::move(out_);
  }

 private:
  enum class Part { kRun, kBody, kSls };  // Each can hold only the next.

  bool follow(std::string_view& steps, Part part) {
    for (bool sound = true; sound;) {
      const auto [bytes, mark] = take_step(steps);
      if (!add(bytes)) break;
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
          sound = part == Part::kRun && add_state(end_text());
          break;
        case Mark::kMinion:
        case Mark::kHost:
        case Mark::kId:
        case Mark::kName:
          sound = add(words_[mark]);
          break;
        case Mark::kSls:
          sound = part == Part::kBody && follow(keys_, Part::kSls);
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
        default:
          sound = false;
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
    if (bodies_.starts_with(kSameBody)) {
      bodies_.remove_prefix(kSameBody.size());
      std::string_view body = last;
      return follow(body, Part::kBody);
    }
    const char* const body = bodies_.data();
    if (!follow(bodies_, Part::kBody)) return false;
    if (const std::string_view read(body, bodies_.data()); read.size() <= kLongestRepeatedBody)
      last = read;
    return true;
  }

  [[gnu::always_inline]] bool add(std::string_view bytes) {
    if (bytes.size() > room_ - end_) return false;
    char* const to = out_.data() + std::exchange(end_, end_ + bytes.size());
    in_chunks(bytes.size(), [&](size_t at, auto chunk) {
      std::memcpy(to + at, bytes.data() + at, sizeof chunk);
    });
    return true;
  }

  [[gnu::always_inline]] bool add(const Token& token) {
    if (token.size > room_ - end_) return false;
    std::memcpy(&out_[end_], &token.bits, sizeof token.bits);
    end_ += token.size;
    return true;
  }

  bool begin_text() {
    text_ = end_ += kHeaderRoom;
    return end_ <= room_;
  }

  std::optional<std::string_view> end_text() {
    if (text_ == 0) return std::nullopt;
    const size_t size = end_ - text_;
    const Token header = text_header(size);
    end_ = text_ - kHeaderRoom;
    if (header.size + size > room_ - end_) return std::nullopt;
    char* const text = &out_[end_ + header.size];
    if (header.size != kHeaderRoom) std::memmove(text, &out_[text_], size);
    in_chunks(header.size, [&](size_t at, auto chunk) {
      std::memcpy(&out_[end_ + at], reinterpret_cast<const char*>(&header.bits) + at, sizeof chunk);
    });
    end_ += header.size + size;
    text_ = 0;
    return std::string_view(text, size);
  }

  static constexpr size_t kHeaderRoom = 2;  // What most strings with a word in them need.

  std::string_view keys_, bodies_;
  TimingReader timings_;
  Words words_;
  std::array<std::string_view, kStateContexts> last_bodies_;
  size_t room_;
  std::string out_;  // With room beyond for a whole Token.
  size_t end_ = 0;
  size_t text_ = 0;  // Where the open string begins, or 0.
};

}  // namespace

Columns columns_of(Value run, std::string_view minion) { return Splitter(run, minion).split(); }

std::optional<std::string> joined(std::string_view text, std::string_view timings,
                                  std::string_view minion, size_t most) {
  return Joiner(timings, minion, most).join(text);
}

}  // namespace jobcache
