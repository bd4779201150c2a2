// Finds the jobs in a master's folder jobs/. local_cache keeps each in <two hex digits>/<the rest
// of the jid's hash>/, and salt_cache spreads them over a folder for each kind of record.
#include <dirent.h>

#include <algorithm>
#include <jobcache/files.hpp>
#include <memory>
#include <set>

#include "base/text.hpp"
#include "base/units.hpp"
#include "transfer/local_job.hpp"
#include "transfer/sources.hpp"

namespace jobcache {
namespace {

constexpr int64_t kLargestLocalFile = int64_t{2} << 30;
constexpr int64_t kLastSecond = 253'402'300'799;  // Of the year 9999.

bool is_folder(const std::string& path) {
  struct stat about {};
  return stat(path.c_str(), &about) == 0 && S_ISDIR(about.st_mode);
}

std::vector<JobFolder::Entry> entries_of(const std::string& path) {
  std::vector<JobFolder::Entry> entries;
  const std::unique_ptr<DIR, int (*)(DIR*)> folder(opendir(path.c_str()), closedir);
  if (!folder && errno == ENOENT) return entries;
  if (!folder) throw cannot_read("the folder");
  for (const dirent* entry = nullptr; (errno = 0, entry = readdir(folder.get())) != nullptr;) {
    const std::string name = entry->d_name;
    if (name == "." || name == "..") continue;
    const bool unsure = entry->d_type == DT_UNKNOWN || entry->d_type == DT_LNK;
    entries.push_back(
        {name, unsure ? is_folder(concat(path, "/", name)) : entry->d_type == DT_DIR});
  }
  if (errno != 0 && errno != ENOENT) throw cannot_read("the folder");
  std::ranges::sort(entries, {}, &JobFolder::Entry::name);
  return entries;
}

class JobOnDisk : public JobFolder {
 public:
  explicit JobOnDisk(std::string path) : path_(std::move(path)) {}

  std::string name() const override { return path_; }

  std::vector<Entry> list(const std::string& path) const override {
    return entries_of(concat(path_, "/", path));
  }

