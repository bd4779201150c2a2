// The sink for http:// and https:// URLs: a POST for each message, or for each batch.
#include <algorithm>
#include <charconv>
#include <jobcache/plugin.hpp>
#include <optional>

#include "endpoint.hpp"

namespace jobcache::http {
namespace {

using plugin::Call;
using plugin::concat;
using plugin::Failure;
using plugin::view;
using Clock = std::chrono::steady_clock;

// After this long the host gets to note what was taken, which bounds the repeats after a crash.
constexpr std::chrono::milliseconds kTurn{200};
constexpr size_t kChatBytes = 3900;  // Slack splits a text near 4,000 characters.
constexpr std::string_view kHeaderPrefix = "headers.";

[[noreturn]] void refuse(std::string_view option, std::string_view rule) {
  throw Failure(JOBCACHE_PLUGIN_INVALID, concat("the option ", option, " must be ", rule));
}

std::optional<int> number_in(const jobcache_settings& settings, const char* option, int most) {
  const auto text = plugin::option(settings, option);
  if (!text) return std::nullopt;
  int number = 0;
  const char* end = text->data() + text->size();
  if (std::from_chars(text->data(), end, number).ptr != end || number < 1 || number > most) {
    refuse(option, concat("a whole number from 1 to ", most));
  }
  return number;
}

std::vector<std::string> headers_in(const jobcache_settings& settings) {
  std::vector<std::string> headers;
  for (const jobcache_option& option : plugin::options(settings)) {
    const std::string_view name = option.name;
    if (!name.starts_with(kHeaderPrefix)) continue;
    const std::string& header =
        headers.emplace_back(concat(name.substr(kHeaderPrefix.size()), ": ", option.value));
    if (name == kHeaderPrefix || name.find_first_of(": ") != name.npos ||
        header.find_first_of("\r\n") != header.npos) {
      refuse(name, "a header's name, with a value of one line");
    }
  }
  return headers;
}

// In a code block neither Slack nor Mattermost makes markup of a minion's words, so those must not
// be able to end it. Slack's links and mentions work even there.
std::string harmless(std::string_view text) {
  constexpr std::pair<char, std::string_view> kEscapes[] = {
      {'&', "&amp;"},    {'<', "&lt;"}, {'>', "&gt;"},  {'`', "'"},
      {'@', "@\\u200b"}, {'"', "\\\""}, {'\\', "\\\\"}, {'\n', "\\n"}};
  std::string json;
  for (const char letter : text) {
    const auto* escape = std::ranges::find(kEscapes, letter, [](auto each) { return each.first; });
    json += escape != std::end(kEscapes) ? escape->second : std::string_view(&letter, 1);
  }
  return json;
}

// A message as part of a JSON string, cut so that it fits in a post alone.
std::string chat_lines(std::string_view text) {
  constexpr size_t kRoomForNote = 100;
  std::string json = harmless(text);
  size_t size = text.size();
  while (json.size() > kChatBytes - (size < text.size() ? kRoomForNote : 0)) {
    size -= size / 10 + 1;
    while (size > 0 && (text[size] & 0xc0) == 0x80) --size;  // Not inside a character.
    json = harmless(text.substr(0, size));
  }
  if (size < text.size()) json += concat("\\n  [", text.size() - size, " more bytes are left out]");
  return json + "\\n";
}

// {"text": ...} for Slack and Mattermost. `facts` shrinks to those that fit.
std::string chat_post(std::span<const jobcache_fact>& facts) {
  std::string json;
  for (size_t i = 0; i < facts.size(); ++i) {
    const std::string lines = chat_lines(view(facts[i].columns->text));
    if (i > 0 && json.size() + lines.size() > kChatBytes) facts = facts.first(i);
    if (i < facts.size()) json += lines;
  }
  return concat(R"({"text":"```\n)", json, "```\"}");
}

// Mattermost says so of a wrong webhook too, so the host must find out.
bool blames_the_body(long status) { return status == 400 || status == 413 || status == 422; }

std::string_view cure_for(long status) {
  if (status == 401 || status == 403) return "; check the token in the URL or the headers";
  if (status >= 300 && status < 400) return "; give the URL that it redirects to";
  // 409: the first try with this Idempotency-Key is still in progress.
  if (status == 408 || status == 409 || status == 429 || status >= 500) return "";
  return "; check the URL, and the options format and batch";
}

class Sink {
 public:
  static constexpr bool kQueued = true;
  static constexpr const char* kOptions = "batch ca_file format headers.* proxy timeout";

