import pytest
from support.plugins import altered_file

PUT_BUT_ONE = """
static int put_but_one(void* store, jobcache_call* call, const jobcache_fact* facts, size_t count,
                       jobcache_receipt* receipts) {
  static const char kMinion[] = "proxy000002";
  int status = JOBCACHE_PLUGIN_OK;
  for (size_t i = 0; i < count && status == JOBCACHE_PLUGIN_OK; ++i) {
    const jobcache_bytes key = facts[i].key;
    if (key.size >= strlen(kMinion) && memcmp(key.data, kMinion, strlen(kMinion)) == 0) continue;
    status = file->put(store, call, &facts[i], 1, &receipts[i]);
  }
  return status;
}
"""


@pytest.fixture(scope="session")
def lossy_plugin(tmp_path_factory):
    """The folder of lossy://, which acknowledges one minion's returns without keeping them."""
    path = tmp_path_factory.mktemp("lossy") / "lossy.so"
    return altered_file(path, "table.put = put_but_one", PUT_BUT_ONE).parent
