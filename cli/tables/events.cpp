#include <unistd.h>

#include "base/json.hpp"
#include "printer.hpp"

namespace jobcache::cli {
namespace {

Exit print_events(const Call& call) {
  return call.each_row([&output = call.output](Value event) {
    std::vector<Cell> cells = {
        {concat(event["time"].text(), "  ", event["master"].text(), "  "), Colour::kDim},
        {text_of(event["tag"]), Colour::kBold}};
    Cell data{"  " + to_json(event["data"])};
    if (isatty(STDOUT_FILENO) == 0) {
      cells.push_back(std::move(data));
      return output.line(cells);
    }
    output.line(cells);
    output.table({{"", Column::kElastic}}, {{data}});  // A highstate would fill many screens.
  });
}

const Registered<Printer> kEventsTable({{"events"}, "table", print_events});

}  // namespace
}  // namespace jobcache::cli
