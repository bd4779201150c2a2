// Imports JSON Lines however they were saved: with a byte order mark, as UTF-16, with any line
// ends.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "transfer/export_check.hpp"

namespace jobcache {

// Skips a bad line, naming it by number. Throws kInvalid if the input as a whole is something else.
class LineReader {
 public:
  LineReader(std::string name, Importer& importer);

  void feed(std::string_view bytes);  // Cut anywhere.
  void finish();

 private:
  enum class Encoding { kUtf8, kUtf16Little, kUtf16Big };

  void decode(bool at_end);
  Encoding detect_encoding() const;
  void decode_utf16(bool at_end);
  void split(std::string_view text);
  void end_line();
  void refuse_line(std::string why);
  void refuse_other_formats(std::string_view first_line) const;

  std::string name_;
  Importer& importer_;
  ExportCheck check_{name_, importer_};
  size_t longest_line_;
  std::optional<Encoding> encoding_;
  std::string undecoded_;
  std::string line_;
  int64_t number_ = 0;
  bool after_return_ = false;  // The last byte was a carriage return.
  std::string refusal_;        // Why this line is passed over to its end.
  bool any_content_ = false;
};

}  // namespace jobcache
