// What the store can say about itself: its size, its surroundings and its soundness.

#include <linux/magic.h>
#include <sys/vfs.h>

#include "store.hpp"

namespace jobcache::file {
namespace {

constexpr uint64_t kLittleRoom = 256 << 20;
constexpr uint64_t kCopySize = 1 << 20;

struct statfs filesystem_of(const plugin::Folder& folder) {
  struct statfs about {};
  if (fstatfs(folder.fd(), &about) != 0) throw plugin::system_failure("examine", folder.path());
  return about;
}

// True only for filesystems that are known to serve one machine.
bool is_local(const struct statfs& filesystem) {
  constexpr uint32_t kZfs = 0x2fc12fc1;
  constexpr std::array<uint32_t, 7> kLocal{EXT4_SUPER_MAGIC,
                                           XFS_SUPER_MAGIC,
                                           BTRFS_SUPER_MAGIC,
                                           F2FS_SUPER_MAGIC,
                                           TMPFS_MAGIC,
                                           OVERLAYFS_SUPER_MAGIC,
                                           kZfs};
  return std::ranges::count(kLocal, static_cast<uint32_t>(filesystem.f_type)) > 0;
}

void examine_setup(Call& call, const plugin::Folder& folder, bool power_safe) {
  const struct statfs filesystem = filesystem_of(folder);
  const uint64_t room = filesystem.f_bavail * filesystem.f_bsize;
  if (filesystem.f_blocks > 0 && room < kLittleRoom) {
    call.warn(concat("the disk of ", folder.path(), " has only ", room >> 20,
                     " MiB free; free some room, or set jobcache.max_size"));
  }
  if (power_safe && filesystem.f_type == TMPFS_MAGIC) {
    call.warn(concat(folder.path(),
                     " is in memory, where nothing survives a loss of power; move "
                     "the store to a disk"));
  }
  struct stat about {};
  if (fstat(folder.fd(), &about) == 0 && (about.st_mode & S_IWOTH) != 0) {
    call.warn(
        concat("any user can remove or add files in ", folder.path(), "; run chmod o-w on it"));
  }
}

// Copies what there is of some damaged bytes to a file of their own, and says so.
std::string set_aside(const Directory& directory, const Segment& segment, Position at,
                      uint64_t size) {
  const uint64_t offset = at - segment.name.base;
  const std::string finding =
      concat(segment.file.path(), " had ", size, " bytes at offset ", offset);
  Window window(segment);
  if (window.bytes(at, 1).empty()) return finding + " cut off";
  const File copy = directory.create(concat(segment.name.text(), ".", offset, ".damaged"));
  for (uint64_t done = 0; done < size; done += kCopySize) {
    copy.write(done, window.bytes(at + done, std::min(kCopySize, size - done)));
  }
  copy.sync();
  return concat(finding, " that could not be read; they are now in ", copy.path());
}

// Checks every byte of a view of the store, and that its index and its log agree.
class Inspection {
 public:
  Inspection(Call& call, Ledger& ledger, bool repairing)
      : call_(call), ledger_(ledger), repairing_(repairing) {}

  void run() {
    Log& log = ledger_.log();
    // Open them all at once, before another process can remove any.
    for (const SegmentName& name : log.names()) log.segment_at(name.base);
    for (const auto& run : ledger_.index().runs()) run->verify();
    for (const SegmentName& name : log.names()) inspect(log.segment_at(name.base));
    // Entries that lead to damaged records are not the index's fault.
    if (last_damage_ == 0 && indexed_facts() != facts_found_) index_agrees_ = false;
    if (!index_agrees_) {
      call_.warn(concat("the index in ", ledger_.directory().folder().path(),
                        " does not agree with the log; run 'jobcache verify --repair'"));
    }
  }

  Position last_damage() const { return last_damage_; }
  bool index_agrees() const { return index_agrees_; }

 private:
  void inspect(const Segment& segment) {
    const Position end = ledger_.log().next_base(segment.name.base).value_or(ledger_.end());
    Scanner scanner(segment, segment.name.base, std::min(end, Log::end_of(segment)));
    for (Piece piece = scanner.next(); piece.kind != Piece::kEnd; piece = scanner.next()) {
      const Frame frame =
          piece.kind == Piece::kRecord ? scanner.window().whole(piece.at, piece.size) : Frame{};
      if (frame.state == Frame::kSound) {
        compare_with_index(frame.record, piece.at);
      } else {
        found_damage(segment, piece.at, piece.size);
      }
    }
    if (scanner.position() < end)
      found_damage(segment, scanner.position(), end - scanner.position());
  }

