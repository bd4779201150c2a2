#include "base/text.hpp"
#include "command.hpp"

namespace jobcache::cli {
namespace {

Exit drain(const Setup& setup, const Request& /*request*/, Output& output) {
  Options options = setup.options();
  if (options.spool_dir.empty()) {
    throw Error(
        Error::kInvalid,
        "a spool belongs to a master, not to a URL: name the master's configuration with -c");
  }
  options.must_exist = false;
  Cache cache(std::move(options));

  DrainReport total;
  for (bool advanced = true; advanced;) {
    const DrainReport step = cache.drain(kSecond);
    total = {total.drained + step.drained, total.rejected + step.rejected, step.finished};
    advanced = !step.finished && step.drained + step.rejected > 0;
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
    if (!total.finished) output.line({{"Some still wait; see 'jobcache stats'.", Colour::kYellow}});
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
     "Move what was spooled in an outage to the store and the mirrors",
     "jobcache drain\n"
     "jobcache -c /etc/salt drain --out json",
     {},
     drain});

}  // namespace
}  // namespace jobcache::cli
