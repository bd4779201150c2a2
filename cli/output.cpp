#include "output.hpp"

#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <jobcache/error.hpp>
#include <optional>

#include "base/json.hpp"
#include "base/text.hpp"
#include "base/units.hpp"
#include "print/terminal.hpp"
#include "print/yaml.hpp"

namespace jobcache::cli {
namespace {

constexpr size_t kBufferSize = 64 << 10;
constexpr size_t kGap = 2;           // Between columns.
constexpr size_t kNarrowestCut = 6;  // Below this a cell says nothing: let the line wrap.
constexpr size_t kBarWidth = 30;
constexpr Duration kRedrawInterval = 50 * kMillisecond;
constexpr std::string_view kWipeLine = "\r\033[K";

// When the progress bar was drawn; 0 if none shows. There is one, whichever Output writes next.
Time bar_drawn = 0;

bool is_capable_terminal(int descriptor) {
  const char* kind = std::getenv("TERM");
  return isatty(descriptor) != 0 && (kind == nullptr || std::strcmp(kind, "dumb") != 0);
}

// Returns errno, or 0.
int write_all(int descriptor, std::string_view text) {
  while (!text.empty()) {
    const ssize_t written = write(descriptor, text.data(), text.size());
    if (written >= 0) {
      text.remove_prefix(written);
    } else if (errno == EAGAIN) {  // Whoever started us may have left the pipe non-blocking.
      pollfd writable{descriptor, POLLOUT, 0};
      poll(&writable, 1, -1);
    } else if (errno != EINTR) {
      return errno;
    }
  }
  return 0;
}

std::string_view escape_for(Colour colour) {
  constexpr std::string_view kEscapes[] = {"",         "\033[32m", "\033[31m",
                                           "\033[33m", "\033[2m",  "\033[1m"};
  return kEscapes[static_cast<int>(colour)];
}

size_t shown_width(std::string_view text) {
  return is_plain_ascii(text) ? text.size() : width_of(printable(text));
}

// Narrows the elastic columns, the widest first, until the table fits.
void fit(const std::vector<Column>& columns, std::vector<size_t>& widths, size_t room) {
  const auto is_cut = [&](size_t i) {
    return columns[i].fit == Column::kElastic || columns[i].fit == Column::kMain;
  };
  const auto excess = [&](size_t i) {
    return widths[i] * (columns[i].fit == Column::kMain ? 1 : 3);
  };
  size_t total = kGap * (columns.size() - 1);
  for (size_t i = 0; i < columns.size(); ++i) {
    if (is_cut(i)) widths[i] = std::min(widths[i], room);
    total += widths[i];
  }
  for (; total > room; --total) {
    std::optional<size_t> widest;
    for (size_t i = 0; i < columns.size(); ++i) {
      if (!is_cut(i) || widths[i] <= kNarrowestCut) continue;
      if (!widest || excess(i) > excess(*widest)) widest = i;
    }
    if (!widest) return;
    --widths[*widest];
  }
}

}  // namespace

std::string counted(int64_t count, std::string_view noun) {
  return concat(with_commas(count), " ", noun, count == 1 ? "" : "s");
}

Output::Output(std::string format)
    : format_(std::move(format)), terminal_(isatty(STDOUT_FILENO) != 0) {
  const char* no_colour = std::getenv("NO_COLOR");
  colours_ = is_capable_terminal(STDOUT_FILENO) && (no_colour == nullptr || *no_colour == '\0');
}

Output Output::kept(std::string format) {
  Output output(std::move(format));
  output.terminal_ = output.colours_ = false;
  output.is_kept_ = true;
  return output;
}

void Output::row(std::string_view msgpack) {
  const Value value = Value::trusted(msgpack);
  if (format_ != "yaml") return verbatim(to_json(value) + "\n");
  verbatim("---\n");
  write_yaml(value, std::bind_front(&Output::verbatim, this));
}

void Output::line(const std::vector<Cell>& cells) {
  for (const Cell& cell : cells) append(printable(cell.text), cell.colour);
  verbatim("\n");
}

void Output::table(const std::vector<Column>& columns, const std::vector<std::vector<Cell>>& rows) {
  if (columns.empty()) return;
  std::vector<Cell> titles;
  std::vector<size_t> widths;
  for (const Column& column : columns) {
    titles.push_back({column.title, Colour::kBold});
    widths.push_back(width_of(printable(column.title)));
  }
  const bool titled = *std::max_element(widths.begin(), widths.end()) > 0;
  for (const auto& cells : rows) {
    for (size_t i = 0; i < std::min(cells.size(), columns.size()); ++i) {
      widths[i] = std::max(widths[i], shown_width(cells[i].text));
    }
  }
  if (terminal_) fit(columns, widths, terminal_width(STDOUT_FILENO));

  const auto print = [&](const std::vector<Cell>& cells) {
    size_t owed = 0;  // Spaces, written only if text follows them.
    for (size_t i = 0; i < std::min(cells.size(), columns.size()); ++i) {
      std::string changed;
      std::string_view text = cells[i].text;
      if (text.size() > widths[i] || !is_plain_ascii(text)) {
        text = changed = cut_to(printable(text), widths[i]);
      }
      size_t padding = widths[i] - width_of(text);
      if (columns[i].fit == Column::kNumber) owed += std::exchange(padding, 0);
      if (!text.empty()) {
        buffer_.append(std::exchange(owed, 0), ' ');
        append(text, cells[i].colour);
      }
      owed += padding + kGap;
    }
    verbatim("\n");
  };
  if (titled) print(titles);
  for (const auto& cells : rows) print(cells);
}

void Output::nested(Value value, int indent) {
  write_outline(value, indent, std::bind_front(&Output::verbatim, this));
}

void Output::append(std::string_view text, Colour colour) {
  if (colours_ && colour != Colour::kNone) {
    buffer_ += concat(escape_for(colour), text, "\033[0m");
  } else {
    buffer_ += text;
  }
}

void Output::verbatim(std::string_view text) {
  buffer_ += text;
  if (terminal_ || buffer_.size() >= kBufferSize) flush();
}

void Output::flush() {
  if (buffer_.empty() || is_kept_) return;
  progress_done();
  const int error = write_all(STDOUT_FILENO, buffer_);
  buffer_.clear();
  if (error == EPIPE) throw ClosedPipe();
  if (error != 0) {
    throw Error(Error::kInvalid, concat("cannot write the output: ", std::strerror(error)));
  }
}

void Output::note(std::string_view text) {
  if (is_kept_) return;
  progress_done();
  // Keeps the two streams in order. A failure is left for the next flush() to report.
  if (write_all(STDOUT_FILENO, buffer_) == 0) buffer_.clear();
  std::string lines;
  for (const std::string_view part : split(text, '\n')) lines += printable(part) + "\n";
  write_all(STDERR_FILENO, lines);
}

void Output::progress(std::string_view label, int64_t done, int64_t total) {
  static const bool visible = is_capable_terminal(STDERR_FILENO);
  if (!visible || is_kept_) return;
  const Time now = steady_time();
  if (bar_drawn != 0 && now - bar_drawn < kRedrawInterval && done != total) return;
  bar_drawn = now;

  std::string text = printable(label) + " ";
  if (total > 0) {
    const size_t filled = std::clamp<int64_t>(done, 0, total) * kBarWidth / total;
    text += concat("[", std::string(filled, '#'), std::string(kBarWidth - filled, '.'), "] ");
  }
  text += total > 0 ? concat(with_commas(done), "/", with_commas(total)) : with_commas(done);
  write_all(STDERR_FILENO, concat(kWipeLine, cut_to(text, terminal_width(STDERR_FILENO) - 1)));
}

void Output::progress_done() {
  if (std::exchange(bar_drawn, 0) != 0) write_all(STDERR_FILENO, kWipeLine);
}

}  // namespace jobcache::cli
