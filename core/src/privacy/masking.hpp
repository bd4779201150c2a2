// Secrets inside texts: those that `redact_text` matches, and those of jobcache's own settings.
#pragma once

#include <jobcache/options.hpp>
#include <span>
#include <string>
#include <vector>

#include "privacy/splice.hpp"

namespace jobcache {

void check_patterns(std::span<const std::string> patterns);  // Throws kInvalid.

// Adds to Options::secrets the URL, if it has any secret, and each secret that is too long to occur
// by chance: a password such as "salt" must not garble every return.
void add_secrets_of(const std::string& url, std::vector<std::string>& secrets);

// The same for a plugin's option, if its name is that of a secret.
void add_secret_option(std::string_view name, const std::string& value,
                       std::vector<std::string>& secrets);

// Masks jobcache's settings wherever a message has them by name, as wheel.config.values does.
Change without_own_settings(Value message);

// Masks Options::redact_text and Options::secrets in every text and key of a load, a return or an
// event's data, but for the fields that say which job and minion it is of.
Change with_texts_masked(Value message, const Options& options);
std::string masked_text(std::string_view text, const Options& options);

}  // namespace jobcache
