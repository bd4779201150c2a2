#include <algorithm>
#include <charconv>

#include "base/hash.hpp"
#include "base/text.hpp"
#include "core.hpp"
#include "facts/verdict.hpp"
#include "questions/selection.hpp"

namespace jobcache {
namespace {

// A cursor is a position, so jobs that are written or expire between two pages do not shift it. In
// hexadecimal: the start, the jid unless it is that start's, and a checksum. A letter comes first,
// or `salt-run` might take it for a number.
constexpr size_t kStartDigits = 16;
constexpr size_t kCheckHexadecimal = 6;

std::string cursor_of(const Position& at) {
  constexpr std::string_view kHexadecimal = "0123456789abcdef";
  std::string cursor = hex(static_cast<uint64_t>(at.started));
  if (at.job != jid_of(at.started)) {
    for (const unsigned char byte : at.job)
      cursor += {kHexadecimal[byte >> 4], kHexadecimal[byte & 15]};
  }
  return concat("j", cursor, hex(hash(cursor)).substr(0, kCheckHexadecimal));
}

uint64_t from_hex(std::string_view digits) {
  uint64_t number = 0;
  std::from_chars(digits.data(), digits.data() + digits.size(), number, 16);
  return number;
}

Position position_of(std::string_view cursor) {
  if (const std::string_view digits = cursor.substr(1);
      digits.size() >= kStartDigits + kCheckHexadecimal) {
    Position at{static_cast<Time>(from_hex(digits.substr(0, kStartDigits)) & INT64_MAX), {}};
    for (size_t i = kStartDigits; i < digits.size() - kCheckHexadecimal; i += 2) {
      at.job += static_cast<char>(from_hex(digits.substr(i, 2)));
    }
    if (at.job.empty()) at.job = jid_of(at.started);
    if (at.job.size() <= JOBCACHE_MAX_NAME && cursor_of(at) == cursor) return at;
  }
  throw Error(Error::kInvalid, concat(in_quotes(cursor),
                                      " is not a cursor; give the one that came with the last job "
                                      "of the page before, or none to start at the newest"));
}

ListedJob listed(JobRecord& record) {
  ListedJob row{.nocache = record.nocache, .damaged = record.damaged};
  const Tally tally = record.tally();
  if (tally.expected > 0) row.expected = tally.expected;
  row.succeeded = tally.succeeded;
  row.failed = tally.failed;
  row.missing = tally.missing;
  row.verdict = verdict_of(record);
  row.cursor = cursor_of({record.job.started, record.job.jid});
  row.job = std::move(record.job);
  return row;
}

}  // namespace

bool jobs(Cache& cache, const JobsQuery& query, const std::function<void(const ListedJob&)>& each) {
  return jobs_passing(cache, query, {}, each);
}

bool jobs_passing(Cache& cache, const JobsQuery& query, const JobTest& test,
                  const std::function<void(const ListedJob&)>& each) {
  if (query.limit < 0) throw Error(Error::kInvalid, "limit: give a count, or 0 for no limit");
  const Window window{query.cursor.empty() ? Position::newest() : position_of(query.cursor),
                      static_cast<size_t>(query.limit),
                      {},
                      test,
                      test ? nullptr : &cache.core()};
  return for_each_job(cache.core().storage, query.filter, window,
                      [&](JobRecord& record) { each(listed(record)); });
}

}  // namespace jobcache
