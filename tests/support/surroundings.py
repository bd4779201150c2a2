"""Makes the tests independent of how they were started."""

import os
import signal

# What would lead the product or a server's client to the caller's own stores.
SETTINGS = ("PG", "JOBCACHE_URL", "SALT_CONFIG_DIR", "SALT_MASTER_CONFIG")


def make_ordinary():
    """For this process and its children. A shell starts a background job with SIGINT ignored, and
    supervisors ignore or block other signals. SIGHUP is left alone, so that nohup works."""
    signal.pthread_sigmask(signal.SIG_SETMASK, [])
    signal.signal(signal.SIGINT, signal.default_int_handler)
    for number in (signal.SIGQUIT, signal.SIGTERM, signal.SIGCHLD):
        signal.signal(number, signal.SIG_DFL)
    os.umask(0o022)
    for name in [name for name in os.environ if name.startswith(SETTINGS)]:
        del os.environ[name]
