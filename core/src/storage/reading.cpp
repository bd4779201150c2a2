// The usual ways through a Storage: whole jobs, and payloads a few at a time.
#include <algorithm>

#include "base/text.hpp"
#include "facts/kinds.hpp"
#include "storage/storage.hpp"

namespace jobcache {
namespace {

constexpr int64_t kPayloadBytesARead = 4 << 20;
constexpr size_t kPayloadsARead = 2000;

}  // namespace

std::optional<JobRecord> read_job(Storage& storage, std::string_view jid, Kinds kinds) {
  if (jid.size() > JOBCACHE_MAX_NAME) return std::nullopt;
  const std::string jobs[] = {std::string(jid)};
  const Facts read = storage.read({.jobs = jobs, .kinds = kinds});
  std::vector<JobRecord> records = assemble(read.facts, read.partial);
  if (!records.empty() && records[0].known) return std::move(records[0]);
  if (read.partial) throw only_the_store_knows(jid);
  return std::nullopt;
}

Error unknown_job(std::string_view jid) {
  return {Error::kUnknownJob,
          concat("there is no job ", in_quotes(jid),
                 "; it may have expired or not be recorded yet. `jobcache jobs` lists the jobs")};
}

Error only_the_store_knows(std::string_view jid) {
  return {Error::kUnavailable, concat("the store is unreachable and the spool does not have job ",
                                      in_quotes(jid), "; the log names the cause")};
}

bool with_payloads(Storage& storage, std::span<const Return> returns,
                   const std::function<void(Return&)>& each) {
  bool partial = false;
  while (!returns.empty()) {
    std::vector<std::string> minions;
    for (int64_t bytes = 0;
         minions.size() < std::min(returns.size(), kPayloadsARead) && bytes < kPayloadBytesARead;) {
      const Return& next = returns[minions.size()];
      bytes += next.stored_size;
      minions.push_back(next.minion);
    }
    const Kinds wanted = kinds(Kind::kReturn);
    const Facts read = storage.read({Space::kJobs, {&returns[0].jid, 1}, wanted, wanted, minions});
    partial = partial || read.partial;
    for (const Fact& fact : read.facts) {
      Return whole = return_of(fact);
      // A soft kill shows only in its job's record.
      const auto known = std::ranges::lower_bound(returns, whole.minion, {}, &Return::minion);
      if (known != returns.end() && known->time == whole.time && known->size == whole.size &&
          known->kind != RunKind::kUnknown) {
        whole.succeeded = known->succeeded;
      }
      each(whole);
    }
    returns = returns.subspan(minions.size());
  }
  return partial;
}

}  // namespace jobcache
