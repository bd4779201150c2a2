#include "serve/remote.hpp"

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <set>
#include <thread>

#include "base/hash.hpp"
#include "base/json.hpp"
#include "serve/api.hpp"
#include "serve/http_client.hpp"

namespace jobcache::cli {
namespace {

constexpr std::chrono::milliseconds kPauseBeforeAskingAgain{500};
constexpr Duration kLongestServerSilence = 30 * kSecond;  // A server says something every 5 s.
constexpr Duration kLatestEvent = kHour;  // A follower that asks again looks back so far.

// The answer did not come to its end, and asking again may get it.
class Interrupted : public Error {
 public:
  explicit Interrupted(const std::string& why) : Error(kUnavailable, why) {}
};

Exit outcome_in(Value last) {
  const auto exit = static_cast<Exit>(last["exit"].integer_or(5));
  if (!last["error"]) return exit;
  const std::string message = text_of(last["error"]);
  if (is_true(last["again"])) throw Interrupted(message);
  throw Error(exit == kWrongUse     ? Error::kInvalid
              : exit == kUnknownJid ? Error::kUnknownJob
                                    : Error::kUnavailable,
              message);
}

std::string with_argument(Value arguments, std::string_view name, const std::string& value) {
  MapPacker changed;
  for (const auto& [key, given] : arguments.entries()) {
    if (key.text() != name) changed.keyed(key).value(given);
  }
  changed[name].text(value);
  return changed.take();
}

struct Remote {
  std::string url;
  std::string token;

  Exit ask_once(std::string_view name, std::string_view arguments, const Reply& reply) const {
    std::string unread;
    std::string last;
    bool in_reply = false;  // What `reply` throws is not the connection's fault.
    const auto receive = [&](long status, std::string_view bytes) {
      const size_t known = unread.size();
      unread += bytes;
      size_t start = 0;
      for (size_t end = unread.find('\n', known); end != std::string::npos;
           end = unread.find('\n', start)) {
        const std::string_view line = std::string_view(unread).substr(start, end - start);
        start = end + 1;
        if (status != 200 && !line.starts_with("{\"exit\":")) continue;  // As a proxy's page.
        in_reply = true;
        take(from_json(line, JsonStyle::kLossless, 8192), reply, last);
        in_reply = false;
      }
      unread.erase(0, start);
    };
    long status = 0;
    try {
      status = send_post(
          {.url = concat(url, kApiPrefix, name, reply.detailed ? "?detailed=true" : ""),
           .headers = {"Authorization: Bearer " + token, concat("Content-Type: ", kCallType)},
           .body = arguments.empty() ? MapPacker().take() : std::string(arguments),
           .silence = kLongestServerSilence},
          receive);
    } catch (const Error& error) {
      if (in_reply || error.code() != Error::kUnavailable) throw;
      throw Interrupted(concat("the server does not answer: ", error.what()));
    }
    if (!last.empty()) return outcome_in(Value::trusted(last));
    const std::string problem =
        concat("the server answered with status ", status, " and no exit status");
    if (status == 200 || status == 429 || status >= 500) throw Interrupted(problem);
    throw Error(Error::kInvalid, problem + "; check the URL after --server");
  }

  static void take(const std::string& bytes, const Reply& reply, std::string& last) {
    const Value frame = Value::trusted(bytes);
    if (frame["exit"]) last = bytes;
    if (frame["row"]) reply.row(frame["row"].bytes());
    if (frame["note"]) reply.note(text_of(frame["note"]));
    std::vector<Value> parts;
    for (const Value part : frame["progress"].items()) parts.push_back(part);
    if (parts.size() == 3)
      reply.progress(parts[0].text(), parts[1].integer_or(0), parts[2].integer_or(0));
  }

  // `wait` and `events --follow` outlast a restart of the server, as they do an outage of the
  // store.
  Exit keep_asking(const Question& question, Value arguments, const Reply& reply) const {
    const Time began = system_time();
    const Request request(question.parameters, arguments, began);
    const bool follows = question.name == "events";
    const std::optional<Duration> timeout = follows ? std::nullopt : request.duration("timeout");
    const Time clock_began = steady_time();

    std::set<uint64_t> given;
    std::vector<std::string> verdicts;  // Held until the answer is known to be whole.
    bool is_lost = false;
    Reply once = reply;
    once.row = [&](std::string_view bytes) {
      const Value row = Value::trusted(bytes);
      is_lost = false;
      if (is_progress_row(question.name, row)) return reply.row(bytes);
      if (!follows && row["type"].text() != "return") return verdicts.push_back(std::string(bytes));
      if (given.insert(hash(bytes)).second) reply.row(bytes);
    };
    std::vector<std::string> last_notes;
    once.note = [&](const std::string& note) {
      verdicts.empty() ? reply.note(note) : last_notes.push_back(note);
    };

    for (std::string asked(arguments.bytes());; verdicts.clear(), last_notes.clear()) {
      try {
        const Exit exit = ask_once(question.name, asked, once);
        for (const std::string& row : verdicts) reply.row(row);
        for (const std::string& note : last_notes) reply.note(note);
        return exit;
      } catch (const Interrupted& error) {
        if (timeout && steady_time() - clock_began >= *timeout) throw;
        // One interruption may be no more than the server's time limit.
        if (is_lost) tell_once(reply, concat(error.what(), "; still trying"));
        is_lost = true;
      }
      std::this_thread::sleep_for(kPauseBeforeAskingAgain);
      if (follows) {
        const Time since =
            std::max(request.time("since").value_or(began), system_time() - kLatestEvent);
        asked = with_argument(arguments, "since", iso_time(since));
      } else if (timeout) {
        const Duration left = std::max<Duration>(*timeout - (steady_time() - clock_began), 0);
        asked = with_argument(arguments, "timeout", concat(left / kMillisecond, "ms"));
      }
    }
  }

  void tell_once(const Reply& reply, const std::string& note) const {
    if (std::exchange(has_told, true)) return;
    reply.note(note);
  }

  Exit operator()(std::string_view name, std::string_view arguments, const Reply& reply) const {
    const Value given = Value::trusted(arguments);
    if (name != "wait" && !(name == "events" && given["follow"]))
      return ask_once(name, arguments, reply);
    return keep_asking(*std::ranges::find(questions(), name, &Question::name), given, reply);
  }

  mutable bool has_told = false;
};

}  // namespace

Asker asker_of_server(std::string url) {
  check_private_url(url, "--server");
  while (url.ends_with('/')) url.pop_back();
  const char* variable = std::getenv("JOBCACHE_TOKEN");
  std::string token = variable != nullptr ? variable : "";
  token.erase(token.find_last_not_of(" \r\n") + 1);  // As a secret from a file often ends.
  if (token.empty() || !std::ranges::all_of(token, [](char c) { return c > ' ' && c <= '~'; })) {
    throw Error(Error::kInvalid,
                "--server needs a token in JOBCACHE_TOKEN; `jobcache new-token` makes one");
  }
  return Remote{std::move(url), std::move(token)};
}

}  // namespace jobcache::cli
