#include "questions/damage.hpp"

namespace jobcache {
namespace {

Facts read_if_reachable(Storage& storage, const std::string& job) {
  try {
    return storage.read({.jobs = {&job, 1}});
  } catch (const Error& error) {
    if (error.code() != Error::kUnavailable) throw;
    return {};  // The reads beside it tell of an outage that concerns the answer.
  }
}

int64_t warnings_of(Storage& storage) {
  int64_t count = 0;
  storage.with_store([&count](Store& store) { count = store.warnings(); });
  return count;
}

}  // namespace

Doubts read_doubts(Storage& storage) {
  const Facts read = read_if_reachable(storage, kUnknownJobDamage);
  return {read.facts, !read.damaged.empty()};
}

Facts read_history(Storage& storage, const HistoryQuery& query, bool& damaged) {
  Facts found;
  // A warning that is not about a skipped record comes only once.
  bool warned = true;
  for (int tries = 0; warned && tries < 2; ++tries) {
    const int64_t before = warnings_of(storage);
    found = storage.history(query);
    warned = !found.partial && warnings_of(storage) > before;
  }
  damaged = damaged || warned || !found.damaged.empty() ||
            (!found.partial && !read_if_reachable(storage, kUnindexedDamage).damaged.empty());
  return found;
}

Exit exit_of_reading(bool partial, bool damaged, const Reply& reply) {
  if (partial) return Exit::kUnreachable;
  if (!damaged) return Exit::kFine;
  reply.note(
      "the store has damage, or lost records to it, so this answer may leave out a failure; see "
      "`jobcache verify`");
  return Exit::kIncomplete;
}

}  // namespace jobcache
