// The store's folder: the names of its files, and plain operations on them.
#pragma once

#include <compare>
#include <jobcache/files.hpp>
#include <vector>

#include "encoding.hpp"

namespace jobcache::file {

using plugin::Call;
using plugin::concat;
using plugin::Failure;

inline constexpr int64_t kFormat = 3;

// Another process removed a file since the folder was listed: list it again and retry.
struct Vanished : Failure {
  explicit Vanished(const std::string& path)
      : Failure(JOBCACHE_PLUGIN_UNAVAILABLE, concat(path, " was removed while in use; try again")) {
  }
};

struct DiskFull : Failure {
  explicit DiskFull(const Failure& failure) : Failure(failure) {}
};

// An open file. Every failure names it.
class File {
 public:
  File(plugin::Fd fd, std::string path) : fd_(std::move(fd)), path_(std::move(path)) {}

  int fd() const { return fd_.get(); }
  const std::string& path() const { return path_; }

  // Throws Vanished if the file has lost its name.
  uint64_t size() const;
  // Reads fewer bytes only where the file ends.
  size_t read(uint64_t offset, char* out, size_t size) const;
  void write(uint64_t offset, std::string_view bytes) const;
  void truncate(uint64_t size) const;
  void sync() const;

 private:
  plugin::Fd fd_;
  std::string path_;
};

struct SegmentName {
  Position base;  // Of its first byte.
  uint64_t salt;

  std::string text() const;
  auto operator<=>(const SegmentName&) const = default;
};

// An index run, by the stretch of log that it covers.
struct RunName {
  Position from;
  Position to;

  std::string text() const;
  std::string draft() const;  // Its name until it is whole.
  auto operator<=>(const RunName&) const = default;
};

struct Listing {
  bool marked = false;
  int64_t format = 1;
  std::vector<SegmentName> segments;  // Ascending.
  std::vector<RunName> runs;          // Ascending.
  std::vector<RunName> drafts;        // Ascending.
};

// The right to do some piece of upkeep, which one process has at a time. Held while this lives.
class Claims {
 public:
  // Any other claim is a position: the right to write or merge the run that begins there.
  static constexpr Position kTheOldestSegment = 0;

  explicit Claims(File marker) : marker_(std::move(marker)) {}
  bool take(Position claim, std::chrono::milliseconds patience = {});

 private:
  File marker_;
  std::vector<plugin::ByteLock> locks_;
};

// A folder holds two logs, each with an index and markers of its own; see TwoLogs.
enum class Part { kMain, kBusyNotes };

// The files of one part, by their names without the part's ending.
class Directory {
 public:
  // Creates the store if need be, and refuses one of a newer format.
  Directory(Call& call, const jobcache_settings& settings, Part part);

  // Has at least one segment. Should the store have been deleted, acts as the constructor does. If
  // the path has come to lead to another folder, turns to that and throws Vanished.
  Listing list(Call& call);

  int64_t raise_format(int64_t at_least) const;

  Part part() const { return part_; }
  const plugin::Folder& folder() const { return folder_; }
  bool is_remote() const { return remote_; }  // On a network filesystem, as of the last listing.
  // Throws Vanished if it is missing.
  File open(const std::string& name, int flags) const;
  File create(const std::string& name) const;
  // Does nothing if it is there already.
  void create_successor(SegmentName sealed, Position base) const;
  void remove(const std::string& name) const;
  void sync() const;
  Claims claims() const;
  // Gives a draft its final name. Close it first: only then has NFS sent all of it.
  void publish(RunName run) const;

 private:
  std::string full(std::string_view name) const;
  Listing read_names() const;
  Listing settled_names() const;
  void create_store(Call& call) const;

  Part part_;
  std::string group_;
  bool may_create_;
  plugin::Folder folder_;
  bool remote_ = plugin::on_network_filesystem(folder_.fd());
};

}  // namespace jobcache::file
