// Examines what a master needs around its store, with the rights that the master has.
#include <fcntl.h>
#include <ftw.h>
#include <grp.h>
#include <pwd.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <jobcache/setup.hpp>
#include <jobcache/url.hpp>
#include <system_error>

#include "base/json.hpp"
#include "base/secret_url.hpp"
#include "base/text.hpp"
#include "doctor/group_access.hpp"
#include "expiry/master_notes.hpp"
#include "facts/seal.hpp"
#include "mirrors/outlets.hpp"
#include "question.hpp"
#include "repair/local_files.hpp"

namespace jobcache {
namespace {

using enum Diagnosis::Status;

constexpr Duration kTolerableSkew = 5 * kSecond;
constexpr int64_t kLeastFreeBytes = int64_t{256} << 20;

// While it lives, root's process has the rights of `user`.
class ActingAs {
 public:
  explicit ActingAs(const passwd& user) : groups_(getgroups(0, nullptr)), group_(getegid()) {
    if (getgroups(static_cast<int>(groups_.size()), groups_.data()) < 0) groups_.clear();
    acting_ = initgroups(user.pw_name, user.pw_gid) == 0 && setegid(user.pw_gid) == 0 &&
              seteuid(user.pw_uid) == 0;
    if (acting_) setenv("HOME", user.pw_dir, 1);  // libpq looks for passwords there.
  }
  ActingAs(const ActingAs&) = delete;
  ActingAs& operator=(const ActingAs&) = delete;
  ~ActingAs() {
    if (seteuid(0) == 0 && setegid(group_) == 0) setgroups(groups_.size(), groups_.data());
  }

  explicit operator bool() const { return acting_; }

 private:
  std::vector<gid_t> groups_;
  gid_t group_;
  bool acting_ = false;
};

// A folder that is removed with all that is in it. Its path is empty if it could not be made.
struct TrialFolder {
  explicit TrialFolder(const std::string& parent) : path(parent + "/.jobcache-doctor-XXXXXX") {
    if (mkdtemp(path.data()) == nullptr) path.clear();
  }
  TrialFolder(const TrialFolder&) = delete;
  TrialFolder& operator=(const TrialFolder&) = delete;
  ~TrialFolder() {
    const auto each = [](const char* file, const struct stat*, int, FTW*) { return remove(file); };
    if (!path.empty()) nftw(path.c_str(), each, 8, FTW_DEPTH | FTW_PHYS);
  }

  std::string path;
};

bool may_access(const std::string& path, int mode) {
  return faccessat(AT_FDCWD, path.c_str(), mode, AT_EACCESS) == 0;
}

bool names_loopback(const std::string& url) {
  const std::string hosts = plugin::Url(url).hosts;
  return hosts.find(',') == std::string::npos &&
         (hosts.starts_with("127.") || hosts.starts_with("[::1]") ||
          hosts.substr(0, hosts.find(':')) == "localhost");
}

class Doctor {
 public:
  Doctor(Options options, Value config) : options_(std::move(options)), config_(config) {
    options_.must_exist = false;
    options_.log = nullptr;
  }

  DoctorReport run() {
    result_.findings = check_settings(options_, config_.bytes());
    if (result_.findings.empty()) {
      say("config", kOk,
          config_ ? "Salt will use jobcache as its job cache"
                  : "only a URL is given; -c checks a master's as well");
    }
    // Found with the present rights: to a user who may not read it, it would just seem missing.
    std::optional<Plugin> plugin;
    attempt("plugin",
            [&] { plugin = load_plugin(plugin_name_for(options_.url), options_.plugin_dirs); });
    take_on_user();
    check_config_files();
    if (plugin) check_files(*plugin);
    if (plugin && may_access(plugin->path, R_OK)) {
      attempt("store", [&] { check_store(); });
      attempt("spool", [&] { check_spools(); });
    }
    for (const Mirror& mirror : options_.mirrors) check_mirror(mirror);
    check_disks();
    std::ranges::move(check_group_access(options_), std::back_inserter(result_.findings));
    return std::move(result_);
  }

 private:
  void say(std::string check, Diagnosis::Status status, std::string message) {
    result_.findings.push_back({std::move(check), status, std::move(message)});
  }

  template <class Step>
  bool attempt(const char* check, const Step& step) {
    try {
      step();
      return true;
    } catch (const Error& error) {
      result_.unreachable = result_.unreachable || error.code() == Error::kUnavailable;
      say(check, kProblem, error.what());
      return false;
    }
  }

