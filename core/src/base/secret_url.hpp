// Keeps a URL's secrets out of messages and stores.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace jobcache {

// Slices of `url`, in order and apart.
std::vector<std::string_view> passwords_in(std::string_view url);

// With *** for the password, and for the value of any parameter whose name ends in "password". It
// errs towards hiding too much when the URL is malformed. Mirrors' spool folders are named
// after the result, so it must never change.
std::string without_password(std::string_view url);

// For messages. Of a URL whose form we do not know, any part may be a token, so this is only its
// scheme and host.
std::string shown_url(std::string_view url);

// As shown_url, with *** for the rest. A URL that has no secret stays as it is.
std::string masked_url(std::string_view url);

// The parts of `url` that are or may be secret, as written and decoded.
std::vector<std::string> secrets_in(std::string_view url);

// `message` with *** wherever it repeats one of those, or a plugin's option that is named like a
// secret.
std::string scrubbed(std::string message, std::string_view url,
                     const std::vector<std::pair<std::string, std::string>>& options = {});

}  // namespace jobcache
