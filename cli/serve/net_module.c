/* Only its list of libraries matters: see net.hpp. */
const char jobcache_net[] = "libmicrohttpd, libcurl and GnuTLS";
