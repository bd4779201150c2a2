#include <gtest/gtest.h>

#include "packed.hpp"
#include "privacy/credentials.hpp"

namespace jobcache {
namespace {

std::string change_as_json(const std::optional<std::string>& change) {
  return change ? to_json(Value::checked(*change, "the change")) : "unchanged";
}

std::string masked(std::string_view json, const std::string& glob = "*password*") {
  const std::vector<std::string> globs{glob};
  return change_as_json(redacted(Packed(json).value(), globs));
}

TEST(Redaction, MasksTheWholeValueOfAKeyInAnyCaseAtAnyDepth) {
  EXPECT_EQ(masked(R"({"return": [{"db": {"Root_PASSWORD": {"old": 1}, "port": 5432}}]})"),
            R"({"return":[{"db":{"Root_PASSWORD":"**********","port":5432}}]})");
  EXPECT_EQ(masked(R"({"return": {"hint": "the password is long"}})"), "unchanged");
}

TEST(Redaction, MasksArgumentsThatTheMinionWillParse) {
  EXPECT_EQ(masked(R"({"arg": ["ann", "password=a=b", "shell=sh"]})"),
            R"({"arg":["ann","password=**********","shell=sh"]})");
  EXPECT_EQ(masked(R"({"fun_args": ["pillar={'db': {'password' : 'x'}}"]})"),
            R"({"fun_args":["pillar=**********"]})");
}

TEST(Redaction, SparesWhichJobItIsAndHowItEnded) {
  EXPECT_EQ(masked(R"({"jid": "j", "id": "m", "retcode": {"a.b": 1}, "return": {"id": 2}})", "*"),
            R"({"jid":"j","id":"m","retcode":{"a.b":1},"return":{"id":"**********"}})");
  EXPECT_EQ(masked(R"({"return": {"user_|-password_|-ann_|-present": {"result": false}}})"),
            "unchanged");
}

TEST(Redaction, LeavesEveryOtherByteAsItWas) {
  using namespace std::string_literals;
  // A map with a long header, and 1.5 in 32 bits.
  const std::string before = "\xde\0\x02\xa1x\xca\x3f\xc0\0\0\xa3pin"s;
  const std::vector<std::string> globs{"pin"};
  EXPECT_EQ(redacted(Value::trusted(before + "\x07"), globs), before + "\xaa**********");
}

TEST(Credentials, LeaveALoadButNotItsArguments) {
  const Packed load(R"({"fun": "a.b", "key": "k", "token": "t", "arg": [{"token": "own"}],
                        "kwargs": {"password": "p", "token": "t", "eauth": "pam"}})");
  EXPECT_EQ(change_as_json(without_credentials(load.value())),
            R"({"fun":"a.b","arg":[{"token":"own"}],"kwargs":{"eauth":"pam"}})");
  EXPECT_EQ(without_credentials(Packed(R"({"fun": "a.b", "kwargs": {}})").value()), std::nullopt);
}

TEST(Credentials, LeaveEachLoadInAnEventButNotAFunctionsAnswer) {
  const Packed event(R"({"key": "no load's", "data": [{"fun": "a.b", "token": "t"}],
                         "return": {"fun": "a.b", "token": "own"}})");
  EXPECT_EQ(change_as_json(event_without_credentials(event.value())),
            R"({"key":"no load's","data":[{"fun":"a.b"}],"return":{"fun":"a.b","token":"own"}})");
}

}  // namespace
}  // namespace jobcache
