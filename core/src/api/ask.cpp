#include "base/packer.hpp"
#include "base/text.hpp"
#include "request/request.hpp"

namespace jobcache {
namespace {

bool answer_drain(Cache& cache, const Request& request, const RowSink& row) {
  request.allow_only({"budget"});
  row(row_of(cache.drain(request.duration("budget").value_or(kMinute))));
  return false;
}

constexpr Question kOwnQuestions[] = {{"drain", answer_drain}};

}  // namespace

std::string row_of(const DrainReport& report) {
  MapPacker row;
  row["drained"].integer(report.drained);
  row["rejected"].integer(report.rejected);
  row["finished"].boolean(report.finished);
  return row.take();
}

bool ask(Cache& cache, std::string_view name, Value request, const RowSink& row) {
  const std::span<const Question> tables[] = {
      salt_questions(), operator_questions(), upkeep_questions(), event_questions(), kOwnQuestions,
  };
  std::vector<std::string_view> names;
  for (const auto table : tables) {
    for (const Question& question : table) {
      if (question.name == name) return question.answer(cache, Request(request), row);
      names.push_back(question.name);
    }
  }
  throw Error(Error::kInvalid,
              concat("unknown question ", in_quotes(name), suggestion(name, names)));
}

}  // namespace jobcache
