#include "base/text.hpp"
#include "serve/screen.hpp"

namespace jobcache::cli {

std::string framed(const Drawing& drawing, const Viewer& viewer) {
  const Html sign_out = html(
      "<form method='post' action='/sign-out'>{} <button>Sign out</button></form>", viewer.name);
  return html(
             "<!doctype html>\n<html lang='en'>\n<meta charset='utf-8'>\n"
             "<meta name='viewport' content='width=device-width, initial-scale=1'>\n"
             "<title>{}</title>\n<link rel='stylesheet' href='/assets/page.css'>\n"
             "{}<main>\n{}\n</main>\n</html>\n",
             drawing.title, viewer.can_sign_out ? sign_out : Html(), drawing.body)
      .markup();
}

}  // namespace jobcache::cli
