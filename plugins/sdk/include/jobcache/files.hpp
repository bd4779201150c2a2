// Private files, the right owner and locks, for plugins that keep data on a local disk.
#pragma once

#include <fcntl.h>
#include <grp.h>
#include <sys/fsuid.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <ctime>
#include <jobcache/plugin.hpp>
#include <optional>
#include <string>
#include <system_error>
#include <utility>

namespace jobcache::plugin {

// The failure of a system call: "cannot <action> <path>: <cause>; <cure>".
inline Failure system_failure(std::string_view action, std::string_view path, int error = errno) {
  std::string message =
      concat("cannot ", action, " ", path, ": ", std::generic_category().message(error));
  if (error == EACCES || error == EPERM || error == EROFS) {
    message += concat("; give user ", geteuid(), " access to it, or choose another place");
  } else if (error == ENOSPC || error == EDQUOT || error == EFBIG) {
    message += "; the disk is full: free some room or shorten the retention";
  }
  return {JOBCACHE_PLUGIN_FAILED, message};
}

// The kind of network filesystem that an open file or folder lies on; empty for a local one.
inline std::string_view network_filesystem(int fd) {
  static constexpr std::pair<uint32_t, std::string_view> kKinds[] = {
      {0x6969, "NFS"},       {0x517b, "SMB"},        {0xff534d42, "CIFS"},
      {0xfe534d42, "SMB"},   {0x00c36400, "CephFS"}, {0x65735546, "FUSE (GlusterFS, sshfs)"},
      {0x01021997, "9P"},    {0x5346414f, "AFS"},    {0x01161970, "GFS2"},
      {0x7461636f, "OCFS2"}, {0x0bd00bd0, "Lustre"}, {0x47504653, "GPFS"}};
  struct statfs about {};
  if (fstatfs(fd, &about) != 0) return {};
  for (const auto& [magic, name] : kKinds) {
    if (static_cast<uint32_t>(about.f_type) == magic) return name;
  }
  return {};
}

// There a write can succeed, and only the sync report that the disk is full.
inline bool on_network_filesystem(int fd) { return !network_filesystem(fd).empty(); }

// Whether the disk has next to no room for others than root. Room that is given back then may not
// be had again: root or a busier program takes it.
inline bool disk_is_full(int fd) {
  struct statfs about {};
  return fstatfs(fd, &about) == 0 && about.f_blocks > 0 && about.f_bavail < 16;
}

// Tells files apart, whatever their names. An open file outlives its name, and what is written to
// it after that nobody will read.
class FileId {
 public:
  FileId() = default;  // Of no file.
  // Of what `path` leads to from `folder`; with an empty path, of `folder`, which may be any file.
  explicit FileId(int folder, const char* path = "") {
    // Not stat: asking for the times makes some kernels journal them on the next write.
    struct statx about {};
    if (statx(folder, path, AT_EMPTY_PATH, STATX_INO, &about) != 0) return;
    device_ = makedev(about.stx_dev_major, about.stx_dev_minor);
    inode_ = about.stx_ino;
  }

  // Whether `path` still leads to this file. One that this user may no longer follow counts as so.
  bool is_at(const std::string& path, int folder = AT_FDCWD) const {
    errno = 0;
    return FileId(folder, path.c_str()) == *this || errno == EACCES;
  }
  bool operator==(const FileId&) const = default;

