#include "store.hpp"

JOBCACHE_PLUGIN(jobcache::file::Store, "keeps jobs in append-only logs in a folder")
