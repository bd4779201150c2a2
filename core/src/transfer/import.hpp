// Brings history into a store. It can run beside a live master, and be interrupted and repeated.
#pragma once

#include <functional>
#include <jobcache/options.hpp>
#include <string>

#include "transfer/importer.hpp"

namespace jobcache {

struct ImportOrder {
  // A local_cache folder, the URL of a store, a file of JSON Lines, or "-" for standard input.
  std::string source;
  bool salt_tables = false;  // The URL is that of a database that a returner of Salt's wrote.
  OnSkip skipped;
  std::function<void(const ImportCounts& done)> progress;
};

struct ImportReport {
  ImportCounts imported;
  ImportCounts present;  // In the store already.
  int64_t skipped = 0;
  // Jobs and events that are older than their retention: by the options, or if those give none,
  // by Salt's default.
  ImportCounts overdue;
};

// Writes to the store alone: an import would fill a spool, and old jobs are no news to a sink.
ImportReport import_history(Options options, const ImportOrder& order);

}  // namespace jobcache
