#include "transfer/export.hpp"

#include "base/units.hpp"
#include "command.hpp"
#include "job_filter.hpp"

namespace jobcache::cli {
namespace {

Exit run_export(const Setup& setup, const Arguments& arguments, Output& output) {
  if (output.format() == Format::kYaml) {
    throw Error(Error::kInvalid, "export writes JSON Lines only; leave out --out");
  }
  bool whole = true;
  export_history(
      setup.options(), job_filter_from(arguments, system_time()),
      [&](const std::string& line) {
        output.verbatim(line);
        output.verbatim("\n");
      },
      [&](const std::string& what) {
        whole = false;
        output.note("jobcache: skipped " + what);
      });
  return whole ? kFine : kFailure;
}

}  // namespace

Command export_command() {
  std::vector<Parameter> parameters = job_filter_parameters();
  for (Parameter& parameter : parameters) {
    if (parameter.name == "--all") parameter.help = "Implied: an export includes Salt's probes";
  }
  return {"export", "Write jobs and events as JSON Lines, which import reads back without loss",
          "jobcache export | zstd > jobs.jsonl.zst\n"
          "jobcache export --failed --since 1d | jq 'select(.succeeded == false) | .minion'",
          std::move(parameters), run_export};
}

}  // namespace jobcache::cli
