#include "help.hpp"

#include <utility>

#include "base/text.hpp"
#include "parser.hpp"

namespace jobcache::cli {
namespace {

using Terms = std::vector<std::pair<std::string, std::string>>;  // Each with its meaning.

constexpr std::string_view kPurpose = "the job cache for Salt masters";
constexpr std::string_view kSynopsis =
    "[--url URL | -c DIR | --server URL] [--out FORMAT] COMMAND ...";
constexpr std::string_view kSettings =
    "Without --url or -c, the store is the one in JOBCACHE_URL, else the one that\n"
    "the master configuration in /etc/salt names.\n";
constexpr std::string_view kExamples =
    "jobcache salt-config > /etc/salt/master.d/jobcache.conf\n"
    "jobcache jobs --since 2h --failed\n"
    "jobcache wait 20260102030405060708 --timeout 10m\n"
    "jobcache --url sqlite:///srv/jobs.db --out json latest\n";

Terms exit_statuses() {
  return {{"0", "Fine"},
          {"1", "A minion or a check failed, or the job has a conflict"},
          {"2", "Wrong usage, configuration or input"},
          {"3", "Minions are still missing, or not known (outranks 1)"},
          {"4", "Unknown jid"},
          {"5", "The store is unreachable or refused, or the answer is partial"}};
}

std::string synopsis(const Command& command) {
  std::string text = concat("jobcache ", command.name, " [options]");
  for (const Parameter& parameter : command.parameters) {
    if (parameter.use == Parameter::kOption) continue;
    const std::string word = concat(parameter.placeholder, parameter.repeats() ? "..." : "");
    text += parameter.use == Parameter::kRequired ? concat(" ", word) : concat(" [", word, "]");
  }
  return text;
}

Terms terms_of(const std::vector<Parameter>& parameters) {
  Terms terms;
  for (const Parameter& parameter : parameters) {
    const bool valued = parameter.use == Parameter::kOption && !parameter.placeholder.empty();
    terms.emplace_back(
        join(forms_of(parameter), ", ") + (valued ? " " + parameter.placeholder : ""),
        parameter.help + (valued && parameter.repeats() ? " (repeatable)" : ""));
  }
  return terms;
}

std::string examples_section(std::string_view examples) {
  std::string text = "Examples:\n";
  for (const std::string_view line : split(examples, '\n')) {
    text += concat(line.empty() || line.starts_with("  ") ? "" : "  ", line, "\n");
  }
  return text;
}

std::string roff(std::string_view text) {
  std::string escaped;
  for (const char c : text) {
    if (c == '.' && (escaped.empty() || escaped.back() == '\n')) escaped += "\\&";
    if (c == '\\') {
      escaped += "\\e";
    } else if (c == '\'') {
      escaped += "\\(aq";
    } else {
      escaped += c == '-' ? std::string("\\-") : std::string(1, c);
    }
  }
  return escaped;
}

std::string roff_terms(const Terms& terms) {
  std::string text;
  for (const auto& [term, meaning] : terms) {
    text += concat(".TP\n\\fB", roff(term), "\\fR\n", roff(meaning), "\n");
  }
  return text;
}

std::string roff_examples(std::string_view examples) {
  std::string text = ".PP\n.EX\n";
  for (const std::string_view line : split(examples, '\n')) text += roff(line) + "\n";
  return text + ".EE\n";
}

// Shell assignments that add these options to those that the completion function knows.
std::string bash_options(const std::vector<Parameter>& parameters) {
  std::string all;
  std::string valued;
  for (const Parameter& parameter : parameters) {
    if (parameter.use != Parameter::kOption) continue;
    const std::string forms = join(forms_of(parameter), " ") + " ";
    all += forms;
    if (!parameter.placeholder.empty()) valued += forms;
  }
  return concat("options+='", all, "' valued+='", valued, "'");
}

}  // namespace

std::string help(const Command* command) {
  if (command != nullptr) return usage(command) + examples_section(command->examples);
  std::string text = concat(usage(nullptr), kSettings, "\nExit status:\n");
  for (const auto& [status, meaning] : exit_statuses())
    text += concat("  ", status, "  ", meaning, "\n");
  return concat(text, "\n", examples_section(kExamples),
                "\n'jobcache COMMAND --help' describes a command.\n");
}

std::string man_page() {
  std::string text = concat(
      ".TH JOBCACHE 1 \"\" \"jobcache ", version(), "\"\n.SH NAME\njobcache \\- ", kPurpose,
      "\n.SH SYNOPSIS\n.B jobcache\n", roff(kSynopsis),
      "\n.SH DESCRIPTION\nReads and maintains the jobs and returns that Salt masters keep with\n"
      ".BR \"master_job_cache: jobcache\" .\n.PP\n",
      roff(kSettings), ".SH OPTIONS\nThese may stand before or after the command.\n",
      roff_terms(terms_of(global_options(nullptr))), ".SH COMMANDS\n");
  for (const Command& command : all_commands()) {
    text += concat(".SS ", roff(synopsis(command)), "\n", roff(command.summary), "\n",
                   roff_terms(terms_of(command.parameters)), roff_examples(command.examples));
  }
  const Terms environment = {
      {"JOBCACHE_URL", "The store to use when neither --url nor -c is given"},
      {"JOBCACHE_TOKEN", "The token for --server"},
      {"SALT_CONFIG_DIR, SALT_MASTER_CONFIG", "Where the master configuration is, as for Salt"},
      {"NO_COLOR", "If not empty, no colour is used"}};
  return concat(text, ".SH EXIT STATUS\n", roff_terms(exit_statuses()), ".SH ENVIRONMENT\n",
                roff_terms(environment), ".SH EXAMPLES\n", roff_examples(kExamples),
                ".SH SEE ALSO\n.BR salt (1),\n.BR salt\\-run (1)\n");
}

std::string bash_completion() {
  std::string names;
  std::string cases;
  for (const Command& command : all_commands()) {
    names += command.name + " ";
    cases += concat("    ", command.name, ") ", bash_options(command.parameters), " formats='",
                    join(command.formats, " "), "' ;;\n");
  }
  return concat(R"sh(# Bash completion for jobcache.
_jobcache() {
  local current=${COMP_WORDS[COMP_CWORD]} previous=${COMP_WORDS[COMP_CWORD - 1]}
  local command='' options='' valued=' ' formats='table json yaml' i
  local commands=' )sh",
                names, "'\n  ", bash_options(global_options(nullptr)), R"sh(
  for ((i = 1; i < COMP_CWORD; i++)); do
    if [[ $commands == *" ${COMP_WORDS[i]} "* && $valued != *" ${COMP_WORDS[i - 1]} "* ]]; then
      command=${COMP_WORDS[i]}
      break
    fi
  done
  case $command in
)sh",
                cases, R"sh(  esac
  COMPREPLY=()
  if [[ $previous == --out ]]; then
    mapfile -t COMPREPLY < <(compgen -W "$formats" -- "$current")
  elif [[ $valued == *" $previous "* ]]; then
    return
  elif [[ $current == -* ]]; then
    mapfile -t COMPREPLY < <(compgen -W "$options" -- "$current")
  elif [[ -z $command ]]; then
    mapfile -t COMPREPLY < <(compgen -W "$commands" -- "$current")
  fi
}
complete -o default -F _jobcache jobcache
)sh");
}

}  // namespace jobcache::cli
