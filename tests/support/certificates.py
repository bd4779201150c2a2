"""A certificate authority of the tests' own."""

from support.command import output_of


class Certificates:
    """Paths: `ca` has signed `certificate`, which is for 127.0.0.1 alone and has `key`."""

    def __init__(self, folder, names="IP:127.0.0.1"):
        self.ca, self.certificate, self.key = (folder / f"{n}.pem" for n in ("ca", "leaf", "key"))
        new = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2".split()
        output_of(*new, "-subj", "/CN=tests", "-keyout", folder / "ca.key", "-out", self.ca)
        output_of(
            *new,
            *("-subj", "/CN=leaf", "-keyout", self.key, "-out", self.certificate),
            *("-CA", self.ca, "-CAkey", folder / "ca.key"),
            *("-addext", f"subjectAltName={names}", "-addext", "basicConstraints=CA:FALSE"),
        )
