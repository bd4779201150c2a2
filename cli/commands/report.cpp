#include "report/report.hpp"

#include <algorithm>
#include <span>

#include "report/parts.hpp"

namespace jobcache::cli::report {

void Source::ask(std::string_view question, MapPacker arguments, const Call::EachRow& each) {
  const Reply reply{.row = [&](std::string_view row) { each(Value::trusted(row)); },
                    .note = [this](const std::string& sentence) { note(sentence); },
                    .detailed = true};
  exit_ = std::max(exit_, jobcache::ask(cache_, question, arguments.take(), reply));
}

void Source::note(const std::string& sentence) {
  if (std::ranges::count(notes_, sentence) > 0) return;
  notes_.push_back(sentence);
  output_.note("jobcache: " + sentence);
}

void Source::met_damage() {
  exit_ = std::max(exit_, kIncomplete);
  note("a return is damaged, so the outcome is not known; see `jobcache verify`");
}

namespace {

constexpr size_t kMostNotes = 20;

Html banners(const Source& source) {
  Html all;
  if (source.exit() == kUnreachable) {
    all = html(
        "<p class='banner failed'><b>The store is unreachable.</b> This page shows only what waits "
        "in this master's spool, so failures and minions may be left out.</p>");
  }
  const std::vector<std::string>& notes = source.notes();
  for (const std::string& note : std::span(notes).first(std::min(notes.size(), kMostNotes))) {
    all += html("<p class='banner missing note'>{}.</p>", with_code(brief(note)));
  }
  if (notes.size() > kMostNotes) {
    all += left_out(concat(notes.size() - kMostNotes, " more notes"), "status");
  }
  return all;
}

Exit run_report(const Setup& setup, const Request& request, Output& output) {
  const std::optional<std::string> jid = request.text("jid");
  if (!jid && request.flag("run")) throw Error(Error::kInvalid, "--run needs a JID");
  if (jid && request["silent_after"]) {
    throw Error(Error::kInvalid, "--silent-after is for the fleet's report; give no JID");
  }
  Cache cache(setup.options());
  Source source(cache, output);
  Page page = jid ? job_page(source, *jid, request.flag("run"))
                  : fleet_page(source, request["silent_after"]);
  if (source.exit() == kUnreachable) {
    page.verdict = "Partial answer: the store is unreachable";
    page.tone = "failed";
    page.proves_success = false;
    output.note("jobcache: the store is unreachable: this report is partial, from the spool alone");
  }
  const Html body = html(
      "<div class='{}'><header class='{}'><p class='subject'>{}</p><h1>{}</h1><p>{}</p></header>\n"
      "{}<nav class='tiles' aria-label='Counts'>{}</nav>\n"
      "<div id='search' role='search' hidden><input id='filter' type='search' autocomplete='off' "
      "spellcheck='false' aria-label='Filter' placeholder='Filter by minion, state or text  ( / )'>"
      "<output></output></div>\n{}</div>",
      page.proves_success ? "" : "unproven", page.tone, page.subject, page.verdict, page.about,
      banners(source), page.tiles, page.sections);
  output.verbatim(
      html_page(concat(page.verdict, " · ", page.subject), body, "report.css", "report.js"));
  return source.exit();
}

const Registered<Command> kReport(
    {.name = "report",
     .summary = "Print one HTML page about a job, a run or the fleet",
     .examples = "jobcache report > fleet.html\n"
                 "jobcache report deploy-42 --run > deploy.html",
     .parameters = {{"jid", Parameter::kText, "JID", "The job (default: the whole fleet)",
                     Parameter::kPositional},
                    {"run", Parameter::kFlag, "",
                     "Judge the whole orchestration or batch that the job is part of"},
                    {"silent_after", Parameter::kDuration, "DURATION",
                     "A minion that has not answered for so long is silent too"}},
     .run = run_report,
     .formats = {"html"}});

}  // namespace
}  // namespace jobcache::cli::report
