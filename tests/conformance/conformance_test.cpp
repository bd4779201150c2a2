// Every promise, on each store of JOBCACHE_CONFORMANCE_URLS (separated by spaces), or else on a new
// file store and a new SQLite store.
#include "conformance/conformance.hpp"

#include <gtest/gtest.h>

#include <sstream>

#include "scratch.hpp"

namespace jobcache::conformance {
namespace {

class PromiseTest : public testing::Test {
 public:
  PromiseTest(const Trial& trial, Promise promise) : trial_(trial), promise_(promise) {}
  void TestBody() override {
    const Finding finding = trial_.attempt(promise_);
    if (finding.breach) ADD_FAILURE() << *finding.breach;
    if (finding.skipped)
      ADD_FAILURE() << "our own backends keep every promise: " << *finding.skipped;
    if (const auto failure = trial_.empty_the_store()) ADD_FAILURE() << *failure;
  }

 private:
  Trial trial_;
  Promise promise_;
};

void register_promises(const std::string& url) {
  const Trial trial({.url = url});
  const std::string suite = url.substr(0, url.find(':'));
  for (const Promise& promise : promises(trial.role())) {
    testing::RegisterTest(suite.c_str(), std::string(promise.name).c_str(), nullptr, nullptr,
                          __FILE__, __LINE__, [=] { return new PromiseTest(trial, promise); });
  }
}

}  // namespace
}  // namespace jobcache::conformance

int main(int argc, char** argv) try {
  testing::InitGoogleTest(&argc, argv);
  const jobcache::conformance::Scratch file;
  const jobcache::conformance::Scratch sqlite;
  const char* given = std::getenv("JOBCACHE_CONFORMANCE_URLS");
  std::istringstream urls(given != nullptr ? given : file.url("file") + " " + sqlite.url("sqlite"));
  for (std::string url; urls >> url;) jobcache::conformance::register_promises(url);
  return RUN_ALL_TESTS();
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 2;
}
