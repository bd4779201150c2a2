// The store that a promise is tried on.
#pragma once

#include <functional>
#include <jobcache/cache.hpp>
#include <string>
#include <vector>

#include "conformance/child.hpp"
#include "conformance/expect.hpp"
#include "store/store.hpp"

namespace jobcache::conformance {

class Subject {
 public:
  explicit Subject(Options options, PluginOptions plugin_options = {}, std::string new_path = {});

  const Options& options() const { return options_; }
  // The path in the URL, if it names one at which nothing was when the trial began.
  const std::string& new_path() const { return new_path_; }
  Store& store() { return store_; }
  bool is_sink() const { return store_.plugin().is_sink(); }

  // The options of another master of this store, whose clock stands at `now`.
  Options master(std::string name, Time now) const;

  // Runs `body` in a new process, which may go on using this subject.
  Child fork(const std::function<void()>& body);

  // Runs body(0) to body(count - 1), each in its own process and all from the same instant, and
  // gives what they return.
  Lines at_once(int count, const std::function<std::string(int)>& body);

  std::vector<Fact> facts_of(const std::string& job);  // With payloads.
  std::vector<std::string> all_jobs(Space space = Space::kJobs);
  bool erase(const std::string& job, Time newest = INT64_MAX);
  void tidy();  // Until there is no more to do.
  void erase_everything();

 private:
  Options options_;
  std::string new_path_;
  LogLines log_;
  Store store_;
};

// Every field of each fact, a line a fact.
Lines lines_of(const std::vector<Fact>& facts);

// Checks that the job's returns are a_return(jid, minion) for exactly these minions, in order.
void expect_returns(Cache& cache, const std::string& jid, const std::vector<std::string>& minions);

}  // namespace jobcache::conformance
