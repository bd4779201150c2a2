#include <gtest/gtest.h>

#include <jobcache/error.hpp>
#include <random>

#include "base/units.hpp"
#include "codec/phrases.hpp"
#include "facts/seal.hpp"
#include "packed.hpp"

namespace jobcache {
namespace {

constexpr std::string_view kSealedJid = "20261225084501661122";

Fact sealed_return(std::string_view payload, MapPacker summary = {}) {
  Fact fact = new_fact(Space::kJobs, Kind::kReturn, kSealedJid, "web01", {1000, "master1"});
  seal(fact, std::move(summary), payload);
  return fact;
}

std::string ping_payload() {
  return Packed(R"({"cmd": "_return", "id": "web01", "success": true, "return": true, "retcode": 0,
                    "jid": "20261225084501661122", "fun": "test.ping", "fun_args": []})")
      .bytes();
}

std::string repetitive_payload() { return Packer().string(std::string(4000, 'a')).take(); }

std::string random_payload(size_t size) {
  std::mt19937 random(size);
  std::string bytes(size, '\0');
  for (char& byte : bytes) byte = static_cast<char>(random());
  return Packer().binary(bytes).take();
}

TEST(Codec, APayloadComesBackByteForByte) {
  using namespace std::string_literals;
  // Longer forms than msgpack needs, a repeated key, and a key that is no text.
  const std::string unusual = "\xde\0\x03\xd9\x02id\xda\0\x05web01\xa2id\xcd\0\x01\x01\xc0"s;
  for (const std::string& payload :
       {""s, "\xc0"s, "\x80"s, unusual, ping_payload(), repetitive_payload(), random_payload(508),
        random_payload(509), random_payload(70'000)}) {
    const Fact fact = sealed_return(payload);
    EXPECT_TRUE(intact(fact, true));
    EXPECT_EQ(payload_of(fact), payload);
    EXPECT_EQ(Summary(fact).integer(kSizeField), std::ssize(payload));
    EXPECT_EQ(Summary(fact).integer(kStoredSizeField), std::ssize(fact.payload));
  }
}

TEST(Codec, APayloadShrinksIfItCanAndNeverGrowsBeyondItsHeader) {
  EXPECT_LT(sealed_return(ping_payload()).payload.size(), ping_payload().size() / 3);
  EXPECT_LT(sealed_return(repetitive_payload()).payload.size(), 100U);
  EXPECT_EQ(sealed_return(random_payload(4000)).payload.size(), random_payload(4000).size() + 5);
}

TEST(Codec, EveryFlippedBitAndEveryCutOfAPayloadShows) {
  for (const std::string& payload : {ping_payload(), repetitive_payload(), random_payload(20)}) {
    const Fact whole = sealed_return(payload);
    for (size_t bit = 0; bit < whole.payload.size() * 8; ++bit) {
      Fact fact = whole;
      fact.payload[bit / 8] = static_cast<char>(fact.payload[bit / 8] ^ (1 << bit % 8));
      EXPECT_TRUE(intact(fact, false));
      EXPECT_FALSE(intact(fact, true)) << bit;
      EXPECT_THROW(payload_of(fact), Error) << bit;
    }
    for (Fact fact = whole; !fact.payload.empty();) {
      fact.payload.pop_back();
      EXPECT_FALSE(intact(fact, true)) << fact.payload.size();
    }
  }
}

TEST(Codec, AChangeToAnySealedFieldShows) {
  void (*const changes[])(Fact&) = {[](Fact& fact) { fact.space = Space::kEvents; },
                                    [](Fact& fact) { fact.kind = Kind::kLoad; },
                                    [](Fact& fact) { fact.job.back() = '3'; },
                                    [](Fact& fact) { fact.key = "web02"; },
                                    [](Fact& fact) { fact.master.clear(); },
                                    [](Fact& fact) { ++fact.rank; },
                                    [](Fact& fact) { ++fact.digest; },
                                    [](Fact& fact) { ++fact.time; },
                                    [](Fact& fact) { ++fact.summary.back(); },
                                    [](Fact& fact) { fact.summary.clear(); }};
  for (const auto change : changes) {
    Fact fact = sealed_return(ping_payload());
    change(fact);
    EXPECT_FALSE(intact(fact, false));
    EXPECT_THROW(Summary{fact}, Error);
  }
}

TEST(Codec, ASummaryPassesOverFieldsOfALaterRelease) {
  MapPacker fields;
  fields.numbered(900).string(std::string(4000, 'a'));
  fields["named"].nil();
  fields.numbered(kFirstOwnField).integer(-7);
  const Fact fact = sealed_return({}, std::move(fields));
  const Summary summary(fact);
  EXPECT_EQ(summary.integer(kFirstOwnField), -7);
  EXPECT_FALSE(summary[kFirstOwnField + 1]);
}

TEST(Codec, ACutPhraseCodeNeverGivesTheWholePayload) {
  const std::string payload = ping_payload();
  std::string coded;
  shorten(Value::trusted(payload), kSealedJid, "web01", coded);
  EXPECT_EQ(lengthened(coded, kSealedJid, "web01"), payload);
  while (!coded.empty()) {
    coded.pop_back();
    EXPECT_NE(lengthened(coded, kSealedJid, "web01"), payload);
  }
}

TEST(Codec, AJobStartsAtTheTimeInItsJidAndNoLaterThanItsFirstFact) {
  const auto started = [](std::string_view jid, Time received) {
    return new_fact(Space::kJobs, Kind::kLoad, jid, "", {received, "master1"}).started;
  };
  EXPECT_EQ(started(jid_of(kDay), 2 * kDay), kDay);
  EXPECT_EQ(started(jid_of(3 * kDay), 2 * kDay), 2 * kDay);
  EXPECT_EQ(started("deploy", 2 * kDay), 2 * kDay);
  EXPECT_EQ(started("deploy", -1), 0);
}

}  // namespace
}  // namespace jobcache
