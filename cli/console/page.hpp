// A page of the console, which `jobcache serve` shows and `jobcache report` saves. A page lays out
// the answers to questions, and judges nothing.
#pragma once

#include <jobcache/ask.hpp>
#include <jobcache/fleet.hpp>
#include <jobcache/questions.hpp>
#include <string>
#include <vector>

#include "print/html.hpp"
#include "serve/screen.hpp"

namespace jobcache::cli::console {

// What a page is drawn from, and for which use.
struct Source {
  Cache& cache;
  Fields query;
  bool saved = false;  // As a file. It links to nothing, so its lists are longer and have no pages.
  bool diffs = true;

  std::string_view operator[](std::string_view name) const { return value_in(query, name); }

  // The filter `minion`: a glob, or a part of a name.
  bool is_filtered() const { return !(*this)["minion"].empty(); }
  bool shows(std::string_view minion) const;

  Html link(std::string_view url, const Html& text) const;
  Html minion_link(std::string_view minion) const;
  Html job_link(std::string_view jid, std::string_view for_minion = {}) const;

  // This page's query with one field set, or removed by an empty value. Its lists start anew.
  std::string url_with(std::string_view name, std::string_view value) const;
};

struct Page {
  std::string subject;   // "Job 20261225084420151201"
  std::string headline;  // "Failed on 2 of 30 minions"
  std::string_view tone = "idle";
  Html about;
  Exit exit = Exit::kFine;
  bool proves_success = true;      // If not, nothing on the page is green.
  std::vector<std::string> notes;  // Sentences that nobody may overlook.
  Html tiles;
  bool filters_minions = true;
  Html sections;
};

Page fleet_page(const Source& source, const FleetView& fleet);
Page job_page(const Source& source, const StatusQuery& query);  // Throws kUnknownJob.

Drawing drawn(const Source& source, Page page);

// A Screen's `draw`.
template <Page (*make)(const Source&, const Visit&)>
Drawing served(const Visit& visit) {
  const Source source{visit.cache, visit.query};
  return drawn(source, make(source, visit));
}

std::string saved(const Drawing& drawing);  // A whole document that fetches nothing.

}  // namespace jobcache::cli::console
