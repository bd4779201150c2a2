#include "spool/generation.hpp"

#include <algorithm>
#include <cstring>

#include "base/hash.hpp"
#include "base/units.hpp"
#include "facts/seal.hpp"
#include "facts/stand_in.hpp"

namespace jobcache {
namespace {

using plugin::ByteLock;

// The header, a Bloom filter of the jobs, and then the records.
constexpr int64_t kLeaseStart = 1024;
constexpr int64_t kFilterStart = 4096;
constexpr size_t kFilterWords = 8192;
constexpr int64_t kFirstRecord = kFilterStart + kFilterWords * sizeof(uint64_t);

constexpr uint32_t kRecordMark = 0x3151434a;  // "JCQ1"
constexpr size_t kReadAhead = 64 << 10;
constexpr std::chrono::milliseconds kWriterPatience{250};

enum GenerationLock { kWriterByte = 0, kShipperByte = 1 };

enum RecordFlag : uint32_t { kTakenOver = 1, kOutcomeOnly = 2, kErased = 4 };

// Followed by the job, the key, the master, the summary and the payload.
struct RecordHead {
  uint32_t pass;      // It is done with once the header's pass is greater.
  uint32_t checksum;  // Of what follows, up to the payload, which has its own.
  uint32_t mark;
  uint8_t space, kind;
  uint16_t job_size, key_size, master_size;
  uint32_t summary_size, payload_size, flags;
  int64_t rank;
  uint64_t digest;
  Time time, started;