  void take_on_user() {
    const passwd* self = getpwuid(geteuid());
    user_ = self != nullptr ? self->pw_name : concat(geteuid());
    const std::string wanted = text_or_json(config_["user"]);
    if (wanted.empty() || wanted == user_) return;
    const passwd* user = getpwnam(wanted.c_str());
    if (user == nullptr) {
      return say("user", kProblem,
                 concat("there is no user ", in_quotes(wanted), "; correct the setting 'user'"));
    }
    if (geteuid() == 0 && acting_.emplace(*user)) {
      user_ = wanted;
    } else {
      say("user", kWarning,
          concat("the master runs as ", wanted, ", but access is checked for ", user_,
                 "; run this as root or as ", wanted));
    }
  }

  void check_config_files() {
    for (const std::string& file : config_["conf_files"].texts()) {
      if (may_access(file, R_OK)) continue;
      say("config", kWarning,
          concat("user ", user_, " may not read ", file,
                 ", so a master that starts as that user goes without it or fails, and so does "
                 "wheel.config.values; give the file that user's group and mode 640"));
    }
  }

  void check_files(const Plugin& plugin) {
    std::vector<std::string> files{plugin.path};
    for (const std::string& folder : config_["returner_dirs"].texts()) {
      files.push_back(folder + "/jobcache.py");
    }
    bool readable = true;
    for (const std::string& file : files) {
      if (may_access(file, R_OK) || errno != EACCES) continue;
      readable = false;
      say("plugin", kProblem,
          concat("user ", user_, " may not read ", file, "; open it and the folders above it to ",
                 "that user, or install jobcache elsewhere"));
    }
    if (readable) say("plugin", kOk, concat(plugin.name, " loads from ", plugin.path));
  }

  bool is_left_to_salt(const std::string& path) const {
    const std::string cachedir(config_["cachedir"].text());
    return !cachedir.empty() && path.starts_with(cachedir + "/") &&
           nearest_existing(cachedir) != cachedir;
  }

  void check_store() {
    LogLines warnings;
    Store store(options_.url, options_, warnings);
    const auto path = local_path_of(options_.url);
    const bool exists = store.exists();
    if (!exists && path) return check_place(*path);
    if (!exists) {
      write_note(store);
      say("store", kWarning,
          concat(store.name(), " held no job cache and now holds an empty one; if you expected ",
                 "jobs, check the URL"));
    }
    const jobcache_about about = store.describe();
    say("store", kOk,
        concat(store.name(), " answers", about.format > 0 ? concat(", format ", about.format) : "",
               about.bytes > 0 ? ", " + size_text(about.bytes) : ""));
    if (attempt("write", [&] { write_note(store); })) {
      say("write", kOk, concat("user ", user_, " can write to it"));
    }
    attempt("backend", [&] { check_backend(store.examine(JOBCACHE_EXAMINE_SETUP)); });
    check_clocks(store);
    check_cluster(about);
    check_policies();
  }

  // A store that this made could belong to the wrong user, so one is tried out beside its place.
  void check_place(const std::string& path) {
    say("store", kWarning,
        concat("there is no job cache at ", printable(shown_url(options_.url)),
               " yet; the master's first job creates it. If it has run one, check the URL"));
    const std::string parent = nearest_existing(path);
    const TrialFolder trial(parent);
    if (trial.path.empty()) {
      const std::string cause = std::generic_category().message(errno);
      check_cluster({.local_only = path.starts_with(concat(config_["cachedir"].text(), "/"))});
      if (is_left_to_salt(path)) return;
      return say("write", kProblem,
                 concat("user ", user_, " cannot create it in ", parent, ": ", cause,
                        "; make a folder for it that belongs to ", user_));
    }
    const std::string trial_path = trial.path + "/store";
    const std::string scheme = options_.url.substr(0, options_.url.find(':'));
    LogLines warnings;
    Store store(scheme + file_url(trial_path).substr(std::string_view("file").size()), options_,
                warnings);
    write_note(store);
    say("write", kOk, concat("user ", user_, " can create it"));
    std::vector<std::string> findings = store.examine(JOBCACHE_EXAMINE_SETUP);
    for (std::string& finding : findings) {
      const size_t at = finding.find(trial_path);
      if (at != std::string::npos) finding.replace(at, trial_path.size(), path);
    }
    check_backend(findings);
    check_cluster(store.describe());
  }

