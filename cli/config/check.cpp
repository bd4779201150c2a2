#include "config/check.hpp"

#include <algorithm>
#include <set>

#include "base/text.hpp"
#include "config/master_config.hpp"
#include "serve/settings.hpp"

namespace jobcache::cli {
namespace {

// Those that the drop-in sets, and ours.
bool is_shared_setting(std::string_view name) {
  const auto is_named = [name](const ModuleFolder& folder) { return folder.setting == name; };
  return name == "engines" || name.starts_with("jobcache") ||
         std::ranges::any_of(module_folders(), is_named);
}

// Engines go by name, whether they stand in a list or a map.
std::set<std::string_view> members_of(std::string_view setting, Value value) {
  std::set<std::string_view> members;
  for (const auto& entry : value.entries()) members.insert(entry.first.bytes());
  for (const Value item : value.items()) {
    const bool named = setting == "engines" && item.is(Value::Type::kMap);
    members.insert(named ? (*item.entries()).first.bytes() : item.bytes());
  }
  if (value.is_text() && setting.ends_with("_dirs")) members.insert(value.bytes());
  return members;
}

// Salt joins two lists, or two maps, only among the files of one include. Otherwise one wins.
std::vector<std::string> cancelled_settings(const MasterConfig& config, std::string_view verb) {
  const std::string folder =
      absolute_path(concat(Value::trusted(config.settings)["conf_file"].text(), "/..")) + "/";
  const auto name_of = [&](const MasterConfig::File& file) {
    return concat(
        "'", printable(file.path.substr(file.path.starts_with(folder) ? folder.size() : 0)), "'");
  };
  std::vector<std::string> warnings;
  for (const MasterConfig::File& file : config.files) {
    for (const auto& [key, value] : Value::trusted(file.settings).entries()) {
      const std::string_view setting = key.text();
      if (!is_shared_setting(setting) ||
          std::ranges::any_of(config.unresolved,
                              [&](const std::string& name) { return name.starts_with(setting); }))
        continue;
      const Value result = Value::trusted(config.settings)[setting];
      if (std::ranges::includes(members_of(setting, result), members_of(setting, value))) continue;
      const auto winner =
          std::find_if(config.files.rbegin(), config.files.rend(), [&](const auto& other) {
            return static_cast<bool>(Value::trusted(other.settings)[setting]);
          });
      warnings.push_back(concat(setting, " in the file ", name_of(file), " ", verb,
                                " replaced by that in ", name_of(*winner),
                                ", so what it lists is lost; write both as ",
                                setting == "jobcache" ? "maps" : "lists",
                                " in files of master.d, where Salt joins them"));
    }
  }
  return warnings;
}

}  // namespace

std::vector<ModuleFolder> module_folders() {
  const std::string modules = salt_modules_folder();
  return {{"returner_dirs", modules + "/returners"},
          {"runner_dirs", modules + "/runners"},
          {"engines_dirs", modules + "/engines"}};
}

std::vector<std::string> clashes_with(const Setup& setup, const std::string& drop_in) {
  try {
    if (!has_master_config(setup.config_dir())) return {};
    return cancelled_settings(read_master_config(setup.config_dir(), drop_in), "will be");
  } catch (const Error& error) {
    return {error.what()};
  }
}

ConfigCheck check_files(const Setup& setup) {
  ConfigCheck check;
  try {
    const MasterConfig config = setup.config();
    if (setup.is_master_config()) check.config = config.settings;
    for (std::string& warning : cancelled_settings(config, "is"))
      check.findings.push_back({"config", Diagnosis::kWarning, std::move(warning)});
    bool knows_store = true;
    for (const std::string& setting : config.unresolved) {
      check.findings.push_back(
          {"config", Diagnosis::kWarning,
           not_looked_up(setting) + ". So it is not checked here; run 'salt-run jobcache.doctor'"});
      knows_store = knows_store && setting != "jobcache.url" && setting != "cachedir";
    }
    if (knows_store) check.options = setup.unchecked_options(config);
    serve_settings(Value::trusted(config.settings));
  } catch (const Error& error) {
    check.findings.push_back({"config", Diagnosis::kProblem, error.what()});
  }
  return check;
}

}  // namespace jobcache::cli
