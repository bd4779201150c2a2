#include "bench/comparison.hpp"

#include <algorithm>
#include <cmath>
#include <fstream>
#include <jobcache/error.hpp>
#include <jobcache/files.hpp>
#include <set>

#include "base/json.hpp"
#include "base/text.hpp"

namespace jobcache::bench {
namespace {

// Two runs differ by this much even when each is steady within itself.
constexpr double kLeastNoise = 0.15;

std::string checked_row(std::string_view line) {
  std::string packed = from_json(line);
  const Value row = Value::trusted(packed);
  const auto is_figure = [](Value value) {
    return std::isfinite(value.number().value_or(NAN)) && *value.number() >= 0;
  };
  if (row["store"].is_text() && row["workload"].is_text() && row["operation"].is_text() &&
      is_figure(row["per_second"]) && is_figure(row["p99_ms"])) {
    return packed;
  }
  throw Error(Error::kInvalid, "this is no result");
}

std::string_view backend_of(std::string_view url) { return url.substr(0, url.find(':')); }

}  // namespace

Baseline::Baseline(const std::string& path) {
  constexpr char kCure[] = "; --compare takes what `jobcache bench --out json` printed";
  std::ifstream file(path);
  int64_t number = 1;
  for (std::string line; std::getline(file, line); ++number) {
    try {
      if (line.find_first_not_of(" \r") != std::string::npos) rows_.push_back(checked_row(line));
    } catch (const Error& error) {
      throw Error(Error::kInvalid,
                  concat(printable(path), ", line ", number, ": ", error.what(), kCure));
    }
  }
  if (!file.eof()) {
    throw Error(Error::kInvalid, plugin::system_failure("read", printable(path)).what());
  }
  if (rows_.empty()) throw Error(Error::kInvalid, concat(printable(path), " is empty", kCure));
}

std::optional<Comparison> Baseline::compare(const Result& result) const {
  std::vector<Value> runs;
  for (const std::string& packed : rows_) {
    const Value row = Value::trusted(packed);
    if (row["workload"].text() == result.workload && row["operation"].text() == result.operation &&
        row["per_second"].number() > 0) {
      runs.push_back(row);
    }
  }
  const auto narrow = [&runs](const auto& fits) {
    const auto misfits = [&](Value row) { return !fits(row["store"].text()); };
    if (!std::ranges::all_of(runs, misfits)) std::erase_if(runs, misfits);
  };
  narrow([&](std::string_view store) { return store == result.store; });
  narrow([&](std::string_view store) { return backend_of(store) == backend_of(result.store); });
  std::set<std::string_view> stores;
  for (const Value row : runs) stores.insert(row["store"].text());
  if (stores.size() != 1) return std::nullopt;

  Comparison old{.store = std::string(*stores.begin())};
  for (const Value row : runs) {
    old.per_second += *row["per_second"].number() / runs.size();
    old.p99_ms += *row["p99_ms"].number() / runs.size();
  }
  if (result.forecast) return old;  // Its rate is the one that it was offered.

  // The runs may differ by this factor: for how unevenly each went, for the spread of the earlier
  // ones, for how busy the machine was, and for how much more of it one had to itself.
  const double own = result.pace.noise();
  double factor = 1;
  for (const Value row : runs) {
    const double within = std::hypot(own, row["noise"].number().value_or(own));
    const double between = 2 * std::abs(*row["per_second"].number() / old.per_second - 1);
    const double held_up = std::clamp(row["held_up"].number().value_or(result.held_up), 0.0, 0.99);
    const auto [calmer, busier] = std::minmax(held_up, result.held_up);
    const double chance = kLeastNoise + std::max(within, between) + busier / 2;
    factor = std::max(factor, (1 + chance) * (1 - calmer) / (1 - busier));
  }
  old.change = result.per_second() / old.per_second - 1;
  old.noise = old.change > 0 ? factor - 1 : 1 - 1 / factor;
  old.beyond_noise = std::abs(*old.change) > old.noise;
  return old;
}

}  // namespace jobcache::bench
