#include "conformance/subject.hpp"

#include <set>

#include "conformance/samples.hpp"

namespace jobcache::conformance {

Subject::Subject(Options options, PluginOptions plugin_options, std::string new_path)
    : options_(std::move(options)),
      new_path_(std::move(new_path)),
      store_(options_.url, options_, log_, std::move(plugin_options)) {}

Options Subject::master(std::string name, Time now) const {
  Options options = options_;
  options.master = std::move(name);
  options.clock = [now] { return now; };
  return options;
}

Child Subject::fork(const std::function<void()>& body) {
  store_.close();
  return Child([&] {
    body();
    return std::string();
  });
}

Lines Subject::at_once(int count, const std::function<std::string(int)>& body) {
  store_.close();
  SharedCount ready;
  std::vector<Child> children;
  for (int i = 0; i < count; ++i) {
    children.emplace_back([&] {
      ready.add();
      ready.await(count);
      return body(i);
    });
  }
  Lines results;
  for (Child& child : children) results.push_back(child.wait());
  return results;
}

std::vector<Fact> Subject::facts_of(const std::string& job) {
  return store_.read({.jobs = {&job, 1}, .payloads = kAllKinds});
}

std::vector<std::string> Subject::all_jobs(Space space) {
  std::vector<std::string> jobs;
  for (ScanQuery query{.space = space};;) {
    const std::vector<Position> page = store_.scan(query);
    for (const Position& position : page) {
      if (position <= query.after) {
        throw Breach(contrast("a scan", concat("a job after ", shown(query.after.job)),
                              shown(position.job)));
      }
      query.after = position;
      jobs.push_back(position.job);
    }
    if (page.size() < query.limit) return jobs;
  }
}

bool Subject::erase(const std::string& job, Time newest) {
  Erasure erasure{.job = job, .newest = newest};
  store_.erase({&erasure, 1});
  return erasure.erased;
}

void Subject::tidy() {
  for (int steps = 0; store_.tidy(); ++steps) {
    expect(steps < 100'000, "tidying", "an end", "more to do after 100,000 steps");
  }
}

// It tries more than once, so that a faulty erase is blamed on the promises about erasing.
void Subject::erase_everything() {
  constexpr size_t kBatch = 256;
  constexpr int kTries = 3;
  if (is_sink()) return;
  for (const Space space : kSpaces) {
    std::vector<std::string> jobs = all_jobs(space);
    const std::vector<std::string> erased = jobs;
    for (int tries = 0; tries < kTries && !jobs.empty(); ++tries, jobs = all_jobs(space)) {
      const std::set<std::string> distinct(jobs.begin(), jobs.end());
      std::vector<Erasure> erasures;
      for (const std::string& job : distinct) erasures.push_back({space, job, INT64_MAX});
      for (size_t at = 0; at < erasures.size(); at += kBatch) {
        store_.erase(std::span(erasures).subspan(at, std::min(kBatch, erasures.size() - at)));
      }
    }
    expect_in_any_order("a scan after erasing every job", {}, jobs);
    // A sample: promises that draw jids leave many thousands.
    const auto some = std::span(erased).first(std::min(erased.size(), kBatch));
    expect_in_any_order("a read after erasing every job", {},
                        lines_of(store_.read({.space = space, .jobs = some})));
  }
  tidy();
}

Lines lines_of(const std::vector<Fact>& facts) {
  Lines lines;
  for (const Fact& fact : facts) {
    lines.push_back(concat("space=", static_cast<int>(fact.space), " job=", shown(fact.job),
                           " kind=", static_cast<int>(fact.kind), " key=", shown(fact.key),
                           " rank=", fact.rank, " master=", shown(fact.master),
                           " digest=", fact.digest, " time=", fact.time, " started=", fact.started,
                           " summary=", fingerprint(fact.summary),
                           " payload=", fingerprint(fact.payload)));
  }
  return lines;
}

void expect_returns(Cache& cache, const std::string& jid, const std::vector<std::string>& minions) {
  const auto line = [](std::string_view minion, std::string_view payload) {
    return concat(shown(minion), " returned ", fingerprint(payload));
  };
  Lines expected;
  for (const std::string& minion : minions) expected.push_back(line(minion, a_return(jid, minion)));
  Lines came;
  cache.returns(jid, {}, [&](Return& each) { came.push_back(line(each.minion, each.payload)); });
  expect_in_order(concat("the returns of job ", shown(jid)), expected, came);
}

}  // namespace jobcache::conformance
