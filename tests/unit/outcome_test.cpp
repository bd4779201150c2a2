#include "salt/outcome.hpp"

#include <gtest/gtest.h>

#include "packed.hpp"

namespace jobcache {
namespace {

Return judged(std::string_view json) {
  Return summary;
  judge(Envelope(Packed(json).value()), summary);
  return summary;
}

TEST(Verdicts, AReturnSucceedsIfSaltSaysSo) {
  for (const char* json : {
           R"({"fun": "test.ping", "return": true, "retcode": 0, "success": true})",
           R"({"fun": "cmd.run", "return": "ERROR: only text", "retcode": 0, "success": true})",
           R"({"fun": ["a.b", "c.d"], "return": {"a.b": 1, "c.d": 2},
               "retcode": {"a.b": 0, "c.d": 0}, "success": {"a.b": true, "c.d": true}})",
           R"({"return": {"fun": "runner.manage.up", "return": [], "success": true}})",
       }) {
    EXPECT_TRUE(judged(json).succeeded) << json;
  }
}

TEST(Verdicts, AnyOneSignOfFailureIsEnough) {
  for (
      const char* json : {
          R"({"fun": "cmd.run", "return": "", "retcode": 1, "success": true})",
          R"({"fun": "cmd.run", "return": "", "retcode": -9, "success": true})",
          R"({"fun": "cmd.run", "return": "", "retcode": "2", "success": true})",
          R"({"fun": "cmd.run", "return": "", "retcode": true, "success": true})",
          R"({"fun": "cmd.run", "return": "", "retcode": 0, "success": false})",
          R"({"fun": ["a.b", "c.d"], "return": {}, "success": {"a.b": true, "c.d": false}})",
          R"({"fun": ["a.b", "c.d"], "return": [1, 2], "retcode": [0, 3]})",
          R"({"fun": "cmd.run", "return": {"stderr": "over salt-ssh", "retcode": 255}})",
          R"({"return": {"fun": "runner.manage.up", "return": "Exception", "success": false}})",
          R"({"fun": "state.apply", "return": ["No matching sls"], "retcode": 0})",
          R"({"fun": "state.apply", "return": {"a_|-b_|-c_|-d": {"result": false}}, "retcode": 0})",
          R"({"return": {"fun": "runner.state.orchestrate", "success": true,
               "return": {"data": {"master1": {"a_|-b_|-c_|-d": {"result": false}}}}}})",
          R"({"return": {"fun": "runner.state.orchestrate", "success": true,
               "return": {"data": {"master1": ["Rendering failed"]}}}})",
      }) {
    EXPECT_FALSE(judged(json).succeeded) << json;
  }
}

TEST(Verdicts, OfSeveralFunctionsTheFirstFailingRetcodeCounts) {
  const Return summary = judged(R"({"fun": ["a.b", "c.d", "e.f"], "retcode": [0, 3, 4]})");
  EXPECT_EQ(summary.functions, (std::vector<std::string>{"a.b", "c.d", "e.f"}));
  EXPECT_EQ(summary.retcode, 3);
}

TEST(Verdicts, StatesAreCountedByResultAndChanges) {
  const StateCounts states = judged(R"({"fun": "state.apply", "retcode": 2, "return": {
      "pkg_|-a_|-a_|-installed": {"result": true, "changes": {}},
      "pkg_|-b_|-b_|-installed": {"result": true, "changes": {"b": "1.0"}},
      "pkg_|-c_|-c_|-installed": {"result": null, "changes": {"c": "1.0"}},
      "pkg_|-d_|-d_|-installed": {"result": false, "changes": {"d": "1.0"}},
      "no state": {"result": false}}})")
                                 .states;
  EXPECT_EQ(states.ok, 1);
  EXPECT_EQ(states.changed, 1);
  EXPECT_EQ(states.pending, 1);
  EXPECT_EQ(states.failed, 1);
}

TEST(Verdicts, OnlyAnAnswerToAProbeSightsAJob) {
  const Return probe = judged(R"({"fun": "saltutil.find_job", "return": {"jid": "j", "pid": 41}})");
  ASSERT_EQ(probe.sightings.size(), 1U);
  EXPECT_EQ(probe.sightings[0].jid, "j");
  EXPECT_EQ(probe.sightings[0].pid, 41);
  EXPECT_TRUE(judged(R"({"fun": "saltutil.find_job", "return": {}})").sightings.empty());
  EXPECT_TRUE(judged(R"({"fun": "test.arg", "return": {"jid": "j"}})").sightings.empty());
}

TEST(Verdicts, TwoDeliveriesDifferOnlyByWhatTheMinionSaid) {
  const auto digest = [](std::string_view json) {
    return digest_of(Envelope(Packed(json).value()));
  };
  const uint64_t first = digest(R"({"return": "a", "retcode": 0, "_stamp": "08:45"})");
  EXPECT_EQ(first, digest(R"({"_stamp": "08:46", "retcode": 0, "return": "a"})"));
  EXPECT_NE(first, digest(R"({"return": "b", "retcode": 0})"));
  EXPECT_NE(first, digest(R"({"return": "a", "retcode": 1})"));
  EXPECT_NE(first, digest(R"({"return": "a", "retcode": 0, "success": false})"));
}

}  // namespace
}  // namespace jobcache
