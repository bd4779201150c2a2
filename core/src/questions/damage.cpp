#include "questions/damage.hpp"

namespace jobcache {

Facts read_history(Storage& storage, const HistoryQuery& query, bool& damaged) {
  Facts found = storage.history(query);
  damaged = damaged || !found.damaged.empty();
  return found;
}

Exit exit_of_reading(bool partial, bool damaged, const Reply& reply) {
  if (partial) return Exit::kUnreachable;
  if (!damaged) return Exit::kFine;
  reply.note(
      "the store has damage, or lost records to it, so this answer may leave out a failure; run "
      "`jobcache verify`, and if that finds nothing, import a whole export");
  return Exit::kIncomplete;
}

}  // namespace jobcache
