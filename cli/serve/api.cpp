#include "serve/api.hpp"

#include <chrono>
#include <condition_variable>
#include <utility>

#include "base/json.hpp"
#include "printer.hpp"

namespace jobcache::cli {
namespace {

constexpr char kJsonLines[] = "application/jsonl; charset=utf-8";
constexpr size_t kMostBytesWaiting = 64 << 10;
constexpr std::chrono::seconds kLongestSilence{5};

// The server ends the answer, not the question or the store.
class CutShort : public Error {
 public:
  explicit CutShort(const std::string& why) : Error(kFailed, why) {}
};

std::string line_of(std::string_view msgpack, bool is_call) {
  return to_json(Value::trusted(msgpack), is_call ? JsonStyle::kLossless : JsonStyle::kPlain) +
         "\n";
}

// A question that is being answered on a thread of its own. It waits while its reader lags.
class Answer {
 public:
  struct Order {
    Cache& cache;
    const Question& question;
    std::string arguments;
    bool is_call;
    bool detailed;
    ApiLimits limits;
    std::shared_ptr<void> turn;
  };

  explicit Answer(Order order) : order_(std::move(order)), thread_([this] { run(); }) {}

  ~Answer() {
    update([&] { reader_left_ = true; });
    thread_.join();
  }

  // A short answer comes whole, so that its status can tell of an error.
  HttpResponse beginning(std::function<std::string()> more) {
    std::unique_lock lock(mutex_);
    changed_.wait_for(lock, kLongestSilence, [&] { return is_over_ || is_due_; });
    is_due_ = true;
    changed_.notify_all();
    return {
        status_, kJsonLines, std::exchange(bytes_, {}), {}, is_over_ ? nullptr : std::move(more)};
  }

  // A space, which JSON ignores, keeps a proxy from giving up and shows whether the reader has
  // gone.
  std::string next() {
    std::unique_lock lock(mutex_);
    changed_.wait_for(lock, kLongestSilence, [&] { return is_over_ || !bytes_.empty(); });
    changed_.notify_all();
    return bytes_.empty() && !is_over_ ? " " : std::exchange(bytes_, {});
  }

 private:
  void update(const std::function<void()>& change) {
    const std::lock_guard lock(mutex_);
    change();
    changed_.notify_all();
  }

  void check() const {
    if (reader_left_ || order_.limits.stopping) throw CutShort("the server is stopping");
    if (steady_time() - began_ < order_.limits.time) return;
    throw CutShort(concat("the answer took more than the server's request_timeout of ",
                          duration_text(order_.limits.time)));
  }

  void send(const std::string& bytes, bool at_once = false) {
    check();
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return bytes_.size() < kMostBytesWaiting || reader_left_; });
    bytes_ += bytes;
    is_due_ = is_due_ || at_once || bytes_.size() >= kMostBytesWaiting;
    if (is_due_) changed_.notify_all();
  }

  void send_frame(std::string_view kind, std::string_view msgpack, bool at_once = false) {
    send(concat("{\"", kind, "\":", to_json(Value::trusted(msgpack), JsonStyle::kLossless), "}\n"),
         at_once);
  }

  Reply plain_reply() {
    return {
        .row =
            [this](std::string_view bytes) {
              const Value row = Value::trusted(bytes);
              if (is_progress_row(order_.question.name, row)) return send("", true);
              // The rows of an export are its lines.
              send(order_.question.name == "export" ? concat(row.text(), "\n")
                                                    : line_of(bytes, false));
            },
        .progress = [this](std::string_view label, int64_t, int64_t) { send("", label.empty()); },
        .note = [this](const std::string& note) { notes_.push_back(note); }};
  }

  Reply call_reply() {
    return {
        .row =
            [this](std::string_view row) {
              if (!is_progress_row(order_.question.name, Value::trusted(row)))
                return send_frame("row", row);
              // The pace of the polls depends on all minions, so only a change is told.
              std::exchange(progress_, row) == row ? check() : send_frame("row", row, true);
            },
        .progress =
            [this](std::string_view label, int64_t done, int64_t total) {
              send_frame("progress",
                         Packer().array(3).text(label).integer(done).integer(total).take(), true);
            },
        .note = [this](const std::string& note) { send_frame("note", Packer().text(note).take()); },
        .detailed = order_.detailed};
  }

