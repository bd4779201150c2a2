# What the portable packages carry. No shared library here may need libstdc++: Salt brings its own.
channels: [conda-forge, nodefaults]
dependencies:
  # Compiled in. tools/bundle.py lists these, to ship their licences.
  - cli11=2.3
  - libboost-headers
  - msgpack-cxx
  - rapidjson
  - re2=2020.06.01 # The last with a static library.
  - xxhash
  - yaml=0.2.5
  - zstd-static
  # Bundled, with all that they need.
  - libcurl=8.18 # Later ones need ICU.
  - libhiredis
  - libmicrohttpd
  - libpq=18
  - libsqlite=3.53.4=h0737f62_102 # A build without ICU.
  - openssl=3
