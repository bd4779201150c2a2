#include "expiry/expiry_clock.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>
#include <vector>

namespace jobcache {
namespace {

constexpr Time kSomeDay = 20'000 * kDay;

TEST(ExpiryClock, APauseCountsInFullUnlessTheMachineWasOff) {
  ExpiryClock clock;
  clock.advance({kSomeDay, kDay}, false);
  EXPECT_EQ(clock.advance({kSomeDay + 5 * kHour, kDay + 5 * kHour}, false), 0);
  EXPECT_EQ(clock.advance({kSomeDay + 8 * kHour, kHour}, false), 2 * kHour);
  EXPECT_EQ(clock.when_aged(kSomeDay, kDay), kSomeDay + 26 * kHour);
  EXPECT_EQ(clock.when_aged(kSomeDay + 8 * kHour, kMinute), kSomeDay + 8 * kHour + kMinute);
}

TEST(ExpiryClock, NoJumpsRebootsOrRestartsMakeADateOlderThanItIs) {
  for (uint64_t seed = 0; seed < 20; ++seed) {
    std::mt19937_64 random(seed);
    const auto some_time = [&] {
      return static_cast<Duration>(2 + random() % 9) * kSecond << random() % 18;
    };
    ExpiryClock clock;
    ExpiryClock::Reading now{kSomeDay, kDay};
    Time real = 0;
    std::vector<std::pair<Time, Time>> dates;  // As the clock gave them, and in truth.
    for (int round = 0; round < 150; ++round) {
      clock.advance(now, false);
      clock = ExpiryClock::unpacked(Value::trusted(clock.packed()));
      for (const auto& [date, truly] : dates) {
        ASSERT_GE(clock.when_aged(date, real - truly), now.time) << "seed " << seed;
      }
      dates.emplace_back(now.time, real);
      const Duration step = some_time();
      real += step;
      now = {now.time + step, random() % 10 == 0 ? step / 2 : now.uptime + step};
      if (random() % 3 == 0) now.time += random() % 4 == 0 ? -some_time() : some_time();
    }
  }
}

}  // namespace
}  // namespace jobcache
