#include "config/check.hpp"

#include <unistd.h>

#include <jobcache/setup.hpp>

#include "base/json.hpp"
#include "base/store_url.hpp"
#include "base/text.hpp"
#include "config/master_config.hpp"

namespace jobcache::cli {
namespace {

constexpr std::string_view kLists[] = {"returner_dirs", "runner_dirs", "engines_dirs", "engines"};

bool exists(const std::string& path) { return access(path.c_str(), F_OK) == 0; }

// A wheel holds the installation inside the Python package; otherwise it is the other way round.
std::string wheel_package() { return absolute_path(own_plugin_folder() + "/../.."); }
bool is_wheel() { return exists(wheel_package() + "/saltext/returners/jobcache.py"); }

std::string replaced_list(std::string_view setting, std::string_view verb) {
  return concat(setting, " in the file 'master' ", verb,
                " replaced by the list of that name in master.d; move it to a file in master.d, "
                "where Salt joins the lists");
}

void check_settings(const Setup& setup, ConfigFindings& findings) {
  Options options = setup.unchecked_options();
  findings.problems = options.problems;
  options.problems.clear();
  options.log = nullptr;
  for (const std::string& mirror : std::exchange(options.mirrors, {})) {
    try {
      plugin_info(plugin_name_for(mirror), options.plugin_dirs);
    } catch (const Error& error) {
      findings.problems.push_back(concat("a mirror cannot be used: ", error.what()));
    }
  }
  const Cache loads_the_plugin(std::move(options));
}

void check_salt(Value config, Value main_file, ConfigFindings& findings) {
  if (config["master_job_cache"].text() != "jobcache" &&
      config["ext_job_cache"].text() != "jobcache") {
    findings.problems.push_back(concat("master_job_cache is ",
                                       in_quotes(text_or_json(config["master_job_cache"])),
                                       "; set it to jobcache, as 'jobcache salt-config' does"));
  }
  if (config["job_cache"].boolean() == false) {
    findings.warnings.emplace_back("job_cache is off, so Salt stores no returns; set it to True");
  }

  bool returner_found = is_wheel();
  for (const ModuleFolder& ours : module_folders()) {
    const std::string ending = ours.path.substr(ours.path.rfind("/saltext/"));
    for (const std::string& folder : config[ours.setting].texts()) {
      const bool has_module = exists(folder + "/jobcache.py");
      if (ours.setting == "returner_dirs") returner_found = returner_found || has_module;
      if (!has_module && folder.ends_with("/jobcache" + ending)) {
        findings.problems.push_back(concat(ours.setting, " names ", printable(folder),
                                           ", which is gone; run 'jobcache salt-config' again"));
      }
    }
  }
  if (!returner_found) {
    findings.warnings.emplace_back(
        "no folder in returner_dirs holds jobcache; unless the wheel is installed in Salt's "
        "Python, add what 'jobcache salt-config' prints");
  }

  for (const std::string_view setting : kLists) {
    for (const Value item : main_file[setting].items()) {
      if (config[setting].bytes().find(item.bytes()) != std::string_view::npos) continue;
      findings.warnings.push_back(replaced_list(setting, "is"));
      break;
    }
  }
}

}  // namespace

std::vector<ModuleFolder> module_folders() {
  const std::string package =
      is_wheel() ? wheel_package() : absolute_path(own_plugin_folder() + "/python/jobcache");
  return {{"returner_dirs", package + "/saltext/returners"},
          {"runner_dirs", package + "/saltext/runners"},
          {"engines_dirs", package + "/saltext/engines"}};
}

std::vector<std::string> lists_at_risk(const Setup& setup) {
  std::vector<std::string> warnings;
  try {
    const std::string main_file = read_main_file(setup.config_dir());
    for (const std::string_view setting : kLists) {
      if (Value::trusted(main_file)[setting].size() == 0) continue;
      warnings.push_back(replaced_list(setting, "will be"));
    }
  } catch (const Error& error) {
    warnings.emplace_back(error.what());
  }
  return warnings;
}

ConfigFindings check_config(const Setup& setup) {
  ConfigFindings findings;
  std::string config;
  try {
    if (setup.is_master_config()) config = read_master_config(setup.config_dir());
    check_settings(setup, findings);
  } catch (const Error& error) {
    findings.problems.emplace_back(error.what());
  }
  if (!config.empty()) {
    const std::string main_file = read_main_file(setup.config_dir());
    check_salt(Value::trusted(config), Value::trusted(main_file), findings);
  }
  return findings;
}

}  // namespace jobcache::cli
