// Any bytes as a file of JSON Lines. The first byte chooses the options and how the rest is cut up.

#include "importing.hpp"
#include "transfer/line_reader.hpp"

void fuzz_import_lines(std::string_view input) {
  using namespace jobcache;
  if (input.empty()) return;
  const auto choice = static_cast<uint8_t>(input[0]);
  const Options options = fuzz_options((choice & 1) != 0);
  const auto facts = imported_facts(options, [&](Importer& importer) {
    LineReader reader("the input", importer);
    try {
      const size_t piece = choice / 2 + 1;
      for (size_t at = 1; at < input.size(); at += piece) reader.feed(input.substr(at, piece));
      reader.finish();
    } catch (const Error& error) {
      require(error.code() == Error::kInvalid, "bad input is called invalid");
    }
  });
  for (const Fact& fact : facts) require_storable(fact);
}
