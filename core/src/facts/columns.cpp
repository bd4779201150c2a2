#include "facts/columns.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <jobcache/job.hpp>
#include <vector>

#include "base/hash.hpp"
#include "base/sorting.hpp"
#include "facts/timings.hpp"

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

// The bytes of one msgpack value or header, as Salt packs it.
struct Token {
  std::array<char, 16> bytes{};
  size_t size = 0;

  Token() = default;
  Token(uint64_t lead, uint64_t number, size_t width) : size(1 + width) {
    bytes[0] = static_cast<char>(lead);
    const uint64_t big_endian = width == 0 ? 0 : __builtin_bswap64(number << (64 - 8 * width));
    std::memcpy(&bytes[1], &big_endian, sizeof big_endian);
  }
  std::string_view view() const { return {bytes.data(), size}; }
};

// The shortest of a type's forms: `tiny` plus the number, or from `lead` on with 1, 2 or 4 bytes.
Token shortest_token(uint64_t number, uint64_t tiny, uint64_t tiny_limit, uint64_t lead) {
  if (number < tiny_limit) return {tiny + number, 0, 0};
  const unsigned step = number <= UINT8_MAX ? 0 : number <= UINT16_MAX ? 1 : 2;
  return {lead + step, number, size_t{1} << step};
}

Token text_header(size_t size) { return shortest_token(size, 0xa0, 32, 0xd9); }
Token run_number_token(size_t keys) { return shortest_token(keys - 1, 0, 128, 0xcc); }

Token duration_token(int64_t time) {
  return {0xcb, std::bit_cast<uint64_t>(static_cast<double>(time) / 1000), sizeof(double)};
}

