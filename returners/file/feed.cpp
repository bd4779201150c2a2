// The log is the feed. A cursor is a position, with a checksum of the bytes before it, which tells
// this log from one that was restored and has since grown as long.

#include <algorithm>

#include "store.hpp"

namespace jobcache::file {
namespace {

constexpr uint64_t kCheckedBytes = 4096;

std::string cursor_at(Log& log, Position at) {
  const Segment& segment = log.segment_at(at);
  const uint64_t size = std::min(kCheckedBytes, at - segment.name.base);
  Window window(segment);
  std::string cursor;
  put_fixed(cursor, at);
  put_fixed(cursor, checksum(size > 0 ? window.bytes(at - size, size) : "", segment.name.salt));
  return cursor;
}

// Returns whether the record is a change.
bool yield_change(Call& call, const Record& record) {
  const bool vacates =
      record.type == Record::kErasure || (record.type == Record::kStart && record.continued);
  const bool adds = record.type == Record::kFact && !record.copied;
  if (record.space == JOBCACHE_SPACE_NOTES || !(vacates || adds)) return false;
  call.change({.space = record.space,
               .kind = record.kind,
               .job = plugin::bytes(record.job),
               .key = plugin::bytes(record.key),
               .started = record.started});
  return true;
}

// Moves `at` past what it yields. Damage may hide any change, and so makes the cursor too old.
jobcache_feed_end yield_changes(Call& call, Ledger& ledger, Position& at, size_t limit) {
  Log& log = ledger.log();
  for (size_t count = 0; at < ledger.end();) {
    const Position stop = std::min(ledger.end(), log.next_base(at).value_or(ledger.end()));
    for (Scanner scanner(log.segment_at(at), at, stop); at < stop; at = scanner.position()) {
      if (count >= limit) return JOBCACHE_FEED_MORE;
      const Piece piece = scanner.next();
      if (piece.kind != Piece::kRecord) return JOBCACHE_FEED_TOO_OLD;
      if (yield_change(call, piece.record)) ++count;
    }
  }
  return JOBCACHE_FEED_CAUGHT_UP;
}

}  // namespace

void Store::feed(Call& call, const jobcache_feed_query& query) {
  ledger_.attempt(call, [&] {
    ledger_.catch_up(call);
    const std::string_view given = plugin::view(query.cursor);
    Position at = Decoder(given).fixed();
    const bool is_of_this_log =
        at >= ledger_.log().floor() && at <= ledger_.end() && cursor_at(ledger_.log(), at) == given;
    const jobcache_feed_end end =
        is_of_this_log ? yield_changes(call, ledger_, at, query.limit) : JOBCACHE_FEED_TOO_OLD;
    call.cursor(cursor_at(ledger_.log(), end == JOBCACHE_FEED_TOO_OLD ? ledger_.end() : at), end);
  });
}

}  // namespace jobcache::file
