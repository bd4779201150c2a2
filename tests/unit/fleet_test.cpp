#include <gtest/gtest.h>

#include <cstdlib>
#include <filesystem>
#include <jobcache/fleet.hpp>
#include <jobcache/upkeep.hpp>

#include "base/text.hpp"
#include "packed.hpp"

namespace jobcache {
namespace {

class FleetInMemory : public testing::Test {
 protected:
  ~FleetInMemory() override { std::filesystem::remove_all(folder_); }

  static std::string new_folder() {
    std::string name = testing::TempDir() + "fleet-XXXXXX";
    return mkdtemp(name.data());
  }

  void highstate(std::string_view minion, bool passes) {
    now_ += kHour;
    cache_.save_return(Packed(concat(R"({"fun": "state.apply", "jid": ")", now_, R"(", "id": ")",
                                     minion, R"(", "return": {"cmd_|-x_|-x_|-run": {"result": )",
                                     passes ? "true" : "false", "}}}"))
                           .bytes());
  }

  std::string folder_ = new_folder();
  Time now_ = 20'000 * kDay;
  Cache cache_{{.url = concat("file://", folder_, "/jobs"), .clock = [this] { return now_; }}};
  Fleet fleet_{cache_};
};

TEST_F(FleetInMemory, KeepsItsViewUntilSomethingChanges) {
  highstate("a", true);
  EXPECT_TRUE(fleet_.refresh());
  const auto first = fleet_.view();
  follow(cache_, kMinute);
  EXPECT_FALSE(fleet_.refresh());
  EXPECT_EQ(fleet_.view(), first);

  highstate("a", false);
  EXPECT_TRUE(fleet_.refresh());
  EXPECT_EQ(fleet_.view()->failing.size(), 1);
  EXPECT_TRUE(first->failing.empty());
}

TEST_F(FleetInMemory, SeesAMinionFallSilentWhileNothingIsWritten) {
  cache_.save_load("ping", Packed(R"({"fun": "test.ping"})").bytes(), {{"a"}});
  fleet_.refresh();
  EXPECT_TRUE(fleet_.view()->silent.empty());
  now_ += kMinute;
  EXPECT_TRUE(fleet_.refresh());
  EXPECT_EQ(fleet_.view()->silent.size(), 1);
}

TEST_F(FleetInMemory, SeesAFailureThatExpiredBetweenTwoRefreshesAndAMinionForgotten) {
  highstate("a", true);
  fleet_.refresh();
  highstate("a", false);
  now_ += kDay;
  ASSERT_EQ(expire(cache_, {.keep = kSecond}).jobs, 2);
  fleet_.refresh();
  EXPECT_EQ(fleet_.view()->failing.size(), 1);

  forget(cache_, "a");
  EXPECT_TRUE(fleet_.refresh());
  EXPECT_TRUE(fleet_.view()->minions.empty());
}

}  // namespace
}  // namespace jobcache
