// Examines what a master needs around its store, with the rights that the master has.
#include <grp.h>
#include <pwd.h>

#include <algorithm>
#include <cstdlib>
#include <iterator>

#include "base/json.hpp"
#include "base/store_url.hpp"
#include "base/text.hpp"
#include "doctor/examination.hpp"
#include "doctor/group_access.hpp"
#include "repair/local_files.hpp"
#include "store/loader.hpp"

namespace jobcache {
namespace {

using enum Diagnosis::Status;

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

void take_on_user(Examination& exam, std::optional<ActingAs>& acting) {
  const passwd* self = getpwuid(geteuid());
  exam.user = self != nullptr ? self->pw_name : concat(geteuid());
  const std::string wanted = text_or_json(exam.config["user"]);
  if (wanted.empty() || wanted == exam.user) return;
  const passwd* user = getpwnam(wanted.c_str());
  if (user == nullptr) {
    return exam.say("user", kProblem,
                    concat("there is no user ", in_quotes(wanted), "; correct the setting 'user'"));
  }
  if (geteuid() == 0 && acting.emplace(*user)) {
    exam.user = wanted;
  } else {
    exam.say("user", kWarning,
             concat("the master runs as ", wanted, ", but access is checked for ", exam.user,
                    "; run this as root or as ", wanted));
  }
}

void check_config_files(Examination& exam) {
  for (const std::string& file : exam.config["conf_files"].texts()) {
    if (may_access(file, R_OK)) continue;
    exam.say("config", kWarning,
             concat("user ", exam.user, " may not read ", file,
                    ", so a master that starts as that user goes without it or fails, and so does "
                    "wheel.config.values; give the file that user's group and mode 640"));
  }
}

void check_files(Examination& exam, const Plugin& plugin) {
  std::vector<std::string> files{plugin.path};
  for (const std::string& folder : exam.config["returner_dirs"].texts()) {
    files.push_back(folder + "/jobcache.py");
  }
  bool readable = true;
  for (const std::string& file : files) {
    if (may_access(file, R_OK) || errno != EACCES) continue;
    readable = false;
    exam.say(
        "plugin", kProblem,
        concat("user ", exam.user, " may not read ", file, "; open it and the folders above it to ",
               "that user, or install jobcache elsewhere"));
  }
  if (readable) exam.say("plugin", kOk, concat(plugin.name, " loads from ", plugin.path));
}

}  // namespace

bool Examination::is_left_to_salt(const std::string& path) const {
  const std::string cachedir(config["cachedir"].text());
  return !cachedir.empty() && path.starts_with(cachedir + "/") &&
         nearest_existing(cachedir) != cachedir;
}

DoctorReport examine_master(Options options, std::string_view config) {
  options.must_exist = false;
  options.log = nullptr;
  Examination exam{std::move(options),
                   config.empty() ? Value() : Value::checked(config, "the configuration")};
  std::vector<Diagnosis>& findings = exam.report.findings;
  findings = check_settings(exam.options, config);
  if (std::ranges::count(findings, "config", &Diagnosis::check) == 0) {
    exam.say("config", kOk,
             exam.config ? "Salt will use jobcache as its job cache"
                         : "only a URL is given; -c checks a master's as well");
  }
  // Found with the present rights: to a user who may not read it, it would just seem missing.
  std::optional<Plugin> plugin;
  if (std::ranges::count(findings, "plugin", &Diagnosis::check) == 0)
    plugin = load_plugin(plugin_name_for(exam.options.url), exam.options.plugin_dirs);
  std::optional<ActingAs> acting;
  take_on_user(exam, acting);
  check_config_files(exam);
  if (plugin) check_files(exam, *plugin);
  if (plugin && may_access(plugin->path, R_OK)) {
    exam.attempt("store", [&] { check_store(exam); });
    exam.attempt("spool", [&] { check_spools(exam); });
  }
  check_mirrors(exam);
  check_disks(exam);
  std::ranges::move(check_group_access(exam.options), std::back_inserter(findings));
  return std::move(exam.report);
}

}  // namespace jobcache