  void compare_with_index(const Record& record, Position at) {
    if (record.type == Record::kSeal) return;
    Index& index = ledger_.index();
    std::optional<Entry> entry = index.job_entry(record.space, record.job);
    if (entry && entry->at >= at && record.type == Record::kFact) {
      entry = index.fact({record.space, record.job}, record.kind, record.key);
      if (entry && entry->at == at) ++facts_found_;
    }
    // A cut may have left half a group behind.
    if ((!entry || entry->at < at) && !record.continued) index_agrees_ = false;
  }

  uint64_t indexed_facts() {
    uint64_t count = 0;
    for (uint8_t space = 0; space < kSpaces; ++space) {
      const std::string section(1, static_cast<char>(kJobSections + space));
      Merged entries = ledger_.index().entries(section_of(section));
      for (entries.seek(section); entries.within(section); entries.next()) {
        if (Keys::is_fact(entries.key()) && entries.entry().at >= ledger_.log().floor()) ++count;
      }
    }
    return count;
  }

  void found_damage(const Segment& segment, Position at, uint64_t size) {
    last_damage_ = at;
    if (!repairing_) return call_.warn(segment.damage_report(at, size));
    call_.warn(set_aside(ledger_.directory(), segment, at, size));
  }

  Call& call_;
  Ledger& ledger_;
  bool repairing_;
  Position last_damage_ = 0;
  uint64_t facts_found_ = 0;
  bool index_agrees_ = true;
};

}  // namespace

void Store::describe(Call& call, jobcache_about& about) {
  ledger_.attempt(call, [&] { ledger_.refresh(call); });
  uint64_t bytes = ledger_.end() - ledger_.log().floor();
  for (const auto& run : ledger_.index().runs()) bytes += run->size();
  about.format = ledger_.directory().raise_format(0);
  about.bytes = static_cast<int64_t>(bytes);
  about.local_only = is_local(filesystem_of(ledger_.directory().folder())) ? 1 : 0;
}

int64_t Store::raise_format(Call& call, int64_t at_least) {
  ledger_.attempt(call, [&] {
    ledger_.refresh(call);
    if (at_least > 0) ledger_.lock(call);  // Which raises it, as for any write.
  });
  return ledger_.directory().raise_format(0);
}

void Store::examine(Call& call, jobcache_examination examination) {
  if (examination == JOBCACHE_EXAMINE_SETUP) {
    return examine_setup(call, ledger_.directory().folder(), ledger_.power_safe());
  }
  const bool repairing = examination == JOBCACHE_EXAMINE_REPAIR;
  Position last_damage = 0;
  ledger_.start_afresh();
  ledger_.attempt(call, [&] {
    ledger_.refresh(call);
    Inspection inspection(call, ledger_, repairing);
    inspection.run();
    last_damage = inspection.last_damage();
    if (repairing && !inspection.index_agrees()) ledger_.discard_index();
  });
  if (repairing) repair(call, last_damage);
}

// Segments never change, so the way to be rid of damage is to retire all segments up to it.
void Store::repair(Call& call, Position last_damage) {
  ledger_.attempt(call, [&] {
    Claims claims = ledger_.directory().claims();
    if (!claims.take(Claims::kTheOldestSegment, call.timeout())) {
      throw Failure(JOBCACHE_PLUGIN_UNAVAILABLE, "another process is tidying the store; try again");
    }
    {
      const plugin::ByteLock lock = ledger_.hold_still(call);
      const Segment& newest = ledger_.log().newest();
      const uint64_t torn = Log::end_of(newest) - ledger_.end();
      if (torn > 0 && ledger_.is_torn())
        call.warn(set_aside(ledger_.directory(), newest, ledger_.end(), torn));
    }
    ledger_.lock(call);
    for (ledger_.refresh(call); ledger_.log().floor() <= last_damage; ledger_.refresh(call)) {
      retire_oldest_segment(call, true);
    }
    while (ledger_.tidy_index(call)) continue;
  });
}

}  // namespace jobcache::file
