// What a benchmark's figures come to, in sentences.
#include <algorithm>
#include <cmath>
#include <map>

#include "base/text.hpp"
#include "base/units.hpp"
#include "commands/bench_output.hpp"

namespace jobcache::cli {
namespace {

using bench::Forecast;

std::string fine_duration_text(Duration span) {
  if (span < kSecond || span >= kMinute) return duration_text(span);
  return with_decimals(static_cast<double>(span) / kSecond, 1) + "s";
}

// The headroom as a number of minions, rounded down to two digits. A run says too little of a fleet
// that is both huge and far larger than its own, so that is only named as a bound.
std::string most_minions(const Forecast& forecast) {
  const int64_t bound = 10 * std::max<int64_t>(forecast.minions, 10'000);
  const double most = forecast.headroom * static_cast<double>(forecast.minions);
  if (most > bound) return "Somewhere beyond " + counted(bound, "minion");
  const double unit = std::pow(10, std::floor(std::log10(std::max(most, 10.0))) - 1);
  return "At about " + counted(std::llround(std::floor(most / unit) * unit), "minion");
}

std::string limit_sentence(const Forecast& forecast) {
  const char* what = forecast.limit == Forecast::Limit::kBurst
                         ? "the returns of one job would wait past Salt's timeout"
                     : forecast.limit == Forecast::Limit::kWrites
                         ? "the store would no longer keep up with the writes"
                         : "the records of the minions would no longer keep up with their returns";
  return concat(most_minions(forecast), " ", what, ".");
}

std::string room_sentence(const Forecast& forecast) {
  if (!forecast.bytes_per_day) return "The store does not tell what room it takes.";
  const std::string medium = forecast.in_memory ? " of memory" : " of disk";
  const std::string basis =
      forecast.history > 0
          ? concat(", to judge by ", duration_text(forecast.history), " of history")
          : "";
  const auto to_buy = forecast.room_to_buy();
  if (!to_buy) {
    return concat("Some jobs are kept for ever, and the store takes in ",
                  size_text(*forecast.bytes_per_day), medium, " a day", basis, ".");
  }
  return concat("Give it ", size_text(*to_buy), medium, ": it will take ",
                size_text(forecast.room.value_or(0)), ", mostly for jobs that are kept for ",
                duration_text(forecast.keep), basis,
                forecast.log > 0 ? concat(", and ", size_text(forecast.log), " for its log") : "",
                ".");
}

std::string visibility_sentence(const bench::Visibility& job) {
  const std::string returns = concat("A highstate's ", with_commas(job.returns), " returns");
  if (!job.after) return returns + " were not all visible when the run ended.";
  return concat(returns, " arrive over ", fine_duration_text(job.burst), " and are all visible ",
                fine_duration_text(*job.after - job.burst), " after the last.");
}

// Which store won which workloads; for a single store, its rates.
std::string ranking_of(const BenchRun& run) {
  std::map<std::string, std::vector<std::string>> won;
  std::vector<std::string> rates;
  bool contested = false;
  for (const auto& group : run.by_title()) {
    const bench::Result& best = *std::ranges::max(group, {}, &bench::Result::per_second);
    if (best.workload == "reads" || best.workload == "mixed") continue;
    contested |= group.size() > 1;
    won[run.label_of(best)].push_back(best.workload);
    rates.push_back(concat(with_commas(std::llround(best.per_second())), " ", best.workload));
  }
  std::string text;
  for (const auto& [store, workloads] : won) {
    text += contested ? concat(store, " is the fastest at ", join(workloads, ", "), ". ")
                      : concat(store, " stores ", join(rates, " or "), " returns a second. ");
  }
  return text;
}

std::optional<Conclusion> against_earlier_run(const BenchRun& run) {
  int compared = 0;
  int faster = 0;
  int slower = 0;
  for (const bench::Result& result : run.results) {
    if (!result.compared || !result.compared->change) continue;
    ++compared;
    if (result.compared->beyond_noise) ++(result.compared->change > 0 ? faster : slower);
  }
  if (compared == 0) return std::nullopt;
  std::vector<std::string> changes;
  if (slower > 0) changes.push_back(concat(slower, " of ", compared, " rates are slower"));
  if (faster > 0) changes.push_back(concat(faster, " of ", compared, " rates are faster"));
  if (changes.empty()) changes.emplace_back("no rate has changed beyond the noise");
  return Conclusion{concat("Against the earlier run, ", join(changes, ", and "), "."), slower == 0};
}

}  // namespace

std::string answer_of(const Forecast& forecast, std::string_view store) {
  const std::string load =
      concat(forecast.history > 0 ? "this history on " : "", counted(forecast.minions, "minion"));
  const bool holds = forecast.objection.empty();
  std::vector sentences{
      holds ? concat("The store ", store, " holds ", load, ".")
            : concat("The store ", store, " does not hold ", load, ": ", forecast.objection, ".")};
  if (holds || forecast.headroom < 1) sentences.push_back(limit_sentence(forecast));
  sentences.push_back(room_sentence(forecast));
  if (forecast.highstate) sentences.push_back(visibility_sentence(*forecast.highstate));
  return join(sentences, " ");
}

std::vector<Conclusion> conclusions_of(const BenchRun& run) {
  std::vector<Conclusion> all;
  for (const bench::Result& result : run.results) {
    if (result.forecast) {
      all.push_back({answer_of(*result.forecast, run.label_of(result)), result.is_sound()});
    } else if (!result.is_sound()) {
      all.push_back({concat(run.label_of(result), ", ", title_of(result), ": ",
                            with_commas(result.lost), " acknowledged returns were lost."),
                     false});
    }
  }
  if (all.empty()) all.push_back({ranking_of(run) + "Every return came back as it was written."});
  if (auto change = against_earlier_run(run)) all.push_back(std::move(*change));
  return all;
}

}  // namespace jobcache::cli
