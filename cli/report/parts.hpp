// What the pages are made of. Each part has a bounded size, and says what it leaves out.
#pragma once

#include <jobcache/job.hpp>
#include <string>
#include <string_view>

#include "print/html.hpp"

namespace jobcache::cli::report {

std::string counted(int64_t count, std::string_view noun);  // "1 minion", "4,997 minions"
std::string minute_text(Time time);                         // "2026-12-25 08:45"
std::string elapsed_text(Duration duration);                // "2.5s", "3m 20s"
std::string brief(std::string_view text);                   // The start of its first line.
Html with_code(std::string_view sentence);                  // `This` becomes <code>.
Html left_out(std::string_view what, std::string_view command);

Html excerpt(std::string_view text, bool is_diff = false);  // Nothing for no text.
Html tile(std::string_view tone, int64_t count, std::string_view label, std::string_view section);
Html meter(double from, double to);  // A bar between two fractions of its width.
Html section(std::string_view id, std::string_view title, std::string_view about, const Html& body);

// What the filter shows or hides. With a body, it can be unfolded.
struct Row {
  std::string_view tone;
  std::string title;
  std::string kind;    // Beside the title,
  std::string remark;  // and beneath it.
  std::string figure;  // On the right,
  Html aside;          // and beneath that.
  Html body;
  bool open = false;
};

// Takes rows until it is full, and counts the rest.
class Rows {
 public:
  explicit Rows(size_t kilobytes, int64_t most = 200) : room_(kilobytes * 1000), most_(most) {}

  void add(const Row& row);
  int64_t count() const { return shown_ + left_out_; }

  // `command` lists them all. `if_none` stands in for no rows.
  Html finish(std::string_view noun, std::string_view command, std::string_view if_none = {}) const;

 private:
  size_t room_;
  int64_t most_;
  int64_t shown_ = 0;
  int64_t left_out_ = 0;
  Html first_;
  Html folded_;
};

}  // namespace jobcache::cli::report
