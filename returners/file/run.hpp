// An index run: the entries for one stretch of the log, as an immutable B-tree.
#pragma once

#include <array>
#include <memory>

#include "block.hpp"
#include "directory.hpp"

namespace jobcache::file {

// Nothing is lost: the run can be made again from the log.
struct DamagedRun : Failure {
  DamagedRun(RunName name, const std::string& path)
      : Failure(JOBCACHE_PLUGIN_FAILED,
                concat("the index ", path,
                       " is damaged, so the log is read instead; run 'jobcache verify --repair'")),
        run(name) {}
  RunName run;
};

// A run's last page.
struct RunFooter {
  struct KeyRange {
    std::string first;
    std::string last;
  };

  Entry root;           // As in any inner block: the page's offset and size.
  uint64_t height = 0;  // 1 if the root is a leaf.
  uint64_t filter_offset = 0;
  uint64_t filter_size = 0;
  uint64_t filtered_keys = 0;            // The keys of the job sections.
  std::array<KeyRange, kSpaces> ranges;  // Of each job section.
  Garbage garbage;

  std::string encode() const;
  bool parse(std::string_view bytes);
};

// Each page is followed by this checksum.
inline uint64_t page_sum(std::string_view page, RunName run, uint64_t offset) {
  return checksum(page, run.from + (run.to << 24) + offset);
}

class Run;

class RunCursor final : public Cursor {
 public:
  explicit RunCursor(Run& run) : run_(run) {}
  void seek(std::string_view key) override;
  void step(Direction direction) override;

 private:
  struct Level {
    std::shared_ptr<const Block> block;
    ptrdiff_t index = 0;

    bool has(ptrdiff_t wanted) const { return wanted >= 0 && wanted < block->size(); }
  };

  void settle();

  Run& run_;
  std::vector<Level> path_;  // From the root to a leaf.
};

// Whatever reads a page may throw DamagedRun.
class Run {
 public:
  Run(RunName name, File file);
  // One that is not on disk: its maker may not write, or found the disk full.
  Run(RunName name, std::string bytes);
  Run(const Run&) = delete;

  RunName name() const { return name_; }
  uint64_t size() const { return size_; }
  const RunFooter& footer() const { return footer_; }
  bool saved() const { return file_.has_value(); }
  // Needs the claim on its first position.
  void save(const Directory& directory);

  // For a key of a job section and its checksum. Now and then true in error; never false in error.
  bool may_hold(std::string_view key, uint64_t hash);
  // For lookups, which tend to follow one another closely.
  Cursor& cursor() { return cursor_; }
  std::shared_ptr<const Block> block(const Entry& pointer);
  // Reads every page.
  void verify();
  [[noreturn]] void damaged() const;

 private:
  struct CachedBlock {
    uint64_t offset = UINT64_MAX;
    uint64_t last_use = 0;
    std::shared_ptr<Block> block;
  };

  void read_footer();
  std::string read(uint64_t offset, uint64_t size) const;
  std::string page(uint64_t offset, uint64_t size) const;
  std::string filter_page(uint64_t number) const;

  RunName name_;
  std::optional<File> file_;
  std::string bytes_;
  uint64_t size_;
  RunFooter footer_;
  std::array<CachedBlock, 16> blocks_;
  uint64_t uses_ = 0;
  std::vector<std::string> filter_pages_;  // Empty until needed.
  RunCursor cursor_{*this};
};

}  // namespace jobcache::file
