#include "bench/plan.hpp"

#include <sys/mman.h>

#include <jobcache/error.hpp>

#include "base/units.hpp"

namespace jobcache::bench {
namespace {

constexpr int64_t kJidSize = 20;

Error jid_list_failure() {
  return {Error::kFailed, plugin::system_failure("keep", "the benchmark's list of jids").what()};
}

}  // namespace

Plan::Plan(Workload workload, const Settings& settings, Time epoch)
    : workload_(workload),
      epoch_(epoch),
      fleet_(settings.minions),
      lanes_(settings.writers),
      jids_(memfd_create("jids", MFD_CLOEXEC)) {
  if (!jids_) throw jid_list_failure();
}

int64_t Plan::minions_of(int64_t writer) const {
  return (minions() - writer + writers() - 1) / writers();
}

int64_t Plan::returns_in_mix(JobKind kind) const {
  if (kind == JobKind::kPing) return minions();
  return std::max<int64_t>(minions() / (kind == JobKind::kHighstate ? 100 : 10), 1);
}

Step Plan::step(int64_t writer, int64_t number) const {
  if (workload_ == Workload::kMixed) return mixed_step(writer, number);
  if (workload_ == Workload::kScheduled) {
    const int64_t job = number * writers() + writer;
    return {JobKind::kScheduled, job, job % minions(), true};
  }
  const int64_t job = number / minions_of(writer);
  const int64_t place = number % minions_of(writer);
  return {workload_ == Workload::kPing ? JobKind::kPing : JobKind::kHighstate, job,
          place * writers() + writer, place == 0 && job % writers() == writer};
}

// Rounds of a ping, a highstate on a few minions, and some scheduled jobs.
Step Plan::mixed_step(int64_t writer, int64_t number) const {
  const int64_t pings = returns_in_mix(JobKind::kPing);
  const int64_t published = pings + returns_in_mix(JobKind::kHighstate);
  const int64_t scheduled = returns_in_mix(JobKind::kScheduled);
  const int64_t place = number % (published + scheduled);
  const auto job = [&](int64_t in_round) {
    return (number / (published + scheduled) * (2 + scheduled) + in_round) * writers() + writer;
  };
  if (place < pings) return {JobKind::kPing, job(0), place, place == 0};
  if (place < published) return {JobKind::kHighstate, job(1), place - pings, place == pings};
  return {JobKind::kScheduled, job(2 + place - published), number % minions(), true};
}

int64_t Plan::share(int64_t writer, int64_t returns) const {
  const auto part_of = [&](int64_t count) { return (count - writer + writers() - 1) / writers(); };
  if (!fans_out()) return part_of(returns);
  return returns / minions() * minions_of(writer) + part_of(returns % minions());
}

std::vector<std::string> Plan::targets(JobKind kind) const {
  const auto first = fleet_.minions().begin();
  return {first, first + (fans_out() ? minions() : returns_in_mix(kind))};
}

void Plan::note_jid(int64_t job, std::string_view jid) const {
  if (pwrite(jids_.get(), jid.data(), jid.size(), job * kJidSize) != kJidSize) {
    throw jid_list_failure();
  }
}

std::string Plan::jid(int64_t job) const {
  if (fans_out()) return jid_of(epoch_ + job);
  std::string jid(kJidSize, '\0');
  if (pread(jids_.get(), jid.data(), kJidSize, job * kJidSize) != kJidSize) {
    throw jid_list_failure();
  }
  return jid;
}

}  // namespace jobcache::bench
