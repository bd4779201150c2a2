#include "conformance/samples.hpp"

#include <cstring>

#include "base/hash.hpp"
#include "base/text.hpp"
#include "facts/seal.hpp"

namespace jobcache::conformance {

using namespace std::string_literals;

uint64_t Dice::next() { return seed_ = hash("dice", seed_); }

std::string noise(uint64_t seed, size_t size) {
  Dice dice(seed);
  std::string bytes(size + sizeof seed, '\0');
  for (size_t at = 0; at < size; at += sizeof seed) {
    const uint64_t word = dice.next();
    std::memcpy(&bytes[at], &word, sizeof word);
  }
  bytes.resize(size);
  return bytes;
}

std::vector<std::string> awkward_names() {
  std::vector<std::string> names = {"a", "A", "a ", "a\0"s, "a\0b"s, "\0"s, "a\xff", "\xff\xff"};
  for (const char* name : {"*", "a*", "?", "[a]", "%", "_", "%s%n", "\\", "\\x61", "'", "\"", "a:b",
                           "a|b", "a,b", "{a}", "}{", "$1", "a\r\nb"}) {
    names.emplace_back(name);
  }
  for (const char* name : {".", "..", "a/b", "-", "+", "(a", "1", "01", "1.0", "-inf", "NULL",
                           "req", "x'); --", "\xc3\xa9", "e\xcc\x81", "\xf0\x9f\xa7\x82", "\x80"}) {
    names.emplace_back(name);
  }
  names.emplace_back(JOBCACHE_BUSY_NOTES "a");
  return names;
}

std::string numbered(std::string_view prefix, int64_t number) {
  const std::string digits = std::to_string(number);
  return concat(prefix, std::string(digits.size() < 6 ? 6 - digits.size() : 0, '0'), digits);
}

std::vector<std::string> numbered_names(std::string_view prefix, int64_t count) {
  std::vector<std::string> names;
  for (int64_t i = 0; i < count; ++i) names.push_back(numbered(prefix, i));
  return names;
}

Fact Sample::fact() const {
  constexpr int kUnusedField = 99;
  Fact made{space, kind, job, key, rank, master, digest, time, started};
  const uint64_t seed = hash(concat(job, key, master, rank, "/", digest, "/", time));
  MapPacker summary;
  summary.numbered(kUnusedField).binary(noise(~seed, summary_size));
  seal(made, std::move(summary),
       payload_size == 0 ? "" : Packer().binary(noise(seed, payload_size)).take());
  return made;
}

std::string a_load(std::string_view jid, std::string_view function) {
  MapPacker load;
  load["cmd"].string("publish");
  load["fun"].string(function);
  load["arg"].array(1).string("now");
  load["tgt"].string("web*");
  load["tgt_type"].string("glob");
  load["user"].string("deploy");
  load["jid"].text(jid);
  return load.take();
}

std::string a_return(std::string_view jid, std::string_view minion, std::string_view value,
                     std::string_view stamp) {
  MapPacker answer;
  answer["cmd"].string("_return");
  answer["id"].text(minion);
  answer["jid"].text(jid);
  answer["fun"].string("test.ping");
  answer["fun_args"].array(0);
  if (value.empty()) {
    const uint64_t seed = hash(minion, hash(jid));
    answer["return"].binary(noise(seed, seed % 16 == 0 ? 20'000 : 40));
  } else {
    answer["return"].raw(value);
  }
  answer["retcode"].integer(0);
  answer["success"].boolean(true);
  answer["_stamp"].string(stamp);
  return answer.take();
}

}  // namespace jobcache::conformance
