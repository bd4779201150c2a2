// Gives inputs to the target that FUZZ_TARGET names.

#include <cstdint>
#include <cstdlib>
#include <fstream>
#include <iterator>
#include <map>
#include <string>
#include <string_view>

using Target = void(std::string_view input);
Target fuzz_import_lines, fuzz_local_cache, fuzz_log, fuzz_payload, fuzz_state_run, fuzz_url;

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static const std::map<std::string_view, Target*> targets = {
      {"import_lines", fuzz_import_lines}, {"local_cache", fuzz_local_cache}, {"log", fuzz_log},
      {"payload", fuzz_payload},           {"state_run", fuzz_state_run},     {"url", fuzz_url}};
  static Target* const target = targets.at(std::getenv("FUZZ_TARGET"));
  target({reinterpret_cast<const char*>(data), size});
  return 0;
}

#ifndef WITH_LIBFUZZER
int main(int count, char** paths) {
  for (int i = 1; i < count; ++i) {
    std::ifstream file(paths[i], std::ios::binary);
    const std::string input(std::istreambuf_iterator<char>(file), {});
    LLVMFuzzerTestOneInput(reinterpret_cast<const uint8_t*>(input.data()), input.size());
  }
}
#endif
