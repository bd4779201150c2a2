// Keeps a URL's passwords out of messages.
#pragma once

#include <string>
#include <string_view>

namespace jobcache {

// With *** for the password, and for the value of any parameter whose name ends in "password". It
// errs towards hiding too much when the URL is malformed.
std::string without_password(std::string_view url);

// `message` with *** wherever it repeats a password of `url`.
std::string scrubbed(std::string message, std::string_view url);

}  // namespace jobcache
