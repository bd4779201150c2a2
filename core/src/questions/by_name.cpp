// The operator's questions as jobcache_ask offers them.
#include "base/json.hpp"
#include "base/moment.hpp"
#include "base/text.hpp"
#include "core.hpp"
#include "questions/filter.hpp"
#include "questions/rows.hpp"
#include "request/request.hpp"

namespace jobcache {
namespace {

// A list as it is, or one text with commas, as `salt-run` passes it.
std::vector<std::string> minions_from(const Request& request, std::string_view name) {
  const std::vector<std::string> texts = request.texts(name);
  return request[name].is_text() ? split_at_commas(texts) : texts;
}

StatusQuery status_query_from(const Request& request) {
  return {request.texts("jids"), minions_from(request, "expect"), minions_from(request, "ignore")};
}

JobFilter filter_from(const Request& request, Time now) {
  JobFilter filter{.functions = request.texts("function"),
                   .targets = request.texts("target"),
                   .minions = request.texts("minion"),
                   .users = request.texts("user"),
                   .failed = request.flag("failed"),
                   .incomplete = request.flag("incomplete"),
                   .all = request.flag("all")};
  if (const Value metadata = request["metadata"]; metadata.is(Value::Type::kMap)) {
    for (const auto& [key, value] : metadata.entries()) {
      filter.metadata.emplace_back(text_or_json(key), text_or_json(value));
    }
  } else {
    for (const std::string& text : request.texts("metadata")) {
      filter.metadata.push_back(metadata_condition(text));
    }
  }
  if (const auto text = request.text("since")) filter.since = parse_moment(*text, now, "since");
  if (const auto text = request.text("until")) filter.until = parse_moment(*text, now, "until");
  return filter;
}

bool tell(const std::vector<Status>& statuses, const RowSink& row) {
  for (const Status& status : statuses) row(row_of(status));
  return statuses.front().partial;
}

bool answer_status(Cache& cache, const Request& request, const RowSink& row) {
  request.allow_only({"jids", "expect", "ignore"});
  return tell(status(cache, status_query_from(request)), row);
}

bool answer_wait(Cache& cache, const Request& request, const RowSink& row) {
  request.allow_only({"jids", "expect", "ignore", "timeout", "grace", "settle", "returns"});
  Patience patience{.timeout = request.duration("timeout")};
  patience.grace = request.duration("grace").value_or(patience.grace);
  patience.settle = request.duration("settle").value_or(patience.settle);
  patience.on_poll = [&](const Progress& progress) { row(row_of(progress)); };
  if (request.flag("returns")) patience.on_return = [&](Return& each) { row(return_row(each)); };
  return tell(wait(cache, status_query_from(request), patience), row);
}

bool answer_active(Cache& cache, const Request& request, const RowSink& row) {
  request.allow_only({"function", "target", "minion", "user", "metadata", "since", "until", "all"});
  return active(cache, filter_from(request, cache.core().now()),
                [&](const ActiveJob& job) { row(row_of(job)); });
}

bool answer_jobs(Cache& cache, const Request& request, const RowSink& row) {
  request.allow_only({"function", "target", "minion", "user", "metadata", "since", "until",
                      "failed", "incomplete", "all", "limit", "cursor"});
  JobsQuery query{.filter = filter_from(request, cache.core().now()),
                  .cursor = request.text("cursor").value_or("")};
  query.limit = request.count("limit").value_or(query.limit);
  return jobs(cache, query, [&](const ListedJob& job) { row(row_of(job)); });
}

bool answer_latest(Cache& cache, const Request& request, const RowSink& row) {
  request.allow_only({"function", "failed", "older_than", "all"});
  const Latest found = latest(cache, {.functions = request.texts("function"),
                                      .all = request.flag("all"),
                                      .failed = request.flag("failed"),
                                      .older_than = request.duration("older_than")});
  const Time now = cache.core().now();
  for (const Return& answer : found.returns) row(latest_row(answer, now));
  return found.partial;
}

bool answer_summary(Cache& cache, const Request& request, const RowSink& row) {
  request.allow_only({"jid"});
  const std::string jid = request.required_text("jid");
  return summary(cache, jid, [&](const ResultGroup& group) { row(row_of(jid, group)); });
}

bool answer_returns(Cache& cache, const Request& request, const RowSink& row) {
  request.allow_only({"jid", "minions"});
  return cache.returns(request.required_text("jid"), request.texts("minions"),
                       [&](Return& answer) { row(return_row(answer)); });
}

}  // namespace

std::span<const Question> operator_questions() {
  static constexpr Question kQuestions[] = {{"status", answer_status},  {"wait", answer_wait},
                                            {"active", answer_active},  {"jobs", answer_jobs},
                                            {"latest", answer_latest},  {"summary", answer_summary},
                                            {"returns", answer_returns}};
  return kQuestions;
}

}  // namespace jobcache
