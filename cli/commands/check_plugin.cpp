#include <algorithm>

#include "base/text.hpp"
#include "command.hpp"
#include "conformance/conformance.hpp"

namespace jobcache::cli {
namespace {

std::string sentence_of(const conformance::Promise& promise) {
  std::string sentence(promise.name);
  std::replace(sentence.begin(), sentence.end(), '_', ' ');
  return sentence;
}

std::vector<conformance::Promise> chosen_promises(conformance::Role role,
                                                  const std::vector<std::string>& wanted) {
  std::vector<conformance::Promise> chosen = conformance::promises(role);
  if (wanted.empty()) return chosen;
  const auto has = [](const conformance::Promise& promise, const std::string& words) {
    return sentence_of(promise).find(words) != std::string::npos;
  };
  for (const std::string& words : wanted) {
    if (std::ranges::any_of(chosen, [&](const auto& each) { return has(each, words); })) continue;
    throw Error(Error::kInvalid, concat("no promise has the words ", in_quotes(words),
                                        "; run without --only to see them all"));
  }
  std::erase_if(chosen, [&](const conformance::Promise& promise) {
    return std::ranges::none_of(wanted, [&](const auto& words) { return has(promise, words); });
  });
  return chosen;
}

void print_promise(Output& output, const std::string& sentence,
                   const conformance::Finding& finding) {
  const auto& [breach, skipped] = finding;
  if (!output.for_people()) {
    MapPacker row;
    row["promise"].text(sentence);
    skipped ? row["kept"].nil() : row["kept"].boolean(!breach);
    breach ? row["breach"].text(*breach) : row["breach"].nil();
    if (skipped) row["skipped"].text(*skipped);
    output.row(row.take());
  } else if (skipped) {
    output.line({{"skipped ", Colour::kYellow}, {concat(sentence, ": ", *skipped)}});
  } else if (!breach) {
    output.line({{"kept    ", Colour::kGreen}, {sentence}});
  } else {
    output.line({{"BROKEN  ", Colour::kRed}, {sentence}});
    for (const std::string_view line : split(*breach, '\n')) {
      output.line(concat("          ", line));
    }
  }
  output.flush();
}

PluginOptions plugin_options_in(const Request& request) {
  PluginOptions options;
  for (const std::string& word : request.texts("option")) {
    const size_t sign = word.find('=');
    if (sign == std::string::npos) throw Error(Error::kInvalid, "write --option NAME=VALUE");
    options.emplace_back(word.substr(0, sign), word.substr(sign + 1));
  }
  return options;
}

Exit check_plugin(const Setup& setup, const Request& request, Output& output) {
  const Duration patience = request.duration("timeout").value_or(conformance::kPatience);
  if (patience <= 0) throw Error(Error::kInvalid, "--timeout must be more than 0");
  const conformance::Trial trial(setup.options_for(*request.text("store")), patience,
                                 plugin_options_in(request));
  const auto promises = chosen_promises(trial.role(), request.texts("only"));

  int64_t kept = 0;
  int64_t broken = 0;
  int64_t skipped = 0;
  int64_t untried = std::ssize(promises);
  for (const conformance::Promise& promise : promises) {
    const conformance::Finding finding = trial.attempt(promise);
    print_promise(output, sentence_of(promise), finding);
    ++(finding.breach ? broken : finding.skipped ? skipped : kept);
    --untried;
    // What is left over would break the promises that follow, whatever they are.
    if (const auto failure = trial.empty_the_store()) {
      print_promise(output, "erasing every job empties the store", {failure});
      ++broken;
      break;
    }
  }
  if (output.for_people()) {
    output.line("");
    output.line(concat(
        "Promises of a ", trial.role() == conformance::Role::kSink ? "sink" : "store", ": ", kept,
        " kept, ", broken, " broken", untried > 0 ? concat(", ", untried, " not tried") : "",
        skipped > 0 ? concat(", ", skipped, " skipped.") : "."));
  }
  return broken == 0 ? kFine : kFailure;
}

const Registered<Command> kCheckPluginCommand(
    {"check-plugin",
     "Hold a store or a sink to every promise of the plugin ABI",
     "jobcache check-plugin --plugin-dir build lmdb:///tmp/scratch\n"
     "jobcache check-plugin redis://localhost/9 --only erase",
     {{"store", Parameter::kText, "URL", "A new or empty store that nothing else uses",
       Parameter::kRequired},
      {"only", Parameter::kTexts, "WORDS", "Try only the promises that have these words"},
      {"option", Parameter::kTexts, "NAME=VALUE", "One of a mirror's options"},
      {"timeout", Parameter::kDuration, "DURATION",
       "A promise that takes longer is broken (default: 2m)"}},
     check_plugin});

}  // namespace
}  // namespace jobcache::cli
