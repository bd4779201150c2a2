// The `salt` command that runs a job again on those who failed or are missing.
#include <strings.h>

#include <algorithm>
#include <cctype>
#include <iterator>
#include <jobcache/changes.hpp>

#include "base/json.hpp"
#include "base/shell.hpp"
#include "base/sorting.hpp"
#include "base/text.hpp"
#include "core.hpp"
#include "facts/seal.hpp"
#include "privacy/mask.hpp"
#include "questions/status.hpp"
#include "salt/outcome.hpp"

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
    throw cannot_retry(job,
                       "its arguments were masked or redacted, as secrets or for this reader; "
                       "write the command by hand");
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

Words command_of(const Job& job, Value fields, const Words& minions, bool by_ssh, bool is_batch) {
  for (const std::string& minion : minions) {
    if (minion.find_first_of(", ") == std::string::npos && printable(minion) == minion) continue;
    throw cannot_retry(job, concat("`salt -L` cannot name the minion ", in_quotes(minion)));
  }
  Words words = {by_ssh ? "salt-ssh" : "salt", "-L"};
  words.push_back(join(minions, ","));
  std::ranges::move(call_of(job, fields), std::back_inserter(words));
  const auto looks_like_option = [](const std::string& word) { return word.starts_with('-'); };
  if (std::any_of(words.begin() + 2, words.end(), looks_like_option))
    words.insert(words.begin() + 2, "--");
  // A batch's first slice has its size. Without that, all whom it skipped would run at once.
  if (const size_t size = fields["tgt"].size(); is_batch && size > 0 && size < minions.size()) {
    words.insert(words[2] == "--" ? words.begin() + 2 : words.end(), concat("--batch-size=", size));
  }
  return words;
}

void add_commands(Cache& cache, const StatusQuery& query, const Status& found, Retry& retry) {
  if (found.job.origin == Origin::kRunner) {
    for (const Status& step : found.jobs) add_commands(cache, query, step, retry);
    return;
  }
  Words minions = found.failed;
  std::ranges::set_difference(found.missing, found.unsure, std::back_inserter(minions));
  sort_distinct(minions);
  if (found.nocache) throw cannot_retry(found.job, "its returns were not kept");
  if (minions.empty()) return;

  // An inferred batch bears the jid of its ping.
  const Status& first = found.jobs.empty() ? found : found.jobs[0];
  const Kinds wanted = kinds(Kind::kLoad);
  const Facts read = cache.core().storage.read({Space::kJobs, {&first.job.jid, 1}, wanted, wanted});
  if (read.facts.empty() && read.partial) throw only_the_store_knows(first.job.jid);
  if (read.facts.empty()) throw cannot_retry(found.job, "its load is lost; run `jobcache verify`");
  const std::string load = payload_of(read.facts[0]);
  const Value fields = Value::trusted(load);
  // Only salt-ssh publishes without a list of minions. Reading that list is dear, and mostly
  // needless.
  const bool may_lack_list = !first.expected_known || !query.expect.empty();
  const bool by_ssh = found.job.origin == Origin::kPublished && !fields["cmd"] && may_lack_list &&
                      cache.load(first.job.jid).value_or(Load()).minions.empty();
  Words quoted = command_of(found.job, fields, minions, by_ssh, found.run == Status::Run::kBatch);
  for (std::string& word : quoted) word = for_shell(word);
  retry.commands.push_back({found.job.jid, std::move(minions), join(quoted, " ")});
}

}  // namespace

Retry retry(Cache& cache, const StatusQuery& query, const Status& status) {
  if (status.partial) {
    throw Error(Error::kUnavailable,
                "the store is unreachable, so it is not known who has answered; try again later");
  }
  if (!status.known) throw unknown_job(status.job.jid);
  Retry again{.verdict = status.verdict, .notes = notes_of(status)};
  add_commands(cache, query, status, again);
  const bool none = again.commands.empty();
  if (none && status.job.origin == Origin::kRunner &&
      (status.jobs.empty() || status.verdict != Verdict::kSucceeded)) {
    throw cannot_retry(status.job, "it ran on the master");
  }
  if (none) {
    again.notes.push_back(concat("no minion of job ", in_quotes(status.job.jid),
                                 " is known to have failed or to be missing"));
  } else if (status.run == Status::Run::kOrchestration) {
    again.notes.emplace_back("steps that the orchestration never reached have no command here");
  }
  return again;
}

Retry retry(Cache& cache, const StatusQuery& query) {
  Retry all{Verdict::kSucceeded};
  for (const Status& found : status(cache, query)) {
    Retry one = retry(cache, query, found);
    all.verdict = std::max(all.verdict, one.verdict);
    std::ranges::move(one.commands, std::back_inserter(all.commands));
    std::ranges::move(one.notes, std::back_inserter(all.notes));
  }
  return all;
}

std::string arguments_of(Cache& cache, std::string_view jid) {
  const auto load = cache.load(jid);
  if (!load) throw unknown_job(jid);
  std::string arguments(Envelope(Value::trusted(load->payload)).arguments.bytes());
  if (Value::trusted(arguments).size() == 0 && load->job.origin == Origin::kRunner) {
    cache.returns(jid, {}, [&arguments](const Return& answer) {
      arguments = Value::trusted(answer.payload)["return"]["fun_args"].bytes();
    });
  }
  return Value::trusted(arguments).size() > 0 ? arguments : "";
}

}  // namespace jobcache
