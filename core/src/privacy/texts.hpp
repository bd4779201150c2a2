// Secrets inside texts, and the names that secrets go by.
#pragma once

#include <jobcache/options.hpp>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace jobcache {

std::string lowered(std::string_view text);

// Whether a key or an argument is named like a secret. The key of a result must be more clearly so,
// because packages are called "passwd" and "libsecret".
bool is_secret_name(std::string_view name, bool of_argument);

// Whether what has such a name is plainly no secret: "yes", "${PASSWORD}", a mask.
bool is_harmless(std::string_view value);

// The text with its secrets masked, or nothing if it has none. Private keys, Options::redact_text
// and Options::secrets always count. `password=x` and its like count if `passwords` is set.
std::optional<std::string> masked_text(std::string_view text, const Options& options,
                                       bool passwords);

void check_patterns(std::span<const std::string> patterns);  // Throws kInvalid.

// One of jobcache's own URLs, with a mask for whatever may be secret in it.
std::string masked_own_url(std::string_view url);

// Adds to Options::secrets the whole URL, if it may hold a secret. Adds its password too, if that
// is too long to occur by chance: a password such as "salt" must not garble every return.
void add_secrets_of(const std::string& url, std::vector<std::string>& secrets);

// The same for a plugin's option, if its name is that of a secret.
void add_secret_option(std::string_view name, const std::string& value,
                       std::vector<std::string>& secrets);

}  // namespace jobcache
