#include "privacy/rules.hpp"

#include <gtest/gtest.h>

#include <jobcache/error.hpp>

#include "base/text.hpp"
#include "expiry/retention.hpp"

namespace jobcache {
namespace {

Options with_rules(std::string_view rules) {
  return Options::from_config(concat(R"({"cachedir": "/cache", "keep_jobs_seconds": 3600, )",
                                     R"("jobcache.rules": )", rules, "}"));
}

TEST(Rules, SelectAJobOnlyIfAllConditionsHold) {
  const Rule rule{.functions = {"test.*", "cmd.run"},
                  .users = {"sudo_*"},
                  .origins = {Origin::kPublished, Origin::kRunner}};
  const std::vector<std::string> several{"pkg.install", "test.ping"};
  const std::vector<std::string> other{"cmd.run_all"};
  EXPECT_TRUE(selects(rule, several, "sudo_ann", Origin::kRunner));
  EXPECT_FALSE(selects(rule, other, "sudo_ann", Origin::kRunner));
  EXPECT_FALSE(selects(rule, {}, "sudo_ann", Origin::kRunner));
  EXPECT_FALSE(selects(rule, several, "root", Origin::kRunner));
  EXPECT_FALSE(selects(rule, several, "sudo_ann", Origin::kScheduled));
  EXPECT_TRUE(selects(Rule{}, {}, "", Origin::kForeign));
}

TEST(Rules, TheFirstThatMatchesAndSetsStoreDecidesIt) {
  const Options options = with_rules(R"([{"function": "pillar.*", "keep": "5m"},
      {"function": "pillar.*", "outcome": "failed", "store": "everything"},
      {"function": "pillar.*", "store": "outcome"}])");
  const auto withheld = [&options](const char* function, bool succeeded) {
    const Call call{.functions = {function}, .succeeded = succeeded};
    return !treatment_of(call, options.rules, true).marker.empty();
  };
  EXPECT_TRUE(withheld("pillar.items", true));
  EXPECT_FALSE(withheld("pillar.items", false));
  EXPECT_FALSE(withheld("test.ping", true));
}

TEST(Rules, AJobIsKeptAtLeastAsLongAsItsShorterOutcome) {
  const Options options =
      with_rules(R"([{"function": "state.*", "outcome": "failed", "keep": "30d"},
      {"function": "state.*", "keep": "7d"}, {"function": "test.*", "keep": "5m"},
      {"function": "key.*", "keep": 0}])");
  const Retention retention(options, std::nullopt);
  EXPECT_EQ(retention.shortest(Job{.functions = {"state.apply"}}), 7 * kDay);
  EXPECT_EQ(retention.shortest(Job{.functions = {"key.accept"}}), kNever);
  EXPECT_EQ(retention.shortest(Job{.functions = {"cmd.run"}}), kHour);
  EXPECT_EQ(retention.shortest(Space::kJobs), 5 * kMinute);
  EXPECT_EQ(retention.shortest(Space::kEvents), kHour);
  EXPECT_EQ(later(kDay, kNever), kNever);
}

TEST(Rules, AMistakeIsNamedAndStopsExpiry) {
  for (const auto& [rules, cause] : {
           std::pair(R"({"keep": "5m"})", "a list of rules"),
           {R"([{"keep": "5m"}, {"function": "test.*"}])", "rule 2"},
           {R"([{"fuction": "test.*", "keep": "5m"}])", "fuction"},
           {R"([{"function": [], "keep": "5m"}])", "at least one"},
           {R"([{"origin": "cron", "keep": "5m"}])", "scheduled"},
           {R"([{"keep": "1M"}])", "'keep'"},
           {R"([{"origin": "published", "store": "outcome"}])", "who published"},
       }) {
    const Options options = with_rules(rules);
    ASSERT_EQ(options.problems.size(), 1U) << rules;
    EXPECT_NE(options.problems[0].find(cause), std::string::npos) << options.problems[0];
    EXPECT_THROW(Retention(options, kDay), Error) << rules;
  }
}

}  // namespace
}  // namespace jobcache
