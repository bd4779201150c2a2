// The `salt` command that runs a job again on those who failed or are missing.
#include <strings.h>

#include <algorithm>
#include <cctype>

#include "base/json.hpp"
#include "base/shell.hpp"
#include "base/sorting.hpp"
#include "base/text.hpp"
#include "privacy/mask.hpp"
#include "question.hpp"
#include "questions/status.hpp"

namespace jobcache {
namespace {

using Words = std::vector<std::string>;

Error cannot_retry(const Job& job, std::string_view why) {
  return {Error::kInvalid, concat("cannot retry job ", in_quotes(job.jid), ": ", why)};
}

// Of a function or an argument.
std::string plain_name(const Job& job, std::string_view name) {
  if (for_shell(name) == name && !name.starts_with('-')) return std::string(name);
  throw cannot_retry(job, concat("`salt` cannot be given the name ", in_quotes(name)));
}

// `salt` reads each argument as YAML, unless it holds a line break or a tab; a line break in
// turn hides that an argument is named.
bool stays_text(std::string_view text, bool named) {
  std::string seen(text);
  std::erase_if(seen, [](char letter) { return letter == '\n' || letter == '\t'; });
  if (printable(seen) != seen || text.starts_with('-')) return false;
  if (text.empty()) return true;
  if (seen.size() < text.size()) return !named && text.find('=') == std::string_view::npos;
  const auto holds = [text](std::string_view part) {
    return text.find(part) != std::string_view::npos;
  };
  if (holds(" #") || (holds("#") && holds(":"))) return false;
  for (const std::string_view word : {"yes", "no", "on", "off", "true", "false", "null", "none"}) {
    if (strcasecmp(seen.c_str(), word.data()) == 0) return false;
  }
  const auto first = static_cast<unsigned char>(text.front());
  return (std::isalpha(first) != 0 || first == '/' || text.starts_with("./")) && text.back() != ' ';
}

// `salt` takes quoted text with a # as it stands, quotes and all, and 1e+20 for text.
std::string as_yaml(std::string_view json) {
  std::string yaml;
  bool in_text = false;
  for (size_t at = 0; at < json.size(); ++at) {
    const char letter = json[at];
    if (letter == '"') in_text = !in_text;
    if (!in_text && letter == 'e' && std::isdigit(json[at - 1]) != 0) {
      const size_t before = yaml.find_last_not_of("0123456789");
      if (before == std::string::npos || yaml[before] != '.') yaml += ".0";
    }
    yaml += letter == '#' ? std::string("\\u0023") : std::string{letter};
    if (letter == '\\') yaml += json[++at];
  }
  return yaml;
}

std::string for_salt(const Job& job, Value value, bool named) {
  if (value.is(Value::Type::kString) && stays_text(value.text(), named))
    return std::string(value.text());
  const std::string json = to_json(value);
  if (json != to_json(value, JsonStyle::kLossless)) {
    throw cannot_retry(job, "one of its arguments cannot be written as text");
  }
  return as_yaml(json);
}

// A schedule passes its named arguments as a plain map, after the others.
void add_arguments(const Job& job, Value arguments, Words& words) {
  size_t left = arguments.size();
  for (const Value argument : arguments.items()) {
    const bool last_map = --left == 0 && argument.is(Value::Type::kMap);
    if (!argument["__kwarg__"] && !(last_map && job.origin == Origin::kScheduled)) {
      words.push_back(for_salt(job, argument, false));
      continue;
    }
    for (const auto& [key, value] : argument.entries()) {
      const std::string_view name = key.text();
      if (name == "__kwarg__" || name.starts_with("__pub_")) continue;
      words.push_back(concat(plain_name(job, name), "=", for_salt(job, value, true)));
    }
  }
}

Words call_of(const Job& job, Value load) {
  const Value arguments = load["arg"] ? load["arg"] : load["fun_args"];
  if (holds_mask(arguments)) {
    throw cannot_retry(
        job, "secrets were masked or redacted in its arguments; write the command by hand");
  }
  if (job.functions.empty() || !arguments.is(Value::Type::kArray)) {
    throw cannot_retry(job, "its function or its arguments are not known");
  }
  Words words = {plain_name(job, join(job.functions, ","))};
  if (job.functions.size() == 1) {
    add_arguments(job, arguments, words);
    return words;
  }
  size_t commas = 0;
  for (const Value own : arguments.items()) {
    if (commas++ > 0) words.emplace_back(",");
    add_arguments(job, own, words);
  }
  return words;
}

Words command_of(const Job& job, const Load& load, const Words& minions) {
  for (const std::string& minion : minions) {
    if (minion.find_first_of(", ") == std::string::npos && printable(minion) == minion) continue;
    throw cannot_retry(job, concat("`salt -L` cannot name the minion ", in_quotes(minion)));
  }
  const Value fields = Value::trusted(load.payload);
  const bool by_ssh = job.origin == Origin::kPublished && load.minions.empty() && !fields["cmd"];
  Words words = {by_ssh ? "salt-ssh" : "salt", "-L"};
  words.push_back(join(minions, ","));
  std::ranges::move(call_of(job, fields), std::back_inserter(words));
  const auto looks_like_option = [](const std::string& word) { return word.starts_with('-'); };
  if (std::any_of(words.begin() + 2, words.end(), looks_like_option))
    words.insert(words.begin() + 2, "--");
  return words;
}

Exit answer_retry(Cache& cache, const Request& request, const Reply& reply) {
  const std::string jid = *request.text("jid");
  const Status found = status(cache, {.jids = {jid}}).front();
  if (found.partial) {
    throw Error(Error::kUnavailable,
                "the store is unreachable, so it is not known who has answered; try again later");
  }
  const std::optional<Load> load = cache.load(jid);
  if (!found.known) throw unknown_job(jid);
  if (!load) throw cannot_retry(found.job, "its load is lost; run `jobcache verify`");
  if (found.job.origin == Origin::kRunner) throw cannot_retry(found.job, "it ran on the master");
  if (found.nocache) throw cannot_retry(found.job, "its returns were not kept");

  Words minions = found.failed;
  minions.insert(minions.end(), found.missing.begin(), found.missing.end());
  sort_distinct(minions);
  for (const std::string& note : notes_on(found)) reply.note(note);
  if (minions.empty()) {
    reply.note(
        concat("no minion of job ", in_quotes(jid), " is known to have failed or to be missing"));
    return static_cast<Exit>(found.verdict);
  }
  const Words words = command_of(found.job, *load, minions);
  Words quoted;
  std::ranges::transform(words, std::back_inserter(quoted), for_shell);
  MapPacker row;
  row["jid"].text(jid);
  row["minions"].texts(minions);
  row["command"].text(join(quoted, " "));
  reply.row(row.take());
  return Exit::kFine;
}

const Registered<Question> kRetryQuestion(
    {.name = "retry",
     .summary = "Print the salt command that runs a job again on its failed and missing minions",
     .examples = "jobcache retry 20261225084420151201",
     .parameters = {{"jid", Parameter::kText, "JID", "The job", Parameter::kRequired}},
     .answer = answer_retry,
     .command = "retry",
     .runner_key = "commands"});

}  // namespace
}  // namespace jobcache
