// Any bytes as a coded run or as its columns are safe to decode, and any msgpack comes back the
// same.

#include "codec/state_run.hpp"

#include <jobcache/error.hpp>
#include <random>

#include "require.hpp"

namespace jobcache {
namespace {

constexpr std::string_view kFuzzedMinion = "web01.example.org";

void try_state_run(std::string_view input) {
  const std::string_view half = input.substr(0, input.size() / 2);
  Base(std::string(half)).decode(input, kFuzzedMinion, 4096);
  joined(input, half, kFuzzedMinion, 4096);
  Value run;
  try {
    run = Value::checked(input, "the input");
  } catch (const Error&) {
    return;
  }
  Base base(base_text_of(run, kFuzzedMinion));
  Columns columns = columns_of(run, kFuzzedMinion);
  require(base.decode(base.encode(columns), kFuzzedMinion, input.size()) == input,
          "a run comes back byte for byte");

  // Chance alone would seldom find columns that are nearly sound.
  std::minstd_rand random(std::hash<std::string_view>()(input));
  for (int changes = 0; changes < 4; ++changes) {
    char& byte = columns.text[random() % columns.text.size()];
    byte = static_cast<char>(changes % 2 == 0 ? random() % 13 : random());
    const auto bytes = base.decode(base.encode(columns), kFuzzedMinion, input.size());
    require(!bytes || bytes->size() == input.size(), "a run has the size that was asked for");
  }
}

}  // namespace
}  // namespace jobcache

void fuzz_state_run(std::string_view input) { jobcache::try_state_run(input); }
