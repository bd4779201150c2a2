// /api/v1/QUESTION, its OpenAPI description and /metrics. All follow from the table of questions.
// docs/http-api.md describes them.
#pragma once

#include <atomic>
#include <memory>

#include "serve/http_server.hpp"
#include "serve/views.hpp"

namespace jobcache::cli {

inline constexpr std::string_view kApiPrefix = "/api/v1/";

// `--server` posts its arguments as msgpack of this type, and needs more than the rows. Each line
// of its answer is lossless JSON: {"row": ROW}, {"note": TEXT}, {"progress": [LABEL, DONE, TOTAL]},
// and last {"exit": STATUS}. That one may have "error", and "again" if asking again would go on.
inline constexpr std::string_view kCallType = "application/vnd.jobcache.call+msgpack";

struct ApiLimits {
  Duration time = 0;
  const std::atomic<bool>& stopping;
};

// `turn` is held until the answer has been read, which may be long after this returns.
HttpResponse api_response(const HttpRequest& request, Views& views, const Grant& grant,
                          ApiLimits limits, std::shared_ptr<void> turn);

HttpResponse api_refusal(int status, std::string_view message);

HttpResponse metrics_response(Cache& cache, Duration time_limit);

std::string openapi_json();

}  // namespace jobcache::cli
