#include "codec/columns.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>
#include <vector>

#include "base/hash.hpp"
#include "codec/steps.hpp"
#include "codec/timings.hpp"
#include "codec/tokens.hpp"

namespace jobcache {
namespace {

constexpr size_t kNowhere = std::string_view::npos;

void add_step(std::string& column, std::string_view bytes, Mark mark) {
  const auto size = static_cast<uint32_t>(bytes.size());
  column += static_cast<char>(std::min<uint32_t>(size, kLongStep));
  if (size >= kLongStep) column.append(reinterpret_cast<const char*>(&size), sizeof size);
  column.append(bytes) += static_cast<char>(mark);
}

// Whether `rest` begins with `bytes`. If so, it loses them.
[[gnu::always_inline]] inline bool skip_bytes(std::string_view& rest, std::string_view bytes) {
  if (!bytes.empty() && !rest.starts_with(bytes)) return false;
  rest.remove_prefix(bytes.size());
  return true;
}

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

}  // namespace

Columns columns_of(Value run, std::string_view minion) { return Splitter(run, minion).split(); }

}  // namespace jobcache
