#include "client.hpp"

#include <dirent.h>

#include <cstdlib>

namespace jobcache::file::test {
namespace {

using plugin::bytes;
using plugin::view;

constexpr uint8_t kVetoKind = 9;

Lines sorted(Lines lines) {
  std::sort(lines.begin(), lines.end());
  return lines;
}

std::vector<jobcache_bytes> as_bytes(const Lines& texts) {
  std::vector<jobcache_bytes> all;
  for (const std::string& text : texts) all.push_back(bytes(text));
  return all;
}

bool wanted(const Lines& keys, const std::string& key) {
  return keys.empty() || std::find(keys.begin(), keys.end(), key) != keys.end();
}

Lines names_in(const std::string& path) {
  Lines names;
  const std::unique_ptr<DIR, int (*)(DIR*)> folder(opendir(path.c_str()), closedir);
  while (const dirent* entry = readdir(folder.get())) {
    if (entry->d_name[0] != '.') names.emplace_back(entry->d_name);
  }
  return names;
}

}  // namespace

std::string Fact::text() const { return concat(job, " ", kind, " ", key, " ", rank, " ", payload); }

Scratch::Scratch() {
  // In memory where possible: these tests sync thousands of times.
  path_ = concat(access("/dev/shm", W_OK) == 0 ? "/dev/shm" : "/tmp", "/jobcache-file-XXXXXX");
  if (mkdtemp(path_.data()) == nullptr) throw plugin::system_failure("create", path_);
}

Scratch::~Scratch() {
  restore({});
  rmdir(path_.c_str());
}

std::map<std::string, std::string> Scratch::files() const {
  std::map<std::string, std::string> files;
  for (const std::string& name : names_in(path_)) {
    const File file(plugin::Fd(open(concat(path_, "/", name).c_str(), O_RDONLY)), name);
    std::string& content = files[name];
    content.resize(file.size());
    file.read(0, content.data(), content.size());
  }
  return files;
}

void Scratch::restore(const std::map<std::string, std::string>& files) const {
  for (const std::string& name : names_in(path_)) unlink(concat(path_, "/", name).c_str());
  for (const auto& [name, content] : files) write(name, content);
}

void Scratch::write(const std::string& name, const std::string& bytes) const {
  const std::string path = concat(path_, "/", name);
  File(plugin::Fd(open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC, 0600)), path).write(0, bytes);
}

Client::Client(const std::string& path, const Thresholds& thresholds, bool may_create)
    : jobcache_call{sizeof(jobcache_call), 60'000} {
  warn = [](jobcache_call* call, const char* message) {
    static_cast<Client*>(call)->warnings.emplace_back(message);
  };
  lost = [](jobcache_call* /*call*/, const jobcache_loss* /*loss*/) {};
  fact = [](jobcache_call* call, const jobcache_fact* found) {
    const Fact copy{std::string(view(found->job)),
                    found->kind,
                    std::string(view(found->key)),
                    found->rank,
                    found->started,
                    std::string(view(found->payload))};
    static_cast<Client*>(call)->facts_.push_back(copy.text());
  };
  job = [](jobcache_call* call, jobcache_bytes name, int64_t started) {
    static_cast<Client*>(call)->jobs_.emplace_back(started, view(name));
  };
  const std::string url = "file://" + path;
  const jobcache_settings settings{sizeof settings, url.c_str(), "", may_create ? 1 : 0};
  store_ = std::make_unique<Store>(call_, settings, thresholds);
}

std::vector<int> Client::put(const std::vector<Fact>& facts) {
  std::vector<jobcache_fact> offers;
  for (const Fact& one : facts) {
    offers.push_back({.kind = one.kind,
                      .unless_kind = one.unless_kind,
                      .job = bytes(one.job),
                      .key = bytes(one.key),
                      .rank = one.rank,
                      .time = one.rank,
                      .started = one.started,
                      .payload = bytes(one.payload)});
  }
  std::vector<jobcache_receipt> receipts(offers.size());
  store_->put(call_, offers, receipts);
  std::vector<int> verdicts;
  for (const jobcache_receipt& receipt : receipts) verdicts.push_back(receipt.verdict);
  return verdicts;
}

bool Client::erase(const std::string& name, int64_t newest) {
  jobcache_erasure erasure{JOBCACHE_SPACE_JOBS, bytes(name), newest};
  store_->erase(call_, {&erasure, 1});
  return erasure.erased != 0;
}

bool Client::tidy_once() { return store_->tidy(call_); }

void Client::tidy() {
  while (tidy_once()) continue;
}

Lines Client::take_facts() { return sorted(std::exchange(facts_, {})); }

Lines Client::read(const std::string& name, uint32_t kinds, const Lines& keys) {
  const jobcache_bytes one = bytes(name);
  const auto key_bytes = as_bytes(keys);
  store_->read(call_,
               {0, JOBCACHE_SPACE_JOBS, &one, 1, key_bytes.data(), keys.size(), kinds, kinds});
  return take_facts();
}

