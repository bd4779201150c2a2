// Whether the store answers, takes a write, and suits this master.
#include <ftw.h>

#include <cstdio>
#include <cstdlib>
#include <jobcache/url.hpp>
#include <system_error>

#include "base/json.hpp"
#include "base/secret_url.hpp"
#include "base/store_url.hpp"
#include "base/text.hpp"
#include "core.hpp"
#include "doctor/examination.hpp"
#include "expiry/master_notes.hpp"
#include "facts/seal.hpp"
#include "repair/local_files.hpp"

namespace jobcache {
namespace {

using enum Diagnosis::Status;

constexpr Duration kTolerableSkew = 5 * kSecond;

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

bool names_loopback(const std::string& url) {
  const std::string hosts = plugin::Url(url).hosts;
  return hosts.find(',') == std::string::npos &&
         (hosts.starts_with("127.") || hosts.starts_with("[::1]") ||
          hosts.substr(0, hosts.find(':')) == "localhost");
}

void write_note(Store& store) {
  Fact note = new_fact(Space::kNotes, Kind::kTrial, concat("jobcache doctor ", getpid()), {},
                       {system_time(), {}});
  seal(note);
  store.put({&note, 1});
  Erasure erasure{Space::kNotes, note.job, INT64_MAX};
  store.erase({&erasure, 1});
}

void check_backend(Examination& exam, const std::vector<std::string>& findings) {
  for (const std::string& finding : findings) exam.say("backend", kProblem, finding);
  if (findings.empty()) exam.say("backend", kOk, "none of its settings puts jobs at risk");
}

void check_clocks(Examination& exam, Store& store) {
  const auto now = [&] { return exam.options.clock ? exam.options.clock() : system_time(); };
  constexpr std::string_view kCure =
      "; synchronise the clocks (NTP), or jobs sort wrongly and expire at the wrong time";
  const size_t findings = exam.report.findings.size();

  const Time before = now();
  const Time server = store.describe().clock;
  const Duration skew = std::max(before - server, server - now());
  if (server != 0 && skew > kTolerableSkew) {
    exam.say("clock", kProblem,
             concat("this machine's clock is ", duration_text(skew),
                    server < before ? " ahead of" : " behind", " the server's", kCure));
  }
  // A job never starts later than its master's clock said.
  for (const Position& job : store.scan({Space::kJobs, true, Position::newest(), 1})) {
    if (job.started - now() <= kTolerableSkew) continue;
    exam.say("clock", kProblem,
             concat("job ", in_quotes(job.job), " starts ", duration_text(job.started - now()),
                    " from now, so its master's clock is ahead of this one", kCure));
  }
  if (exam.report.findings.size() > findings) return;
  exam.say("clock", kOk, server != 0 ? "it agrees with the server's" : "no job lies in the future");
}

void check_cluster(Examination& exam, const jobcache_about& about) {
  const std::string cluster = text_or_json(exam.config["cluster_id"]);
  if (cluster.empty()) return;
  const std::string setting = concat("cluster_id is ", in_quotes(cluster));
  if (about.local_only != 0) {
    exam.say(
        "cluster", kProblem,
        concat(setting, ", but only this machine can reach the store, so each master will see ",
               "a part of each job; give all masters one jobcache.url: PostgreSQL, Redis, or ",
               "a file store on a shared filesystem"));
  } else if (names_loopback(exam.options.url)) {
    exam.say(
        "cluster", kWarning,
        concat(setting, ", and the URL names this machine; unless that is a proxy to a shared ",
               "server, give all masters the address of one server"));
  } else {
    exam.say("cluster", kOk, "other masters can reach the store");
  }
}

void check_policies(Examination& exam) {
  Options bare = exam.options;
  bare.spool_dir.clear();
  bare.mirrors.clear();
  Core core(std::move(bare));
  const std::vector<MasterPolicy> policies = noted_policies(core);
  for (const MasterPolicy& other : policies) {
    if (other.policy == policies[0].policy) continue;
    return exam.say(
        "retention", kWarning,
        concat("masters ", in_quotes(policies[0].master), " and ", in_quotes(other.master),
               " keep jobs differently, and the strictest wins; `jobcache stats` shows ",
               "each one's settings"));
  }
}

// A store that this made could belong to the wrong user, so one is tried out beside its place.
void check_place(Examination& exam, const std::string& path) {
  exam.say("store", kWarning,
           concat("there is no job cache at ", printable(shown_url(exam.options.url)),
                  " yet; the master's first job creates it. If it has run one, check the URL"));
  const std::string parent = nearest_existing(path);
  const TrialFolder trial(parent);
  if (trial.path.empty()) {
    const std::string cause = std::generic_category().message(errno);
    check_cluster(exam,
                  {.local_only = path.starts_with(concat(exam.config["cachedir"].text(), "/"))});
    if (exam.is_left_to_salt(path)) return;
    return exam.say("write", kProblem,
                    concat("user ", exam.user, " cannot create it in ", parent, ": ", cause,
                           "; make a folder for it that belongs to ", exam.user));
  }
  const std::string trial_path = trial.path + "/store";
  const std::string scheme = exam.options.url.substr(0, exam.options.url.find(':'));
  LogLines warnings;
  Store store(scheme + file_url(trial_path).substr(std::string_view("file").size()), exam.options,
              warnings);
  write_note(store);
  exam.say("write", kOk, concat("user ", exam.user, " can create it"));
  std::vector<std::string> findings = store.examine(JOBCACHE_EXAMINE_SETUP);
  for (std::string& finding : findings) {
    const size_t at = finding.find(trial_path);
    if (at != std::string::npos) finding.replace(at, trial_path.size(), path);
  }
  check_backend(exam, findings);
  check_cluster(exam, store.describe());
}

}  // namespace

void check_store(Examination& exam) {
  LogLines warnings;
  Store store(exam.options.url, exam.options, warnings);
  const auto path = local_path_of(exam.options.url);
  const bool exists = store.exists();
  if (!exists && path) return check_place(exam, *path);
  if (!exists) {
    write_note(store);
    exam.say("store", kWarning,
             concat(store.name(), " held no job cache and now holds an empty one; if you expected ",
                    "jobs, check the URL"));
  }
  const jobcache_about about = store.describe();
  exam.say(
      "store", kOk,
      concat(store.name(), " answers", about.format > 0 ? concat(", format ", about.format) : "",
             about.bytes > 0 ? ", " + size_text(about.bytes) : ""));
  if (store.has_feed() && about.format < kNewestFormat) {
    exam.say("write", kWarning,
             concat("not tried, since the first write raises the store to format ", kNewestFormat,
                    ", which older masters cannot read. Restart this master on this version, or ",
                    "run `jobcache upgrade` as the store's owner"));
  } else if (exam.attempt("write", [&] { write_note(store); })) {
    exam.say("write", kOk, concat("user ", exam.user, " can write to it"));
  }
  exam.attempt("backend", [&] { check_backend(exam, store.examine(JOBCACHE_EXAMINE_SETUP)); });
  check_clocks(exam, store);
  check_cluster(exam, about);
  check_policies(exam);
}

}  // namespace jobcache
