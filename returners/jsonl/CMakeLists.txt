jobcache_add_returner(jsonl jsonl.cpp)
