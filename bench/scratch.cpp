#include "bench/scratch.hpp"

#include <filesystem>
#include <jobcache/url.hpp>
#include <set>

#include "base/secret_url.hpp"
#include "base/text.hpp"
#include "base/units.hpp"
#include "bench/fleet.hpp"
#include "bench/pool.hpp"
#include "storage/store.hpp"

namespace jobcache::bench {
namespace {

constexpr size_t kJobsInErasure = 250;

WorkerPool pool_with_store(const Options& options,
                           const std::function<void(Store&, Worker&)>& use) {
  return WorkerPool({{"housekeeping", [&options, use](Worker& worker) {
                        LogLines lines;
                        Store store(options.url, options, lines);
                        use(store, worker);
                      }}});
}

// Of a store whose URL is a path: a folder, or a file beside which SQLite or its like keeps others.
std::optional<int64_t> inodes_at(const std::string& url) {
  if (url.find(":///") == std::string::npos) return std::nullopt;
  namespace files = std::filesystem;
  const files::path path = plugin::Url(url).path;
  std::error_code error;
  int64_t count = 0;
  if (files::is_directory(path, error)) {
    return 1 + std::distance(files::recursive_directory_iterator(path, error), {});
  }
  for (const auto& entry : files::directory_iterator(path.parent_path(), error)) {
    count += entry.path().native().starts_with(path.native());
  }
  return count > 0 ? std::optional(count) : std::nullopt;
}

// Those of `jobs` that no real master has written to.
std::vector<Erasure> erasures_among(Store& store, Space space, std::span<const std::string> jobs) {
  const Time began = system_time();
  std::set<std::string> own(jobs.begin(), jobs.end());
  // Returns need no reading, since each comes with a load.
  for (const Fact& fact : store.read({space, jobs, kAllKinds & ~kinds(Kind::kReturn)})) {
    if (!fact.master.empty() && fact.master != kBenchName) own.erase(fact.job);
  }
  std::vector<Erasure> erasures;
  for (const std::string& job : own) erasures.push_back({space, job, began});
  return erasures;
}

void erase_own(Store& store, Worker& worker) {
  for (const Space space : {Space::kJobs, Space::kNotes}) {
    for (ScanQuery query{.space = space, .limit = kJobsInErasure};;) {
      const std::vector<Position> page = store.scan(query);
      if (page.empty()) break;
      std::vector<Erasure> erasures = erasures_among(store, space, jobs_of(page));
      store.erase(erasures);
      worker.record(std::ssize(erasures), 0);
      query.after = page.back();
    }
  }
  while (store.tidy()) continue;
}

}  // namespace

Scratch::Scratch(const Options& given, Progress progress)
    : options_{.url = given.url,
               .timeout = given.timeout,
               .power_safe = given.power_safe,
               .group = given.group,
               .plugin_dirs = given.plugin_dirs,
               .master = kBenchName,
               .log = given.log},
      progress_(std::move(progress)) {}

std::string Scratch::name() const { return without_password(options_.url); }

void Scratch::require_empty() const {
  pool_with_store(options_, [](Store& store, Worker&) {
    if (store.plugin().is_sink()) {
      throw Error(
          Error::kInvalid,
          concat(store.name(), " is a sink, which can be neither read back nor cleaned up; ",
                 "give the URL of a store"));
    }
    for (const Space space : kSpaces) {
      if (store.scan({.space = space, .limit = 1}).empty()) continue;
      throw Error(Error::kInvalid, concat(store.name(), " holds data; give the URL of a new or ",
                                          "empty store on the same disk or server"));
    }
  }).run([] {});
}

Footprint Scratch::footprint() const {
  const Shared<int64_t> bytes;
  pool_with_store(options_, [&](Store& store, Worker&) {
    if (store.exists()) bytes[0] = store.describe().bytes;
  }).run([] {});
  return {bytes[0] > 0 ? std::optional(bytes[0]) : std::nullopt, inodes_at(options_.url)};
}

void Scratch::clear() const {
  WorkerPool pool = pool_with_store(options_, erase_own);
  pool.run([&] { progress_("cleaning up, jobs", pool.count(), 0); });
}

void Scratch::clear_or_warn() const {
  try {
    clear();
  } catch (const Error& error) {
    log(options_, LogLevel::kWarning,
        concat("the benchmark's jobs are left in ", name(), ": ", error.what()));
  }
}

}  // namespace jobcache::bench
