// The slots that change a store. Each builds calls of the script with its name.
#include <bit>

#include "reader.hpp"
#include "store.hpp"

namespace jobcache::redis {
namespace {

using plugin::Call;
using plugin::concat;
using plugin::view;

// Redis hangs up on a longer command without a word, which would pass for an outage for ever.
constexpr size_t kLongestCommand = size_t{1} << 30;
// Erasures in one round trip. Redis serves nobody else while it works through them.
constexpr size_t kErasuresAtOnce = 200;
constexpr std::string_view kErasedHashesAtOnce = "100";
// A job that changes between the look and the erasure this often is not idle, and is spared.
constexpr int kErasureTries = 8;

// The job's place among put.lua's keys. The hashes of heads follow it.
constexpr size_t kJobPlace = 4;

// Takes one fact's receipt off the front of put.lua's answer.
jobcache_receipt take_receipt(std::string_view& answer) {
  const int32_t verdict = static_cast<uint8_t>(answer.at(0));
  answer.remove_prefix(1);
  if (verdict != JOBCACHE_REPLACED && verdict != JOBCACHE_KEPT) return {verdict, 0, 0};
  const jobcache_receipt receipt = receipt_of(verdict, answer);
  answer = answer.substr(16);
  return receipt;
}

bool holds_newer_fact(Reader reader, const jobcache_erasure& erasure) {
  bool newer = false;
  const jobcache_read_query all{sizeof all, erasure.space, &erasure.job, 1, nullptr, 0, ~0U, 0};
  reader.read(all, [&](const jobcache_fact& fact) { newer = newer || fact.time > erasure.newest; });
  return newer;
}

}  // namespace

Command Store::put_command(std::span<const jobcache_fact> facts, uint32_t guarded) {
  const uint8_t space = facts.front().space;
  const std::string_view job = view(facts.front().job);
  int64_t started = INT64_MAX;
  uint32_t keyed_kinds = 0;
  for (const jobcache_fact& fact : facts) {
    started = std::min(started, fact.started);
    if (fact.key.size > 0) keyed_kinds |= JOBCACHE_KIND_BIT(fact.kind);
  }
  Command command{shard_of(job), {}, "put.lua"};
  const Keys& keys = keys_[command.shard];
  Words& words = command.words;
  words.add(concat(kJobPlace + std::popcount(keyed_kinds) + 1));
  words.add(keys.marker()).add(keys.starts(space)).add(keys.history()).add(keys.job(space, job));
  for (const uint8_t kind : kinds_in(keyed_kinds)) words.add(keys.heads(space, kind, job));
  words.add(keys.feed());
  words.add(concat(encoded(static_cast<uint64_t>(started)), token(), job));
  for (const jobcache_fact& fact : facts) {
    const int earlier_kinds = std::popcount(keyed_kinds & (JOBCACHE_KIND_BIT(fact.kind) - 1));
    const size_t place = fact.key.size == 0 ? kJobPlace : kJobPlace + 1 + earlier_kinds;
    words.add(std::string{static_cast<char>(fact.kind), static_cast<char>(fact.unless_kind),
                          static_cast<char>(place), is_listed(space, fact.kind) ? '\1' : '\0',
                          plugin::has_kind(guarded, fact.kind) ? '\1' : '\0'});
    words.add(view(fact.key)).add(head_of(fact)).refer_to(view(fact.payload));
  }
  if (words.bytes() >= kLongestCommand) {
    throw plugin::Failure(JOBCACHE_PLUGIN_REJECTED,
                          "Redis takes less than 1 GiB for one job at a time; write fewer returns "
                          "at once");
  }
  return command;
}

void Store::put(Call& call, std::span<const jobcache_fact> facts,
                std::span<jobcache_receipt> receipts) {
  std::vector<Command> commands;
  for (size_t first = 0, end = 1; first < facts.size(); ++end) {
    if (end < facts.size() && facts[end].space == facts[first].space &&
        view(facts[end].job) == view(facts[first].job)) {
      continue;
    }
    commands.push_back(put_command(facts.subspan(first, end - first), call.guarded_kinds()));
    first = end;
  }
  size_t next = 0;
  bool outdated = false;
  for (const Reply& reply : servers_.run(call, commands, Servers::Mode::kReplicated)) {
    std::string_view answer = reply.text();
    outdated = outdated || answer.at(0) != '0' + kFormat;
    if (answer.at(0) == '0' && std::exchange(marked_, false)) {
      call.warn(
          "Redis has lost the jobs that it held, through a restart without persistence or a "
          "flush; storing goes on. Set `appendonly yes` to keep them through restarts");
    }
    answer.remove_prefix(1);
    while (!answer.empty() && next < receipts.size()) receipts[next++] = take_receipt(answer);
  }
  if (outdated) raise_format(call, kFormat);
}

Command Store::erase_command(const jobcache_erasure& erasure, std::string_view record) {
  const std::string_view job = view(erasure.job);
  const std::vector<uint8_t> kinds = kinds_in(JobRecord::parse(record).value().keyed_kinds);
  Command command{shard_of(job), {concat(6 + 2 * kinds.size())}, "erase.lua"};
  const Keys& keys = keys_[command.shard];
  Words& words = command.words;
  words.add(keys.marker()).add(keys.starts(erasure.space)).add(keys.history()).add(keys.erased());
  words.add(keys.job(erasure.space, job));
  std::vector<std::string> fields;
  for (const uint8_t kind : kinds) {
    fields.push_back(is_listed(erasure.space, kind) ? concat(token(), encoded(kind, 1), job) : "");
    words.add(keys.heads(erasure.space, kind, job)).add(keys.erased(fields.back()));
  }
  words.add(keys.feed());
  words.add(job).add(record).add(encoded(std::max<int64_t>(erasure.newest, 0)));
  words.add(listed_kinds(erasure.space));
  for (const std::string& field : fields) words.add(field);
  return command;
}

// A script must name its keys, so each job's record is read first to learn which it has.
void Store::erase(Call& call, std::span<jobcache_erasure> jobs) {
  for (size_t first = 0; first < jobs.size(); first += kErasuresAtOnce) {
    std::vector<jobcache_erasure*> open;
    for (size_t i = first; i < std::min(jobs.size(), first + kErasuresAtOnce); ++i) {
      open.push_back(&jobs[i]);
    }
    for (int tries = 0; tries < kErasureTries && !open.empty(); ++tries) {
      std::vector<Command> commands;
      for (const jobcache_erasure* erasure : open) {
        const size_t shard = shard_of(view(erasure->job));
        commands.push_back(
            {shard, {"HGET", keys_[shard].job(erasure->space, view(erasure->job)), kRecordField}});
      }
      const std::vector<Reply> records = servers_.run(call, commands, Servers::Mode::kLocalDamage);
      commands.clear();
      std::vector<jobcache_erasure*> due;
      for (size_t i = 0; i < open.size(); ++i) {
        const auto record = JobRecord::parse(records[i].is_text() ? records[i].text() : "");
        if (!record || (record->newest > open[i]->newest &&
                        holds_newer_fact({call, servers_, keys_}, *open[i]))) {
          continue;
        }
        due.push_back(open[i]);
        commands.push_back(erase_command(*open[i], records[i].text()));
      }
      const std::vector<Reply> outcomes = servers_.run(call, commands);
      open.clear();
      for (size_t i = 0; i < due.size(); ++i) {
        due[i]->erased = outcomes[i].number() == 1;
        if (!due[i]->erased) open.push_back(due[i]);
      }
    }
  }
}

bool Store::tidy(Call& call) {
  std::vector<Command> commands;
  for (size_t shard = 0; shard < kShards; ++shard) {
    commands.push_back({shard, {"HRANDFIELD", keys_[shard].erased(), kErasedHashesAtOnce}});
  }
  const std::vector<Reply> erased = servers_.run(call, commands);
  bool more = shorten_feed(call);
  for (size_t shard = 0; shard < kShards; ++shard) {
    const Value& fields = erased[shard];
    if (fields.size() == 0) continue;
    const Keys& keys = keys_[shard];
    Words words{concat(3 + 2 * fields.size()), keys.marker(), keys.history(), keys.erased()};
    for (size_t i = 0; i < fields.size(); ++i) {
      const std::string_view field = fields[i].text();
      words.add(keys.erased(field));
      words.add(keys.heads(JOBCACHE_SPACE_JOBS, field.at(8), field.substr(9)));
    }
    for (size_t i = 0; i < fields.size(); ++i) words.add(fields[i].text());
    // One shard at a time, so that writers get their turn in between.
    servers_.run(call, {shard, std::move(words), "tidy.lua"});
    more = true;
  }
  return more;
}

}  // namespace jobcache::redis