  static void write_note(Store& store) {
    Fact note = new_fact(Space::kNotes, Kind::kClaim, concat("jobcache doctor ", getpid()), {},
                         {system_time(), {}});
    seal(note);
    store.put({&note, 1});
    Erasure erasure{Space::kNotes, note.job, INT64_MAX};
    store.erase({&erasure, 1});
  }

  void check_backend(const std::vector<std::string>& findings) {
    for (const std::string& finding : findings) say("backend", kProblem, finding);
    if (findings.empty()) say("backend", kOk, "none of its settings puts jobs at risk");
  }

  void check_clocks(Store& store) {
    const auto now = [&] { return options_.clock ? options_.clock() : system_time(); };
    constexpr std::string_view kCure =
        "; synchronise the clocks (NTP), or jobs sort wrongly and expire at the wrong time";
    const size_t findings = result_.findings.size();

    const Time before = now();
    const Time server = store.describe().clock;
    const Duration skew = std::max(before - server, server - now());
    if (server != 0 && skew > kTolerableSkew) {
      say("clock", kProblem,
          concat("this machine's clock is ", duration_text(skew),
                 server < before ? " ahead of" : " behind", " the server's", kCure));
    }
    // A job never starts later than its master's clock said.
    for (const Position& job : store.scan({Space::kJobs, true, Position::newest(), 1})) {
      if (job.started - now() <= kTolerableSkew) continue;
      say("clock", kProblem,
          concat("job ", in_quotes(job.job), " starts ", duration_text(job.started - now()),
                 " from now, so its master's clock is ahead of this one", kCure));
    }
    if (result_.findings.size() > findings) return;
    say("clock", kOk, server != 0 ? "it agrees with the server's" : "no job lies in the future");
  }

  void check_cluster(const jobcache_about& about) {
    const std::string cluster = text_or_json(config_["cluster_id"]);
    if (cluster.empty()) return;
    const std::string setting = concat("cluster_id is ", in_quotes(cluster));
    if (about.local_only != 0) {
      say("cluster", kProblem,
          concat(setting, ", but only this machine can reach the store, so each master will see ",
                 "a part of each job; give all masters one jobcache.url: PostgreSQL, Redis, or ",
                 "a file store on a shared filesystem"));
    } else if (names_loopback(options_.url)) {
      say("cluster", kWarning,
          concat(setting, ", and the URL names this machine; unless that is a proxy to a shared ",
                 "server, give all masters the address of one server"));
    } else {
      say("cluster", kOk, "other masters can reach the store");
    }
  }

  void check_policies() {
    Options bare = options_;
    bare.spool_dir.clear();
    bare.mirrors.clear();
    Core core(std::move(bare));
    const std::vector<MasterPolicy> policies = noted_policies(core);
    for (const MasterPolicy& other : policies) {
      if (other.policy == policies[0].policy) continue;
      return say("retention", kWarning,
                 concat("masters ", in_quotes(policies[0].master), " and ", in_quotes(other.master),
                        " keep jobs differently, and the strictest wins; `jobcache stats` shows ",
                        "each one's settings"));
    }
  }

