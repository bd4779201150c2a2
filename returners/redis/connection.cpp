#include "connection.hpp"

#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <array>
#include <charconv>

namespace jobcache::redis {
namespace {

using plugin::concat;

// At least a TLS record, so that OpenSSL never holds bytes of which poll knows nothing.
constexpr size_t kChunk = size_t{32} << 10;
// A server is silent while it stores a large value. It gets a millisecond for so many bytes.
constexpr size_t kBytesPerMillisecond = 64'000;

void write_header(std::string& wire, char mark, size_t number) {
  std::array<char, 24> text{mark};
  char* end = std::to_chars(text.data() + 1, text.data() + text.size() - 2, number).ptr;
  *end++ = '\r';
  *end++ = '\n';
  wire.append(text.data(), static_cast<size_t>(end - text.data()));
}

// The events that came, or 0 once the deadline has passed.
int await(int socket, int events, const Deadline& deadline) {
  pollfd watch{socket, static_cast<short>(events), 0};
  for (;;) {
    const auto left = std::min<int64_t>(deadline.left().count(), INT32_MAX);
    const int ready = poll(&watch, 1, static_cast<int>(left));
    if (ready >= 0) return ready == 0 ? 0 : watch.revents;
    if (errno != EINTR) throw plugin::system_failure("wait for", "Redis");
  }
}

bool is_loopback(const addrinfo& found) {
  if (found.ai_family == AF_INET6) {
    return IN6_IS_ADDR_LOOPBACK(&reinterpret_cast<const sockaddr_in6*>(found.ai_addr)->sin6_addr);
  }
  return ntohl(reinterpret_cast<const sockaddr_in*>(found.ai_addr)->sin_addr.s_addr) >> 24 == 127;
}

}  // namespace

bool Value::is_error(std::string_view start) const {
  if (!is_error()) return false;
  // Before Redis 7, what a script's command met comes after some words about the script.
  return text().starts_with(start) ||
         (text().starts_with("ERR Error running script") && text().find(start) != text().npos);
}

int64_t Value::number() const {
  if (is(REDIS_REPLY_INTEGER)) return reply_->integer;
  int64_t value = 0;
  std::from_chars(text().data(), text().data() + text().size(), value);
  return value;
}

Value Value::find(std::string_view name) const {
  for (size_t i = 0; i < size(); i += 2) {
    if ((*this)[i].text() == name) return (*this)[i + 1];
  }
  return Value();
}

Words& Words::add(std::string_view word) {
  std::string& text = encoded_.text();
  // Growing once, with some to spare, keeps short commands cheap and long ones from doubling.
  if (text.size() + word.size() + 32 > text.capacity())
    text.reserve(text.size() + word.size() + 256);
  write_header(text, '$', word.size());
  text.append(word).append("\r\n");
  ++count_;
  return *this;
}

Words& Words::refer_to(std::string_view word) {
  write_header(encoded_.text(), '$', word.size());
  encoded_.refer_to(word);
  encoded_.text() += "\r\n";
  ++count_;
  return *this;
}

void Words::write(Spliced& wire, const Words& lead) const {
  write_header(wire.text(), '*', lead.count_ + count_);
  wire.append(lead.encoded_);
  wire.append(encoded_);
}

Connection::Connection(Address address, Certificates* certificates, const Deadline& deadline)
    : address_(std::move(address)), reader_(redisReaderCreate()) {
  if (!reader_) throw std::bad_alloc();
  int error = 0;
  if (address_.port == 0) {
    sockaddr_un path{AF_UNIX, {}};
    address_.host.copy(path.sun_path, sizeof path.sun_path - 1);
    error = connect_to(AF_UNIX, &path, sizeof path, deadline);
    local_ = true;
  } else {
    addrinfo hints{};
    hints.ai_socktype = SOCK_STREAM;
    addrinfo* first = nullptr;
    const std::string port = std::to_string(address_.port);
    if (const int code = getaddrinfo(address_.host.c_str(), port.c_str(), &hints, &first)) {
      throw Outage(concat("cannot find the Redis host ", address_.host, ": ", gai_strerror(code),
                          "; check the name in the URL"));
    }
    const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(first, freeaddrinfo);
    for (const addrinfo* next = first; next; next = next->ai_next) {
      // An address that stays silent must leave time for the next.
      const Deadline share(deadline.left() / (next->ai_next ? 2 : 1));
      error = connect_to(next->ai_family, next->ai_addr, next->ai_addrlen, share);
      local_ = is_loopback(*next);
      if (error == 0) break;
    }
  }
  if (error != 0) throw outage("cannot connect to", error);
  if (address_.port != 0) {
    const int on = 1;
    setsockopt(socket_.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  }
  if (certificates == nullptr) return;
  tls_.emplace(*certificates, socket_.get(), address_);
  while (const int event = tls_->shake_hands()) {
    if (await(socket_.get(), event, deadline) != 0) continue;
    throw Outage(concat("no TLS handshake from Redis at ", address_.text(),
                        "; check that it runs, and that this is its tls-port"),
                 true);
  }
}

// Returns 0 or an errno.
int Connection::connect_to(int family, const void* address, size_t size, const Deadline& deadline) {
  socket_ = plugin::Fd(socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  if (!socket_) return errno;
  const auto* target = static_cast<const sockaddr*>(address);
  if (connect(socket_.get(), target, static_cast<socklen_t>(size)) == 0) return 0;
  if (errno != EINPROGRESS) return errno;
  if (await(socket_.get(), POLLOUT, deadline) == 0) return ETIMEDOUT;
  int error = 0;
  socklen_t error_size = sizeof error;
  getsockopt(socket_.get(), SOL_SOCKET, SO_ERROR, &error, &error_size);
  return error;
}

std::vector<Reply> Connection::exchange(const Spliced& wire, size_t count, Deadline deadline) {
  std::vector<Reply> replies;
  replies.reserve(count);
  std::vector<std::string_view> parts = wire.parts();
  std::span<std::string_view> unsent = parts;
  size_t moved = send_some(unsent);
  Milliseconds storing(wire.size() / kBytesPerMillisecond);
  while (replies.size() < count) {
    if (unsent.empty() && storing.count() > 0) deadline.renew(std::exchange(storing, {}));
    // Reading while there is more to send keeps the replies from piling up in the server.
    const int events = await(socket_.get(), unsent.empty() ? POLLIN : POLLIN | POLLOUT, deadline);
    if (events == 0) throw outage("no answer from", ETIMEDOUT);
    const size_t before = replies.size();
    moved += events == POLLOUT ? send_some(unsent) : receive_some(replies);
    if (replies.size() > before && replies.back().is_error("ERR Protocol error: invalid bulk")) {
      throw plugin::Failure(JOBCACHE_PLUGIN_REJECTED,
                            concat("a value is too large for Redis at ", address_.text(),
                                   "; raise its proto-max-bulk-len"));
    }
    if (moved >= kChunk || replies.size() > before) {
      deadline.renew();
      moved = 0;
    }
  }
  if (replies.size() > count || !unsent.empty()) throw outage("a reply too many from", EPROTO);
  return replies;
}

Reply Connection::ask(const Words& words, const Deadline& deadline) {
  Spliced wire;
  words.write(wire);
  return std::move(exchange(wire, 1, deadline).front());
}

// A failure shows in the next receive, after whatever the server had to say about it.
size_t Connection::send_some(std::span<std::string_view>& parts) {
  std::string_view& part = parts.front();
  const ssize_t sent =
      tls_ ? tls_->send(part) : send(socket_.get(), part.data(), part.size(), MSG_NOSIGNAL);
  if (sent >= 0) {
    part.remove_prefix(sent);
    if (part.empty()) parts = parts.subspan(1);
    return static_cast<size_t>(sent);
  }
  if (errno == EAGAIN || errno == EINTR || errno == EPIPE || errno == ECONNRESET) return 0;
  throw outage("lost the connection to", errno);
}

size_t Connection::receive_some(std::vector<Reply>& replies) {
  std::array<char, kChunk> buffer;
  const ssize_t size = tls_ ? tls_->receive(buffer.data(), buffer.size())
                            : recv(socket_.get(), buffer.data(), buffer.size(), 0);
  if (size < 0 && (errno == EAGAIN || errno == EINTR)) return 0;
  if (size <= 0) throw outage("lost the connection to", size == 0 ? ECONNRESET : errno);
  redisReaderFeed(reader_.get(), buffer.data(), static_cast<size_t>(size));
  for (;;) {
    void* reply = nullptr;
    if (redisReaderGetReply(reader_.get(), &reply) != REDIS_OK) {
      throw Outage(concat("cannot read the reply from ", address_.text(), ": ", reader_->errstr,
                          "; check that this is a Redis port, and write rediss:// for TLS"));
    }
    if (!reply) return static_cast<size_t>(size);
    replies.emplace_back(static_cast<redisReply*>(reply));
  }
}

Outage Connection::outage(std::string_view what, int error) const {
  return Outage(
      concat(what, " Redis at ", address_.text(), ": ", std::generic_category().message(error),
             "; check that it runs and that this machine can reach it",
             error == ECONNRESET && !tls_ ? ", and write rediss:// for a port with TLS" : ""),
      error == ETIMEDOUT);
}

}  // namespace jobcache::redis
