#pragma once

#include <string>

#include "transfer/line_format.hpp"

namespace jobcache {

// Follows an export's lines as they are imported, and notices those that are missing. A job that
// lacks one gets a loss, which lasts until a later import brings the rest.
class ExportCheck {
 public:
  ExportCheck(const std::string& name, Importer& importer) : name_(name), importer_(importer) {}

  void took(const LinePlace& line);
  void skipped_a_line() { after_bad_line_ = true; }
  void finish();

 private:
  void end_job();

  const std::string& name_;
  Importer& importer_;
  bool in_export_ = false;  // Between its first line and its last.
  LinePlace job_;           // The first line that was seen of the present job.
  int64_t lines_ = 0;       // Of that job, in their right order.
  Time newest_ = 0;
  bool after_bad_line_ = false;
};

}  // namespace jobcache
