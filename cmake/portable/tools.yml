# What makes the portable packages.
channels: [conda-forge, nodefaults]
dependencies:
  - gxx_linux-64=12
  - sysroot_linux-64=2.28
  - patchelf
  - auditwheel
