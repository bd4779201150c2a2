// Everything that the command prints. Text given here may be a minion's: it is always escaped.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/value.hpp"

namespace jobcache::cli {

std::string counted(int64_t count, std::string_view noun);  // "1 minion", "4,997 minions"

// Shown only on a terminal, and never under NO_COLOR.
enum class Colour { kNone, kGreen, kRed, kYellow, kDim, kBold };

struct Cell {
  std::string text;
  Colour colour = Colour::kNone;
};

struct Column {
  enum Fit {
    kWhole,    // Never cut: a jid.
    kElastic,  // Cut, with an ellipsis, so that the table fits a terminal.
    kMain,     // Likewise, but keeps three times the width of those.
    kNumber,   // Whole, and aligned right.
  };
  std::string title;
  Fit fit = kWhole;
};

// Thrown when the reader of standard output has gone, as after `| head`. Let it pass: the command
// then ends without a word.
struct ClosedPipe {};

// For one thread. Standard output is buffered, unless it is a terminal.
class Output {
 public:
  explicit Output(std::string format = "table");

  // One that writes nothing: text() has what it would have printed. Any thread may have one.
  static Output kept(std::string format);
  const std::string& text() const { return buffer_; }

  const std::string& format() const { return format_; }  // As --out names it.
  bool for_people() const { return format_ == "table"; }

  // For programs: one msgpack value, as a line of JSON or a YAML document.
  void row(std::string_view msgpack);

  // For people.
  void line(const std::vector<Cell>& cells);  // Side by side, with nothing between.
  void line(std::string text) { line({Cell{std::move(text)}}); }
  void table(const std::vector<Column>& columns, const std::vector<std::vector<Cell>>& rows);
  void nested(Value value, int indent);  // Any value, YAML-like; text keeps its lines.

  void verbatim(std::string_view text);  // Not escaped: only for the program's own text.
  void flush();

  // On standard error.
  void note(std::string_view text);
  // A bar that redraws in place (a count, if `total` is 0), only on a terminal. Other output wipes
  // it.
  void progress(std::string_view label, int64_t done, int64_t total);
  void progress_done();

 private:
  void append(std::string_view text, Colour colour);

  std::string format_;
  bool terminal_;
  bool colours_;
  bool is_kept_ = false;
  std::string buffer_;
};

}  // namespace jobcache::cli
