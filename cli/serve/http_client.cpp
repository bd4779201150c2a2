#include "serve/http_client.hpp"

#include <curl/curl.h>

#include <algorithm>
#include <array>
#include <exception>
#include <jobcache/system_cas.hpp>
#include <memory>

#include "base/secret_url.hpp"
#include "base/text.hpp"
#include "serve/net.hpp"

namespace jobcache::cli {
namespace {

struct Transfer {
  CURL* curl;
  const std::function<void(long, std::string_view)>& receive;
  std::exception_ptr failure;

  long status() const {
    long code = 0;
    JOBCACHE_NET(curl_easy_getinfo)(curl, CURLINFO_RESPONSE_CODE, &code);
    return code;
  }

  static size_t take(char* bytes, size_t /*one*/, size_t count, void* context) {
    auto& transfer = *static_cast<Transfer*>(context);
    try {
      transfer.receive(transfer.status(), {bytes, count});
      return count;
    } catch (...) {
      transfer.failure = std::current_exception();
      return 0;
    }
  }
};

std::string host_in(const std::string& url) {
  const std::unique_ptr<CURLU, void (*)(CURLU*)> parts(JOBCACHE_NET(curl_url)(),
                                                       JOBCACHE_NET(curl_url_cleanup));
  char* found = nullptr;
  JOBCACHE_NET(curl_url_set)(parts.get(), CURLUPART_URL, url.c_str(), 0);
  JOBCACHE_NET(curl_url_get)(parts.get(), CURLUPART_HOST, &found, 0);
  const std::unique_ptr<char, void (*)(void*)> host(found, JOBCACHE_NET(curl_free));
  return host ? host.get() : "";
}

bool names_loopback(const std::string& host) {
  return host == "localhost" || host == "[::1]" ||
         (host.starts_with("127.") && host.find_first_not_of("0123456789.") == std::string::npos);
}

}  // namespace

void check_private_url(const std::string& url, std::string_view name) {
  const std::string host = host_in(url);
  if (url.starts_with("https://") ? !host.empty()
                                  : url.starts_with("http://") && names_loopback(host)) {
    return;
  }
  throw Error(
      Error::kInvalid,
      concat(name, " must be like https://host:port, not ", in_quotes(shown_url(url)),
             "; plain http:// would show secrets to the network, so it is only for loopback"));
}

long send_post(const HttpPost& post,
               const std::function<void(long status, std::string_view bytes)>& receive) {
  static const CURLcode started = JOBCACHE_NET(curl_global_init)(CURL_GLOBAL_DEFAULT);
  const std::unique_ptr<CURL, void (*)(CURL*)> curl(
      started == CURLE_OK ? JOBCACHE_NET(curl_easy_init)() : nullptr,
      JOBCACHE_NET(curl_easy_cleanup));
  const auto append = JOBCACHE_NET(curl_slist_append);
  const std::unique_ptr<curl_slist, void (*)(curl_slist*)> headers(
      append(nullptr, "Expect:"), JOBCACHE_NET(curl_slist_free_all));
  if (!curl || !headers) throw std::runtime_error("libcurl does not start");
  for (const std::string& header : post.headers) append(headers.get(), header.c_str());

  Transfer transfer{curl.get(), receive};
  std::array<char, CURL_ERROR_SIZE> complaint{};
  const auto set = [&, setopt = JOBCACHE_NET(curl_easy_setopt)](CURLoption option, auto value) {
    setopt(curl.get(), option, value);
  };
  const long seconds = std::max<long>(post.silence / kSecond, 1);
  set(CURLOPT_URL, post.url.c_str());
  set(CURLOPT_ERRORBUFFER, complaint.data());
  set(CURLOPT_NOSIGNAL, 1L);
  set(CURLOPT_USERAGENT, "jobcache");
  set(CURLOPT_HTTPHEADER, headers.get());
  set(CURLOPT_POSTFIELDSIZE_LARGE, static_cast<curl_off_t>(post.body.size()));
  set(CURLOPT_POSTFIELDS, post.body.data());
  set(CURLOPT_WRITEFUNCTION, &Transfer::take);
  set(CURLOPT_WRITEDATA, &transfer);
  set(CURLOPT_CONNECTTIMEOUT, std::min(seconds, 10L));
  set(CURLOPT_LOW_SPEED_LIMIT, 1L);
  set(CURLOPT_LOW_SPEED_TIME, seconds);
  if (names_loopback(host_in(post.url))) set(CURLOPT_PROXY, "");  // It would see plain text.
  if (const std::string cas = post.ca_file.empty() ? system_ca_file() : post.ca_file;
      !cas.empty()) {
    set(CURLOPT_CAINFO, cas.c_str());
    set(CURLOPT_CAPATH, nullptr);
  }

  const CURLcode code = JOBCACHE_NET(curl_easy_perform)(curl.get());
  if (transfer.failure) std::rethrow_exception(transfer.failure);
  if (code == CURLE_OK) return transfer.status();
  const bool of_trust = code == CURLE_PEER_FAILED_VERIFICATION || code == CURLE_SSL_CACERT_BADFILE;
  throw Error(
      of_trust ? Error::kInvalid : Error::kUnavailable,
      concat(shown_url(post.url), ": ",
             complaint[0] != '\0' ? complaint.data() : JOBCACHE_NET(curl_easy_strerror)(code),
             of_trust ? "; check the host's name, and name its CA in SSL_CERT_FILE" : ""));
}

}  // namespace jobcache::cli
