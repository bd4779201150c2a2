// A status as JUnit XML: a suite for each job, with a test for its verdict and one for each minion.
#include <algorithm>
#include <map>

#include "print/html.hpp"
#include "print/jobs.hpp"
#include "print/terminal.hpp"
#include "print/yaml.hpp"

namespace jobcache::cli {
namespace {

constexpr size_t kLongestFailure = 4000;
constexpr size_t kLongestTitle = 200;

struct JunitCase {
  std::string_view ending;  // "failure", "error" or "skipped"; empty if it passed.
  std::string message;
  std::string details;
};

using JunitCases = std::map<std::string, JunitCase>;  // By minion.

Html junit_suite(const std::string& title, const std::string& classname, const JunitCase& verdict,
                 const JunitCases& minions) {
  Html cases;
  std::map<std::string_view, int> counts;
  const auto add = [&](std::string_view name, const JunitCase& test) {
    ++counts[test.ending];
    const Html ending = html(R"(<{} message="{}">{}</{}>)", test.ending, test.message,
                             cut_to_bytes(test.details, kLongestFailure), test.ending);
    cases += html("    <testcase classname=\"{}\" name=\"{}\">{}</testcase>\n", classname, name,
                  test.ending.empty() ? Html() : ending);
  };
  add("(verdict)", verdict);
  for (const auto& [minion, test] : minions) add(minion, test);
  return html(
      "  <testsuite name=\"{}\" tests=\"{}\" failures=\"{}\" errors=\"{}\" skipped=\"{}\">\n"
      "{}  </testsuite>\n",
      title, minions.size() + 1, counts["failure"], counts["error"], counts["skipped"], cases);
}

// It passes only where the command would exit 0, whatever the minions' tests say.
JunitCase junit_verdict(Value status) {
  const std::string state = text_of(status["state"]);
  if (state == "succeeded") return {};
  return {state == "failed" ? "failure" : "error",
          concat(state, ": ", status["failed"].size(), " failed, ", status["missing"].size(),
                 " missing"),
          join(status["notes"].texts(), "\n")};
}

JunitCases junit_minions(Value status, bool fail_on_changes) {
  JunitCases cases;
  const auto mark = [&](std::string_view list, const JunitCase& test) {  // The last mark stays.
    for (const std::string& minion : status[list].texts()) cases[minion] = test;
  };
  const bool in_doubt = is_true(status["damaged"]) || is_true(status["partial"]);
  mark("ignored", {"skipped", "ignored"});
  mark("succeeded", in_doubt
                        ? JunitCase{"skipped", "not certain: the store is damaged or unreachable"}
                        : JunitCase{});
  mark("pending", {fail_on_changes ? "failure" : "skipped", "a dry run, with changes pending"});
  if (fail_on_changes) mark("changed", {"failure", "states changed"});
  mark("conflicting", {"failure", "it sent returns that differ"});
  mark("failed", {"failure", "failed"});
  mark("killed", {"failure", "killed"});
  mark("missing", {"error", "no return"});
  return cases;
}

// A diff can hold secrets that no pattern finds. A step has those of its minions further down.
std::string without_diffs(Value changes) {
  if (!changes.is(Value::Type::kMap)) return std::string(changes.bytes());
  MapPacker kept;
  for (const auto& [key, value] : changes.entries()) {
    key.text() == "diff" ? kept.keyed(key).string("(left out; --diffs shows it)")
                         : kept.keyed(key).raw(without_diffs(value));
  }
  return kept.take();
}

void explain_failure(Value answer, bool diffs, JunitCase& test) {
  const auto outline = [diffs](Value value) {
    return diffs ? outline_of(value) : outline_of(Value::trusted(without_diffs(value)));
  };
  std::vector<std::string> ids;
  for (const Value state : answer["reports"].items()) {
    if (state["result"].text() != "failed") break;
    ids.push_back(text_of(state["id"]));
    const Value changes = state["fields"]["changes"];
    test.details +=
        concat(ids.back(), " (", state["function"].text(), "): ", state["comment"].text(), "\n",
               changes.size() ? outline(changes) : "");
  }
  test.details = cut_to_bytes(test.details + outline(answer["rest"]), kLongestFailure);
  test.message = ids.empty() ? outcome_text(false, answer["retcode"])
                             : cut_to_bytes("failed: " + join(ids, ", "), kLongestTitle);
}

void explain_failures(const Call& call, Value job, JunitCases& cases) {
  std::vector<std::string> minions = job["failed"].texts();
  std::erase_if(minions, [&](const std::string& minion) {
    return !cases.contains(minion) || cases[minion].message != "failed";
  });
  if (minions.empty()) return;
  MapPacker arguments;
  arguments["jid"].value(job["jid"]);
  arguments["minions"].texts(minions);
  try {
    call.ask("returns", arguments.take(), [&](Value answer) {
      explain_failure(answer, call.request.flag("diffs"), cases[text_of(answer["minion"])]);
    });
  } catch (const Error& error) {  // The failures stand without their causes.
    call.output.note(concat("jobcache: ", error.what()));
  }
}

// CI follows a test from build to build by its class. So that has no jid, nor any keyword argument,
// which may hold one.
std::string junit_class(Value status) {
  if (status["step"].is_text()) return text_of(status["step"]);
  std::string name = join(status["functions"].texts(), ",");
  for (const Value argument : status["arguments"].items()) {
    if (argument.is_text()) name += concat(" ", argument.text());
  }
  return name.empty() ? "unknown" : cut_to_bytes(name, kLongestTitle);
}

// An orchestration's steps are suites of their own, but a batch is one, however it was sliced.
Html junit_suites(const Call& call, Value status) {
  JunitCases cases = junit_minions(status, call.request.flag("fail_on_changes"));
  Html steps;
  if (status["run"].text() == "orchestration") {
    for (const Value step : status["jobs"].items()) {
      for (const auto& entry : junit_minions(step, false)) cases.erase(entry.first);
      steps += junit_suites(call, step);
    }
    explain_failures(call, status, cases);
  } else {
    for (const Value job : jobs_with_returns(status)) explain_failures(call, job, cases);
  }
  const std::string name = junit_class(status);
  return html(
      "{}{}",
      junit_suite(concat(status["jid"].text(), " ", name), name, junit_verdict(status), cases),
      steps);
}

Exit print_junit(const Call& call) {
  const auto print = [&call](const Html& suites) {
    call.output.verbatim(concat("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n",
                                suites.markup(), "</testsuites>\n"));
  };
  Html suites;
  Exit exit = kFine;
  try {
    exit = call.each_row([&](Value row) {
      if (row["type"].text() == "status") suites += junit_suites(call, row);
    });
  } catch (const Error& error) {  // Some CI systems take an empty file for no failures.
    print(junit_suite("jobcache", "jobcache", {"error", error.what()}, {}));
    throw;
  }
  print(suites);
  return exit;
}

const Registered<Printer> kJunit({{"status", "wait"}, "junit", print_junit});

}  // namespace
}  // namespace jobcache::cli
