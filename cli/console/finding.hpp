// One thing that happened alike on some minions, such as a state that failed with one error.
#pragma once

#include <set>
#include <span>
#include <string>
#include <vector>

#include "console/page.hpp"

namespace jobcache::cli::console {

struct Finding {
  // Minions that said exactly the same.
  struct Variant {
    Html text;
    std::vector<std::string> minions;
    size_t count = 0;
  };

  // Keeps the first few different texts apart, so that no minion is shown with another's words.
  void add(const Source& source, const Html& text, std::span<const std::string> minions);

  // A row that unfolds, with `figure` on its right.
  Html row(const Source& source, const Html& figure, bool open) const;
  Html share_of(size_t minions) const;  // The usual figure.

  uint64_t key = 0;  // Keeps the row unfolded while the page changes around it.
  std::string_view tone;
  std::string title;
  std::string kind;    // Beside the title,
  std::string remark;  // and beneath it while it is folded.
  std::set<std::string> state_names;
  bool by_requisite = false;
  Html footer;
  size_t count = 0;  // Of minions, also those that add() was never given.
  std::vector<Variant> variants;
};

// A command's stderr first, since its comment says only that it ran.
Html error_text(std::string_view error_output, std::string_view comment);
std::string error_line(std::string_view error_output, std::string_view comment);

std::string state_kind(std::string_view function, std::string_view sls);  // "cmd.run in nginx"

}  // namespace jobcache::cli::console
