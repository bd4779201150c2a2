#include "directory.hpp"

#include <dirent.h>
#include <sys/random.h>

#include <charconv>
#include <jobcache/url.hpp>
#include <memory>

namespace jobcache::file {
namespace {

// The version is in the name of an empty file, where no damage to a byte can change it.
constexpr std::string_view kMarkerPrefix = "format-";
constexpr std::string_view kNotesEnding = ".notes";
constexpr size_t kDigits = 16;

// Every store has the first marker, which carries the locks. The greatest one counts.
std::string marker_name(int64_t format = 1) { return concat(kMarkerPrefix, format); }

std::string hex(uint64_t value) {
  std::string digits(kDigits, '0');
  for (size_t i = kDigits; value != 0; value >>= 4) digits[--i] = "0123456789abcdef"[value & 15];
  return digits;
}

// The number that `name` begins with from `offset` on, or 0.
uint64_t number_in(std::string_view name, size_t offset, int base) {
  uint64_t value = 0;
  name.remove_prefix(std::min(offset, name.size()));
  std::from_chars(name.data(), name.data() + name.size(), value, base);
  return value;
}

[[noreturn]] void fail(std::string_view action, const std::string& path) {
  const int error = errno;
  if (error == ESTALE) throw Vanished(path);
  const Failure failure = plugin::system_failure(action, path, error);
  if (error == ENOSPC || error == EDQUOT) throw DiskFull(failure);
  throw Failure(failure);
}

std::string path_in(const char* text) {
  const plugin::Url url(text);
  url.allow_only({});
  return url.local_path();
}

}  // namespace

uint64_t File::size() const {
  // Not fstat: asking for the times makes some kernels journal them on the next write.
  struct statx about {};
  if (statx(fd(), "", AT_EMPTY_PATH, STATX_SIZE | STATX_NLINK, &about) != 0) fail("read", path_);
  if (about.stx_nlink == 0) throw Vanished(path_);
  return about.stx_size;
}

size_t File::read(uint64_t offset, char* out, size_t size) const {
  size_t done = 0;
  while (done < size) {
    const ssize_t got = pread(fd(), out + done, size - done, static_cast<off_t>(offset + done));
    if (got == 0) break;
    if (got < 0 && errno != EINTR) fail("read", path_);
    if (got > 0) done += got;
  }
  return done;
}

void File::write(uint64_t offset, std::string_view bytes) const {
  for (size_t done = 0; done < bytes.size();) {
    const ssize_t put =
        pwrite(fd(), bytes.data() + done, bytes.size() - done, static_cast<off_t>(offset + done));
    if (put < 0 && errno != EINTR) fail("write", path_);
    if (put > 0) done += put;
  }
}

void File::truncate(uint64_t size) const {
  if (ftruncate(fd(), static_cast<off_t>(size)) != 0) fail("write", path_);
}

void File::sync() const {
  if (fdatasync(fd()) != 0) fail("write", path_);
}

std::string SegmentName::text() const { return concat(hex(base), "-", hex(salt), ".log"); }
std::string RunName::text() const { return concat(hex(from), "-", hex(to), ".idx"); }
std::string RunName::draft() const { return concat(hex(from), "-", hex(to), ".tmp"); }

bool Claims::take(Position claim, std::chrono::milliseconds patience) {
  auto lock = plugin::ByteLock::attempt(marker_.fd(), static_cast<off_t>(claim),
                                        plugin::ByteLock::kExclusive, patience);
  if (lock) locks_.push_back(std::move(*lock));
  return lock.has_value();
}

Directory::Directory(Call& call, const jobcache_settings& settings, Part part)
    : part_(part),
      group_(settings.group != nullptr ? settings.group : ""),
      may_create_(settings.may_create != 0),
      folder_(path_in(settings.url), group_, may_create_) {
  list(call);
}

std::string Directory::full(std::string_view name) const {
  return concat(name, part_ == Part::kBusyNotes ? kNotesEnding : "");
}

Listing Directory::list(Call& call) {
  if (!plugin::FileId(folder_.fd()).is_at(folder_.path())) {
    folder_ = plugin::Folder(folder_.path(), group_, may_create_);
    remote_ = plugin::on_network_filesystem(folder_.fd());
    throw Vanished(
        folder_.path());  // All that was read is void, though a backup has the same names.
  }
  Listing listing = settled_names();
  if (listing.marked && !listing.segments.empty()) return listing;
  if (may_create_) create_store(call);
  listing = settled_names();
  if (listing.segments.empty()) {
    throw Failure(JOBCACHE_PLUGIN_ABSENT, concat(folder_.path(), " holds no job cache"));
  }
  return listing;
}

// Reading a folder is not one step. It can miss a new file and yet see a newer one, and that would
// look like a hole in the log.
Listing Directory::settled_names() const {
  Listing listing = read_names();
  while (true) {
    Listing again = read_names();
    if (again.marked == listing.marked && again.segments == listing.segments) return listing;
    listing = std::move(again);
  }
}

Listing Directory::read_names() const {
  Listing listing;
  // Opened anew each time, which is what makes an NFS client ask its server.
  const int fd = openat(folder_.fd(), ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (fd < 0 && (errno == ENOENT || errno == ESTALE)) return listing;
  const std::unique_ptr<DIR, int (*)(DIR*)> names(fd < 0 ? nullptr : fdopendir(fd), closedir);
  if (!names) fail("list", folder_.path());
  for (const dirent* entry = nullptr; errno = 0, (entry = readdir(names.get())) != nullptr;) {
    std::string_view name = entry->d_name;
    if (name.ends_with(kNotesEnding) != (part_ == Part::kBusyNotes)) continue;
    if (part_ == Part::kBusyNotes) name.remove_suffix(kNotesEnding.size());
    if (name.starts_with(kMarkerPrefix)) {
      const uint64_t format = number_in(name, kMarkerPrefix.size(), 10);
      if (format > kFormat) {
        throw Failure(JOBCACHE_PLUGIN_FAILED,
                      concat(folder_.path(), " has format ", format, ", newer than format ",
                             kFormat, " which this version knows; upgrade jobcache"));
      }
      listing.marked |= name == marker_name();
      listing.format = std::max(listing.format, static_cast<int64_t>(format));
    }
    const uint64_t first = number_in(name, 0, 16);
    const uint64_t second = number_in(name, kDigits + 1, 16);
    if (first == 0 || first > INT64_MAX / 2) continue;
    if (name.ends_with(".log") && name == SegmentName{first, second}.text()) {
      listing.segments.push_back({first, second});
    } else if (first < second && name == RunName{first, second}.text()) {
      listing.runs.push_back({first, second});
    } else if (name == RunName{first, second}.draft()) {
      listing.drafts.push_back({first, second});
    }
  }
  if (errno != 0) fail("list", folder_.path());
  std::ranges::sort(listing.segments);
  std::ranges::sort(listing.runs);
  std::ranges::sort(listing.drafts);
  return listing;
}

void Directory::create_store(Call& call) const {
  const plugin::Fd marker = folder_.open(full(marker_name()), O_RDWR | O_CREAT);
  const auto lock =
      plugin::ByteLock::take(marker.get(), Claims::kTheOldestSegment, plugin::ByteLock::kExclusive,
                             call.timeout(), folder_.path());
  if (!settled_names().segments.empty()) return;
  folder_.open(full(marker_name(kFormat)), O_RDWR | O_CREAT);
  uint64_t salt = 0;
  if (getrandom(&salt, sizeof salt, 0) < 0) fail("draw a random name in", folder_.path());
  create(SegmentName{1, salt}.text());
}

int64_t Directory::raise_format(int64_t at_least) const {
  const int64_t found = read_names().format;
  if (found >= std::min(at_least, kFormat)) return found;
  folder_.open(full(marker_name(kFormat)), O_RDWR | O_CREAT);
  sync();
  return kFormat;
}

File Directory::open(const std::string& name, int flags) const {
  std::string path = folder_.path_of(full(name));
  plugin::Fd fd = folder_.try_open(full(name), flags);
  if (!fd && errno == ENOENT) throw Vanished(path);
  if (!fd) fail((flags & O_ACCMODE) == O_RDONLY ? "open" : "write", path);
  return {std::move(fd), std::move(path)};
}

File Directory::create(const std::string& name) const {
  remove(name);
  return open(name, O_RDWR | O_CREAT | O_EXCL);
}

// Every process arrives at the same name, so not even a stale listing can make the log fork.
void Directory::create_successor(SegmentName sealed, Position base) const {
  open(SegmentName{base, checksum(sealed.text())}.text(), O_RDWR | O_CREAT);
}

void Directory::remove(const std::string& name) const {
  if (unlinkat(folder_.fd(), full(name).c_str(), 0) != 0 && errno != ENOENT) {
    fail("remove", folder_.path_of(full(name)));
  }
}

void Directory::sync() const {
  if (fsync(folder_.fd()) != 0 && errno != EINVAL) fail("write", folder_.path());
}

Claims Directory::claims() const {
  plugin::Fd marker = folder_.try_open(full(marker_name()), O_RDWR);
  if (!marker) marker = folder_.open(full(marker_name()), O_RDWR | O_CREAT);
  return Claims({std::move(marker), folder_.path_of(full(marker_name()))});
}

void Directory::publish(RunName run) const {
  if (renameat(folder_.fd(), full(run.draft()).c_str(), folder_.fd(), full(run.text()).c_str()) ==
      0)
    return;
  if (errno == ENOENT) throw Vanished(folder_.path_of(full(run.draft())));
  fail("write", folder_.path_of(full(run.text())));
}

}  // namespace jobcache::file
