// Stores a return at the URL given, and prints what it reads back.
#include <cstdio>
#include <jobcache/cache.hpp>

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  try {
    jobcache::Cache cache({.url = argv[1]});
    // msgpack for {"jid": "j1", "id": "web01", "return": true}
    cache.save_return("\x83\xa3jid\xa2j1\xa2id\xa5web01\xa6return\xc3");
    cache.returns("j1", {}, [](const jobcache::Return& answer) {
      std::printf("%s %s\n", answer.minion.c_str(), answer.succeeded ? "succeeded" : "failed");
    });
  } catch (const jobcache::Error& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return error.code();
  }
}