 private:
  dev_t device_ = 0;
  uint64_t inode_ = 0;
};

// Owns a file descriptor.
class Fd {
 public:
  Fd() = default;
  explicit Fd(int fd) : fd_(fd) {}
  Fd(Fd&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  Fd& operator=(Fd&& other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~Fd() {
    if (fd_ < 0) return;
    const int error = errno;
    close(fd_);
    errno = error;
  }

  int get() const { return fd_; }
  explicit operator bool() const { return fd_ >= 0; }

 private:
  int fd_ = -1;
};

// While it lives, root's thread acts on files as the owner of `folder`, so nothing that it creates
// is ever root's, not even for the instant before a chown. Does nothing for other users.
class AsOwner {
 public:
  explicit AsOwner(int folder) {
    struct stat about {};
    if (geteuid() != 0 || fstat(folder, &about) != 0 || about.st_uid == 0) return;
    const auto group = static_cast<gid_t>(setfsgid(about.st_gid));
    before_ = {static_cast<uid_t>(setfsuid(about.st_uid)), group};
  }
  AsOwner(const AsOwner&) = delete;
  AsOwner& operator=(const AsOwner&) = delete;
  ~AsOwner() {
    if (!before_) return;
    setfsuid(before_->first);
    setfsgid(before_->second);
  }

 private:
  std::optional<std::pair<uid_t, gid_t>> before_;
};

// A folder whose new files belong to its owner and are closed to everyone else but `group`.
class Folder {
 public:
  // Fails with ABSENT if `path` (absolute) is missing and may not be created.
  Folder(std::string path, const std::string& group, bool may_create)
      : path_(std::move(path)), group_(group_id(group)), fd_(open_folder(path_, may_create)) {}

  int fd() const { return fd_.get(); }
  const std::string& path() const { return path_; }
  std::string path_of(std::string_view name) const { return concat(path_, "/", name); }

  // As openat(2): on failure the result is empty and errno says why.
  Fd try_open(const std::string& name, int flags) const {
    flags |= O_CLOEXEC | O_NOFOLLOW;
    if ((flags & O_CREAT) == 0) return Fd(openat(fd(), name.c_str(), flags));
    Fd file;
    {
      const AsOwner owner(fd());
      file = Fd(openat(fd(), name.c_str(), flags, 0600));
    }
    if (file) share(file.get(), 0660);
    return file;
  }

  Fd open(const std::string& name, int flags) const {
    Fd file = try_open(name, flags);
    if (!file) throw system_failure((flags & O_CREAT) != 0 ? "write" : "open", path_of(name));
    return file;
  }

 private:
  static std::optional<gid_t> group_id(const std::string& name) {
    if (name.empty()) return std::nullopt;
    std::string buffer(size_t{1} << 18, '\0');
    group entry{};
    group* found = nullptr;
    getgrnam_r(name.c_str(), &entry, buffer.data(), buffer.size(), &found);
    if (found == nullptr) {
      throw Failure(JOBCACHE_PLUGIN_INVALID,
                    concat("there is no group '", name, "'; create it or correct jobcache.group"));
    }
    return found->gr_gid;
  }

  // Best effort: only a file's owner may change it, and that owner did so on creating it.
  void share(int file, mode_t mode) const {
    if (group_ && fchown(file, static_cast<uid_t>(-1), *group_) == 0) fchmod(file, mode);
  }

  Fd open_folder(std::string path, bool may_create) const {
    constexpr int kFlags = O_RDONLY | O_DIRECTORY | O_CLOEXEC;
    while (path.size() > 1 && path.back() == '/') path.pop_back();
    if (Fd folder(::open(path.c_str(), kFlags)); folder) return folder;
    const size_t slash = path.rfind('/');
    if (errno != ENOENT || slash == std::string::npos) throw system_failure("open folder", path);
    if (!may_create) throw Failure(JOBCACHE_PLUGIN_ABSENT, concat(path, " does not exist"));

    const Fd parent = open_folder(path.substr(0, std::max<size_t>(slash, 1)), true);
    const std::string name = path.substr(slash + 1);
    {
      const AsOwner owner(parent.get());
      if (mkdirat(parent.get(), name.c_str(), 0700) != 0 && errno != EEXIST) {
        throw system_failure("create folder", path);
      }
    }
    Fd folder(openat(parent.get(), name.c_str(), kFlags));
    if (!folder) throw system_failure("open folder", path);
    share(folder.get(), 02770);
    fsync(parent.get());
    return folder;
  }

  std::string path_;
  std::optional<gid_t> group_;
  Fd fd_;
};

// Holds a lock on one byte of a file. The kernel drops it if the process dies.
class ByteLock {
 public:
  enum Mode : short { kShared = F_RDLCK, kExclusive = F_WRLCK };

  // Empty if someone else still holds the lock after `patience`.
  static std::optional<ByteLock> attempt(int fd, off_t byte, Mode mode,
                                         std::chrono::milliseconds patience = {}) {
    if (set(fd, byte, mode)) return ByteLock(fd, byte);
    // The kernel's own wait has no deadline, and a stopped holder would hang us for ever.
    const auto start = std::chrono::steady_clock::now();
    for (int tries = 0;; ++tries) {
      const auto waited = std::chrono::steady_clock::now() - start;
      if (waited >= patience) break;
      if (tries >= kSpins) pause_after(waited);
      if (set(fd, byte, mode)) return ByteLock(fd, byte);
    }
    return std::nullopt;
  }

  // Fails with UNAVAILABLE after `patience`; `path` is for that message.
  static ByteLock take(int fd, off_t byte, Mode mode, std::chrono::milliseconds patience,
                       std::string_view path) {
    if (auto lock = attempt(fd, byte, mode, patience)) return std::move(*lock);
    throw Failure(JOBCACHE_PLUGIN_UNAVAILABLE,
                  concat("another process has held the lock on ", path, " for ", patience.count(),
                         " ms; look for a stopped process or a stalled disk"));
  }

  ByteLock(ByteLock&& other) noexcept : fd_(std::exchange(other.fd_, -1)), byte_(other.byte_) {}
  ByteLock& operator=(ByteLock&&) = delete;
  ~ByteLock() {
    if (fd_ >= 0) request(fd_, byte_, F_UNLCK);
  }

 private:
  static constexpr int kSpins = 20;

  ByteLock(int fd, off_t byte) : fd_(fd), byte_(byte) {}

  // The pause grows, so that a crowd of waiters leaves the processor to the holder. After a long
  // wait it shrinks again, which gives whoever has waited longest the best chance.
  static void pause_after(std::chrono::nanoseconds waited) {
    using namespace std::chrono_literals;
    const std::chrono::nanoseconds length =
        waited > 100ms ? 300us : std::clamp<std::chrono::nanoseconds>(waited, 50us, 3ms);
    const timespec pause{0, static_cast<long>(length.count())};
    nanosleep(&pause, nullptr);
  }

  static int request(int fd, off_t byte, short type) {
    struct flock range {};
    range.l_type = type;
    range.l_start = byte;
    range.l_len = 1;
    return fcntl(fd, F_OFD_SETLK, &range);
  }

  static bool set(int fd, off_t byte, Mode mode) {
    if (request(fd, byte, mode) == 0) return true;
    if (errno == EAGAIN || errno == EACCES || errno == EINTR) return false;
    throw system_failure("lock", "the store");
  }

  int fd_;
  off_t byte_;
};

}  // namespace jobcache::plugin
