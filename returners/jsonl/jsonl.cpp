// The sink for jsonl:///folder/jobs.jsonl: a line of JSON for each load, return and event.
#include <jobcache/files.hpp>
#include <jobcache/url.hpp>

namespace jobcache::jsonl {
namespace {

using plugin::Call;
using plugin::concat;
using plugin::system_failure;

class Sink {
 public:
  Sink(Call& /*call*/, const jobcache_settings& settings)
      : group_(settings.group), power_safe_(settings.power_safe != 0) {
    const plugin::Url url(settings.url);
    url.allow_only({});
    path_ = url.local_path();
  }

  void put(Call& call, std::span<const jobcache_fact> facts,
           std::span<jobcache_receipt> /*receipts*/) {
    std::string lines = "\n";
    for (const jobcache_fact& fact : facts) lines.append(plugin::view(fact.payload)) += '\n';
    if (!is_current()) reopen();
    {
      const auto lock = plugin::ByteLock::take(file_.get(), 0, plugin::ByteLock::kExclusive,
                                               call.timeout(), path_);
      append(std::string_view(lines).substr(ends_in_mid_line() ? 0 : 1));
    }
    if (power_safe_ && fdatasync(file_.get()) != 0) throw system_failure("sync", path_);
  }

 private:
  // False once the file has been rotated away.
  bool is_current() const {
    struct stat named {};
    return file_ && stat(path_.c_str(), &named) == 0 && named.st_ino == opened_.st_ino &&
           named.st_dev == opened_.st_dev;
  }

  void reopen() {
    file_ = {};
    struct stat named {};
    if (path_.ends_with('/') || (lstat(path_.c_str(), &named) == 0 && !S_ISREG(named.st_mode))) {
      throw plugin::Failure(JOBCACHE_PLUGIN_INVALID,
                            concat(path_, " is a folder, a link or a device; name a plain file, ",
                                   "as in jsonl:///var/log/salt/jobs.jsonl"));
    }
    const size_t slash = path_.rfind('/');
    const plugin::Folder folder(path_.substr(0, std::max<size_t>(slash, 1)), group_, true);
    plugin::Fd file = folder.open(path_.substr(slash + 1), O_RDWR | O_APPEND | O_CREAT);
    if (fstat(file.get(), &opened_) != 0) throw system_failure("open", path_);
    if (power_safe_ && fsync(folder.fd()) != 0) throw system_failure("sync", folder.path());
    file_ = std::move(file);
  }

  // A killed writer or a full disk leaves part of a line. It is not cut off, because a shipper
  // takes a file that shrinks for a new one and sends all of it again.
  bool ends_in_mid_line() const {
    const off_t size = lseek(file_.get(), 0, SEEK_END);
    char last = '\n';
    return size > 0 && pread(file_.get(), &last, 1, size - 1) == 1 && last != '\n';
  }

  void append(std::string_view bytes) const {
    while (!bytes.empty()) {
      const ssize_t written = write(file_.get(), bytes.data(), bytes.size());
      if (written < 0 && errno != EINTR) throw system_failure("write", path_);
      if (written > 0) bytes.remove_prefix(written);
    }
  }

  std::string path_;
  std::string group_;
  bool power_safe_;
  plugin::Fd file_;
  struct stat opened_ {};
};

}  // namespace
}  // namespace jobcache::jsonl

JOBCACHE_PLUGIN(jobcache::jsonl::Sink, "appends loads, returns and events to a file, as JSON lines")
