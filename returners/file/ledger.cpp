#include "ledger.hpp"

#include "../spliced.hpp"

namespace jobcache::file {
namespace {

using plugin::ByteLock;

constexpr int kMostTries = 1000;
// A process that is further behind than this reads on without holding the lock...
constexpr uint64_t kShortRead = 16 << 10;
// ... and past this, first looks for a run that spares it the reading.
constexpr uint64_t kLongRead = 128 << 10;
// The number of segments grows with this divisor, and the room held back shrinks with it.
constexpr uint64_t kShares = 14;
constexpr uint64_t kLeastReserve = 32 << 10;
// Where runs are missing, they are made this many times the usual size.
constexpr uint64_t kRebuildFactor = 32;
constexpr size_t kUsualAppend = 1000;

}  // namespace

Ledger::Ledger(Call& call, const jobcache_settings& settings, const Thresholds& thresholds,
               Part part)
    : thresholds_(thresholds),
      power_safe_(settings.power_safe != 0),
      directory_(call, settings, part) {}

// Called while an exception is being handled; throws it on unless a new view may cure it.
void Ledger::recover(Call& call, int tries) {
  log_.close_sealed();
  try {
    throw;
  } catch (const DamagedRun& damage) {
    if (tries >= kMostTries) throw;
    call.warn(damage.what());
    rejected_.insert(damage.run);
    loaded_ = false;
  } catch (const Vanished&) {
    forget();
    if (tries >= kMostTries) throw;
  }
}

void Ledger::forget() {
  ++views_;
  loaded_ = false;
  index_.reset(0);
  log_.close();
}

void Ledger::start_afresh() {
  forget();
  rejected_.clear();
  reported_.clear();
}

void Ledger::catch_up(Call& call) {
  if (tail_is_full()) loaded_ = false;
  follow(call, ByteLock::kShared);
}

void Ledger::refresh(Call& call) {
  loaded_ = false;
  follow(call, ByteLock::kShared);
}

ByteLock Ledger::follow(Call& call, ByteLock::Mode mode) {
  writing_ = mode == ByteLock::kExclusive;
  // Trouble in the log may only mean that this view is out of date. A new view settles that.
  bool new_view = end() == 0;
  for (int unlocked_reads = 0;;) {
    if (!loaded_) load(call);
    std::optional<ByteLock> lock = log_.lock(call, mode);
    const Segment& segment = log_.newest();
    const Position until = Log::end_of(segment);
    if (until > end() + kShortRead && unlocked_reads++ < 2) {
      lock.reset();
      if (until > end() + kLongRead && !new_view) load(call);
      if (const Segment& newest = log_.newest(); until > newest.name.base) {
        fold(call, newest, until, false);
      }
      continue;
    }
    const Halt halt = until < end() ? kAtDamage : fold(call, segment, until, new_view);
    if (halt == kAtDamage || (halt == kAtTear && !new_view && !reported_.contains(end()))) {
      lock.reset();
      forget();
      new_view = true;
      continue;
    }
    if (halt == kAtTear) {
      report_once(call, end(),
                  concat(segment.file.path(), " ends in an unfinished write: skipped ",
                         until - end(), " bytes, which the next write replaces"));
    }
    if (writing_) {
      remove_rejected_runs();
      if (halt == kAtTear) {
        log_.truncate(end());
        reported_.erase(end());
      }
    }
    // A seal makes other processes list the folder, so that older versions see the new format.
    const bool raises = writing_ && listing_.format < kFormat;
    if (raises) listing_.format = directory_.raise_format(kFormat);
    const bool full =
        raises || end() - segment.name.base >= std::max(share_of_log(), thresholds_.least_segment);
    if (halt != kAtSeal) {
      // Sealing gives back the segment's reserve, which a full disk might not grant again.
      if (!writing_ || !full || plugin::disk_is_full(segment.file.fd())) return std::move(*lock);
      write_seal(call);
    }
    if (!find_successor(call)) return std::move(*lock);
    loaded_ = false;
  }
}

// Takes whole groups of records into the tail, from its end up to `until`. Without the lock this is
// still safe, as a whole group is never taken back, but what looks like damage may be a write.
Ledger::Halt Ledger::fold(Call& call, const Segment& segment, Position until, bool past_damage) {
  Scanner scanner(segment, end(), until);
  const auto take = [&](const Piece& piece) {
    if (piece.kind == Piece::kRecord) {
      index_.tail().add(piece.record, piece.size, segment.name.base);
    } else if (piece.kind == Piece::kDamage && past_damage) {
      report_once(call, piece.at, segment.damage_report(piece.at, piece.size));
      add_damage(segment, piece.size);
    }
  };
  while (true) {
    const Piece piece = scanner.next();
    if (piece.kind == Piece::kEnd && end() >= until) return kAtEnd;
    if (piece.kind == Piece::kEnd || piece.kind == Piece::kTorn) return kAtTear;
    if (piece.kind == Piece::kDamage && !past_damage) return kAtDamage;
    if (piece.record.type == Record::kSeal) return kAtSeal;
    if (piece.record.continued) continue;
    if (piece.at == end()) {
      take(piece);
    } else {
      // The group is whole, or else damaged; and damage costs no more than the record that it hit.
      for (scanner.go_back_to(end()); scanner.position() <= piece.at;) {
        take(scanner.next());
        if (scanner.position() != end()) return kAtDamage;
      }
    }
    if (tail_is_full(kRebuildFactor)) {
      index_.freeze_tail();
      if (writing_) save_runs();
    }
  }
}

// For bytes that can no longer change: those of sealed segments, or before the start of a run.
void Ledger::fold_sealed(Call& call, Position until) {
  while (end() < until) {
    const Segment& segment = log_.segment_at(end());
    const Position stop = std::min(until, log_.next_base(end()).value_or(until));
    const Halt halt = fold(call, segment, std::min(stop, Log::end_of(segment)), true);
    const bool sealed_in_place = halt == kAtSeal && Log::end_of(segment) == stop;
    if (end() < stop && !sealed_in_place) {
      report_once(call, end(), segment.damage_report(end(), stop - end()));
      add_gap(stop - end());
    }
    index_.tail().skip(stop - end(), segment.name.base);
  }
}

// A record that can still be told is indexed like any other, so that each read of it meets the
// loss.
void Ledger::add_damage(const Segment& segment, uint64_t size) {
  std::string bytes(Window(segment).bytes(end(), std::min(size, kLongRead)));
  const std::optional<Record> record = salvage(bytes, size, segment.place(end()));
  if (!record) add_gap(size);
  if (!record || record->type == Record::kSeal) return index_.tail().skip(size, segment.name.base);
  index_.tail().add(*record, size, segment.name.base);
}

// For the next `size` bytes. Any job that the log has so far may have had a record there.
void Ledger::add_gap(uint64_t size) {
  int64_t time = std::max(index_.tail().last_time(), index_.gap().value_or(Entry{}).time);
  const std::string section(1, static_cast<char>(kStartSections + JOBCACHE_SPACE_JOBS));
  Merged starts = index_.entries(section_of(section), Cursor::kBackward);
  starts.seek(section + '\xff');
  if (starts.within(section)) time = std::max(time, Keys::time_in_start(starts.key()));
  index_.tail().add_gap(size, time);
}

// The record after the gap tells how late those in it can have been written.
void Ledger::report_gap(Call& call) {
  const std::optional<Entry> gap = index_.gap();
  if (!gap) return;
  if (directory_.part() == Part::kBusyNotes) {
    return call.lost({.known = JOBCACHE_KNOWN_SPACE, .space = JOBCACHE_SPACE_NOTES});
  }
  for (Position at = gap->at + gap->extent; at < end();) {
    const Segment& segment = log_.segment_at(at);
    const Position stop = log_.next_base(at).value_or(end());
    Scanner scanner(segment, at, std::min(stop, Log::end_of(segment)));
    for (Piece piece = scanner.next(); piece.kind != Piece::kEnd; piece = scanner.next()) {
      const Record& next = piece.record;
      if (piece.kind != Piece::kRecord || next.type != Record::kFact) continue;
      if (next.space == JOBCACHE_SPACE_NOTES) continue;  // Their times need not be of writing.
      const int64_t time = next.born == piece.at ? next.started - 1 : next.time;
      return call.lost({.latest = std::max({gap->time, time, int64_t{1}})});
    }
    at = stop;
  }
  call.lost({});
}

void Ledger::report_once(Call& call, Position at, const std::string& message) {
  if (reported_.insert(at).second) call.warn(message);
}

uint64_t Ledger::share_of_log() const {
  return std::min((end() - log_.floor()) / kShares, thresholds_.greatest_segment);
}

// Room for a segment is held back, to record erasures in and to empty the oldest segment into.
uint64_t Ledger::reserve(Position log_end) const {
  return kLeastReserve + std::max(share_of_log(), log_.largest_segment(log_end));
}

void Ledger::append(Call& call, std::span<const Record> records, Purpose purpose) {
  if (records.empty()) return;
  const Segment& segment = log_.newest();
  std::vector<uint64_t> sizes;
  sizes.reserve(records.size());
  Spliced frames;
  frames.text().reserve(kUsualAppend);
  for (const Record& record : records) {
    const size_t offset = frames.size();
    append_head(frames.text(), record, segment.place(end() + offset));
    frames.refer_to(record.payload);
    sizes.push_back(frames.size() - offset);
  }
  const Position at = end() + frames.size();
  if (!log_.allot(end(), at + reserve(at)) && purpose == kToGrow) {
    const Failure full = plugin::system_failure("write", segment.file.path());
    log_.allot(end(), end() + reserve(end()));  // A segment that was just begun has none yet.
    throw DiskFull(full);
  }
  write(call, frames.parts());
  for (size_t i = 0; i < records.size(); ++i) {
    index_.tail().add(records[i], sizes[i], segment.name.base);
  }
}

void Ledger::write(Call& call, std::span<const std::string_view> parts) {
  const Segment& segment = log_.newest();
  try {
    uint64_t offset = end() - segment.name.base;
    for (const std::string_view part : parts) {
      segment.file.write(offset, part);
      offset += part.size();
    }
  } catch (const Failure&) {
    // Others may have seen the whole groups already, so only the torn rest is taken back.
    if (fold(call, segment, Log::end_of(segment), false) == kAtTear) log_.truncate(end());
    throw;
  }
  if (!directory_.is_remote()) return;
  try {
    segment.file.sync();  // Under the lock, whose release would flush too, and keep quiet.
  } catch (const Failure&) {
    log_.truncate(
        end());  // Or the next try would find these facts stored, in this machine's cache.
    throw;
  }
}

// The tail never takes in the newest segment's seal, so that no run can hide it.
void Ledger::write_seal(Call& call) {
  std::string frame;
  append_head(frame, {.type = Record::kSeal}, log_.newest().place(end()));
  write(call, std::array{std::string_view(frame)});
  log_.truncate(end() + frame.size());
}

// Under the lock on a sealed segment. A writer makes the next one, if its sealer did not live to.
bool Ledger::find_successor(Call& call) {
  const Segment& sealed = log_.newest();
  if (directory_.list(call).segments.back() != sealed.name) return true;
  if (!writing_) return false;
  if (power_safe_) sealed.file.sync();
  directory_.create_successor(sealed.name, Log::end_of(sealed));
  return true;
}

void Ledger::seal(Call& call) {
  {
    const ByteLock held = lock(call);
    if (end() == log_.newest().name.base) return;
    write_seal(call);
  }
  lock(call);
}

void Ledger::finish_writing(Call& call) {
  // Even if nothing was appended: the incumbent's writer may have died before it could sync.
  if (power_safe_) log_.sync_newest();
  if (!tail_is_full()) return;
  try {
    save_tail(call);
  } catch (const Failure&) {
    // The write itself has succeeded, and what is not in a run is still found in the log.
    try {
      recover(call, 0);
    } catch (const Failure& failure) {
      call.warn(failure.what());
    }
  }
}

}  // namespace jobcache::file