  size_t size_before_payload() const {
    return sizeof *this + job_size + key_size + master_size + summary_size;
  }
};

template <class Plain>
std::string_view raw(const Plain& value) {
  static_assert(std::has_unique_object_representations_v<Plain>);
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

// Seeded with the offset, so that a record inside a minion's payload is never taken for one.
uint32_t record_checksum(std::string_view record, int64_t offset) {
  return static_cast<uint32_t>(hash(record.substr(offsetof(RecordHead, mark)), offset));
}

uint64_t header_checksum(const Generation::Header& header) {
  return hash(raw(header).substr(sizeof header.checksum));
}

// A job sets six bits of one word.
struct FilterBits {
  int64_t offset;
  uint64_t mask = 0;

  explicit FilterBits(std::string_view job) {
    uint64_t bits = hash(job);
    for (int i = 0; i < 6; ++i, bits >>= 6) mask |= uint64_t{1} << (bits & 63);
    offset = kFilterStart + static_cast<int64_t>(bits % kFilterWords * sizeof mask);
  }
};

void pack_record(const Fact& fact, uint32_t flags, int64_t offset, std::string& out) {
  const RecordHead head{.mark = kRecordMark,
                        .space = static_cast<uint8_t>(fact.space),
                        .kind = static_cast<uint8_t>(fact.kind),
                        .job_size = static_cast<uint16_t>(fact.job.size()),
                        .key_size = static_cast<uint16_t>(fact.key.size()),
                        .master_size = static_cast<uint16_t>(fact.master.size()),
                        .summary_size = static_cast<uint32_t>(fact.summary.size()),
                        .payload_size = static_cast<uint32_t>(fact.payload.size()),
                        .flags = flags,
                        .rank = fact.rank,
                        .digest = fact.digest,
                        .time = fact.time,
                        .started = fact.started};
  const size_t start = out.size();
  out.append(raw(head)).append(fact.job).append(fact.key).append(fact.master).append(fact.summary);
  const uint32_t checksum = record_checksum(std::string_view(out).substr(start), offset);
  std::memcpy(&out[start + offsetof(RecordHead, checksum)], &checksum, sizeof checksum);
}

Fact unpack_record(const RecordHead& head, std::string_view record) {
  record.remove_prefix(sizeof head);
  const auto next = [&record](size_t size) {
    return std::string(std::exchange(record, record.substr(size)).substr(0, size));
  };
  return {.space = static_cast<Space>(head.space),
          .kind = static_cast<Kind>(head.kind),
          .job = next(head.job_size),
          .key = next(head.key_size),
          .rank = head.rank,
          .master = next(head.master_size),
          .digest = head.digest,
          .time = head.time,
          .started = head.started,
          .summary = next(head.summary_size)};
}

}  // namespace

Generation::Generation(plugin::Fd file, std::string name, std::string path)
    : file_(std::move(file)), name_(std::move(name)), path_(std::move(path)) {
  struct stat about {};
  if (fstat(file_.get(), &about) != 0) throw plugin::system_failure("open", path_);
  inode_ = {about.st_dev, about.st_ino};
  read_header();
}

std::optional<Generation> Generation::open(const plugin::Folder& folder, const std::string& name,
                                           int flags) {
  plugin::Fd file = folder.try_open(name, flags);
  if (file) return Generation(std::move(file), name, folder.path_of(name));
  if (errno == ENOENT) return std::nullopt;
  throw plugin::system_failure(flags == O_RDONLY ? "read" : "write", folder.path_of(name));
}

int64_t Generation::bytes() const { return bytes_in_file(header_.end); }

int64_t Generation::bytes_in_file(int64_t file_size) {
  return std::max<int64_t>(file_size - kFirstRecord, 0);
}

int64_t Generation::bytes_of(const Fact& fact) {
  return static_cast<int64_t>(sizeof(RecordHead) + fact.job.size() + fact.key.size() +
                              fact.master.size() + fact.summary.size() + fact.payload.size());
}

bool Generation::is_in_place() const {
  struct stat about {};
  return stat(path_.c_str(), &about) == 0 && inode_ == std::pair(about.st_dev, about.st_ino);
}

size_t Generation::read_at(int64_t offset, void* to, size_t size) const {
  const ssize_t got = pread(file_.get(), to, size, offset);
  if (got < 0) throw plugin::system_failure("read", path_);
  return got;
}

void Generation::write_at(int64_t offset, std::string_view bytes) const {
  while (!bytes.empty()) {
    const ssize_t written = pwrite(file_.get(), bytes.data(), bytes.size(), offset);
    if (written < 0) throw plugin::system_failure("write", path_);
    bytes.remove_prefix(written);
    offset += written;
  }
}

void Generation::read_header() {
  const bool whole = read_at(0, &header_, sizeof header_) == sizeof header_;
  header_is_lost_ = whole && header_.checksum != header_checksum(header_);
  if (!whole) header_ = {.end = kFirstRecord, .shipped = kFirstRecord};
  if (!header_is_lost_) return;
  // Damaged, or read in the middle of a write. Whatever records the file has then count.
  header_ = {
      .oldest = 0, .end = lseek(file_.get(), 0, SEEK_END), .shipped = kFirstRecord, .sealed = 1};
}

void Generation::write_header() {
  header_.checksum = header_checksum(header_);
  if (may_write_) write_at(0, raw(header_));
}

std::optional<ByteLock> Generation::lock_for_writing() {
  auto lock = ByteLock::attempt(file_.get(), kWriterByte, ByteLock::kExclusive, kWriterPatience);
  if (lock) read_header();
  return lock;
}

void Generation::add_to_filter(std::string_view job) const {
  const FilterBits bits(job);
  uint64_t word = 0;
  read_at(bits.offset, &word, sizeof word);
  if ((word & bits.mask) != bits.mask) write_at(bits.offset, raw(word | bits.mask));
}

bool Generation::may_hold(std::span<const std::string> jobs) const {
  return header_is_lost_ || std::ranges::any_of(jobs, [this](const std::string& job) {
           const FilterBits bits(job);
           uint64_t word = 0;
           read_at(bits.offset, &word, sizeof word);
           return (word & bits.mask) == bits.mask;
         });
}

void Generation::append(std::span<const Entry> entries, bool taken_over) {
  if (header_.created == 0) {
    header_.created = system_time();
    write_header();
  }
  int64_t end = header_.end;
  std::string pending;
  const auto write = [&](std::string_view bytes) {
    write_at(end, bytes);
    end += std::ssize(bytes);
  };
  for (size_t i = 0; i < entries.size(); ++i) {
    const Fact& fact = *entries[i].fact;
    if (i == 0 || fact.job != entries[i - 1].fact->job) add_to_filter(fact.job);
    header_.oldest = std::min(header_.oldest, fact.time);
    header_.newest = std::max(header_.newest, fact.time);
    const uint32_t flags =
        (taken_over ? kTakenOver : 0U) | (entries[i].outcome_only ? kOutcomeOnly : 0U);
    pack_record(fact, flags, end + std::ssize(pending), pending);
    if (fact.payload.size() + pending.size() < kReadAhead) {
      pending += fact.payload;
    } else {  // Not worth a copy.
      write(std::exchange(pending, {}));
      write(fact.payload);
    }
  }
  write(pending);
  header_.end = end;
  write_header();
}

void Generation::seal() {
  header_.sealed = 1;
  write_header();
}

void Generation::sync() const {
  if (fdatasync(file_.get()) != 0) throw plugin::system_failure("write", path_);
}

void Generation::for_each(int64_t from, const std::function<bool(Record&)>& each) {
  walk(from, false, each);
}

void Generation::for_each_even_shipped(const std::function<bool(Record&)>& each) {
  walk(0, true, each);
}

void Generation::walk(int64_t from, bool even_shipped, const std::function<bool(Record&)>& each) {
  std::string window;
  int64_t window_start = 0;
  // Fewer bytes where the file ends.
  const auto bytes_at = [&](int64_t offset, size_t size) {
    if (offset - window_start + size > window.size()) {
      window.resize(std::max(size, kReadAhead));
      window.resize(read_at(window_start = offset, window.data(), window.size()));
    }
    return std::string_view(window).substr(offset - window_start, size);
  };

  for (int64_t offset = std::max(from, kFirstRecord); offset < header_.end;) {
    RecordHead head{};
    std::string_view bytes = bytes_at(offset, sizeof head);
    if (bytes.size() < sizeof head) return note_damage();
    std::memcpy(&head, bytes.data(), sizeof head);
    const auto end = static_cast<int64_t>(offset + head.size_before_payload() + head.payload_size);
    const bool plausible = head.mark == kRecordMark && end <= header_.end;
    if (plausible) bytes = bytes_at(offset, head.size_before_payload());
    if (!plausible || record_checksum(bytes, offset) != head.checksum) {
      note_damage();
      ++offset;
      continue;
    }
    const bool waits = head.pass >= header_.pass + (offset < header_.shipped ? 1 : 0);
    if ((waits || even_shipped) && (head.flags & kErased) == 0) {
      Record record{unpack_record(head, bytes),
                    offset,
                    end,
                    head.payload_size,
                    (head.flags & kTakenOver) != 0,
                    (head.flags & kOutcomeOnly) != 0};
      if (!each(record)) return;
    }
    offset = end;
  }
}

void Generation::read_payload(Record& record) const {
  std::string& payload = record.fact.payload;
  payload.resize(record.payload_size);
  if (payload.empty()) return;
  payload.resize(read_at(record.end - record.payload_size, payload.data(), payload.size()));
}

std::optional<ByteLock> Generation::lock_for_shipping(Duration patience) {
  auto lock = ByteLock::attempt(file_.get(), kShipperByte, ByteLock::kExclusive,
                                std::chrono::milliseconds(patience / kMillisecond));
  if (!lock || !is_in_place()) return std::nullopt;
  const auto writing = lock_for_writing();
  if (!writing) return std::nullopt;
  if (header_.sealed == 0) seal();
  write_at(kLeaseStart, raw(steady_time()));
  return lock;
}

bool Generation::borrow(Duration lease) {
  Time since = 0;
  read_at(kLeaseStart, &since, sizeof since);
  const Time now = steady_time();
  if (since == 0 || since > now) write_at(kLeaseStart, raw(since = now));
  if (now - since < lease || !is_in_place()) return false;
  read_header();
  may_write_ = header_.sealed != 0 && !header_is_lost_;
  return true;
}

// It keeps its size and stays sound, so that readers step over it.
void Generation::erase(const Record& record) {
  Fact blank;
  blank.summary.resize(record.end - record.offset - sizeof(RecordHead));
  std::string bytes;
  pack_record(blank, kErased, record.offset, bytes);
  write_at(record.offset, bytes);
}

void Generation::hold(const Record& record) {
  write_at(record.offset, raw(header_.pass + 1));
  header_.holds = 1;
}

void Generation::note_shipped(int64_t offset) {
  header_.shipped = offset;
  write_header();
}

bool Generation::begin_next_pass() {
  if (header_.holds == 0) return false;
  header_.holds = 0;
  ++header_.pass;
  note_shipped(kFirstRecord);
  return true;
}

std::optional<Fact> read_intact(Generation& generation, Record record) {
  generation.read_payload(record);
  if (intact(record.fact, true)) return std::move(record.fact);
  generation.note_damage();
  return stand_in_for(record.fact, "it was damaged in the spool");
}

}  // namespace jobcache
