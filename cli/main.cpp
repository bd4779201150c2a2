#include <malloc.h>

#include <csignal>
#include <exception>

#include "base/text.hpp"
#include "command.hpp"
#include "help.hpp"
#include "parser.hpp"

namespace jobcache::cli {
namespace {

constexpr int kClosedPipe = 128 + SIGPIPE;  // As a shell reports it for any other command.

Format format_of(const CommandLine& line) {
  const std::string name = line.arguments.text("--out").value_or("table");
  const bool prometheus = line.command && line.command->offers_prometheus;
  if (name == "table") return Format::kTable;
  if (name == "json") return Format::kJson;
  if (name == "yaml") return Format::kYaml;
  if (name == "prometheus" && prometheus) return Format::kPrometheus;
  throw Error(Error::kInvalid,
              concat("--out takes table, json", prometheus ? ", yaml or" : " or",
                     prometheus ? " prometheus" : " yaml", ", not ", in_quotes(name)));
}

// The build asks for the man page and the completion script, which it installs.
std::optional<std::string> generated_file(const std::vector<std::string>& words) {
  if (words.size() != 1) return std::nullopt;
  if (words[0] == "--man-page") return man_page();
  if (words[0] == "--bash-completion") return bash_completion();
  return std::nullopt;
}

Exit run(const std::vector<std::string>& words, Output& output) {
  if (const auto text = generated_file(words)) {
    output.verbatim(*text);
    return kFine;
  }
  const CommandLine line = parse(words);
  const Arguments& arguments = line.arguments;
  if (arguments.has("--help")) {
    output.verbatim(line.command ? help(*line.command) : help());
    return kFine;
  }
  if (arguments.has("--version")) {
    output.line(concat("jobcache ", version()));
    return kFine;
  }
  if (!line.command) {
    output.note(help());
    return kWrongUse;
  }
  output = Output(format_of(line));
  const Setup setup(arguments.text("--url"), arguments.text("--config-dir"),
                    arguments.texts("--plugin-dir"));
  return line.command->run(setup, arguments, output);
}

Exit exit_for(const Error& error) {
  switch (error.code()) {
    case Error::kInvalid:
      return kWrongUse;
    case Error::kUnknownJob:
      return kUnknownJid;
    default:
      return kUnreachable;
  }
}

int run_and_report(const std::vector<std::string>& words) {
  Output output(Format::kTable);
  std::optional<int> status;
  try {
    status = run(words, output);
    output.progress_done();
    output.flush();
  } catch (const ClosedPipe&) {
    output.progress_done();
    return status.value_or(kClosedPipe);
  } catch (const Error& error) {
    output.note(concat("jobcache: ", error.what()));
    return exit_for(error);
  } catch (const std::exception& error) {
    output.note(concat("jobcache: ", error.what()));
    return kUnreachable;
  }
  return *status;
}

}  // namespace
}  // namespace jobcache::cli

int main(int argc, char** argv) {
  std::signal(SIGPIPE, SIG_IGN);  // So that a command can clean up after its reader has gone.
  // A listing takes and frees some megabytes for each large job. Left to itself, malloc would give
  // them back every time, and a quarter of the command's time would go into page faults.
  mallopt(M_MMAP_THRESHOLD, 16 << 20);
  mallopt(M_TRIM_THRESHOLD, 64 << 20);
  return jobcache::cli::run_and_report({argv + 1, argv + argc});
}
