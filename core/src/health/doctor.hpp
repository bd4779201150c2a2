// Examines what a master needs around its store, with the rights that the master has.
#pragma once

#include <jobcache/options.hpp>
#include <string>
#include <vector>

#include "base/value.hpp"

namespace jobcache {

struct Diagnosis {
  enum Status { kOk, kWarning, kProblem };

  std::string check;  // One word; docs/commands.md lists them.
  Status status = kOk;
  std::string message;  // Unless it is fine, with the cure.
};

struct DoctorReport {
  std::vector<Diagnosis> findings;
  bool unreachable = false;
};

// `config` is the master's configuration, or absent. Under root it acts as the master's user for a
// while, so no other thread may run. It writes a note to the store and erases it again; that
// creates a server's store if there is none, but never one on a disk.
DoctorReport examine_master(Options options, Value config);

}  // namespace jobcache
