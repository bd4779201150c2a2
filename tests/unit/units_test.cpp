#include "base/units.hpp"

#include <gtest/gtest.h>

#include <jobcache/error.hpp>

#include "base/packer.hpp"
#include "base/request.hpp"

namespace jobcache {
namespace {

constexpr Time kChristmas = 1'798'156'800 * kSecond;  // 2026-12-25
constexpr Time kMorning = kChristmas + 8 * kHour + 45 * kMinute + 1'661'122;

TEST(Times, AreWrittenAsSaltAndIsoDo) {
  EXPECT_EQ(jid_of(kMorning), "20261225084501661122");
  EXPECT_EQ(salt_time(kMorning), "2026, Dec 25 08:45:01.661122");
  EXPECT_EQ(iso_time(kMorning), "2026-12-25T08:45:01.661122Z");
  EXPECT_EQ(iso_time(0), "1970-01-01T00:00:00.000000Z");
}

TEST(Times, ComeBackFromEachFormOnEveryDayOfFourYears) {
  for (Time time = kChristmas; time < kChristmas + 1462 * kDay; time += kDay - kMinute - 1) {
    ASSERT_EQ(time_of_jid(jid_of(time)), time);
    ASSERT_EQ(parse_time(salt_time(time)), time);
    ASSERT_EQ(parse_time(iso_time(time)), time);
  }
}

TEST(Times, MayBeShortOrHaveAnOffset) {
  EXPECT_EQ(parse_time("2026-12-25"), kChristmas);
  EXPECT_EQ(parse_time("2026-12-25 08:00"), kChristmas + 8 * kHour);
  EXPECT_EQ(parse_time("2026-12-25T00:00:00.5"), kChristmas + kSecond / 2);
  EXPECT_EQ(parse_time("2026-12-25T08:45:01.661122999Z"), kMorning);
  EXPECT_EQ(parse_time("2026-12-25T05:30+05:30"), kChristmas);
  EXPECT_EQ(parse_time("2026-12-24T16:00-0800"), kChristmas);
}

TEST(Times, ThatDoNotExistAreRefused) {
  for (const char* text :
       {"", "2026", "2026-02-29", "2100-02-29", "2026-13-01", "2026-12-25T24:00", "2026-12-25T",
        "2026-12-25T08:00:00.", "2026-12-25T08:00+24:00", "2026-12-25x", "2026, Dez 25",
        "1969-12-31", "1970-01-01T00:00+01:00", "9999-12-31T23:30-01:00"}) {
    EXPECT_EQ(parse_time(text), std::nullopt) << text;
  }
}

TEST(Times, AJidHasOneOnlyInSaltsForm) {
  EXPECT_EQ(time_of_jid("20261225084501661122_4711"), kMorning);
  for (const char* jid : {"", "req", "2026122508450166112", "202612250845016611220",
                          "20261225084501661122_", "20261325084501661122"}) {
    EXPECT_EQ(time_of_jid(jid), std::nullopt) << jid;
  }
}

TEST(Times, AMomentIsATimeOrAnAgeWithAUnit) {
  const auto since = [](std::string_view text) {
    const std::vector<Parameter> parameters{{"since", Parameter::kTime}};
    const std::string arguments = Packer().map(1).string("since").string(text).take();
    return Request(parameters, Value::trusted(arguments), kMorning).time("since");
  };
  EXPECT_EQ(since("2026-12-25"), kChristmas);
  EXPECT_EQ(since("2h"), kMorning - 2 * kHour);
  EXPECT_EQ(since("9999w"), 0);
  EXPECT_THROW(since("2026"), Error);
  EXPECT_THROW(since("yesterday"), Error);
}

TEST(Durations, AreSecondsOrASumOfUnits) {
  EXPECT_EQ(parse_duration("90"), 90 * kSecond);
  EXPECT_EQ(parse_duration("1.5s"), 1500 * kMillisecond);
  EXPECT_EQ(parse_duration("250ms"), 250 * kMillisecond);
  EXPECT_EQ(parse_duration("1w 2d3h4m"), 9 * kDay + 3 * kHour + 4 * kMinute);
  for (const char* text : {"", "h", "-1s", "1M", "1h30", "1y", "inf", "1e400s", "99999999999w"}) {
    EXPECT_EQ(parse_duration(text), std::nullopt) << text;
  }
}

TEST(Durations, AreWrittenInTheirTwoLargestUnits) {
  EXPECT_EQ(duration_text(0), "0s");
  EXPECT_EQ(duration_text(999 * kMillisecond), "999ms");
  EXPECT_EQ(duration_text(kHour + 30 * kMinute + 59 * kSecond), "1h 30m");
  EXPECT_EQ(duration_text(30 * kDay + kMinute), "30d");
}

TEST(Sizes, CountInThousandsOnlyWithABareB) {
  EXPECT_EQ(parse_size("4096"), 4096);
  EXPECT_EQ(parse_size("500MB"), 500'000'000);
  EXPECT_EQ(parse_size("1.5 kib"), 1536);
  EXPECT_EQ(parse_size("10G"), int64_t{10} << 30);
  for (const char* text : {"", "G", "-1", "1X", "1Gbit", "1G1M", "99999999T"}) {
    EXPECT_EQ(parse_size(text), std::nullopt) << text;
  }
  EXPECT_EQ(size_text(1023), "1023 B");
  EXPECT_EQ(size_text(3 << 19), "1.5 MiB");
  EXPECT_EQ(size_text(int64_t{2048} << 40), "2048.0 TiB");
}

TEST(Units, ATinyAmountNeverBecomesTheZeroThatMeansNoLimit) {
  EXPECT_EQ(parse_duration("0.0000001s"), 1);
  EXPECT_EQ(parse_size("0.1"), 1);
  EXPECT_EQ(parse_duration("0"), 0);
}

}  // namespace
}  // namespace jobcache
