#include "transfer/export_check.hpp"

#include <algorithm>
#include <utility>

#include "facts/loss.hpp"

namespace jobcache {

void ExportCheck::took(const LinePlace& line) {
  if (line.in_export == LinePlace::kFirst) finish();
  if (line.in_export != LinePlace::kWithin) in_export_ = line.in_export == LinePlace::kFirst;
  if (line.jid != job_.jid) {
    end_job();
    job_ = line;
  }
  lines_ += line.part.of == 0 || line.part.number == lines_ + 1;
  newest_ = std::max(newest_, line.time);
}

void ExportCheck::finish() {
  end_job();
  if (std::exchange(in_export_, false)) {
    importer_.skip("the rest of " + name_,
                   "the export was cut short; make it again and import that");
  }
}

void ExportCheck::end_job() {
  // An older export does not count a job's lines, so a bad one is taken to be the job's.
  const int64_t whole = job_.part.of > 0 ? job_.part.of : lines_ + (after_bad_line_ ? 1 : 0);
  if (!job_.jid.empty() && lines_ < whole && job_.jid.size() <= JOBCACHE_MAX_NAME) {
    const Time latest = std::max(newest_, importer_.now());
    importer_.add(
        loss_fact({.job = job_.jid, .latest = latest, .records = whole}, job_.time, kLostInExport));
  }
  job_ = {};
  lines_ = newest_ = 0;
  after_bad_line_ = false;
}

}  // namespace jobcache