  std::optional<File> read(const std::string& path) const override {
    // Without O_NONBLOCK, a named pipe would hold the import for ever.
    const plugin::Fd file(
        open(concat(path_, "/", path).c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
    struct stat about {};
    if (!file && errno == ENOENT) return std::nullopt;
    if (!file || fstat(file.get(), &about) != 0) throw cannot_read("the file");
    if (S_ISDIR(about.st_mode)) return std::nullopt;  // A minion of that name.
    if (!S_ISREG(about.st_mode)) throw Error(Error::kInvalid, "it is not a regular file");
    if (about.st_size > kLargestLocalFile) {
      throw Error(Error::kInvalid, concat("it is larger than ", size_text(kLargestLocalFile)));
    }
    File out{std::string(about.st_size, '\0'),
             std::clamp<int64_t>(about.st_mtim.tv_sec, 0, kLastSecond) * kSecond +
                 about.st_mtim.tv_nsec / 1000};
    for (size_t done = 0; done < out.bytes.size();) {
      const ssize_t size = ::read(file.get(), out.bytes.data() + done, out.bytes.size() - done);
      if (size < 0 && errno != EINTR) throw cannot_read("the file");
      if (size == 0) out.bytes.resize(done);
      done += std::max<ssize_t>(size, 0);
    }
    return out;
  }

 private:
  std::string path_;
};

// Each folder of salt_cache, with the name that local_cache has for a job's file in it.
constexpr std::pair<std::string_view, std::string_view> kBanks[] = {{"loads", ".load.p"},
                                                                    {"minions", ".minions.p"},
                                                                    {"endtimes", "endtime"},
                                                                    {"nocache", "nocache"},
                                                                    {"returns", ""}};

bool is_bank(const JobFolder::Entry& entry) {
  return entry.is_folder &&
         std::ranges::any_of(kBanks, [&](auto bank) { return bank.first == entry.name; });
}

std::string without_suffix(std::string name) {
  if (name.ends_with(".p")) name.resize(name.size() - 2);
  return name;
}

// Shows a job of salt_cache as local_cache would have kept it.
class JobInBanks : public JobFolder {
 public:
  JobInBanks(const std::string& root, std::string jid) : root_(root), jid_(std::move(jid)) {}

  std::string name() const override { return concat(root_.name(), "/*/", jid_); }

  std::vector<Entry> list(const std::string& path) const override {
    if (!path.empty()) return {{"return.p"}};
    std::vector<Entry> entries = {{"nocache"}};
    for (const Entry& file : root_.list("returns/" + jid_)) {
      if (file.name.ends_with(".p")) entries.push_back({without_suffix(file.name), true});
    }
    return entries;
  }

  std::optional<File> read(const std::string& path) const override {
    if (path == "jid") return File{jid_, time_of_jid(jid_).value_or(0)};
    for (const auto& [bank, name] : kBanks) {
      if (name != path) continue;
      std::optional<File> file = root_.read(concat(bank, "/", jid_, ".p"));
      if (file && name == "endtime") {
        file->bytes = std::string(Value::checked(file->bytes, "the file", 1).text());
      }
      return file;
    }
    return root_.read(concat("returns/", jid_, "/", path.substr(0, path.rfind('/')), ".p"));
  }

 private:
  JobOnDisk root_;
  std::string jid_;
};

void import_banks(const std::string& root, Importer& importer) {
  std::set<std::string> jids;
  for (const std::string_view bank : {"loads", "returns"}) {
    for (const JobFolder::Entry& job : entries_of(concat(root, "/", bank))) {
      if (job.is_folder) jids.insert(job.name);
      if (!job.is_folder && job.name.ends_with(".p")) jids.insert(without_suffix(job.name));
    }
  }
  for (const std::string& jid : jids) import_local_job(JobInBanks(root, jid), importer);
}

bool is_bucket(const JobFolder::Entry& entry) {
  return entry.is_folder && entry.name.size() == 2 &&
         entry.name.find_first_not_of("0123456789abcdef") == std::string::npos;
}

}  // namespace

void import_local_cache(const std::string& folder, Importer& importer) {
  std::string root = folder.substr(0, std::max<size_t>(folder.find_last_not_of('/') + 1, 1));
  if (is_folder(root + "/jobs")) root += "/jobs";
  if (access(root.c_str(), R_OK | X_OK) != 0) throw cannot_read(printable(root));
  const auto buckets = entries_of(root);
  const bool named_jobs = root == "jobs" || root.ends_with("/jobs");
  const bool has_banks = is_folder(root + "/loads") || is_folder(root + "/returns");
  if (!has_banks && std::ranges::none_of(buckets, is_bucket) && !(named_jobs && buckets.empty())) {
    throw Error(
        Error::kInvalid,
        concat(printable(root),
               " holds no local_cache jobs, nor any of salt_cache; name a master's cachedir or ",
               "the folder jobs in it, or a jobcache store by its URL, file:///..."));
  }
  if (has_banks) import_banks(root, importer);
  for (const JobFolder::Entry& bucket : buckets) {
    if (is_bank(bucket)) continue;
    const std::string path = concat(root, "/", bucket.name);
    importer.attempt([&] { return printable(path); },
                     [&] {
                       if (!is_bucket(bucket))
                         throw Error(Error::kInvalid, "it is no folder of jobs");
                       for (const JobFolder::Entry& job : entries_of(path)) {
                         const JobOnDisk on_disk(concat(path, "/", job.name));
                         if (job.is_folder) {
                           import_local_job(on_disk, importer);
                         } else {
                           importer.skip(printable(on_disk.name()), "it is no job's folder");
                         }
                       }
                     });
  }
}

}  // namespace jobcache
