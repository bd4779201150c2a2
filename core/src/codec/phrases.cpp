#include "codec/phrases.hpp"

#include <algorithm>
#include <span>

namespace jobcache {
namespace {

// A code below kJob is an index into kPhraseList. kLiteral + n is followed by n + 1 plain bytes.
constexpr uint8_t kJob = 126;
constexpr uint8_t kKey = 127;
constexpr uint8_t kLiteral = 128;
constexpr size_t kLongestLiteral = 128;

// msgpack strings, with their headers in octal. Stored data refers to them: the list is final.
constexpr std::string_view kPhraseList[] = {
    "\243cmd",      "\242id",       "\247success",  "\246return",   "\247retcode", "\243jid",
    "\243fun",      "\250fun_args", "\244user",     "\246_stamp",   "\247_return", "\242ts",
    "\243out",      "\243arg",      "\243tgt",      "\250tgt_type", "\244glob",    "\244root",
    "\247publish",  "\243ret",      "\246kwargs",   "\250schedule", "\243pid",     "\251test.ping",
    "\250metadata", "\246nested",   "\251highstate"};

class Shortener {
 public:
  Shortener(const char* start, std::string& out) : done_(start), out_(out) {}

  // Writes `code` in place of `part`, after the plain bytes that precede it.
  void replace(std::string_view part, size_t code) {
    copy_until(part.data());
    out_ += static_cast<char>(code);
    done_ += part.size();
  }

  void replace_if_phrase(std::string_view part) {
    for (const std::string_view& phrase : kPhraseList) {
      if (phrase.size() == part.size() && phrase[1] == part[1] && phrase == part) {
        return replace(part, &phrase - kPhraseList);
      }
    }
  }

  void copy_until(const char* end) {
    while (done_ < end) {
      const size_t size = std::min<size_t>(end - done_, kLongestLiteral);
      out_ += static_cast<char>(kLiteral + size - 1);
      out_.append(done_, size);
      done_ += size;
    }
  }

 private:
  const char* done_;
  std::string& out_;
};

}  // namespace

void shorten(Value map, std::string_view job, std::string_view key, std::string& out) {
  Shortener shortener(map.bytes().data(), out);
  for (const auto& [name, value] : map.entries()) {
    shortener.replace_if_phrase(name.bytes());
    const std::string_view text = value.text();
    if (text.empty()) continue;
    if (text == job || text == key) {
      shortener.replace(text, text == job ? kJob : kKey);
    } else {
      shortener.replace_if_phrase(value.bytes());
    }
  }
  shortener.copy_until(map.bytes().data() + map.bytes().size());
}

std::optional<std::string> lengthened(std::string_view coded, std::string_view job,
                                      std::string_view key) {
  std::string out;
  out.reserve(coded.size() + 160);
  while (!coded.empty()) {
    const auto code = static_cast<uint8_t>(coded[0]);
    coded.remove_prefix(1);
    if (code >= kLiteral) {
      const size_t size = code - kLiteral + 1;
      if (size > coded.size()) return std::nullopt;
      out += coded.substr(0, size);
      coded.remove_prefix(size);
    } else if (code >= kJob) {
      out += code == kJob ? job : key;
    } else if (code < std::size(kPhraseList)) {
      out += kPhraseList[code];
    } else {
      return std::nullopt;
    }
  }
  return out;
}

}  // namespace jobcache