Token start_token(int64_t time) {
  Token token;
  token.size =
      "\xaf"
      "00:00:00.000000"sv.copy(token.bytes.data(), token.bytes.size());
  const auto pair = [&token](size_t at, uint32_t number) {
    token.bytes[at] = static_cast<char>('0' + number / 10 % 10);
    token.bytes[at + 1] = static_cast<char>('0' + number % 10);
  };
  const auto seconds = static_cast<uint32_t>(time / kSecond);
  const auto fraction = static_cast<uint32_t>(time % kSecond);
  pair(1, seconds / 3600);
  pair(4, seconds / 60 % 60);
  pair(7, seconds % 60);
  pair(10, fraction / 10'000);
  pair(12, fraction / 100 % 100);
  pair(14, fraction % 100);
  return token;
}

// These two only guess: a timing is cut out if its guess packs into the same bytes.
int64_t start_in(std::string_view text) {
  if (text.size() != "00:00:00.000000"sv.size()) return 0;
  const auto pair = [text](size_t at) { return (text[at] & 15) * 10 + (text[at + 1] & 15); };
  return pair(0) * kHour + pair(3) * kMinute + pair(6) * kSecond + pair(9) * int64_t{10'000} +
         pair(11) * int64_t{100} + pair(13);
}

int64_t duration_in(Value milliseconds) {
  const double time = milliseconds.number().value_or(0) * 1000;
  return time >= 0 && time < static_cast<double>(kLongestTiming)
             ? static_cast<int64_t>(time + 0.5)  // NOLINT: a guess
             : 0;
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
    if (header != text_header(text.size()).view()) return false;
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
  Mark mark = Mark::kEnd;  // Stays so for a value that the mark cannot stand for.
  Value value;
  int64_t time = 0;

  Cut(Mark wanted, Value token, const Words& words) : value(token) {
    if (wanted == Mark::kStart) time = start_in(token.text());
    if (wanted == Mark::kDuration) time = duration_in(token);
    const bool fits =
        wanted == Mark::kSls
            ? token.is_text()
            : token.bytes() == (wanted == Mark::kStart      ? start_token(time)
                                : wanted == Mark::kDuration ? duration_token(time)
                                                            : run_number_token(words.keys))
                                   .view();
    if (fits) mark = wanted;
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
    if (wanted != Mark::kEnd && Cut(wanted, token, words).mark == wanted) {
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
    sort_distinct(sls_names_);
    uint64_t tree = 0;
    for (const std::string_view name : sls_names_) {
      if (ColumnWriter::find(name, words_.host) == kNowhere) tree = hash(name, tree);
    }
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
      if (cut.mark == Mark::kSls) take_sls(cut.value);
    }
    keys_.skip_to(rest_.data());
  }

  // Moves past the next value and notes its cuts, if it has this body. That is much faster than
  // finding its body anew.
  bool take_body(std::string_view body) {
    std::string_view rest = rest_;
    const char* end_of_text = nullptr;
    const auto take = [&rest](std::string_view bytes) {
      if (!bytes.empty() && !rest.starts_with(bytes)) return false;
      rest.remove_prefix(bytes.size());
      return true;
    };
    cuts_.clear();
    for (bool same = true; same;) {
      const auto [bytes, mark] = take_step(body);
      if (!take(bytes)) break;
      if (mark == Mark::kEnd) {
        rest_ = rest;
        return true;
      }
      if (mark == Mark::kText) {
        std::string_view after = rest;
        same = take(text_header(Value::take_token(after).text().size()).view());
        end_of_text = after.data();
      } else if (mark == Mark::kEndOfText) {
        same = rest.data() == end_of_text;
      } else if (mark <= Mark::kName) {
        same = take(words_[mark]);
      } else {
        same = cuts_.emplace_back(mark, Value::take_token(rest), words_).mark == mark;
      }
    }
    return false;
  }

  void take_sls(Value sls) {
    keys_.skip_to(sls.bytes().data());
    keys_.words(sls, false);
    keys_.end_at(sls.bytes().substr(sls.bytes().size()));
    if (sls_names_.empty() || sls_names_.back() != sls.text()) sls_names_.push_back(sls.text());
  }

  std::string_view rest_;
  Words words_;
  ColumnWriter keys_;
  std::string bodies_;
  TimingWriter timings_;
  std::array<std::string, kStateContexts> last_bodies_;
  std::vector<Cut> cuts_;
  std::vector<std::string_view> sls_names_;
};

class Joiner {
 public:
  Joiner(std::string_view timings, std::string_view minion, size_t size)
      : timings_(timings), words_(minion), out_(size + kHeaderRoom, '\0') {}

  std::optional<std::string> join(std::string_view text) {
    uint32_t size = 0;
    text.copy(reinterpret_cast<char*>(&size), sizeof size);
    if (size < sizeof size || size > text.size()) return std::nullopt;
    keys_ = text.substr(0, size).substr(sizeof size);
    bodies_ = text.substr(size);
    if (!follow(keys_, Part::kRun) || end_ + kHeaderRoom != out_.size()) return std::nullopt;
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
          sound = add(run_number_token(words_.keys).view());
          break;
        case Mark::kStart:
          sound = add(start_token(timings_.start()).view());
          break;
        case Mark::kDuration:
          sound = add(duration_token(timings_.duration()).view());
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

  bool add(std::string_view bytes) {
    if (bytes.size() > out_.size() - end_) return false;
    if (!bytes.empty()) std::memcpy(&out_[end_], bytes.data(), bytes.size());
    end_ += bytes.size();
    return true;
  }

  bool begin_text() {
    text_ = end_ += kHeaderRoom;
    return end_ <= out_.size();
  }

  std::optional<std::string_view> end_text() {
    if (text_ == 0) return std::nullopt;
    const size_t size = end_ - text_;
    const Token header = text_header(size);
    end_ = text_ - kHeaderRoom;
    if (header.size + size > out_.size() - end_) return std::nullopt;
    char* const text = &out_[end_ + header.size];
    if (header.size != kHeaderRoom) std::memmove(text, &out_[text_], size);
    add(header.view());
    end_ += size;
    text_ = 0;
    return std::string_view(text, size);
  }

  static constexpr size_t kHeaderRoom = 2;  // What most strings with a word in them need.

  std::string_view keys_, bodies_;
  TimingReader timings_;
  Words words_;
  std::array<std::string_view, kStateContexts> last_bodies_;
  std::string out_;
  size_t end_ = 0;
  size_t text_ = 0;  // Where the open string begins, or 0.
};

}  // namespace

Columns columns_of(Value run, std::string_view minion) { return Splitter(run, minion).split(); }

std::optional<std::string> joined(std::string_view text, std::string_view timings,
                                  std::string_view minion, size_t size) {
  return Joiner(timings, minion, size).join(text);
}

}  // namespace jobcache
