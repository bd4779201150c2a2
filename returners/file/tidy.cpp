// Giving room back. Segments go strictly oldest first, after what is still needed in them has been
// copied to the end of the log. So an erasure always outlives the records that it erased.

#include <deque>

#include "store.hpp"

namespace jobcache::file {
namespace {

// Bounds both the waste, and the bytes that are copied for each byte freed.
constexpr uint64_t kLogPerGarbage = 5;

// A fact that was still needed when its segment was read.
struct Survivor {
  Position at;
  std::string frame;
  Record record;  // Points into `frame`.
  std::string frees;
};

// Collects the survivors from where `scanner` is, for about `bytes`.
std::deque<Survivor> find_survivors(Call& call, Index& index, Scanner& scanner, uint64_t bytes,
                                    bool& damaged) {
  std::deque<Survivor> survivors;
  const Segment& segment = scanner.window().segment();
  for (const Position stop = scanner.position() + bytes; scanner.position() < stop;) {
    const Piece piece = scanner.next();
    if (piece.kind == Piece::kEnd) break;
    if (piece.kind == Piece::kRecord) {
      if (!index.holder(piece.record, piece.at)) continue;
      Survivor& survivor = survivors.emplace_back(Survivor{piece.at});
      survivor.frame = scanner.window().bytes(piece.at, piece.size);
      const Frame frame = parse_whole_frame(survivor.frame, segment.place(piece.at));
      survivor.record = frame.record;
      survivor.frees = encode_garbage({{segment.name.base, piece.size}});
      if (frame.state == Frame::kSound) continue;
      survivors.pop_back();
    }
    damaged = true;
    call.warn(concat("dropped ", piece.size, " damaged bytes at offset ",
                     piece.at - segment.name.base, " of ", segment.file.path()));
  }
  return survivors;
}

void copy_to_end(Call& call, Ledger& ledger, const std::deque<Survivor>& survivors) {
  if (survivors.empty()) return;
  std::vector<Record> copies;
  const plugin::ByteLock lock = ledger.lock(call);
  for (const Survivor& survivor : survivors) {
    const std::optional<Job> job = ledger.index().holder(survivor.record, survivor.at);
    if (!job) continue;
    Record& copy = copies.emplace_back(survivor.record);
    copy.continued = false;
    copy.copied = true;
    copy.started = job->started;
    copy.frees = survivor.frees;
  }
  ledger.append(call, copies, Ledger::kToShrink);
}

}  // namespace

bool Store::tidy(Call& call) {
  bool more = false;
  ledger_.attempt(call, [&] {
    Claims claims = ledger_.directory().claims();
    const bool alone = claims.take(Claims::kTheOldestSegment);
    ledger_.refresh(call);
    more = alone && oldest_segment_is_due();
    if (more) {
      retire_oldest_segment(call, false);
    } else {
      more = ledger_.tidy_index(call);
    }
  });
  return more;
}

bool Store::oldest_segment_is_due() {
  const Position floor = ledger_.log().floor();
  if (retiring_ == ledger_.log().names().front()) return true;
  Garbage garbage = ledger_.index().garbage();
  uint64_t total = 0;
  for (const auto& [segment, bytes] : garbage) total += bytes;
  const uint64_t oldest_size = ledger_.log().next_base(floor).value_or(ledger_.end()) - floor;
  // Not sooner: the oldest facts are mostly about to expire, and their copies would be waste too.
  const bool nearly_empty = garbage[floor] > oldest_size - oldest_size / 8;
  return nearly_empty || total * kLogPerGarbage > ledger_.end() - floor;
}

void Store::retire_oldest_segment(Call& call, bool repairing) {
  Log& log = ledger_.log();
  if (log.names().size() == 1) return ledger_.seal(call);
  const SegmentName name = log.names().front();
  const Segment& segment = log.segment_at(name.base);
  const Position end = Log::end_of(segment);
  if (retiring_ != name || retiring_view_ != ledger_.views()) retired_to_ = name.base;
  retiring_ = name;
  retiring_view_ = ledger_.views();
  Scanner scanner(segment, retired_to_, end);
  bool damaged = false;
  const auto survivors =
      find_survivors(call, ledger_.index(), scanner, ledger_.thresholds().tidy_step, damaged);
  const Position stop = scanner.position() < end ? scanner.position() : *log.next_base(name.base);
  copy_to_end(call, ledger_, survivors);
  // A segment that ends before the next begins was cut short.
  if (!repairing && (damaged || stop > end)) {
    // What is left here after the survivors were copied is lost.
    for (uint8_t space = 0; space < kSpaces; ++space) {
      const std::string section(1, static_cast<char>(kJobSections + space));
      report_losses(call, ledger_.index(), section, retired_to_, stop);
    }
    if (ledger_.index().gap().value_or(Entry{stop}).at < stop) ledger_.report_gap(call);
    if (std::exchange(reported_to_, stop) != stop) return ledger_.finish_writing(call);
  }
  retired_to_ = scanner.position();
  if (retired_to_ >= end) {
    // Whatever the durability: a loss of power must not cost facts that were stored long ago.
    log.sync(ledger_.end());
    ledger_.directory().remove(name.text());
    ledger_.refresh(call);
    ledger_.remove_leftovers();
  }
  ledger_.finish_writing(call);
}

}  // namespace jobcache::file