Lines Client::scan(bool newest_first, size_t page) {
  jobs_.clear();
  std::pair<int64_t, std::string> after{newest_first ? INT64_MAX : -1, ""};
  for (size_t expected = 0; jobs_.size() == expected; expected += page) {
    if (!jobs_.empty()) after = jobs_.back();
    store_->scan(call_,
                 {0, JOBCACHE_SPACE_JOBS, newest_first, after.first, bytes(after.second), page});
  }
  Lines lines;
  for (const auto& [started, name] : jobs_) lines.push_back(concat(started, " ", name));
  return lines;
}

Lines Client::history(const Lines& keys, size_t limit) {
  const auto key_bytes = as_bytes(keys);
  store_->history(call_, {0, JOBCACHE_KIND_RETURN, key_bytes.data(), keys.size(), limit});
  return take_facts();
}

Lines Client::everything() {
  Lines all;
  scan(false, 1000);
  for (const auto& [started, name] : jobs_) {
    for (std::string& line : read(name)) all.push_back(std::move(line));
  }
  return sorted(all);
}

Lines Client::examine(jobcache_examination examination) {
  Lines earlier = std::exchange(warnings, {});
  store_->examine(call_, examination);
  return std::exchange(warnings, earlier);
}

std::vector<int> Model::put(const std::vector<Fact>& facts) {
  std::vector<int> verdicts;
  for (const Fact& fact : facts) {
    int64_t& started = starts_.emplace(fact.job, fact.started).first->second;
    started = std::min(started, fact.started);
    const auto incumbent = facts_.find(fact.identity());
    const auto vetoes = [&](const Fact& other) { return other.kind == fact.unless_kind; };
    if (facts_.contains({fact.job, fact.unless_kind, ""}) ||
        std::any_of(facts.begin(), facts.end(), vetoes)) {
      verdicts.push_back(JOBCACHE_DROPPED);
    } else if (incumbent != facts_.end() && incumbent->second.rank <= fact.rank) {
      verdicts.push_back(JOBCACHE_KEPT);
    } else {
      verdicts.push_back(incumbent == facts_.end() ? JOBCACHE_ADDED : JOBCACHE_REPLACED);
      facts_[fact.identity()] = fact;
    }
  }
  return verdicts;
}

bool Model::erase(const std::string& job, int64_t newest) {
  const auto first = facts_.lower_bound({job, 0, ""});
  const auto last = facts_.lower_bound({job, 32, ""});
  if (std::any_of(first, last, [&](const auto& one) { return one.second.rank > newest; })) {
    return false;
  }
  facts_.erase(first, last);
  return starts_.erase(job) > 0;
}

Lines Model::read(const std::string& job, uint32_t kinds, const Lines& keys) const {
  Lines lines;
  for (auto at = facts_.lower_bound({job, 0, ""}); at != facts_.end() && at->second.job == job;
       ++at) {
    const Fact& fact = at->second;
    if (plugin::has_kind(kinds, fact.kind) && wanted(keys, fact.key)) lines.push_back(fact.text());
  }
  return sorted(lines);
}

Lines Model::scan(bool newest_first) const {
  std::vector<std::pair<int64_t, std::string>> jobs;
  for (const auto& [job, started] : starts_) jobs.emplace_back(started, job);
  std::sort(jobs.begin(), jobs.end());
  Lines lines;
  for (const auto& [started, job] : jobs) lines.push_back(concat(started, " ", job));
  if (newest_first) std::reverse(lines.begin(), lines.end());
  return lines;
}

Lines Model::history(const Lines& keys, size_t limit) const {
  std::map<int64_t, Fact> latest_first;
  for (const auto& [identity, fact] : facts_) {
    if (fact.kind == JOBCACHE_KIND_RETURN && wanted(keys, fact.key))
      latest_first[-fact.rank] = fact;
  }
  Lines lines;
  std::map<std::string, size_t> counts;
  for (auto& [order, fact] : latest_first) {
    fact.payload.clear();
    if (limit == 0 || ++counts[fact.key] <= limit) lines.push_back(fact.text());
  }
  return sorted(lines);
}

Lines Model::everything() const {
  Lines lines;
  for (const auto& [identity, fact] : facts_) lines.push_back(fact.text());
  return sorted(lines);
}

std::vector<Fact> Workload::facts(int most) {
  const std::string name = job();
  std::map<std::tuple<std::string, uint8_t, std::string>, Fact> distinct;
  for (int left = 1 + below(most); left > 0; --left) {
    Fact fact{name,       JOBCACHE_KIND_RETURN,
              key(),      int64_t{below(1000)} << 20 | ++serial_,
              below(300), std::string(below(10) == 0 ? below(900) : below(20), 'a' + below(26)),
              kVetoKind};
    if (const int lot = below(8 * most); lot < 4) {
      fact = {name, lot == 0 ? kVetoKind : uint8_t{JOBCACHE_KIND_LOAD}, "", fact.rank,
              fact.started};
    }
    distinct[fact.identity()] = fact;
  }
  std::vector<Fact> facts;
  for (const auto& [identity, fact] : distinct) facts.push_back(fact);
  return facts;
}

}  // namespace jobcache::file::test
