// How the tree of slices is kept in Space::kNotes.
#include <utility>

#include "base/hash.hpp"
#include "base/text.hpp"
#include "base/units.hpp"
#include "facts/seal.hpp"
#include "slices/tree.hpp"

namespace jobcache {
namespace {

constexpr std::string_view kSliceNotePrefix = "jobcache: slice ";

std::string note_name(const Slice& slice) {
  return concat(kSliceNotePrefix, static_cast<int>(slice.level), " ", slice.start / kHour);
}

bool is_empty(const Slice& slice) { return !slice.stale && slice.digest.sums[Digest::kSize] == 0; }

Slice part_in(Value packed, Slice::Level level) {
  return {.level = level,
          .start = packed["start"].integer_or(0),
          .digest = Digest::unpacked(packed["digest"]),
          .stale = packed["stale"].boolean().value_or(true),
          .checksum = packed["note"].unsigned_integer().value_or(0)};
}

std::string note_of(const Slice& slice, std::string_view cursor) {
  MapPacker note;
  note["cursor"].binary(cursor);
  Packer& parts = note["parts"].array(slice.parts.size());
  for (const Slice& part : slice.parts) {
    parts.map(4).string("start").integer(part.start).string("stale").boolean(part.stale);
    parts.string("note").unsigned_integer(part.checksum).string("digest");
    part.digest.pack(parts);
  }
  return note.take();
}

// The last to write wins, even over a master whose clock is far ahead.
void overwrite(Store& store, std::vector<Fact> notes) {
  while (!notes.empty()) {
    const std::vector<jobcache_receipt> receipts = store.put(notes);
    std::vector<Fact> again;
    for (size_t i = 0; i < notes.size(); ++i) {
      if (receipts[i].verdict != JOBCACHE_KEPT || receipts[i].digest == notes[i].digest) continue;
      again.push_back(resealed(notes[i], notes[i], receipts[i].rank - 1));
    }
    notes = std::move(again);
  }
}

}  // namespace

void distrust_digests(Store& store) {
  Erasure top{Space::kNotes, note_name({}), INT64_MAX};
  store.erase({&top, 1});
}

bool SliceTree::open(Slice& slice) {
  const bool is_top = slice.level == Slice::kOfAllTime;
  if (std::exchange(slice.is_open, true) || (!is_top && slice.checksum == 0))
    return slice.has_parts;
  const std::string name = note_name(slice);
  const int64_t gaps = source_.gaps();
  const Facts read =
      source_.read({Space::kNotes, {&name, 1}, kinds(Kind::kSlice), kinds(Kind::kSlice)});
  // Damage that may lie anywhere shows in this read too, and no digest knows of it.
  if (source_.gaps() != gaps || read.facts.empty()) return false;
  const Fact& fact = read.facts.front();
  if (!intact(fact, true) || (!is_top && fact.digest != slice.checksum)) return false;

  const std::string payload = payload_of(fact);
  const Value note = Value::trusted(payload);
  for (const Value part : note["parts"].items()) {
    slice.parts.push_back(part_in(part, static_cast<Slice::Level>(slice.level - 1)));
  }
  if (is_top) cursor_ = note["cursor"].text();
  return slice.has_parts = true;
}

// Adds the notes that have changed, each after those of its parts.
void SliceTree::collect(Slice& slice, Stamp stamp, std::vector<Fact>& notes,
                        std::vector<Erasure>& gone) {
  if (!slice.is_changed || slice.level == Slice::kOfMinute) return;
  for (Slice& part : slice.parts) collect(part, stamp, notes, gone);
  std::erase_if(slice.parts, is_empty);
  const bool is_top = slice.level == Slice::kOfAllTime;
  if (!slice.has_parts || slice.has_gap || slice.parts.empty()) {
    slice.checksum = 0;
    return gone.push_back({Space::kNotes, note_name(slice), INT64_MAX});
  }
  const std::string payload = note_of(slice, is_top ? cursor_ : "");
  const uint64_t checksum = hash(payload) | 1;
  if (std::exchange(slice.checksum, checksum) == checksum) return;
  Fact& fact =
      notes.emplace_back(new_fact(Space::kNotes, Kind::kSlice, note_name(slice), {}, stamp));
  fact.rank = -system_time();
  fact.digest = checksum;
  fact.started = slice.start;
  seal(fact, {}, payload);
}

void SliceTree::save(Stamp stamp) {
  std::vector<Fact> notes;
  std::vector<Erasure> gone;
  if (is_begun_anew_) {
    source_.walker().for_each_page({.spaces = {Space::kNotes}}, [&](std::vector<Place>& page) {
      for (const auto& [space, at] : page) {
        if (at.job.starts_with(kSliceNotePrefix)) gone.push_back({space, at.job, INT64_MAX});
      }
      return true;
    });
  }
  collect(top_, stamp, notes, gone);
  source_.storage().with_store([&](Store& store) {
    for (Erasure& note : gone) store.erase({&note, 1});
    overwrite(store, std::move(notes));
  });
}

}  // namespace jobcache
