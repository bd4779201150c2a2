// The commands `serve` and `new-token`.
#include <cerrno>
#include <csignal>
#include <cstring>
#include <fstream>
#include <iterator>

#include "base/json.hpp"
#include "base/text.hpp"
#include "command.hpp"
#include "serve/net.hpp"
#include "serve/site.hpp"

namespace jobcache::cli {
namespace {

constexpr Duration kTimeToAsk = 20 * kSecond;

std::string pem_in(const std::string& path) {
  if (path.empty()) return {};
  std::ifstream file(path);
  std::string text(std::istreambuf_iterator<char>(file), {});
  if (!text.empty()) return text;
  throw Error(Error::kInvalid, concat("cannot read ", printable(path), ": ",
                                      file ? "it is empty" : std::strerror(errno)));
}

Exit run_serve(const Setup& setup, const Request& request, Output& output) {
  const MasterConfig config = setup.config();
  const ServeSettings settings = serve_settings(Value::trusted(config.settings));
  Options options = setup.options();
  const Listener listener(request.text("listen").value_or(settings.listen), settings.is_https());
  if (!settings.user_header.empty() && !listener.is_unix()) {
    throw Error(Error::kInvalid,
                "user_header is believed only on a Unix socket, since anybody could send it to a "
                "port; listen on unix:PATH");
  }

  // Before any thread starts, so that only this one takes them.
  sigset_t stops;
  sigemptyset(&stops);
  for (const int number : {SIGINT, SIGTERM}) sigaddset(&stops, number);
  pthread_sigmask(SIG_BLOCK, &stops, nullptr);

  Site site(settings, std::move(options), listener.address());
  HttpServer server(
      listener, {.certificate = pem_in(settings.tls_cert),
                 .key = pem_in(settings.tls_key),
                 .time_to_ask = std::min(kTimeToAsk, settings.request_timeout),
                 .time_to_answer = settings.request_timeout + 5 * kSecond,  // For its last line.
                 .largest_body = std::bind_front(&Site::largest_body, &site),
                 .answer = std::bind_front(&Site::answer, &site)});
  const std::string& token = site.token_of_run();
  const std::string_view scheme = listener.is_unix()          ? ""
                                  : settings.tls_cert.empty() ? "http://"
                                                              : "https://";
  output.line(concat("Serving at ", scheme, listener.address(), listener.is_unix() ? " " : "",
                     token.empty() ? "" : "/?token=", token));
  if (!token.empty())
    output.line(
        "That link shows everything, until this server stops. jobcache.access lets others in.");
  output.flush();

  const timespec pause{.tv_nsec = 200'000'000};
  while (sigtimedwait(&stops, nullptr, &pause) < 0) server.close_overdue();
  site.stop();
  return kFine;
}

const Registered<Command> kServe(
    {.name = "serve",
     .summary = "Serve the console, the API and /metrics",
     .examples = "jobcache serve\n"
                 "jobcache serve --listen unix:/run/jobcache/serve.sock",
     .parameters = {{"listen", Parameter::kText, "ADDRESS:PORT",
                     "Or unix:PATH (default: 127.0.0.1:4580)"}},
     .run = run_serve,
     .formats = {"table"}});

Exit run_new_token(const Setup& /*setup*/, const Request& request, Output& output) {
  const std::string name = *request.text("name");
  if (name.empty() || printable(name) != name)
    throw Error(Error::kInvalid, "NAME must be printable text");
  const std::string token = "jobcache_" + new_secret();
  if (!output.for_people()) {
    MapPacker row;
    row["name"].text(name);
    row["token"].text(token);
    row["token_sha256"].text(sha256_of(token));
    output.row(row.take());
    return kFine;
  }
  output.verbatim(
      concat("# Give this to its user. It is kept nowhere, and is shown only now.\n"
             "#\n#   JOBCACHE_TOKEN=",
             token,
             "\n#\n"
             "# Add this grant to the master's configuration, with the minions that it\n"
             "# may see, and restart `jobcache serve`.\n"
             "jobcache.access:\n"
             "  - name: ",
             to_json(Value::trusted(Packer().text(name).bytes())),
             "\n"
             "    token_sha256: \"",
             sha256_of(token),
             "\"\n"
             "    minions: []  # Such as ['web*'], or ['*'] for all.\n"
             "    results: False  # True adds arguments, output and diffs.\n"));
  return kFine;
}

const Registered<Command> kNewToken(
    {.name = "new-token",
     .summary = "Print a token for `serve`, and its entry for jobcache.access",
     .examples = "jobcache new-token ci-web",
     .parameters = {{"name", Parameter::kText, "NAME", "Who it is for; the log shows this",
                     Parameter::kRequired}},
     .run = run_new_token});

}  // namespace
}  // namespace jobcache::cli
