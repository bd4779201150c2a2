#include "questions/minion_rows.hpp"

#include "questions/rows.hpp"

namespace jobcache {

std::string row_of(const Minion& minion, Time now) {
  const auto time_of = [](const std::optional<Since>& since) {
    return since ? std::optional(since->time) : std::nullopt;
  };
  MapPacker row;
  row["minion"].text(minion.name);
  pack_time(row["last_seen"], minion.last_seen);
  row["highstate"].value(
      Value::trusted(minion.highstate ? latest_row(*minion.highstate, now) : ""));
  pack_time(row["last_good"],
            minion.good_highstate ? std::optional(minion.good_highstate->time) : std::nullopt);
  pack_time(row["failing_since"], time_of(minion.failing));
  row["since_exact"].boolean(!minion.failing || minion.failing->exact);
  row["failing"].integer(minion.count(Trouble::Kind::kFailing));
  row["pending"].integer(minion.count(Trouble::Kind::kPending) +
                         minion.count(Trouble::Kind::kWouldFail));
  row["missed"].integer(minion.missed);
  row["silent"].boolean(minion.silent.has_value());
  pack_time(row["silent_since"], time_of(minion.silent));
  return row.take();
}

void pack_trouble(MapPacker& row, const Trouble& trouble) {
  constexpr std::string_view kSubjects[] = {"state", "unrendered", "withheld"};
  const StateWords& words = trouble.words;
  row["id"].text(trouble.id);
  row["function"].text(trouble.function);
  row["name"].text(words.names.empty() ? "" : words.names.front());
  row["sls"].text(trouble.sls);
  row["names"].texts(words.names);
  row["comment"].text(words.comment);
  row["stderr"].text(words.error_output);
  row["subject"].string(kSubjects[static_cast<size_t>(trouble.subject)]);
  row["dry"].boolean(trouble.kind == Trouble::Kind::kWouldFail ||
                     trouble.kind == Trouble::Kind::kPending);
  row["by_requisite"].boolean(trouble.by_requisite);
  pack_time(row["since"], trouble.since.time);
  row["since_exact"].boolean(trouble.since.exact);
  row["jid"].text(trouble.since.jid);
}

}  // namespace jobcache