  Sink(Call& /*call*/, const jobcache_settings& settings)
      : endpoint_(settings.url, std::string(plugin::option(settings, "ca_file").value_or("")),
                  std::string(plugin::option(settings, "proxy").value_or(""))),
        headers_(headers_in(settings)),
        batch_(number_in(settings, "batch", 1000).value_or(1)),
        timeout_(number_in(settings, "timeout", 3600)) {
    const std::string_view format = plugin::option(settings, "format").value_or("json");
    if (format != "json" && format != "text") refuse("format", "json or text");
    as_text_ = format == "text";
    if (std::ranges::none_of(headers_, [](const std::string& header) {
          return curl_strnequal(header.c_str(), "Content-Type:", header.find(':') + 1) != 0;
        })) {
      headers_.emplace_back(as_text_ || batch_ == 1 ? "Content-Type: application/json"
                                                    : "Content-Type: application/x-ndjson");
    }
  }

  void put(Call& call, std::span<const jobcache_fact> facts,
           std::span<jobcache_receipt> /*receipts*/) {
    const auto until = Clock::now() + kTurn;
    size_t most = batch_;
    for (size_t taken = 0; taken < facts.size() && (taken == 0 || Clock::now() < until);) {
      call.took(taken);
      auto some = facts.subspan(taken, std::min(most, facts.size() - taken));
      const auto [status, retry_after, reply] = post(call, some);
      if (status >= 200 && status < 300) {
        call.took(taken += some.size());
      } else if (blames_the_body(status) && some.size() > 1) {
        most = some.size() / 2;
      } else {
        call.pause(retry_after);
        throw Failure(
            blames_the_body(status) ? JOBCACHE_PLUGIN_REFUSED : JOBCACHE_PLUGIN_UNAVAILABLE,
            concat("the server answers with HTTP status ", status,
                   reply.empty() ? "" : concat(" and ", reply.c_str()), cure_for(status)));
      }
    }
  }

  void examine(Call& call, jobcache_examination /*examination*/) { endpoint_.reach(timeout(call)); }

 private:
  std::chrono::milliseconds timeout(Call& call) const {
    return timeout_ ? std::chrono::seconds(*timeout_) : call.timeout();
  }

  // `facts` shrinks to those that were posted.
  Response post(Call& call, std::span<const jobcache_fact>& facts) {
    std::string body = as_text_ ? chat_post(facts) : "";
    for (size_t i = 0; !as_text_ && i < facts.size(); ++i) {
      body.append(view(facts[i].payload)) += '\n';
    }
    // Messages keep their order, so its ends and its size tell one batch from another.
    std::string key(view(facts.front().columns->id));
    if (facts.size() > 1) key += concat("-", view(facts.back().columns->id), "-", facts.size());
    std::vector<std::string> headers = headers_;
    headers.push_back(concat("Idempotency-Key: \"", key, "\""));
    return endpoint_.post(headers, body, timeout(call));
  }

  Endpoint endpoint_;
  std::vector<std::string> headers_;
  size_t batch_;
  std::optional<int> timeout_;  // In seconds.
  bool as_text_ = false;
};

}  // namespace
}  // namespace jobcache::http

JOBCACHE_PLUGIN(jobcache::http::Sink, "POSTs messages to a webhook, as JSON lines or as chat text")
