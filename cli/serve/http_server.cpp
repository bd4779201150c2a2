#include "serve/http_server.hpp"

#include <fcntl.h>
#include <microhttpd.h>
#include <netdb.h>
#include <sys/socket.h>

#include <algorithm>
#include <cctype>
#include <charconv>
#include <mutex>
#include <utility>

#include "base/text.hpp"
#include "base/units.hpp"
#include "serve/net.hpp"

namespace jobcache::cli {
namespace {

constexpr size_t kMostConnections =
    512;  // Beyond them, the one that has asked nothing for longest goes.
constexpr unsigned kHardLimit = 900;  // With those being closed. Below the usual 1,024 files.
constexpr size_t kRoomForHeaders = 32 << 10;
constexpr size_t kBlockSize = 64 << 10;

// What libmicrohttpd keeps for one request.
struct Exchange {
  HttpRequest request;
  std::optional<size_t> largest_body;  // Set once the headers are in.
};

// The body of a response whose end is not known yet.
struct Stream {
  std::string bytes;
  std::function<std::string()> more;
  size_t sent = 0;

  static ssize_t read(void* context, uint64_t /*position*/, char* into, size_t room) noexcept {
    auto& stream = *static_cast<Stream*>(context);
    if (stream.sent == stream.bytes.size()) stream = {stream.more(), std::move(stream.more)};
    if (stream.bytes.empty()) return MHD_CONTENT_READER_END_OF_STREAM;
    const size_t count = stream.bytes.copy(into, room, stream.sent);
    stream.sent += count;
    return static_cast<ssize_t>(count);
  }
};

const MHD_ConnectionInfo& info_of(MHD_Connection* connection, MHD_ConnectionInfoType type) {
  return *JOBCACHE_NET(MHD_get_connection_info)(connection, type);
}

std::string peer_of(MHD_Connection* connection) {
  sockaddr_storage address{};
  socklen_t size = sizeof address;
  auto* any = reinterpret_cast<sockaddr*>(&address);
  getpeername(info_of(connection, MHD_CONNECTION_INFO_CONNECTION_FD).connect_fd, any, &size);
  if (address.ss_family == AF_UNIX) return "unix";
  char number[NI_MAXHOST] = {};
  getnameinfo(any, size, number, sizeof number, nullptr, 0, NI_NUMERICHOST);
  return number;
}

MHD_Result add_header(void* headers, MHD_ValueKind /*kind*/, const char* key, const char* value) {
  std::string name = key;
  for (char& letter : name) letter = static_cast<char>(std::tolower(letter & 0xFF));
  const auto [place, is_first] =
      static_cast<decltype(HttpRequest::headers)*>(headers)->try_emplace(name);
  place->second += concat(is_first ? "" : ", ", value != nullptr ? value : "");
  return MHD_YES;
}

MHD_Result queue(MHD_Connection* connection, HttpResponse given) {
  MHD_Response* response = given.more
                               ? JOBCACHE_NET(MHD_create_response_from_callback)(
                                     MHD_SIZE_UNKNOWN, kBlockSize, &Stream::read,
                                     new Stream{std::move(given.body), std::move(given.more)},
                                     [](void* stream) { delete static_cast<Stream*>(stream); })
                               : JOBCACHE_NET(MHD_create_response_from_buffer)(
                                     given.body.size(), given.body.data(), MHD_RESPMEM_MUST_COPY);
  given.headers.emplace_back("Content-Type", given.type);
  for (const auto& [name, value] : given.headers) {
    JOBCACHE_NET(MHD_add_response_header)(response, name.c_str(), value.c_str());
  }
  const MHD_Result queued = JOBCACHE_NET(MHD_queue_response)(connection, given.status, response);
  JOBCACHE_NET(MHD_destroy_response)(response);
  return queued;
}

}  // namespace

std::string_view HttpRequest::header(const std::string& name) const {
  const auto found = headers.find(name);
  return found == headers.end() ? std::string_view() : found->second;
}

std::string url_decoded(std::string_view text) {
  std::string decoded(text);
  decoded.resize(JOBCACHE_NET(MHD_http_unescape)(decoded.data()));
  return decoded;
}

Fields fields_in(std::string_view query_or_form) {
  std::string text(query_or_form);
  std::ranges::replace(text, '+', ' ');
  Fields fields;
  for (const std::string_view field : split(text, '&')) {
    if (field.empty()) continue;
    const size_t equals = std::min(field.find('='), field.size());
    fields.emplace_back(url_decoded(field.substr(0, equals)),
                        url_decoded(field.substr(std::min(equals + 1, field.size()))));
  }
  return fields;
}

// libmicrohttpd's own timeout starts again with every byte, so a client that sends or reads a byte
// now and then would stay for ever. Here each connection has a deadline.
struct HttpServer::Daemon {
  struct Client {
    int socket = -1;
    Time deadline = 0;
    bool is_busy = false;  // Its answer is being made.
  };

  void set_phase(MHD_Connection* connection, bool is_busy) {
    const std::lock_guard lock(mutex);
    const auto found = clients.find(connection);
    if (found == clients.end()) return;
    found->second.is_busy = is_busy;
    found->second.deadline =
        steady_time() + (is_busy ? settings.time_to_answer : settings.time_to_ask);
  }

