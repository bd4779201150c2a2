#include "bench/temporary_store.hpp"

#include <cstdlib>
#include <filesystem>
#include <jobcache/files.hpp>
#include <jobcache/upkeep.hpp>

#include "base/store_url.hpp"
#include "base/text.hpp"
#include "base/units.hpp"

namespace jobcache::bench {

TemporaryStore::TemporaryStore(const Options& master)
    : options_{.timeout = master.timeout,
               .plugin_dirs = master.plugin_dirs,
               .redact = master.redact,
               .keep = master.keep,
               .rules = master.rules,
               .redact_text = master.redact_text,
               .secrets = master.secrets,
               .mask_secrets = master.mask_secrets} {
  const char* variable = std::getenv("TMPDIR");
  const std::string parent = variable != nullptr && *variable == '/' ? variable : "/tmp";
  folder_ = parent + "/jobcache-bench-XXXXXX";
  if (mkdtemp(folder_.data()) == nullptr) {
    throw Error(Error::kInvalid, concat(plugin::system_failure("make a folder in", parent).what(),
                                        "; TMPDIR says where"));
  }
  options_.url = file_url(folder_ + "/jobs");
}

TemporaryStore::~TemporaryStore() {
  cache_.reset();
  std::error_code ignored;
  std::filesystem::remove_all(folder_, ignored);
}

Cache& TemporaryStore::cache() { return cache_ ? *cache_ : cache_.emplace(options_); }

std::map<std::string, Duration> TemporaryStore::retentions() const {
  Options later = options_;
  later.clock = [] { return system_time() + 100 * 365 * kDay; };
  Cache cache(later);
  std::map<std::string, Duration> kept;
  expire(cache,
         {.dry_run = true, .each = [&](const ExpiredJob& due) { kept[due.job.jid] = due.keep; }});
  return kept;
}

}  // namespace jobcache::bench
