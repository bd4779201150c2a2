#include "endpoint.hpp"

#include <fcntl.h>

#include <algorithm>
#include <jobcache/plugin.hpp>
#include <jobcache/system_cas.hpp>

namespace jobcache::http {
namespace {

using plugin::concat;
using plugin::Failure;

// A large body gets a further millisecond for so many bytes.
constexpr size_t kBytesPerMillisecond = 1000;
constexpr size_t kReplyBytesKept = 200;

void check_url(const char* url) {
  const std::unique_ptr<CURLU, void (*)(CURLU*)> parts(curl_url(), curl_url_cleanup);
  const std::string_view text = url;
  if ((text.starts_with("http://") || text.starts_with("https://")) &&
      text.find(":///") != text.find(':') &&
      curl_url_set(parts.get(), CURLUPART_URL, url, 0) == CURLUE_OK) {
    return;
  }
  throw Failure(JOBCACHE_PLUGIN_INVALID,
                "the URL is malformed; write it like https://host:port/path, with spaces and other "
                "special characters percent-encoded");
}

// libcurl's own complaint would repeat it, with its password.
void check_proxy(const std::string& proxy) {
  const std::unique_ptr<CURLU, void (*)(CURLU*)> parts(curl_url(), curl_url_cleanup);
  constexpr std::string_view kSchemes[] = {"http://", "https://", "socks5://", "socks5h://"};
  if (std::ranges::any_of(kSchemes, [&](auto scheme) { return proxy.starts_with(scheme); }) &&
      curl_url_set(parts.get(), CURLUPART_URL, proxy.c_str(), CURLU_NON_SUPPORT_SCHEME) ==
          CURLUE_OK) {
    return;
  }
  throw Failure(JOBCACHE_PLUGIN_INVALID, "the option proxy must be a URL like http://host:3128");
}

size_t keep_start(char* bytes, size_t size, size_t count, void* context) {
  auto& start = *static_cast<std::string*>(context);
  start.append(bytes, std::min(size * count, kReplyBytesKept - start.size()));
  return size * count;
}

int close_on_exec(void* /*context*/, curl_socket_t socket, curlsocktype /*purpose*/) {
  fcntl(socket, F_SETFD, FD_CLOEXEC);
  return CURL_SOCKOPT_OK;
}

}  // namespace

template <class Value>
void Endpoint::set(CURLoption option, Value value) {
  const CURLcode code = curl_easy_setopt(curl_.get(), option, value);
  if (code != CURLE_OK) throw std::runtime_error(concat("libcurl: ", curl_easy_strerror(code)));
}

Endpoint::Endpoint(const char* url, const std::string& ca_file, const std::string& proxy) {
  static const CURLcode started = curl_global_init(CURL_GLOBAL_DEFAULT);
  if (started == CURLE_OK) curl_.reset(curl_easy_init());
  if (!curl_) throw std::runtime_error("libcurl does not start");
  check_url(url);
  set(CURLOPT_URL, url);
  set(CURLOPT_ERRORBUFFER, complaint_.data());
  set(CURLOPT_NOSIGNAL, 1L);
  set(CURLOPT_USERAGENT, "jobcache");
  set(CURLOPT_WRITEFUNCTION, keep_start);
  if (!proxy.empty()) {
    check_proxy(proxy);
    set(CURLOPT_PROXY, proxy.c_str());
    set(CURLOPT_NOPROXY, "");
  }
  set(CURLOPT_SOCKOPTFUNCTION, close_on_exec);
  if (const std::string cas = ca_file.empty() ? system_ca_file() : ca_file; !cas.empty()) {
    set(CURLOPT_CAINFO, cas.c_str());
    set(CURLOPT_CAPATH, nullptr);
  }
}

Response Endpoint::post(const std::vector<std::string>& headers, std::string_view body,
                        std::chrono::milliseconds timeout) {
  // An empty Expect spares a large body the wait for "100 Continue".
  const std::unique_ptr<curl_slist, void (*)(curl_slist*)> list(
      curl_slist_append(nullptr, "Expect:"), curl_slist_free_all);
  for (const std::string& header : headers) {
    if (!list || curl_slist_append(list.get(), header.c_str()) == nullptr) throw std::bad_alloc();
  }
  std::string start;
  start.reserve(kReplyBytesKept);  // So that the callback cannot throw.
  set(CURLOPT_WRITEDATA, &start);
  set(CURLOPT_CONNECT_ONLY, 0L);
  set(CURLOPT_HTTPHEADER, list.get());
  set(CURLOPT_POSTFIELDSIZE_LARGE, static_cast<curl_off_t>(body.size()));
  set(CURLOPT_POSTFIELDS, body.data());
  perform(timeout + std::chrono::milliseconds(body.size() / kBytesPerMillisecond));
  long status = 0;
  curl_off_t retry_after = 0;
  curl_easy_getinfo(curl_.get(), CURLINFO_RESPONSE_CODE, &status);
  curl_easy_getinfo(curl_.get(), CURLINFO_RETRY_AFTER, &retry_after);
  return {status, std::chrono::seconds(std::clamp<curl_off_t>(retry_after, 0, INT32_MAX)), start};
}

void Endpoint::reach(std::chrono::milliseconds timeout) {
  set(CURLOPT_CONNECT_ONLY, 1L);
  set(CURLOPT_HTTPHEADER, nullptr);
  perform(timeout);
}

void Endpoint::perform(std::chrono::milliseconds timeout) {
  set(CURLOPT_TIMEOUT_MS, static_cast<long>(timeout.count()));
  complaint_[0] = '\0';
  const CURLcode code = curl_easy_perform(curl_.get());
  if (code == CURLE_OK) return;
  const bool of_trust = code == CURLE_PEER_FAILED_VERIFICATION || code == CURLE_SSL_CACERT_BADFILE;
  throw Failure(
      JOBCACHE_PLUGIN_UNAVAILABLE,
      concat(complaint_[0] != '\0' ? complaint_.data() : curl_easy_strerror(code),
             of_trust ? "; check the URL's host, and name its CA in the option ca_file"
             : code == CURLE_OPERATION_TIMEDOUT ? "; check the server, or raise the option timeout"
                                                : "; check the server and the URL"));
}

}  // namespace jobcache::http
