// `jobcache upgrade`: lets a store that release 1 made hold bases.
#include <algorithm>

#include "base/text.hpp"
#include "base/units.hpp"
#include "expiry/master_notes.hpp"
#include "question.hpp"

namespace jobcache {
namespace {

// A master that has since been upgraded has a later note, of this release.
void require_no_release_1(const std::vector<MasterNote>& notes, Time now) {
  std::vector<std::string> masters;
  for (const MasterNote& note : notes) {
    const auto is_later = [&note](const MasterNote& other) {
      return other.master == note.master && other.shipped_until && other.time > note.time;
    };
    if (note.shipped_until || !note.is_current(now) || std::ranges::any_of(notes, is_later))
      continue;
    masters.push_back(concat(in_quotes(note.master), " at ", iso_time(note.time)));
  }
  if (masters.empty()) return;
  throw Error(
      Error::kFailed,
      concat("release 1 cannot use format 2, and was last heard of on master ", join(masters, ", "),
             "; upgrade jobcache there and let the master run for a minute. If it is gone "
             "for good, name it to `jobcache expire --forget-master`"));
}

Exit answer_upgrade(Cache& cache, const Request& /*request*/, const Reply& reply) {
  Core& core = cache.core();
  const Time now = core.now();
  MapPacker row;
  core.storage.with_store([&](Store& store) {
    if (!store.may_hold_bases()) {
      throw Error(Error::kInvalid,
                  concat("the plugin ", store.plugin().name, " knows only format 1, and keeps ",
                         "working with it; for format 2 it needs the slot raise_format"));
    }
    const int64_t before = store.format();
    if (before < kFormatWithBases) require_no_release_1(read_notes(store), now);
    row["format"].integer(before < kFormatWithBases ? store.format(kFormatWithBases) : before);
    row["format_before"].integer(before);
  });
  reply.row(row.take());
  return Exit::kFine;
}

const Registered<Question> kUpgradeQuestion(
    {.name = "upgrade",
     .summary = "Move the store for good to format 2, in which highstates take far less room",
     .examples = "jobcache upgrade",
     .answer = answer_upgrade,
     .command = "upgrade",
     .one_row = true,
     .writes = true});

}  // namespace
}  // namespace jobcache
