#include "reader.hpp"

#include <bit>
#include <unordered_set>

#include "store.hpp"

namespace jobcache::redis {
namespace {

using plugin::concat;
using plugin::view;

// These bound what one round trip makes the server do, and what is held here before it is yielded.
constexpr size_t kJobsAtOnce = 500;
constexpr size_t kHeadsAtOnce = 3000;
constexpr size_t kPayloadsAtOnce = 500;
// Up to so many heads are taken whole, at half the cost of pages: a few milliseconds of the server.
constexpr size_t kLargestUnpaged = 12'000;

// HSCAN may repeat a field on a later page.
void drop_repeats(std::vector<jobcache_fact>& facts) {
  std::array<std::unordered_set<std::string_view>, kKinds> seen;
  if (!facts.empty()) seen.at(facts.back().kind).reserve(facts.size());
  std::erase_if(facts, [&](const jobcache_fact& fact) {
    return !seen.at(fact.kind).insert(view(fact.key)).second;
  });
}

}  // namespace

std::vector<uint8_t> kinds_in(uint32_t kinds) {
  std::vector<uint8_t> found;
  for (kinds &= ~1U; kinds != 0; kinds &= kinds - 1) {
    found.push_back(static_cast<uint8_t>(std::countr_zero(kinds)));
  }
  return found;
}

struct Reader::Job {
  std::string_view name;
  size_t shard = 0;
  std::optional<JobRecord> record;
  uint32_t keyed_kinds = 0;          // Those that are wanted and that it has.
  std::vector<jobcache_fact> facts;  // A damaged one has kind 0.
  std::vector<Reply> replies;        // What the facts point into.
  bool paged = false;
  bool doubtful = false;  // Its pages may have come from different servers.
  bool damaged = false;
};

void Store::read(plugin::Call& call, const jobcache_read_query& query) {
  Reader(call, servers_, keys_).read(query, [&](const jobcache_fact& fact) { call.yield(fact); });
}

void Store::count_returns(plugin::Call& call, std::span<const jobcache_bytes> jobs,
                          std::span<int64_t> returns) {
  for (size_t done = 0; done < jobs.size();) {
    std::vector<Command> commands;
    for (const jobcache_bytes job : jobs.subspan(done, std::min(kJobsAtOnce, jobs.size() - done))) {
      const size_t shard = shard_of(view(job));
      commands.push_back(
          {shard,
           {"HLEN", keys_[shard].heads(JOBCACHE_SPACE_JOBS, JOBCACHE_KIND_RETURN, view(job))}});
    }
    for (const Reply& reply : servers_.run(call, commands, Servers::Mode::kLocalDamage)) {
      returns[done++] = reply.number();
    }
  }
}

void Reader::read(const jobcache_read_query& query, const Consumer& consume) {
  query_ = &query;
  wanted_keys_.clear();
  for (const jobcache_bytes key : std::span(query.keys, query.key_count)) {
    if (key.size > 0) wanted_keys_.push_back(view(key));
  }
  const bool any_key = query.key_count == 0;
  keyed_kinds_ = any_key || !wanted_keys_.empty() ? query.kinds : 0;
  plain_kinds_ = kinds_in(any_key || wanted_keys_.size() < query.key_count ? query.kinds : 0);
  fields_ = {std::string(kRecordField)};
  for (const uint8_t kind : plain_kinds_) {
    fields_.push_back(head_field(kind, ""));
    if (wants_payload(kind)) fields_.push_back(payload_field(kind, ""));
  }

  for (size_t first = 0; first < query.job_count; first += kJobsAtOnce) {
    std::vector<Job> jobs(std::min(kJobsAtOnce, query.job_count - first));
    for (size_t i = 0; i < jobs.size(); ++i) {
      jobs[i].name = view(query.jobs[first + i]);
      jobs[i].shard = shard_of(jobs[i].name);
    }
    read_records(jobs);
    look_for_lost_records(jobs);
    for (size_t from = 0, to = 0; from < jobs.size(); from = to) {
      for (uint64_t size = 0; to < jobs.size() && size < kHeadsAtOnce; ++to) {
        if (jobs[to].keyed_kinds == 0) continue;
        size += wanted_keys_.empty() ? jobs[to].record->puts : wanted_keys_.size();
      }
      const std::span<Job> some = std::span(jobs).subspan(from, to - from);
      read_heads(some);
      read_payloads(some);
      confirm(some);
      for (Job& job : some) {
        if (job.damaged) {
          call_.warn(concat("skipped damaged data in job ", printable(job.name),
                            "; run `jobcache verify --repair`"));
          call_.lost(
              {.known = JOBCACHE_KNOWN_JOB, .space = query.space, .job = plugin::bytes(job.name)});
        }
        for (const jobcache_fact& fact : job.facts) {
          if (fact.kind != 0) consume(fact);
        }
        job = {};
      }
    }
  }
}

std::vector<Reply> Reader::run(std::span<const Command> commands) {
  return servers_.run(call_, commands, Servers::Mode::kLocalDamage);
}

void Reader::read_records(std::span<Job> jobs) {
  std::vector<Command> commands;
  commands.reserve(jobs.size());
  for (const Job& job : jobs) {
    commands.push_back({job.shard, {"HMGET", keys_[job.shard].job(query_->space, job.name)}});
    for (const std::string& field : fields_) commands.back().words.add(field);
  }
  std::vector<Reply> replies = run(commands);
  for (size_t i = 0; i < jobs.size(); ++i) {
    take_record(jobs[i], replies[i]);
    jobs[i].replies.push_back(std::move(replies[i]));
  }
}

// A job without a record is unknown, unless its returns' heads are still there.
void Reader::look_for_lost_records(std::span<Job> jobs) {
  if (query_->space != JOBCACHE_SPACE_JOBS) return;
  std::vector<Job*> absent;
  std::vector<Command> commands;
  for (Job& job : jobs) {
    if (job.record || job.damaged) continue;
    const Keys& keys = keys_[job.shard];
    absent.push_back(&job);
    commands.push_back(
        {job.shard, {"HLEN", keys.heads(query_->space, JOBCACHE_KIND_RETURN, job.name)}});
    // It may have been written just now.
    commands.push_back({job.shard, {"HLEN", keys.job(query_->space, job.name)}});
  }
  if (absent.empty()) return;
  const std::vector<Reply> replies = run(commands);
  for (size_t i = 0; i < absent.size(); ++i) {
    absent[i]->damaged = replies[2 * i].number() > 0 && replies[2 * i + 1].number() == 0;
  }
}

void Reader::read_heads(std::span<Job> jobs) {
  struct Page {
    Job* job;
    uint8_t kind;
    std::string cursor;  // Empty to take the hash whole.
  };
  std::vector<Page> pages;
  for (Job& job : jobs) {
    for (const uint8_t kind : kinds_in(job.keyed_kinds)) {
      pages.push_back({&job, kind, job.record->puts <= kLargestUnpaged ? "" : "0"});
    }
  }
  const uint64_t changes = servers_.changes();
  while (!pages.empty()) {
    std::vector<Command> commands;
    const std::string page_size = concat(std::max<size_t>(kHeadsAtOnce / pages.size(), 100));
    for (const auto& [job, kind, cursor] : pages) {
      const std::string heads = keys_[job->shard].heads(query_->space, kind, job->name);
      commands.push_back({job->shard, !wanted_keys_.empty() ? Words{"HMGET", heads}
                                      : cursor.empty()
                                          ? Words{"HGETALL", heads}
                                          : Words{"HSCAN", heads, cursor, "COUNT", page_size}});
      for (const std::string_view key : wanted_keys_) commands.back().words.add(key);
    }
    std::vector<Reply> replies = run(commands);
    std::vector<Page> unfinished;
    for (size_t i = 0; i < pages.size(); ++i) {
      Job& job = *pages[i].job;
      const uint8_t kind = pages[i].kind;
      const Value reply = job.replies.emplace_back(std::move(replies[i]));
      if (reply.is_error()) {
        job.damaged = true;
      } else if (!wanted_keys_.empty()) {
        for (size_t j = 0; j < wanted_keys_.size(); ++j) {
          take_head(job, kind, wanted_keys_[j], reply[j]);
        }
      } else {
        const bool whole = pages[i].cursor.empty();
        const Value heads = whole ? reply : reply[1];
        // The job's record names this kind, so its hash has been removed.
        job.damaged |= heads.size() == 0 && (whole || (!job.paged && reply[0].text() == "0"));
        for (size_t j = 0; j < heads.size(); j += 2) {
          take_head(job, kind, heads[j].text(), heads[j + 1]);
        }
        if (whole || reply[0].text() == "0") continue;
        unfinished.push_back({&job, kind, std::string(reply[0].text())});
        job.paged = true;
      }
    }
    pages = std::move(unfinished);
  }
  for (Job& job : jobs) {
    if (!job.paged) continue;
    drop_repeats(job.facts);
    job.doubtful = servers_.changes() != changes;
  }
}

void Reader::read_payloads(std::span<Job> jobs) {
  std::vector<Command> commands;
  std::vector<std::pair<Job*, size_t>> owners;  // By command, with its number of facts.
  std::vector<jobcache_fact*> facts;
  const auto fetch = [&] {
    std::vector<Reply> replies = run(commands);
    size_t next = 0;
    for (size_t i = 0; i < replies.size(); ++i) {
      const auto [job, count] = owners[i];
      for (size_t j = 0; j < count; ++j) take_payload(*job, *facts[next++], replies[i][j]);
      job->replies.push_back(std::move(replies[i]));
    }
    commands.clear();
    owners.clear();
    facts.clear();
  };
  for (Job& job : jobs) {
    for (jobcache_fact& fact : job.facts) {
      if (fact.key.size == 0 || !wants_payload(fact.kind)) continue;
      if (owners.empty() || owners.back().first != &job) {
        commands.push_back({job.shard, {"HMGET", keys_[job.shard].job(query_->space, job.name)}});
        owners.emplace_back(&job, 0);
      }
      ++owners.back().second;
      commands.back().words.add(payload_field(fact.kind, view(fact.key)));
      facts.push_back(&fact);
      if (facts.size() == kPayloadsAtOnce) fetch();
    }
  }
  fetch();
}

void Reader::confirm(std::span<Job> jobs) {
  std::vector<Command> commands;
  for (const Job& job : jobs) {
    if (job.keyed_kinds == 0) continue;
    commands.push_back(
        {job.shard, {"HGET", keys_[job.shard].job(query_->space, job.name), kRecordField}});
  }
  const std::vector<Reply> replies = run(commands);
  size_t next = 0;
  for (Job& job : jobs) {
    if (job.keyed_kinds == 0) continue;
    const auto now = JobRecord::parse(replies[next++].text());
    // Fewer puts than before: a replica that lagged has taken over.
    if (job.doubtful || !now || now->epoch != job.record->epoch || now->puts < job.record->puts) {
      read_at_once(job);
    }
  }
}

void Reader::read_at_once(Job& job) {
  const Keys& keys = keys_[job.shard];
  const std::vector<uint8_t> kinds = kinds_in(keyed_kinds_);
  Words words{concat(2 + kinds.size()), keys.marker(), keys.job(query_->space, job.name)};
  std::string payloads;
  for (const uint8_t kind : kinds) {
    words.add(keys.heads(query_->space, kind, job.name));
    payloads += wants_payload(kind) ? '\1' : '\0';
  }
  words.add(std::string(kinds.begin(), kinds.end())).add(payloads).add(concat(fields_.size()));
  for (const std::string& field : fields_) words.add(field);
  for (const std::string_view key : wanted_keys_) words.add(key);

  job = {job.name, job.shard};
  const Value reply = job.replies.emplace_back(servers_.run(
      call_, {job.shard, std::move(words), "snapshot.lua"}, Servers::Mode::kLocalDamage));
  take_record(job, reply.is_error() ? reply : reply[0]);
  for (size_t i = 0; job.record && i < kinds.size(); ++i) {
    const Value found = reply[i + 1];
    for (size_t j = 0; j < found.size(); j += 3) {
      if (jobcache_fact* fact = take_head(job, kinds[i], found[j].text(), found[j + 1])) {
        take_payload(job, *fact, found[j + 2]);
      }
    }
  }
}

// `values` are those of `fields_`.
void Reader::take_record(Job& job, Value values) {
  job.record = JobRecord::parse(values[0].text());
  if (!job.record) {
    job.damaged = values.is_error() || values[0].is_text();
    return;
  }
  job.keyed_kinds = job.record->keyed_kinds & keyed_kinds_;
  size_t next = 1;
  for (const uint8_t kind : plain_kinds_) {
    jobcache_fact* fact = take_head(job, kind, "", values[next++]);
    if (!wants_payload(kind)) continue;
    if (fact) take_payload(job, *fact, values[next]);
    ++next;
  }
}

// Returns the new fact, if there is one. The pointer lasts until the next.
jobcache_fact* Reader::take_head(Job& job, uint8_t kind, std::string_view key, Value head) {
  if (!head.is_text()) return nullptr;
  jobcache_fact fact{query_->space, kind, 0, plugin::bytes(job.name), plugin::bytes(key)};
  fact.started = job.record->started;
  fact.payload = plugin::bytes("");
  const std::optional<uint64_t> put = parse_head(head.text(), fact);
  job.damaged = job.damaged || !put;
  return put && *put <= job.record->puts ? &job.facts.emplace_back(fact) : nullptr;
}

void Reader::take_payload(Job& job, jobcache_fact& fact, Value payload) {
  fact.payload = plugin::bytes(payload.text());
  if (payload.is_text()) return;
  fact.kind = 0;
  job.damaged = true;
}

}  // namespace jobcache::redis
