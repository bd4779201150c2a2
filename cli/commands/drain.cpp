#include <jobcache/fleet.hpp>
#include <jobcache/upkeep.hpp>
#include <mutex>
#include <thread>

#include "base/text.hpp"
#include "command.hpp"

namespace jobcache::cli {
namespace {

// `step` says whether there is more to do at once.
[[noreturn]] void repeat(const Options& options, const std::function<bool(Cache&)>& step) {
  Cache cache(options);
  for (std::string last_cause;;) {
    try {
      const bool has_more = step(cache);
      last_cause.clear();
      if (has_more) continue;
    } catch (const Error& error) {
      // The library logs the start and the end of an outage.
      if (error.code() != Error::kUnavailable && last_cause != error.what()) {
        options.log(LogLevel::kError, last_cause = error.what());
      }
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(200));
  }
}

// Ends by a signal alone, which may come at any instant.
[[noreturn]] void ship_for_ever(Options options, size_t destinations) {
  static std::mutex one_line_at_a_time;
  options.log = [log = options.log](LogLevel level, const std::string& line) {
    const std::lock_guard lock(one_line_at_a_time);
    log(level, line);
  };
  for (size_t destination = 0; destination < destinations; ++destination) {
    std::thread(repeat, options, [destination](Cache& cache) {
      const DrainReport step = cache.ship(destination, kSecond);
      return (step.drained > 0 || step.out_of_time) && !step.finished;
    }).detach();
  }
  repeat(options, [](Cache& cache) { return !follow(cache, kSecond); });
}

void tell_what_waits(Cache& cache, Output& output) {
  output.line({{"Some still wait; see 'jobcache stats'.", Colour::kYellow}});
  for (const SpoolStats& spool : stats(cache).spools) {
    if (spool.outage.empty()) continue;
    output.line(printable(concat(spool.store, " was down at the last try: ", spool.outage)));
    if (spool.has_shipper) output.line("The engine will try again by itself.");
  }
}

Exit drain(const Setup& setup, const Request& request, Output& output) {
  Options options = setup.options();
  if (options.spool_dir.empty()) {
    throw Error(
        Error::kInvalid,
        "a spool belongs to a master, not to a URL: name the master's configuration with -c");
  }
  options.must_exist = false;
  Cache cache(options);
  if (request.flag("rejected")) cache.queue_rejected();
  if (request.flag("follow")) ship_for_ever(options, cache.destinations());

  DrainReport total;
  for (bool advanced = true; advanced;) {
    const DrainReport step = cache.drain(kSecond);
    total = {total.drained + step.drained, total.rejected + step.rejected, step.finished};
    advanced = !step.finished && (step.drained + step.rejected > 0 || step.out_of_time);
    output.progress("Facts drained", total.drained, 0);
  }

  if (output.for_people()) {
    if (total.finished && total.drained + total.rejected == 0) {
      output.line("The spool is empty.");
    } else {
      output.line(concat("Facts drained: ", with_commas(total.drained)));
    }
    if (total.rejected > 0) {
      output.line({{concat("Refused by the store and set aside: ", with_commas(total.rejected)),
                    Colour::kRed}});
    }
    if (!total.finished) tell_what_waits(cache, output);
  } else {
    MapPacker row;
    row["drained"].integer(total.drained);
    row["rejected"].integer(total.rejected);
    row["finished"].boolean(total.finished);
    output.row(row.take());
  }
  if (!total.finished) return kUnreachable;
  return total.rejected > 0 ? kFailure : kFine;
}

const Registered<Command> kDrainCommand(
    {"drain",
     "Move what waits in the spool to the store and the mirrors",
     "jobcache drain\n"
     "jobcache -c /etc/salt drain --follow",
     {{"follow", Parameter::kFlag, "", "Go on as the shipper, where no Salt engine is one"},
      {"rejected", Parameter::kFlag, "", "Also try again what was refused and set aside"}},
     drain});

}  // namespace
}  // namespace jobcache::cli
