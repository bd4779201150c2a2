#include "two_logs.hpp"

JOBCACHE_PLUGIN(jobcache::file::TwoLogs, "keeps jobs in append-only logs in a folder")
