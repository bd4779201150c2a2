"""Salt offers a batch of events only once, so a bad one must not take the others with it."""

import json

import pytest
from support.paths import DATA
from support.replay import load_returner

import jobcache


def test_an_event_that_cannot_be_stored_is_logged_and_the_rest_of_its_batch_is_kept(
    fresh_url, caplog
):
    case = json.loads((DATA / "cases/intake/bad-event-drops-batch.json").read_text())
    unpackable = {}
    unpackable["itself"] = unpackable
    events = [*case["steps"][0]["events"], {"tag": "t/4", "data": unpackable}]
    load_returner(url := fresh_url("file"), **case["config"]).event_return(events)
    assert sorted(event["tag"] for event in jobcache.Cache(url).events()) == ["t/1", "t/3"]
    deep, endless = caplog.messages
    assert "'t/2'" in deep and "jobcache.max_depth" in deep and "'t/4'" in endless


def test_the_library_stores_the_rest_of_a_batch_before_it_refuses_a_deep_event(fresh_url):
    cache = jobcache.Cache(fresh_url("file"), max_depth=8)
    events = [{"tag": "deep", "data": json.loads("[" * 12 + "]" * 12)}, {"tag": "flat", "data": {}}]
    with pytest.raises(jobcache.InvalidError, match="1 of 2 events .* 'deep' is nested deeper"):
        cache.save_events(events)
    assert [event["tag"] for event in cache.events()] == ["flat"]
