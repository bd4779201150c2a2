// What a file needs to add a question to the table. CONTRIBUTING.md shows how.
#pragma once

#include <jobcache/ask.hpp>

#include "base/packer.hpp"
#include "base/registered.hpp"
#include "base/request.hpp"
#include "core.hpp"