  void run() {
    const ReadCheck read_check([this] { check(); });
    MapPacker last;
    int status = 200;
    try {
      const Exit exit = ask(order_.cache, order_.question.name, order_.arguments,
                            order_.is_call ? call_reply() : plain_reply());
      last["exit"].integer(static_cast<int>(exit));
    } catch (const std::exception& error) {
      status = http_status_for(error);
      last["exit"].integer(static_cast<int>(exit_for(error)));
      last["error"].text(error.what());
      if (dynamic_cast<const CutShort*>(&error) != nullptr) last["again"].boolean(true);
    }
    if (!notes_.empty()) last["notes"].texts(notes_);
    update([&] {
      bytes_ += line_of(last.take(), order_.is_call);
      status_ = status;
      is_over_ = true;
    });
  }

  Order order_;
  const Time began_ = steady_time();
  std::vector<std::string> notes_;
  std::string progress_;  // The last such row.

  std::mutex mutex_;
  std::condition_variable changed_;
  std::string bytes_;
  int status_ = 200;
  bool is_due_ = false;  // The reader need not wait for more before it begins.
  bool is_over_ = false;
  std::atomic<bool> reader_left_{false};
  std::thread thread_;
};

}  // namespace

HttpResponse api_refusal(int status, std::string_view message) {
  MapPacker last;
  last["exit"].integer(static_cast<int>(status == 429 ? kUnreachable : kWrongUse));
  last["error"].text(message);
  if (status == 429) last["again"].boolean(true);
  return {status, kJsonLines, line_of(last.take(), false)};
}

HttpResponse api_response(const HttpRequest& request, Views& views, const Grant& grant,
                          ApiLimits limits, std::shared_ptr<void> turn) {
  const std::string name = url_decoded(request.path.substr(kApiPrefix.size()));
  if (name == "openapi.json") return {200, "application/json", openapi_json()};
  const auto question = std::ranges::find_if(questions(), [&](const Question& each) {
    return each.name == name || (each.command == name && !name.empty());
  });
  if (question == questions().end()) {
    return api_refusal(404, concat("there is no question ", in_quotes(name), "; ", kApiPrefix,
                                   "openapi.json lists them"));
  }
  if (question->writes) {
    return api_refusal(
        403, concat(in_quotes(name), " can change the store, so it runs only on a master"));
  }
  const Fields query = fields_in(request.query);
  const bool is_call = request.method == "POST";
  if (is_call && request.header("content-type") != kCallType)
    return api_refusal(405, "ask with GET");
  std::string arguments = is_call ? request.body : arguments_from(query, question->parameters);
  Cache& cache = views.cache_for(
      grant, may_precede_store(*question, Value::checked(arguments, "the request")));
  const auto answer = std::make_shared<Answer>(
      Answer::Order{cache, *question, std::move(arguments), is_call,
                    !value_in(query, "detailed").empty(), limits, std::move(turn)});
  return answer->beginning([answer] { return answer->next(); });
}

HttpResponse metrics_response(Cache& cache, Duration time_limit) {
  const ReadCheck check([deadline = steady_time() + time_limit] {
    if (steady_time() > deadline) throw CutShort("the gauges took too long");
  });
  std::string all;
  for (const Question& question : questions()) {
    for (const Printer& printer : Registered<Printer>::all()) {
      if (printer.format != "prometheus" ||
          std::ranges::count(printer.commands, question.command) == 0)
        continue;
      Output output = Output::kept(printer.format);
      try {
        printer.print({question, Request(question.parameters, Value(), system_time()),
                       asker_of(cache), output});
      } catch (const NotGranted&) {
        continue;
      } catch (const Error&) {
        // What it printed says that the store is down.
      }
      all += output.text();
    }
  }
  // With no gauge at all, Prometheus is to count the scrape as failed.
  return {all.empty() ? 503 : 200, "text/plain; version=0.0.4; charset=utf-8", all};
}

}  // namespace jobcache::cli
