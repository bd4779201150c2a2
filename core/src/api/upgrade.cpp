// `jobcache upgrade`: what the first write does by itself, for a role that a master's is not.
#include "question.hpp"

namespace jobcache {
namespace {

Exit answer_upgrade(Cache& cache, const Request& /*request*/, const Reply& reply) {
  MapPacker row;
  cache.core().storage.with_store([&](Store& store) {
    const int64_t before = store.format();
    row["format"].integer(store.format(store.has_feed() ? kNewestFormat : kFormatWithBases));
    row["format_before"].integer(before);
  });
  reply.row(row.take());
  return Exit::kFine;
}

const Registered<Question> kUpgradeQuestion(
    {.name = "upgrade",
     .summary = "Migrate the store, where the masters' own PostgreSQL role may not",
     .examples = "jobcache upgrade",
     .answer = answer_upgrade,
     .command = "upgrade",
     .one_row = true,
     .writes = true});

}  // namespace
}  // namespace jobcache
