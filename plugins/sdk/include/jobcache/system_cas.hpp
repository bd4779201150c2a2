// Where the system keeps the certificate authorities that it trusts.
#pragma once

#include <unistd.h>

#include <cstdlib>
#include <string>

namespace jobcache {

// $SSL_CERT_FILE, or the distribution's bundle, or empty. A TLS library knows only the place that
// it was built for, and the portable packages bring one library to every distribution.
inline std::string system_ca_file() {
  if (const char* chosen = secure_getenv("SSL_CERT_FILE"); chosen && *chosen) return chosen;
  for (const char* path : {"/etc/ssl/certs/ca-certificates.crt",  // Debian, Ubuntu
                           "/etc/pki/tls/certs/ca-bundle.crt",    // RHEL, Amazon Linux
                           "/etc/ssl/ca-bundle.pem",              // SUSE
                           "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem"}) {  // Fedora
    if (access(path, R_OK) == 0) return path;
  }
  return {};
}

}  // namespace jobcache
