# The oldest Redis that jobcache supports.
channels: [conda-forge, nodefaults]
dependencies: [redis-server=6.2]