  // libmicrohttpd closes a socket only after it has told of the connection's end.
  static void on_connection(void* context, MHD_Connection* connection, void** /*own*/,
                            MHD_ConnectionNotificationCode code) noexcept {
    auto& self = *static_cast<Daemon*>(context);
    const std::lock_guard lock(self.mutex);
    self.clients.erase(connection);
    if (code != MHD_CONNECTION_NOTIFY_STARTED) return;
    self.clients[connection] = {info_of(connection, MHD_CONNECTION_INFO_CONNECTION_FD).connect_fd,
                                steady_time() + self.settings.time_to_ask};
    if (self.clients.size() <= kMostConnections) return;
    const auto idlest = std::ranges::min_element(self.clients, {}, [](const auto& each) {
      return std::pair(each.second.is_busy, each.second.deadline);
    });
    shutdown(idlest->second.socket, SHUT_RDWR);
    self.clients.erase(idlest);
  }

  // The only call that has the target as the client wrote it.
  static void* on_target(void* /*context*/, const char* uri,
                         MHD_Connection* /*connection*/) noexcept {
    const std::string_view target = uri != nullptr ? uri : "";
    const size_t mark = std::min(target.find('?'), target.size());
    // NOLINTNEXTLINE(bugprone-unhandled-exception-at-new): no exception may enter the C library.
    return new Exchange{{.path = std::string(target.substr(0, mark)),
                         .query = std::string(target.substr(std::min(mark + 1, target.size())))}};
  }

  static void on_end(void* context, MHD_Connection* connection, void** exchange,
                     MHD_RequestTerminationCode /*code*/) noexcept {
    delete static_cast<Exchange*>(std::exchange(*exchange, nullptr));
    static_cast<Daemon*>(context)->set_phase(connection, false);
  }

  // Called for the headers, for each part of the body, and once more at the end.
  static MHD_Result on_request(void* context, MHD_Connection* connection, const char* /*url*/,
                               const char* method, const char* /*version*/, const char* part,
                               size_t* part_size, void** own) noexcept try {
    auto& self = *static_cast<Daemon*>(context);
    auto& [request, largest_body] = *static_cast<Exchange*>(*own);
    if (!largest_body) {
      request.method = std::string_view(method) == "HEAD" ? "GET" : method;
      request.peer = peer_of(connection);
      JOBCACHE_NET(MHD_get_connection_values)
      (connection, MHD_HEADER_KIND, add_header, &request.headers);
      largest_body = self.settings.largest_body(request);
      const std::string_view length = request.header("content-length");
      size_t size = 0;
      std::from_chars(length.data(), length.data() + length.size(), size);
      if (size <= *largest_body) return MHD_YES;
      return queue(connection,
                   {.status = 413,
                    .body = concat("The body may have at most ", *largest_body, " bytes.\n")});
    }
    if (*part_size > 0) {
      request.body.append(part, std::exchange(*part_size, 0));
      return request.body.size() <= *largest_body ? MHD_YES : MHD_NO;
    }
    self.set_phase(connection, true);
    HttpResponse response = self.settings.answer(request);
    self.set_phase(connection, response.more != nullptr);  // Or a slow reader would keep its place.
    return queue(connection, std::move(response));
  } catch (const std::exception&) {
    return MHD_NO;  // No memory or no thread is left: the connection is closed.
  }

  Settings settings;
  std::mutex mutex;
  std::map<MHD_Connection*, Client> clients;
  MHD_Daemon* handle = nullptr;
};

HttpServer::HttpServer(const Listener& listener, Settings settings)
    : daemon_(new Daemon{std::move(settings)}) {
  const Settings& kept = daemon_->settings;
  const bool tls = !kept.certificate.empty();
  // Without TLS, the list of options ends before those for it.
  daemon_->handle = JOBCACHE_NET(MHD_start_daemon)(
      MHD_USE_THREAD_PER_CONNECTION | MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_ITC |
          (tls ? MHD_USE_TLS : 0),
      0, nullptr, nullptr, &Daemon::on_request, daemon_.get(),                     //
      MHD_OPTION_LISTEN_SOCKET, fcntl(listener.socket(), F_DUPFD_CLOEXEC, 0),      //
      MHD_OPTION_CONNECTION_LIMIT, kHardLimit,                                     //
      MHD_OPTION_CONNECTION_MEMORY_LIMIT, kRoomForHeaders,                         //
      MHD_OPTION_NOTIFY_CONNECTION, &Daemon::on_connection, daemon_.get(),         //
      MHD_OPTION_URI_LOG_CALLBACK, &Daemon::on_target, nullptr,                    //
      MHD_OPTION_NOTIFY_COMPLETED, &Daemon::on_end, daemon_.get(),                 //
      tls ? MHD_OPTION_HTTPS_MEM_CERT : MHD_OPTION_END, kept.certificate.c_str(),  //
      MHD_OPTION_HTTPS_MEM_KEY, kept.key.c_str(),                                  //
      MHD_OPTION_HTTPS_PRIORITIES, "NORMAL:-VERS-ALL:+VERS-TLS1.3:+VERS-TLS1.2", MHD_OPTION_END);
  if (daemon_->handle != nullptr) return;
  throw Error(Error::kInvalid,
              tls ? "TLS does not start; tls_cert and tls_key must be PEM files that belong "
                    "together, and the key must have no passphrase"
                  : "the HTTP server does not start");
}

HttpServer::~HttpServer() { JOBCACHE_NET(MHD_stop_daemon)(daemon_->handle); }

void HttpServer::close_overdue() {
  const std::lock_guard lock(daemon_->mutex);
  std::erase_if(daemon_->clients, [now = steady_time()](const auto& each) {
    if (each.second.deadline > now) return false;
    shutdown(each.second.socket, SHUT_RDWR);
    return true;
  });
}

}  // namespace jobcache::cli
