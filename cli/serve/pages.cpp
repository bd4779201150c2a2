#include "serve/pages.hpp"

#include <algorithm>
#include <embedded_files.hpp>

#include "base/hash.hpp"
#include "base/text.hpp"
#include "base/units.hpp"

namespace jobcache::cli {
namespace {

constexpr Duration kShortestLife = 900 * kMillisecond;  // Just under the time between two polls.
constexpr Duration kLongestLife = kMinute;              // A minion falls silent with no write.
constexpr size_t kMostBytesKept = 64 << 20;

// Answers 304 if the client has this version.
HttpResponse with_tag(const HttpRequest& request, const std::string& digest,
                      const std::function<HttpResponse()>& whole) {
  const std::string tag = concat("\"", digest, "\"");
  // A proxy that compresses puts W/ before a tag.
  const bool has_it = request.header("if-none-match").find(tag) != std::string_view::npos;
  HttpResponse response = has_it ? HttpResponse{.status = 304} : whole();
  response.headers.emplace_back("ETag", tag);
  return response;
}

std::optional<Fields> names_matched(std::string_view pattern, std::string_view path) {
  const std::vector<std::string_view> wanted = split(pattern, '/');
  const std::vector<std::string_view> given = split(path, '/');
  if (wanted.size() != given.size()) return std::nullopt;
  Fields names;
  for (size_t i = 0; i < wanted.size(); ++i) {
    if (wanted[i].starts_with('{')) {
      names.emplace_back(wanted[i].substr(1, wanted[i].size() - 2), url_decoded(given[i]));
    } else if (wanted[i] != given[i]) {
      return std::nullopt;
    }
  }
  return names;
}

Drawing problem_drawing(int status, std::string_view message) {
  const std::string title = status == 400   ? "This request is wrong"
                            : status == 403 ? "Not granted"
                            : status == 404 ? "Not found"
                                            : "No answer";
  return {title, html("<h1>{}</h1>\n<p>{}</p>", title, message), status};
}

HttpResponse page_response(const Drawing& drawing, const Reader& reader, const std::string& path) {
  return {drawing.status, "text/html; charset=utf-8",
          framed(drawing, {reader.name, reader.grant, reader.has_session, path})};
}

}  // namespace

HttpResponse asset_response(const HttpRequest& request) {
  constexpr std::pair<std::string_view, std::string_view> kTypes[] = {
      {".css", "text/css"}, {".js", "text/javascript"}, {".svg", "image/svg+xml"}};
  for (const EmbeddedFile& file : kEmbeddedFiles) {
    for (const auto& type : kTypes) {
      if (!file.name.ends_with(type.first) || request.path != concat("/assets/", file.name))
        continue;
      return with_tag(request, hex(hash(file.text)), [&] {
        return HttpResponse{200, concat(type.second, "; charset=utf-8"), std::string(file.text)};
      });
    }
  }
  return {.status = 404, .body = "There is no such file.\n"};
}

HttpResponse problem_page(int status, std::string_view message, const Reader& reader) {
  return page_response(problem_drawing(status, message), reader, "");
}

Pages::Drawn Pages::draw(const HttpRequest& request, Cache& cache, const Grant& grant,
                         std::unique_ptr<Memory>& memory) const {
  Drawn drawn{.drawing = problem_drawing(404, "There is no such page."),
              .generation = views_.generation(),
              .began = steady_time()};
  const ReadCheck check([&] {
    if (steady_time() - drawn.began < time_limit_) return;
    throw Error(Error::kFailed,
                concat("this page took more than ", duration_text(time_limit_), "; ask for less"));
  });
  for (const Screen& screen : Registered<Screen>::all()) {
    const auto names = names_matched(screen.pattern, request.path);
    if (!names) continue;
    try {
      drawn.drawing =
          screen.draw({cache, grant, request.path, *names, fields_in(request.query), memory});
    } catch (const std::exception& error) {
      drawn.drawing = problem_drawing(http_status_for(error), error.what());
    }
    break;
  }
  drawn.digest = hex(hash(drawn.drawing.body.markup(), hash(drawn.drawing.title)));
  drawn.took = steady_time() - drawn.began;
  return drawn;
}

// A page that is dear to draw takes half of a processor at most. Time alone changes some pages, so
// when a limited reader sees that must not depend on whether other minions answer.
bool Pages::is_good_for_poll(const Drawn& drawn, const Grant& grant, Time now) const {
  const bool is_current = grant.has_all_minions() && drawn.generation == views_.generation() &&
                          drawn.drawing.status < 500;
  return now - drawn.began < std::max(is_current ? kLongestLife : kShortestLife, 2 * drawn.took);
}

void Pages::make_room(Time now) {
  size_t bytes = 0;
  for (const auto& [key, slot] : slots_) {
    bytes += key.second.size() + 1024 + (slot.drawn ? slot.drawn->drawing.body.size() : 0);
    bytes += slot.memory ? slot.memory->bytes() : 0;
  }
  // The pages that are open are asked for every second, so they go last.
  const Duration kept_for = bytes > 2 * kMostBytesKept ? 0
                            : bytes > kMostBytesKept   ? 2 * kSecond
                                                       : kLongestLife;
  std::erase_if(slots_, [&](const auto& each) {
    return !each.second.is_being_drawn && now - each.second.used >= kept_for;
  });
}

// Whoever opens a page gets a drawing that began after they asked. A poll takes an older one.
std::shared_ptr<const Pages::Drawn> Pages::shared_drawing(const HttpRequest& request,
                                                          const Grant& grant) {
  Cache& cache = views_.cache_for(grant);
  const std::pair key(&cache, request.target());
  const bool is_poll = !request.header("if-none-match").empty();
  const Time asked = steady_time();
  std::unique_lock lock(mutex_);
  for (;; finished_.wait(lock)) {
    Slot& slot = slots_[key];
    slot.used = asked;
    if (slot.drawn &&
        (slot.drawn->began >= asked ||
         (is_poll && (slot.is_being_drawn || is_good_for_poll(*slot.drawn, grant, asked))))) {
      return slot.drawn;
    }
    if (!std::exchange(slot.is_being_drawn, true)) break;
  }
  std::unique_ptr<Memory> memory = std::move(slots_[key].memory);
  make_room(asked);
  lock.unlock();
  auto drawn = std::make_shared<const Drawn>(draw(request, cache, grant, memory));
  lock.lock();
  slots_[key] = {drawn, false, steady_time(), std::move(memory)};
  finished_.notify_all();
  return drawn;
}

HttpResponse Pages::answer(const HttpRequest& request, const Reader& reader) {
  const auto drawn = shared_drawing(request, reader.grant);
  HttpResponse response = with_tag(
      request, drawn->digest, [&] { return page_response(drawn->drawing, reader, request.path); });
  if (views_.is_away()) response.headers.emplace_back("Jobcache-Store", "away");
  return response;
}

}  // namespace jobcache::cli
