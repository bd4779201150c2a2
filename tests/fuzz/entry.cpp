// What libFuzzer calls. `run` compiles this once for each target, naming it in FUZZ_TARGET.

#include <cstdint>
#include <string_view>

void FUZZ_TARGET(std::string_view input);

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  FUZZ_TARGET({reinterpret_cast<const char*>(data), size});
  return 0;
}
