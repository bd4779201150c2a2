// The part of Ledger that chooses, writes and merges index runs. None of it holds up other writers.

#include "ledger.hpp"
#include "run_writer.hpp"

namespace jobcache::file {
namespace {

constexpr size_t kFanIn = 4;
constexpr size_t kShareThatUpkeepSaves = 8;
// A writer merges this many entries for each record that it has indexed: about three times what
// keeps pace, and some milliseconds' work.
constexpr size_t kEntriesPerRecord = 32;
// A run grows to this size, or to a share of the index. Merging takes as much room again.
constexpr uint64_t kLargeRun = 32 << 20;
constexpr uint64_t kLargeRunsInIndex = 8;

std::shared_ptr<Run> find_run(const Index::Runs& runs, RunName name) {
  const auto found = std::ranges::find(runs, name, &Run::name);
  return found == runs.end() ? nullptr : *found;
}

uint64_t size_of(std::span<const std::shared_ptr<Run>> runs) {
  uint64_t size = 0;
  for (const auto& run : runs) size += run->size();
  return size;
}

// Goes on with the draft in `file` while the budget of entries lasts. True once it is whole.
bool write_merged(const Index::Runs& runs, RunName name, Position floor, const File& file,
                  size_t& budget) {
  Merged merged;
  Garbage garbage;
  uint64_t filtered_keys = 0;
  for (const auto& run : runs) {
    merged.add(std::make_unique<RunCursor>(*run));
    filtered_keys += run->footer().filtered_keys;
    for (const auto& [segment, bytes] : run->footer().garbage) {
      if (segment >= floor) garbage[segment] += bytes;
    }
  }
  RunWriter writer(name, filtered_keys, &file);
  for (merged.seek(writer.resume()); merged.valid(); merged.next(), --budget) {
    if (budget == 0) {
      writer.suspend(merged.key());
      return false;
    }
    if (merged.entry().at >= floor) writer.add(merged.key(), merged.entry());
  }
  writer.finish(std::move(garbage));
  return true;
}

bool overlap(RunName one, RunName other) { return one.from < other.to && other.from < one.to; }

}  // namespace

// Lists the folder, and makes the index reach the newest segment, reusing what it can.
void Ledger::load(Call& call) {
  loaded_ = false;
  listing_ = directory_.list(call);
  if (!log_.continues_as(listing_.segments)) index_.reset(0);
  log_.adopt(listing_.segments);
  const Position log_end = Log::end_of(log_.newest());
  for (const RunName name : listing_.runs) {
    if (name.to > log_end && rejected_.insert(name).second) {
      call.warn(concat(log_.newest().file.path(), " was cut short: at least ", name.to - log_end,
                       " bytes are lost from its end"));
    }
  }
  const Index::Runs known = index_.runs();
  std::unique_ptr<Tail> tail = index_.swap_tail(nullptr);
  index_.reset(log_.floor());
  chain_runs(call, known);
  if (tail->from() == index_.tail().from() && tail->to() <= log_end) {
    index_.swap_tail(std::move(tail));
  }
  fold_sealed(call, log_.newest().name.base);
  loaded_ = true;
}

// Covers the log with the longest runs there are, and reads the log itself where there are none.
void Ledger::chain_runs(Call& call, const Index::Runs& known) {
  while (true) {
    const auto fits = [this](RunName name) {
      return name.to > end() &&
             (name.from == end() || (name.from < end() && end() == log_.floor()));
    };
    std::optional<RunName> best;
    Position next = UINT64_MAX;
    for (const RunName name : listing_.runs) {
      if (rejected_.contains(name)) continue;
      if (fits(name) && (!best || name.to >= best->to)) best = name;
      if (name.from > end()) next = std::min(next, name.from);
    }
    const auto unsaved = std::ranges::find_if(known, [&](const auto& run) {
      return !run->saved() && fits(run->name()) && run->name().to <= next;
    });
    if (best) {
      std::shared_ptr<Run> run = find_run(known, *best);
      if (!run || !run->saved()) {
        run = std::make_shared<Run>(*best, directory_.open(best->text(), O_RDONLY));
      }
      index_.extend(std::move(run));
    } else if (unsaved != known.end()) {
      index_.extend(*unsaved);
    } else if (next != UINT64_MAX) {
      fold_sealed(call, next);
    } else {
      return;
    }
  }
}

bool Ledger::tail_is_full(uint64_t times) const {
  const Tail& tail = index_.tail();
  return tail.records() >= thresholds_.tail_records * times ||
         tail.to() - tail.from() >= thresholds_.tail_bytes * times;
}

void Ledger::save_tail(Call& call) {
  const size_t records = std::max(index_.tail().records(), thresholds_.tail_records);
  {
    const Position from = index_.tail().from();
    Claims claims = directory_.claims();
    if (!claims.take(from)) return;
    load(call);
    if (index_.tail().from() != from) return;  // Another writer was first.
    index_.freeze_tail();
    try {
      if (index_.tail().from() != from) index_.runs().back()->save(directory_);
    } catch (const DiskFull&) {
      return;  // As in save_runs.
    }
  }
  save_runs();
  remove_leftovers();
  merge_some(call, records * kEntriesPerRecord);
}

void Ledger::save_runs() {
  remove_rejected_runs();
  for (const auto& run : index_.runs()) {
    if (run->saved()) continue;
    try {
      if (Claims claims = directory_.claims(); claims.take(run->name().from)) run->save(directory_);
    } catch (const DiskFull&) {
      return;  // It serves as well from memory, and erasing must go on.
    }
  }
}

// Before anything is appended: new records could make a run that outreaches the log look right.
void Ledger::remove_rejected_runs() {
  if (rejected_.empty()) return;
  for (const RunName name : std::exchange(listing_.drafts, {})) directory_.remove(name.draft());
  for (const RunName name : rejected_) {
    directory_.remove(name.text());
    std::erase(listing_.runs, name);
  }
  rejected_.clear();
}

void Ledger::remove_leftovers() {
  for (const RunName name : listing_.runs) {
    if (!find_run(index_.runs(), name)) directory_.remove(name.text());
  }
  for (const RunName name : listing_.drafts) {
    if (!sources_of(name).empty()) continue;
    if (Claims claims = directory_.claims(); claims.take(name.from)) {
      directory_.remove(name.draft());
    }
  }
}

// The saved runs from which one of this name can be made; none if they do not fit it.
Index::Runs Ledger::sources_of(RunName name) const {
  Index::Runs runs;
  for (const auto& run : index_.runs()) {
    if (!overlap(run->name(), name)) continue;
    if (!run->saved() || run->name() == name) return {};
    runs.push_back(run);
  }
  const bool fit = !runs.empty() && runs.back()->name().to == name.to &&
                   (runs.front()->name().from == name.from || name.from <= log_.floor());
  return fit ? runs : Index::Runs{};
}

bool Ledger::may_merge(RunName name) const {
  if (sources_of(name).empty()) return false;
  return std::ranges::binary_search(listing_.drafts, name) ||
         std::ranges::none_of(listing_.drafts, [&](RunName draft) {
           return overlap(draft, name) && !sources_of(draft).empty();
         });
}

// The most urgent first. A series of newest runs is due when the others have outgrown its first. So
// their number, and the times that an entry is rewritten, both grow with the logarithm of the log.
std::vector<RunName> Ledger::merges_due() const {
  const Index::Runs& runs = index_.runs();
  std::vector<RunName> due;
  if (runs.empty()) return due;
  const uint64_t greatest = std::max(kLargeRun, size_of(runs) / kLargeRunsInIndex);
  for (auto first = runs.begin(); runs.end() - first >= ptrdiff_t{kFanIn}; ++first) {
    const uint64_t size = size_of({first, runs.end()});
    if (size > greatest || (*first)->size() * (kFanIn - 1) > size) continue;
    due.push_back({std::max((*first)->name().from, log_.floor()), runs.back()->name().to});
  }
  due.insert(due.end(), listing_.drafts.rbegin(), listing_.drafts.rend());
  const auto [from, to] = runs.front()->name();
  const bool mostly_gone = log_.floor() > from + (to - from) / 2;
  if (mostly_gone) due.push_back({log_.floor(), to});
  return due;
}

bool Ledger::merge_some(Call& call, size_t budget) {
  const auto advances = [&](RunName name) { return merge(call, name, budget); };
  bool any = false;
  while (budget > 0 && std::ranges::any_of(merges_due(), advances)) any = true;
  return any;
}

// Works at the run that is to replace adjacent ones. False if another process is at any of them.
bool Ledger::merge(Call& call, RunName name, size_t& budget) {
  if (budget == 0 || !may_merge(name)) return false;
  Claims claims = directory_.claims();
  if (!claims.take(name.from)) return false;
  for (const auto& run : sources_of(name)) {
    if (!claims.take(run->name().from)) return false;
  }
  load(call);
  if (!may_merge(name)) return false;
  const Index::Runs runs = sources_of(name);
  try {
    if (!write_merged(runs, name, log_.floor(), directory_.open(name.draft(), O_RDWR | O_CREAT),
                      budget)) {
      return true;
    }
  } catch (const DiskFull&) {
    directory_.remove(name.draft());
    budget = 0;
    return false;
  }
  directory_.publish(name);
  for (const auto& run : runs) directory_.remove(run->name().text());
  load(call);
  return true;
}

bool Ledger::tidy_index(Call& call) {
  save_runs();
  remove_leftovers();
  // Sooner than a writer would, since each new process reads the tail.
  const bool is_long = index_.tail().records() > thresholds_.tail_records / kShareThatUpkeepSaves;
  if (is_long || tail_is_full()) save_tail(call);
  return merge_some(call, thresholds_.tail_records * kEntriesPerRecord);
}

void Ledger::discard_index() {
  rejected_.insert(listing_.runs.begin(), listing_.runs.end());
  remove_rejected_runs();
  forget();
}

}  // namespace jobcache::file
