/* Stores a return in the cache that the JSON given configures, and prints what it reads back. */
#include <jobcache/jobcache.h>
#include <stdio.h>

static int print(void* context, const char* row, size_t size) {
  return fprintf(context, "%.*s\n", (int)size, row) < 0;
}

int main(int argc, char** argv) {
  /* msgpack for {"jid": "j1", "id": "web01", "return": true} */
  static const char payload[] = "\x83\xa3jid\xa2j1\xa2id\xa5web01\xa6return\xc3";
  static const char request[] = "{\"jid\": \"j1\"}";
  if (argc != 2) return 2;

  jobcache_cache* cache = NULL;
  jobcache_status status = jobcache_open(argv[1], NULL, &cache);
  if (status == JOBCACHE_OK)
    status = jobcache_save_return(cache, payload, sizeof payload - 1, NULL);
  if (status == JOBCACHE_OK) {
    status = jobcache_ask(cache, "salt.get_jid", JOBCACHE_JSON, request, sizeof request - 1, print,
                          stdout);
  }
  if (status != JOBCACHE_OK) fprintf(stderr, "%s\n", jobcache_last_error());
  if (cache != NULL) jobcache_close(cache);
  return (int)status;
}
