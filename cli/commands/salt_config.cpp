#include <unistd.h>

#include <algorithm>

#include "base/secret_url.hpp"
#include "base/text.hpp"
#include "command.hpp"
#include "config/check.hpp"
#include "print/yaml.hpp"

namespace jobcache::cli {
namespace {

Exit check(const Setup& setup, Output& output) {
  ConfigCheck found = check_files(setup);
  std::ranges::move(check_settings(found.options.value_or(Options()), found.config),
                    std::back_inserter(found.findings));
  std::vector<std::string> problems;
  std::vector<std::string> warnings;
  for (const Diagnosis& each : found.findings)
    (each.status == Diagnosis::kProblem ? problems : warnings).push_back(each.message);
  const bool ok = problems.empty();
  if (!output.for_people()) {
    MapPacker row;
    row["ok"].boolean(ok);
    row["problems"].texts(problems);
    row["warnings"].texts(warnings);
    output.row(row.take());
    return ok ? kFine : kWrongUse;
  }
  for (const std::string& problem : problems) output.note("jobcache: " + problem);
  for (const std::string& warning : warnings) output.note("jobcache: warning: " + warning);
  if (!ok) return kWrongUse;
  output.line({warnings.empty() ? Cell{"The configuration is valid.", Colour::kGreen}
                                : Cell{concat("The configuration has ",
                                              counted(warnings.size(), "warning"), "."),
                                       Colour::kYellow},
               {found.options ? " Jobs go to " + shown_url(found.options->url) : ""}});
  return kFine;
}

Exit salt_config(const Setup& setup, const Request& request, Output& output) {
  if (request.flag("check")) return check(setup, output);

  MapPacker settings;
  settings["master_job_cache"].text("jobcache");
  if (setup.url()) {
    const Cache loads_the_plugin(setup.options());
    settings["jobcache.url"].text(*setup.url());
  }
  if (!setup.plugin_dirs().empty()) settings["jobcache.plugin_dirs"].texts(setup.plugin_dirs());
  for (const ModuleFolder& folder : module_folders()) {
    if (access(folder.path.c_str(), F_OK) != 0) {
      throw Error(Error::kInvalid, concat(printable(folder.path),
                                          " is missing: this jobcache was "
                                          "built or copied only in part"));
    }
    std::vector<std::string> paths = {folder.path};
    if (folder.setting == "runner_dirs" && request.flag("jobs_runner")) {
      paths.push_back(folder.path.substr(0, folder.path.rfind('/')) + "/jobs_runner");
    }
    settings[folder.setting].texts(paths);
  }
  settings["engines"].array(1).map(1).text("jobcache").map(0);

  const std::string bytes = settings.take();
  if (output.for_people()) {
    output.verbatim(
        "# Makes jobcache the job cache. Save it in master.d/ and restart the master.\n");
    write_yaml(Value::trusted(bytes), std::bind_front(&Output::verbatim, &output));
  } else {
    output.row(bytes);
  }
  for (const std::string& warning : clashes_with(setup, bytes)) {
    output.note("jobcache: warning: " + warning);
  }
  return kFine;
}

const Registered<Command> kSaltConfigCommand(
    {"salt-config",
     "Print the master settings that make this jobcache the job cache",
     "jobcache salt-config > /etc/salt/master.d/jobcache.conf\n"
     "jobcache salt-config --url sqlite:///var/cache/salt/master/jobs.db\n"
     "jobcache salt-config --check",
     {{"check", Parameter::kFlag, "", "Validate the present configuration instead"},
      {"jobs_runner", Parameter::kFlag, "", "Answer Salt's own jobs.* runner from jobcache too"}},
     salt_config});

}  // namespace
}  // namespace jobcache::cli
