#include "bench/scratch.hpp"

#include <filesystem>
#include <jobcache/ask.hpp>
#include <jobcache/setup.hpp>
#include <jobcache/url.hpp>

#include "base/log.hpp"
#include "base/secret_url.hpp"
#include "base/text.hpp"
#include "base/units.hpp"
#include "bench/fleet.hpp"
#include "bench/pool.hpp"

namespace jobcache::bench {
namespace {

// Only children touch the store, so that an interrupt can end whatever hangs in it.
WorkerPool one_child(const std::function<void(Worker&)>& work) {
  return WorkerPool({{"housekeeping", work}});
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

}  // namespace

void catch_up(Cache& cache, Worker& worker) {
  bool done = false;
  const auto note_end = [&done](std::string_view row) {
    done = Value::trusted(row)["finished"].boolean() == true;
  };
  while (!done && worker.goes_on()) {
    worker.persist([&] { ask(cache, "follow", MapPacker().take(), {note_end}); });
  }
}

Scratch::Scratch(const Options& given, Progress progress)
    : options_{.url = given.url,
               .timeout = given.timeout,
               .power_safe = given.power_safe,
               .group = given.group,
               .plugin_dirs = given.plugin_dirs,
               .master = kBenchName,
               .log = given.log,
               .mask_secrets = given.mask_secrets},
      progress_(std::move(progress)) {}

std::string Scratch::name() const { return shown_url(options_.url); }

void Scratch::require_empty() const {
  one_child([&](Worker&) {
    if (store_info(options_).is_empty) return;
    throw Error(Error::kInvalid, concat(printable(name()), " holds data; give the URL of a new or ",
                                        "empty store on the same disk or server"));
  }).run([] {});
}

void Scratch::create() const {
  one_child([&](Worker& worker) { worker.persist([&] { Cache(options_).new_jid(); }); }).run([] {});
}

Footprint Scratch::footprint() const {
  const Shared<int64_t> bytes;
  one_child([&](Worker&) { bytes[0] = store_info(options_).bytes; }).run([] {});
  return {bytes[0] > 0 ? std::optional(bytes[0]) : std::nullopt, inodes_at(options_.url)};
}

void Scratch::follow() const {
  one_child([&](Worker& worker) {
    Cache cache(options_);
    catch_up(cache, worker);
  }).run([] {});
}

void Scratch::clear() const {
  WorkerPool pool = one_child([&](Worker& worker) {
    erase_own_jobs(options_, [&](int64_t jobs) { worker.record(jobs, 0); });
  });
  pool.run([&] { progress_("cleaning up, jobs", pool.count(), 0); });
}

void Scratch::borrow(const std::function<void()>& work) const {
  require_empty();
  const DeferredSignals signals;
  try {
    work();
  } catch (...) {
    clear_or_warn();
    throw;
  }
  clear();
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
