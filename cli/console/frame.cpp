// What the server puts around every page.
#include "serve/screen.hpp"

namespace jobcache::cli {

std::string framed(const Drawing& drawing, const Viewer& viewer) {
  Html places;
  const auto add = [&](std::string_view path, std::string_view name) {
    const bool here = path == "/" ? viewer.path == path : viewer.path.starts_with(path);
    places += html("<a href='{}'{}>{}</a>", path, here ? html(" aria-current='page'") : "", name);
  };
  if (!viewer.name.empty()) {
    add("/", "Fleet");
    add("/failures", "Failures");
    add("/minions", "Minions");
    add("/jobs", "Jobs");
    if (viewer.grant.has_all_minions()) add("/health", "Store");
    places += html("<span id='live' role='status'></span>");
  }
  if (viewer.can_sign_out) {
    places += html(
        "<form method='post' action='/sign-out'><span>{}</span><button>Sign out</button></form>",
        viewer.name);
  }
  return html(
             "<!doctype html>\n<html lang='en'>\n<meta charset='utf-8'>\n"
             "<meta name='viewport' content='width=device-width, initial-scale=1'>\n"
             "<title>{}</title>\n<link rel='icon' href='/assets/icon.svg'>\n"
             "<link rel='stylesheet' href='/assets/page.css'>\n"
             "<link rel='stylesheet' href='/assets/console.css'>\n"
             "<script defer src='/assets/console.js'></script>\n"
             "<nav id='top'><b>jobcache</b>{}</nav>\n<main>\n{}\n</main>\n"
             "<footer>All times are UTC.</footer>\n</html>\n",
             drawing.title, places, drawing.body)
      .markup();
}

}  // namespace jobcache::cli