  void check_spools() {
    if (options_.spool_dir.empty()) return;
    const size_t findings = result_.findings.size();
    const std::string place = nearest_existing(options_.spool_dir);
    if (options_.spool_on_outage && !may_access(place, W_OK | X_OK) &&
        !is_left_to_salt(options_.spool_dir)) {
      return say("spool", kProblem,
                 concat("user ", user_, " may not write to ", place, ", so an outage would lose ",
                        "returns; give it that folder, or set jobcache.spool_dir"));
    }
    const std::vector<Backlog> backlogs = Storage(options_).backlogs();
    for (const Backlog& backlog : backlogs) {
      const Duration age = std::max<Duration>(system_time() - backlog.oldest.value_or(0), 0);
      if (backlog.facts > 0 && backlog.has_shipper && backlog.outage.empty() && age < kMinute) {
        say("spool", kOk,
            concat(backlog.facts, " records are on their way to ", backlog.store,
                   "; the shipper's lag is ", duration_text(age)));
      } else if (backlog.facts > 0) {
        say("spool", kProblem,
            concat(backlog.facts, " records (", size_text(backlog.bytes), ") have waited up to ",
                   duration_text(age), " for ", backlog.store,
                   "; once it answers, run `jobcache drain`"));
      }
      if (backlog.outcomes_only > 0) {
        say("spool", kProblem,
            concat("the spool of ", backlog.store, " came near its cap of ", size_text(backlog.cap),
                   ", so ", backlog.outcomes_only, " returns kept only their outcome; free some ",
                   "room, or raise jobcache.spool_max_size"));
      }
      if (backlog.rejected > 0) {
        say("spool", kWarning,
            concat(backlog.store, " refused ", backlog.rejected, " records; the master's log says ",
                   "why. They are in ", backlog.rejected_url,
                   ". Once that is mended, run `jobcache drain --rejected`"));
      }
    }
    const bool shipped = backlogs[0].has_shipper;
    const bool has_engine = config_["engines"].bytes().find("jobcache") != std::string_view::npos;
    if (!shipped && has_engine) {
      say("spool", kWarning,
          "the jobcache engine is configured but not running, so the master is stopped or has not "
          "read this configuration; restart it");
    } else if (!shipped && options_.write_behind == WriteBehind::kAlways) {
      say("spool", kWarning,
          "write_behind needs a shipper, and none is running; start the master's jobcache engine, "
          "or `jobcache drain --follow`");
    }
    if (result_.findings.size() > findings) return;
    say("spool", kOk,
        concat("nothing waits; ", shipped ? "the shipper" : "no shipper", " is running"));
  }

  // Sends it nothing.
  void check_mirror(const Mirror& mirror) {
    try {
      LogLines warnings;
      std::optional<Store> loaded;
      load_mirror(mirror, options_, warnings, loaded);
      Store& store = loaded.value();
      const std::string name = shown_name(mirror, options_);
      const std::vector<std::string> findings = store.examine(JOBCACHE_EXAMINE_SETUP);
      for (const std::string& finding : findings)
        say("mirror", kProblem, concat(name, ": ", finding));
      if (findings.empty())
        say("mirror", kOk, concat(name, store.exists() ? " opens" : " is not made yet"));
    } catch (const Error& error) {
      say("mirror", kProblem, error.what());
    }
  }

  void check_disks() {
    std::optional<unsigned long> checked;
    for (const std::string& path : {local_path_of(options_.url).value_or(""), options_.spool_dir}) {
      struct statvfs disk {};
      if (path.empty() || statvfs(nearest_existing(path).c_str(), &disk) != 0) continue;
      if (disk.f_blocks == 0 || std::exchange(checked, disk.f_fsid) == disk.f_fsid) continue;
      const auto room = static_cast<int64_t>(disk.f_bavail * disk.f_frsize);
      const std::string message = concat(size_text(room), " free for ", path);
      if (room >= kLeastFreeBytes) {
        say("disk", kOk, message);
      } else {
        say("disk", kProblem,
            concat("only ", message, "; free some room, shorten the retention or set ",
                   "jobcache.max_size"));
      }
    }
  }

  Options options_;
  Value config_;
  std::string user_;
  std::optional<ActingAs> acting_;
  DoctorReport result_;
};

Exit answer_doctor(Cache& cache, const Request& request, const Reply& reply) {
  const auto config = request.text("config");
  return tell_findings(examine_master(cache.core().options, config ? from_json(*config) : ""),
                       reply);
}

const Registered<Question> kDoctorQuestion(
    {.name = "doctor",
     .summary = "Check the whole set-up, and say how to mend each finding",
     .parameters = {{"config", Parameter::kText, "JSON",
                     "The master's options, to check those too"}},
     .answer = answer_doctor});

}  // namespace

DoctorReport examine_master(Options options, std::string_view config) {
  const Value given = config.empty() ? Value() : Value::checked(config, "the configuration");
  return Doctor(std::move(options), given).run();
}

Exit tell_findings(const DoctorReport& report, const Reply& reply) {
  constexpr std::string_view kStatuses[] = {"ok", "warning", "problem"};
  Exit exit = Exit::kFine;
  for (const Diagnosis& finding : report.findings) {
    MapPacker row;
    row["check"].string(finding.check);
    row["status"].string(kStatuses[finding.status]);
    row["message"].text(finding.message);
    reply.row(row.take());
    if (finding.status == kProblem) exit = Exit::kFailure;
  }
  return report.unreachable ? Exit::kUnreachable : exit;
}

}  // namespace jobcache
