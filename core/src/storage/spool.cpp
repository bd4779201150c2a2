#include "storage/spool.hpp"

#include <algorithm>

#include "base/hash.hpp"
#include "base/text.hpp"
#include "base/units.hpp"
#include "facts/codec.hpp"

namespace jobcache {
namespace {

using plugin::ByteLock;

constexpr char kInUse[] = "in-use";
// The mtimes of these two are those of the last probe by a write and by a read.
constexpr char kOutage[] = "outage";  // Holds the cause.
constexpr char kSilent[] = "silent";
constexpr char kLock[] = "lock";  // Holds the drain's DrainProgress.

// Writers share the gate; whoever concludes that something has been drained holds it alone.
enum LockByte { kGate = 0, kDrainer = 1, kProber = 2 };

constexpr Duration kProbeInterval = kSecond;
constexpr size_t kJobsAPlan = 64;
constexpr size_t kFactsABatch = 256;
constexpr int64_t kBytesABatch = 1 << 20;

// Lets another process go on where one left off, which spares a sink repeats.
struct DrainProgress {
  uint64_t plan = 0;
  uint64_t sent = 0;
};

Time modified(const struct stat& about) {
  return about.st_mtim.tv_sec * kSecond + about.st_mtim.tv_nsec / 1000;
}

template <class Each>
void for_each_fact(Store& store, const Each& each) {
  for (const Space space : kSpaces) {
    for (ScanQuery page{.space = space, .limit = kJobsAPlan};;) {
      const std::vector<Position> positions = store.scan(page);
      if (positions.empty()) break;
      for (const Fact& fact : store.read({space, jobs_of(positions)})) each(fact);
      page.after = positions.back();
    }
  }
}

}  // namespace

Spool::Spool(std::string path, const Options& options, LogLines& log)
    : path_(std::move(path)),
      in_use_path_(concat(path_, "/", kInUse)),
      options_{.power_safe = options.power_safe,
               .group = options.group,
               .spool_max_size = options.spool_max_size},
      log_(log) {}

void Spool::close() {
  waiting_.reset();
  rejected_.reset();
  lock_ = {};
  folder_.reset();
  plan_ = {};
}

void Spool::close_if_removed() {
  struct stat about {};
  if (folder_ && (fstat(folder_->fd(), &about) != 0 || about.st_nlink == 0)) close();
}

const plugin::Folder& Spool::folder() {
  if (!folder_) folder_.emplace(path_, options_.group, true);
  return *folder_;
}

int Spool::lock_file() {
  if (!lock_) lock_ = folder().open(kLock, O_RDWR | O_CREAT);
  return lock_.get();
}

ByteLock Spool::hold_gate(ByteLock::Mode mode) {
  return ByteLock::take(lock_file(), kGate, mode,
                        std::chrono::milliseconds(options_.timeout / kMillisecond), path_);
}

Store& Spool::waiting() {
  if (!waiting_) waiting_.emplace(file_url(path_ + "/waiting"), options_, log_);
  return *waiting_;
}

Store& Spool::rejected() {
  if (!rejected_) rejected_.emplace(file_url(path_ + "/rejected"), options_, log_);
  return *rejected_;
}

bool Spool::in_use() const { return access(in_use_path_.c_str(), F_OK) == 0; }

// Marks the spool as in use, which lasts at least as long as the returned lock.
ByteLock Spool::enter() {
  close_if_removed();
  ByteLock gate = hold_gate(ByteLock::kShared);
  if (!in_use()) {
    folder().open(kInUse, O_WRONLY | O_CREAT);
    if (options_.power_safe) fsync(folder().fd());
  }
  return gate;
}

std::optional<std::string> Spool::outage() {
  close_if_removed();
  const plugin::Fd file = folder().try_open(kOutage, O_RDONLY);
  if (!file) return std::nullopt;
  std::string cause(1024, '\0');
  cause.resize(std::max<ssize_t>(read(file.get(), cause.data(), cause.size()), 0));
  return cause.empty() ? "the store is not answering" : cause;
}

bool Spool::begin_outage(const std::string& cause) {
  const ByteLock gate = enter();
  plugin::Fd file = folder().try_open(kOutage, O_WRONLY | O_CREAT | O_EXCL);
  const bool first = static_cast<bool>(file);
  if (!first) file = folder().open(kOutage, O_WRONLY | O_CREAT | O_TRUNC);
  // The file alone marks the outage, so a full disk only loses the cause.
  std::ignore = write(file.get(), cause.data(), cause.size());
  return first;
}

bool Spool::end_outage() {
  set_silent(false);
  return unlinkat(folder().fd(), kOutage, 0) == 0;
}

bool Spool::is_silent() const { return access(concat(path_, "/", kSilent).c_str(), F_OK) == 0; }

void Spool::set_silent(bool silent) {
  if (!silent) {
    unlinkat(folder().fd(), kSilent, 0);
  } else if (const plugin::Fd file = folder().try_open(kSilent, O_WRONLY | O_CREAT | O_EXCL)) {
    // A write may have waited for a replica or a lock, which a read does not: its turn is due.
    const timespec long_ago[2] = {};
    futimens(file.get(), long_ago);
  }
}

bool Spool::take_probe_turn(Probe probe) {
  const char* marker = probe == Probe::kWrite ? kOutage : kSilent;
  // A reader who may not write here cannot share turns, and probes alone.
  if (faccessat(folder().fd(), marker, W_OK, AT_EACCESS) != 0) return true;
  const auto prober = ByteLock::attempt(lock_file(), kProber, ByteLock::kExclusive);
  struct stat about {};
  if (!prober || fstatat(folder().fd(), marker, &about, 0) != 0) return prober.has_value();
  const Duration since = system_time() - modified(about);
  if (since < kProbeInterval && since > -kMinute) return false;  // Beyond that, the clock was set.
  utimensat(folder().fd(), marker, nullptr, 0);
  return true;
}

void Spool::postpone_probes(Duration delay) {
  const timespec when{(system_time() + std::min(delay, kMinute / 2)) / kSecond, 0};
  const timespec times[] = {when, when};
  utimensat(folder().fd(), kOutage, times, 0);
}

void Spool::add(int64_t bytes, const std::function<void(Store&)>& put) {
  const ByteLock gate = enter();
  if (waiting().describe().bytes + bytes > options_.spool_max_size) {
    throw Error(
        Error::kUnavailable,
        concat("the spool ", path_, " has reached its cap of ", size_text(options_.spool_max_size),
               "; bring the store back, or raise jobcache.spool_max_size"));
  }
  put(waiting());
}

void Spool::set_aside(const Fact& fact) { rejected().put({&fact, 1}); }

Spool::Plan Spool::plan_for(Space space, std::vector<std::string> jobs) {
  Plan plan{space, std::move(jobs)};
  plan.facts = waiting().read({space, plan.jobs});
  std::sort(plan.facts.begin(), plan.facts.end(), by_identity);
  // A summary's checksum covers all of a fact's other fields.
  for (const Fact& fact : plan.facts) plan.digest = hash(fact.summary, hash(fact.key, plan.digest));
  return plan;
}

Spool::Plan Spool::next_plan() {
  for (const Space space : kSpaces) {
    auto jobs = jobs_of(waiting().scan({.space = space, .limit = kJobsAPlan}));
    if (!jobs.empty()) return plan_for(space, std::move(jobs));
  }
  return {};
}

std::vector<Fact> Spool::next_batch(uint64_t& sent) {
  std::vector<Fact> batch;
  int64_t bytes = 0;
  for (size_t taken = 0; sent < plan_.facts.size() && taken < kFactsABatch && bytes < kBytesABatch;
       ++sent, ++taken) {
    const Fact& next = plan_.facts[sent];
    for (Fact& fact : waiting().read(
             {next.space, {&next.job, 1}, kinds(next.kind), kAllKinds, {&next.key, 1}})) {
      bytes += std::ssize(fact.summary) + std::ssize(fact.payload);
      batch.push_back(std::move(fact));
    }
  }
  return batch;
}

// If a writer added to these jobs meanwhile, they stay, and go again.
void Spool::forget_drained() {
  {
    const ByteLock gate = hold_gate(ByteLock::kExclusive);
    if (plan_for(plan_.space, plan_.jobs).digest != plan_.digest) return;
    std::vector<Erasure> jobs;
    for (const std::string& job : plan_.jobs) jobs.push_back({plan_.space, job, INT64_MAX});
    waiting().erase(jobs);
  }
  waiting().tidy();
}

Spool::Step Spool::drain_step(const std::function<void(std::span<const Fact>)>& deliver) {
  const auto drainer = ByteLock::attempt(lock_file(), kDrainer, ByteLock::kExclusive);
  if (!drainer) return Step::kBusy;
  DrainProgress progress;
  if (pread(lock_file(), &progress, sizeof progress, 0) != sizeof progress) progress = {};
  if (plan_.jobs.empty() || plan_.digest != progress.plan) plan_ = next_plan();
  if (plan_.jobs.empty()) return waiting().tidy() ? Step::kMore : Step::kEmpty;
  if (plan_.digest != progress.plan) progress = {plan_.digest, 0};

  deliver(next_batch(progress.sent));
  if (progress.sent >= plan_.facts.size()) {
    forget_drained();
    plan_ = {};
    progress = {};
  }
  if (pwrite(lock_file(), &progress, sizeof progress, 0) != sizeof progress) {
    throw plugin::system_failure("write", folder().path_of(kLock));
  }
  return Step::kMore;
}

void Spool::retire_if_idle() {
  const auto gate = ByteLock::attempt(lock_file(), kGate, ByteLock::kExclusive);
  if (gate && !folder().try_open(kOutage, O_RDONLY) && next_plan().jobs.empty()) {
    unlinkat(folder().fd(), kInUse, 0);
  }
}

void Spool::measure(Backlog& backlog) {
  backlog.rejected_url = rejected().name();
  for_each_fact(rejected(), [&](const Fact&) { ++backlog.rejected; });
  if (!in_use()) return;
  backlog.outage = outage().value_or("");
  for_each_fact(waiting(), [&](const Fact& fact) {
    ++backlog.facts;
    backlog.oldest = std::min(backlog.oldest.value_or(fact.time), fact.time);
  });
  if (backlog.facts > 0) backlog.bytes = waiting().describe().bytes;
}

}  // namespace jobcache
