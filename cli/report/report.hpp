// The pages of `jobcache report`. They lay out the answers to questions, and judge nothing.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "print/html.hpp"
#include "printer.hpp"

namespace jobcache::cli::report {

// Asks the questions of one page, and remembers every doubt that came with their answers.
class Source {
 public:
  Source(Cache& cache, Output& output) : cache_(cache), output_(output) {}

  void ask(std::string_view question, MapPacker arguments, const Call::EachRow& each);
  void note(const std::string& sentence);
  void met_damage();

  Exit exit() const { return exit_; }  // The worst so far.
  const std::vector<std::string>& notes() const { return notes_; }

 private:
  Cache& cache_;
  Output& output_;
  Exit exit_ = kFine;
  std::vector<std::string> notes_;
};

struct Page {
  std::string subject;  // "Job 20261225084420151201"
  std::string verdict;  // The headline,
  std::string tone;     // and its class in page.css.
  Html about;
  bool proves_success = true;  // If not, nothing on the page is green.
  Html tiles;
  Html sections;
};

Page job_page(Source& source, const std::string& jid, bool run);  // Throws kUnknownJob.
Page fleet_page(Source& source, Value silent_after);

}  // namespace jobcache::cli::report
