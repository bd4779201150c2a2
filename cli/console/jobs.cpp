// Jobs, newest first, with the filters of `jobcache jobs`.
#include "print/jobs.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "console/parts.hpp"

namespace jobcache::cli::console {
namespace {

constexpr int64_t kJobsOnAPage = 50;

bool is_filter(const Parameter& parameter) {
  return parameter.name != "limit" && parameter.name != "cursor";
}

std::string_view example_for(const Parameter& filter) {
  constexpr std::pair<std::string_view, std::string_view> kExamples[] = {
      {"function", "state.*  ( / )"},
      {"target", "web*"},
      {"minion", "web01*"},
      {"user", "root"},
      {"origin", "published"},
      {"metadata", "ticket=42"},
      {"since", "2h"},
      {"until", "30m"},
      {"grep", "timed out"}};
  for (const auto& [name, example] : kExamples) {
    if (name == filter.name) return example;
  }
  return filter.placeholder;
}

// The searches that are made most. Scheduled runs would bury what people ran.
Html shortcuts(const Source& source) {
  constexpr std::string_view kShortcuts[][3] = {{"All", "", ""},
                                                {"Published", "origin", "published,runner"},
                                                {"Failed", "failed", "true"},
                                                {"Incomplete", "incomplete", "true"}};
  Fields given = source.query;
  std::erase_if(given, [](const auto& it) { return it.second.empty() || it.first == "cursor"; });
  Html links;
  for (const auto& [label, name, value] : kShortcuts) {
    const bool is_current = name.empty() ? given.empty() : source[name] == value;
    links += html("<a href='/jobs{}'{}>{}</a>", name.empty() ? "" : concat("?", name, "=", value),
                  is_current ? html(" aria-current='true'") : "", label);
  }
  return html("<p class='tabs'>{}</p>", links);
}

// All filters but the first are folded away until one is used.
Html filter_form(const Source& source, const Question& jobs) {
  Html first;
  Html texts;
  Html flags;
  bool is_used = false;
  for (const Parameter& each : jobs.parameters) {
    if (!is_filter(each)) continue;
    is_used = is_used || (!first.empty() && !source[each.name].empty());
    if (each.type == Parameter::kFlag) {
      flags += html("<label title='{}'><input type='checkbox' name='{}' value='true'{}> {}</label>",
                    each.help, each.name, source[each.name].empty() ? "" : " checked", each.name);
      continue;
    }
    const Html field = html(
        "<label title='{}'>{}<input{} name='{}' value='{}' placeholder='{}' "
        "autocapitalize='none' spellcheck='false'></label>",
        each.help, each.name, first.empty() ? html(" id='filter'") : "", each.name,
        source[each.name], example_for(each));
    (first.empty() ? first : texts) += field;
  }
  return html(
      "{}<form class='filters' role='search'>{}<button>Search</button><details{}><summary>More "
      "filters</summary><div class='fields'>{}</div><div class='flags'>{}</div></details></form>",
      shortcuts(source), first, is_used ? " open" : "", texts, flags);
}

Html job_row(const Source& source, Value row) {
  const Job job = job_in(row);
  const Value counts = row["counts"];
  const auto number = [&](std::string_view name, std::string_view tone) {
    const int64_t count = counts[name].integer_or(0);
    return html("<td class='number toned {}'>{}</td>", tone, count == 0 ? "" : with_commas(count));
  };
  const std::string_view state = row["state"].text();
  return html(
      "<tr id='j{}'><td>{}</td><td>{}</td><td "
      "class='words'>{}</td><td>{}</td><td>{}</td>{}{}{}</tr>\n",
      url_encoded(job.jid), when(job.started),
      pill(state == "succeeded" ? "ok"
           : state == "failed"  ? "failed"
                                : "missing",
           state),
      source.link("/jobs/" + url_encoded(job.jid), call_text(job)), target_text(job),
      brief(author_text(job)), number("succeeded", "ok"), number("failed", "failed"),
      number("missing", "missing"));
}

Page jobs_page(const Source& source, const Visit&) {
  const Question& jobs = *std::ranges::find(questions(), "jobs", &Question::name);
  Fields given = source.query;
  std::erase_if(given,
                [](const auto& field) { return field.second.empty() || field.first == "limit"; });
  given.emplace_back("limit", std::to_string(kJobsOnAPage));

  Page page{.subject = "Newest first", .headline = "Jobs", .filters_minions = false};
  Html rows;
  int64_t count = 0;
  std::string cursor;
  const auto add_row = [&](std::string_view bytes) {
    rows += job_row(source, Value::trusted(bytes));
    cursor = Value::trusted(bytes)["cursor"].text();
    ++count;
  };
  try {
    page.exit =
        ask(source.cache, jobs.name, arguments_from(given, jobs.parameters),
            {.row = add_row, .note = [&](const std::string& note) { page.notes.push_back(note); }});
  } catch (const Error& error) {
    if (error.code() != Error::kInvalid) throw;
    page.notes.emplace_back(error.what());  // Beside the form, in which it can be mended.
  }
  page.proves_success = page.exit == Exit::kFine;
  rows = count == 0 ? none("No job matches.")
                    : table("Started,Verdict,Job,Target,By,#Succeeded,#Failed,#Missing", rows);
  page.sections =
      html("<section id='jobs'>{}{}<p class='pager'><span></span>{}{}</p></section>",
           filter_form(source, jobs), rows,
           source["cursor"].empty() ? Html() : source.link(source.url_with("cursor", ""), "Newest"),
           count < kJobsOnAPage ? Html() : source.link(source.url_with("cursor", cursor), "Older"));
  return page;
}

const Registered<Screen> kJobsScreen({"/jobs", served<jobs_page>});

}  // namespace
}  // namespace jobcache::cli::console
