"""An engine that stores the returns which a cluster's other masters forward.

Salt 3008.0 does so itself, but the releases before it and its last previews do not.
"""

import salt.minion
import salt.utils.event
import salt.utils.job


def start():
    opts = __opts__  # noqa: F821
    minion = salt.minion.MasterMinion(opts, states=False, rend=False)
    bus = salt.utils.event.get_master_event(opts, opts["sock_dir"], listen=True)
    with open(f"{opts['root_dir']}/peer_returns.log", "a", buffering=1) as log:
        print("listens for peers", file=log)
        for data in bus.iter_events(tag="salt/job/", auto_reconnect=True):
            if "__peer_id" in data and "return" in data:
                salt.utils.job.store_job(opts, data, mminion=minion)
                print(f"stored {data['id']}'s {str(data['return']):.20}", file=log)
