// Serves the registered screens, sharing each drawing as screen.hpp says.
#pragma once

#include <condition_variable>
#include <map>
#include <memory>
#include <mutex>

#include "serve/door.hpp"
#include "serve/views.hpp"

namespace jobcache::cli {

HttpResponse asset_response(const HttpRequest& request);  // For a path below /assets/.

// A page that only says what is wrong.
HttpResponse problem_page(int status, std::string_view message, const Reader& reader);

// Safe across threads.
class Pages {
 public:
  Pages(Views& views, Duration time_limit) : views_(views), time_limit_(time_limit) {}

  HttpResponse answer(const HttpRequest& request, const Reader& reader);

 private:
  struct Drawn {
    Drawing drawing;
    std::string digest;
    int64_t generation = 0;
    Time began = 0;
    Duration took = 0;
  };
  struct Slot {
    std::shared_ptr<const Drawn> drawn;
    bool is_being_drawn = false;
    Time used = 0;
    std::unique_ptr<Memory> memory;
  };

  std::shared_ptr<const Drawn> shared_drawing(const HttpRequest& request, const Grant& grant);
  Drawn draw(const HttpRequest& request, Cache& cache, const Grant& grant,
             std::unique_ptr<Memory>& memory) const;
  bool is_good_for_poll(const Drawn& drawn, const Grant& grant, Time now) const;
  void make_room(Time now);

  Views& views_;
  Duration time_limit_;
  std::mutex mutex_;
  std::condition_variable finished_;
  std::map<std::pair<const Cache*, std::string>, Slot> slots_;
};

}  // namespace jobcache::cli
