#include "base/units.hpp"
#include "question.hpp"

namespace jobcache {
namespace {

Exit answer_job(Cache& cache, const Request& request, const Reply& reply) {
  const std::string jid = *request.text("jid");
  const std::optional<Load> load = cache.load(jid);
  if (!load) return Exit::kUnknownJid;
  const Job& job = load->job;
  MapPacker row;
  row["jid"].text(job.jid);
  row["started"].string(iso_time(job.started));
  row["functions"].texts(job.functions);
  row["arguments"].value(Value::trusted(job.arguments));
  row["arguments_cut"].boolean(job.arguments_cut);
  row["targets"].texts(job.targets);
  row["user"].text(job.user);
  job.schedule.empty() ? row["schedule"].nil() : row["schedule"].text(job.schedule);
  reply.row(row.take());
  return exit_of_listing(load->partial);
}

const Registered<Question> kJobQuestion(
    {.name = "job",
     .summary = "Tell what a job ran, on what and for whom, without reading its returns",
     .parameters = {{"jid", Parameter::kText, "JID", "The job", Parameter::kRequired}},
     .answer = answer_job});

}  // namespace
}  // namespace jobcache
