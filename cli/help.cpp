#include "help.hpp"

#include <algorithm>
#include <utility>

#include "base/text.hpp"
#include "parser.hpp"

namespace jobcache::cli {
namespace {

using Terms = std::vector<std::pair<std::string, std::string>>;  // Each with its meaning.

constexpr size_t kPageWidth = 80;
constexpr std::string_view kPurpose = "the job cache for Salt masters";
constexpr std::string_view kSynopsis = "[--url URL | -c DIR] [--out FORMAT] COMMAND ...";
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

std::string spelling(const Parameter& parameter) {
  return concat(parameter.name, parameter.value.empty() ? "" : " ", parameter.value);
}

std::string synopsis(const Command& command) {
  std::string text = concat("jobcache ", command.name, " [options]");
  for (const Parameter& parameter : command.parameters) {
    if (parameter.is_option() && !parameter.required) continue;
    const std::string word = concat(spelling(parameter), parameter.repeats ? "..." : "");
    text += parameter.required ? concat(" ", word) : concat(" [", word, "]");
  }
  return text;
}

Terms terms_of(const std::vector<Parameter>& parameters) {
  Terms terms;
  for (const Parameter& parameter : parameters) {
    const std::string_view letter = short_form(parameter.name);
    terms.emplace_back(
        concat(letter, letter.empty() ? "" : ", ", spelling(parameter)),
        concat(parameter.help, parameter.repeats && parameter.is_option() ? " (repeatable)" : ""));
  }
  return terms;
}

Terms global_terms(bool offers_prometheus) {
  std::vector<Parameter> options = global_options();
  for (Parameter& option : options) {
    if (offers_prometheus && option.name == "--out") option.help += "; also prometheus";
  }
  return terms_of(options);
}

std::string section(std::string_view title, const Terms& terms) {
  if (terms.empty()) return "";
  size_t margin = 0;
  for (const auto& term : terms) margin = std::max(margin, term.first.size() + 4);
  std::string text = concat("\n", title, ":\n");
  for (const auto& [term, meaning] : terms) {
    std::string line = concat("  ", term);
    for (const std::string_view word : split(meaning, ' ')) {
      if (line.size() > margin && line.size() + 1 + word.size() > kPageWidth) {
        text += std::exchange(line, "") + "\n";
      }
      line.resize(std::max(margin, line.size() + 1), ' ');
      line += word;
    }
    text += line + "\n";
  }
  return text;
}

std::string examples_section(std::string_view examples) {
  std::string text = examples.empty() ? "" : "\nExamples:\n";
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
    if (!parameter.is_option()) continue;
    const std::string_view letter = short_form(parameter.name);
    const std::string forms = concat(letter, letter.empty() ? "" : " ", parameter.name, " ");
    all += forms;
    if (!parameter.value.empty()) valued += forms;
  }
  return concat("options+='", all, "' valued+='", valued, "'");
}

}  // namespace

std::string help() {
  Terms commands;
  for (const Command& command : all_commands())
    commands.emplace_back(command.name, command.summary);
  return concat("jobcache: ", kPurpose, "\n\nUsage: jobcache ", kSynopsis, "\n",
                section("Commands", commands),
                section("Options, before or after the command", global_terms(false)), "\n",
                kSettings, section("Exit status", exit_statuses()), examples_section(kExamples),
                "\n'jobcache COMMAND --help' describes a command.\n");
}

std::string help(const Command& command) {
  return concat(command.summary, "\n\nUsage: ", synopsis(command), "\n",
                section("Arguments", terms_of(command.parameters)),
                section("Global options", global_terms(command.offers_prometheus)),
                examples_section(command.examples));
}

std::string man_page() {
  std::string text = concat(
      ".TH JOBCACHE 1 \"\" \"jobcache ", version(), "\"\n.SH NAME\njobcache \\- ", kPurpose,
      "\n.SH SYNOPSIS\n.B jobcache\n", roff(kSynopsis),
      "\n.SH DESCRIPTION\nReads and maintains the jobs and returns that Salt masters keep with\n"
      ".BR \"master_job_cache: jobcache\" .\n.PP\n",
      roff(kSettings), ".SH OPTIONS\nThese may stand before or after the command.\n",
      roff_terms(global_terms(false)), ".SH COMMANDS\n");
  for (const Command& command : all_commands()) {
    text += concat(".SS ", roff(synopsis(command)), "\n", roff(command.summary), "\n",
                   roff_terms(terms_of(command.parameters)), roff_examples(command.examples));
  }
  const Terms environment = {
      {"JOBCACHE_URL", "The store to use when neither --url nor -c is given"},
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
    cases += concat("    ", command.name, ") ", bash_options(command.parameters),
                    command.offers_prometheus ? " formats+=' prometheus'" : "", " ;;\n");
  }
  return concat(R"sh(# Bash completion for jobcache.
_jobcache() {
  local current=${COMP_WORDS[COMP_CWORD]} previous=${COMP_WORDS[COMP_CWORD - 1]}
  local command='' options='' valued=' ' formats='table json yaml' i
  local commands=' )sh",
                names, "'\n  ", bash_options(global_options()), R"sh(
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
