// plugin.h as a program: a store in memory, to compare the real one with.
#pragma once

#include <map>
#include <string>
#include <utility>
#include <vector>

#include "conformance/samples.hpp"
#include "conformance/subject.hpp"

namespace jobcache::conformance {

// Each operation goes to both the model and the subject's store, and throws Breach unless their
// answers agree.
class Model {
 public:
  explicit Model(Subject& subject) : subject_(subject) {}

  void put(const std::vector<Sample>& samples, Kinds guarded = 0);  // Of distinct identities.
  void put_facts(const std::vector<Fact>& facts, Kinds guarded = 0);
  void erase(std::vector<Erasure> erasures);

  void expect_read(const ReadQuery& query);
  std::vector<Position> expect_scan(const ScanQuery& query);
  void expect_history(const HistoryQuery& query);

  // Reads, scans and asks the history of every job that was ever put.
  void expect_everything();

 private:
  struct Job {
    Time started = INT64_MAX;
    std::map<std::pair<Kind, std::string>, Fact> facts;  // None once it is erased.
  };

  jobcache_receipt offer(const Fact& fact, Kinds guarded);

  Subject& subject_;
  std::map<Space, std::map<std::string, Job>> spaces_;
};

}  // namespace jobcache::conformance
