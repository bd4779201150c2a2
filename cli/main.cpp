#include <malloc.h>

#include <algorithm>
#include <csignal>
#include <exception>

#include "base/text.hpp"
#include "base/units.hpp"
#include "command.hpp"
#include "help.hpp"
#include "parser.hpp"

namespace jobcache::cli {
namespace {

constexpr int kClosedPipe = 128 + SIGPIPE;  // As a shell reports it for any other command.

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
  const std::vector<Parameter> options = global_options(line.command);
  const Request globals(options, Value::trusted(line.globals), 0);
  if (globals.flag("help")) {
    output.verbatim(help(line.command));
    return kFine;
  }
  if (globals.flag("version")) {
    output.line(concat("jobcache ", version()));
    return kFine;
  }
  if (line.command == nullptr) {
    output.note(help(nullptr));
    return kWrongUse;
  }
  const std::string format = globals.text("out").value_or(line.command->formats.front());
  if (std::ranges::count(line.command->formats, format) == 0) {
    throw Error(Error::kInvalid,
                concat("--out takes ", formats_text(line.command), ", not ", in_quotes(format)));
  }
  output = Output(format);
  const Setup setup(globals.text("url"), globals.text("config_dir"), globals.text("server"),
                    globals.texts("plugin_dir"), output);
  if (setup.server() && !line.command->can_ask_server) {
    throw Error(
        Error::kInvalid,
        concat("`", line.command->name,
               "` does not work with --server, which only asks questions; run it on a master"));
  }
  const Request request(line.command->parameters, Value::trusted(line.arguments), system_time(),
                        Request::kOfCommand);
  return line.command->run(setup, request, output);
}

int run_and_report(const std::vector<std::string>& words) {
  Output output;
  std::optional<int> status;
  try {
    status = static_cast<int>(run(words, output));
    output.progress_done();
    output.flush();
  } catch (const ClosedPipe&) {
    output.progress_done();
    return status.value_or(kClosedPipe);
  } catch (const std::exception& error) {
    output.note(concat("jobcache: ", error.what()));
    return static_cast<int>(exit_for(error));
  }
  return *status;
}

}  // namespace

Exit exit_for(const std::exception& error) {
  const auto* own = dynamic_cast<const Error*>(&error);
  if (own != nullptr && own->code() == Error::kInvalid) return kWrongUse;
  return own != nullptr && own->code() == Error::kUnknownJob ? kUnknownJid : kUnreachable;
}

}  // namespace jobcache::cli

int main(int argc, char** argv) {
  std::signal(SIGPIPE, SIG_IGN);  // So that a command can clean up after its reader has gone.
  // A listing takes and frees some megabytes for each large job. Left to itself, malloc would give
  // them back every time, and a quarter of the command's time would go into page faults.
  mallopt(M_MMAP_THRESHOLD, 16 << 20);
  mallopt(M_TRIM_THRESHOLD, 64 << 20);
  return jobcache::cli::run_and_report({argv + 1, argv + argc});
}
