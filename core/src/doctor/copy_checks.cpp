// The spools, the mirrors, and the room on this master's disks.
#include <sys/statvfs.h>

#include <algorithm>
#include <utility>

#include "base/text.hpp"
#include "base/units.hpp"
#include "doctor/examination.hpp"
#include "mirrors/outlets.hpp"
#include "repair/local_files.hpp"
#include "storage/storage.hpp"

namespace jobcache {
namespace {

using enum Diagnosis::Status;

constexpr int64_t kLeastFreeBytes = int64_t{256} << 20;

}  // namespace

void check_spools(Examination& exam) {
  if (exam.options.spool_dir.empty()) return;
  const size_t findings = exam.report.findings.size();
  const std::string place = nearest_existing(exam.options.spool_dir);
  if (exam.options.spool_on_outage && !may_access(place, W_OK | X_OK) &&
      !exam.is_left_to_salt(exam.options.spool_dir)) {
    return exam.say(
        "spool", kProblem,
        concat("user ", exam.user, " may not write to ", place, ", so an outage would lose ",
               "returns; give it that folder, or set jobcache.spool_dir"));
  }
  const std::vector<Backlog> backlogs = Storage(exam.options).backlogs();
  for (const Backlog& backlog : backlogs) {
    const Duration age = std::max<Duration>(system_time() - backlog.oldest.value_or(0), 0);
    if (backlog.facts > 0 && backlog.has_shipper && backlog.outage.empty() && age < kMinute) {
      exam.say("spool", kOk,
               concat(backlog.facts, " records are on their way to ", backlog.store,
                      "; the shipper's lag is ", duration_text(age)));
    } else if (backlog.facts > 0) {
      exam.say("spool", kProblem,
               concat(backlog.facts, " records (", size_text(backlog.bytes), ") have waited up to ",
                      duration_text(age), " for ", backlog.store,
                      backlog.outage.empty() ? "" : concat(" (", backlog.outage, ")"),
                      backlog.has_shipper ? "; once it answers, the engine sends them"
                                          : "; once it answers, run `jobcache drain`"));
    }
    if (backlog.outcomes_only > 0) {
      exam.say(
          "spool", kProblem,
          concat("the spool of ", backlog.store, " came near its cap of ", size_text(backlog.cap),
                 ", so ", backlog.outcomes_only, " returns kept only their outcome; free some ",
                 "room, or raise jobcache.spool_max_size"));
    }
    if (backlog.rejected > 0) {
      exam.say("spool", kWarning,
               concat(backlog.store, " refused ", backlog.rejected,
                      " records; the master's log says ", "why. They are in ", backlog.rejected_url,
                      ". Once that is mended, run `jobcache drain --rejected`"));
    }
  }
  const bool shipped = backlogs[0].has_shipper;
  const bool has_engine = exam.config["engines"].bytes().find("jobcache") != std::string_view::npos;
  if (!shipped && has_engine) {
    exam.say(
        "spool", kWarning,
        "the jobcache engine is configured but not running, so the master is stopped or has not "
        "read this configuration; restart it");
  } else if (!shipped && exam.options.write_behind == WriteBehind::kAlways) {
    exam.say(
        "spool", kWarning,
        "write_behind needs a shipper, and none is running; start the master's jobcache engine, "
        "or `jobcache drain --follow`");
  }
  if (exam.report.findings.size() > findings) return;
  exam.say("spool", kOk,
           concat("nothing waits; ", shipped ? "the shipper" : "no shipper", " is running"));
}

void check_mirrors(Examination& exam) {
  for (const Mirror& mirror : exam.options.mirrors) {
    if (!mirror.problem.empty() || problem_with(mirror, exam.options)) continue;  // Told already.
    try {
      LogLines warnings;
      Store store(mirror.url, exam.options, warnings, mirror.options);
      const std::string name = shown_name(mirror, exam.options);
      const std::vector<std::string> findings = store.examine(JOBCACHE_EXAMINE_SETUP);
      for (const std::string& finding : findings)
        exam.say("mirror", kProblem, concat(name, ": ", finding));
      if (findings.empty())
        exam.say("mirror", kOk, concat(name, store.exists() ? " opens" : " is not made yet"));
    } catch (const Error& error) {
      exam.say("mirror", kProblem, error.what());
    }
  }
}

void check_disks(Examination& exam) {
  std::optional<unsigned long> checked;
  for (const std::string& path :
       {local_path_of(exam.options.url).value_or(""), exam.options.spool_dir}) {
    struct statvfs disk {};
    if (path.empty() || statvfs(nearest_existing(path).c_str(), &disk) != 0) continue;
    if (disk.f_blocks == 0 || std::exchange(checked, disk.f_fsid) == disk.f_fsid) continue;
    const auto room = static_cast<int64_t>(disk.f_bavail * disk.f_frsize);
    const std::string message = concat(size_text(room), " free for ", path);
    if (room >= kLeastFreeBytes) {
      exam.say("disk", kOk, message);
    } else {
      exam.say("disk", kProblem,
               concat("only ", message, "; free some room, shorten the retention or set ",
                      "jobcache.max_size"));
    }
  }
}

}  // namespace jobcache
