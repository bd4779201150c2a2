# As in Salt's packages, OpenSSL and SQLite are older than those that jobcache bundles.
channels: [conda-forge, nodefaults]
dependencies: [python=3.10, openssl=3.1, libsqlite<3.46, pip, msgpack-python]
