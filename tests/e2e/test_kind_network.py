"""A network for the kinds of request that have no manifest. They reach only the test's server."""

# ruff: noqa: F811

from askers import ALLOW_ALL, SUCCEEDED, shell, tool, write_config
from harness import once, verdict, write_files
from network import network  # noqa: F401

NOT_ALLOWED = ("rejected", "network_not_allowed")
ONLINE = {"limits": {"network_access": True}}


def of_each_kind(source):
    return [
        {"exec": {"argv": ["python3", "-c", source]}},
        {"inline": {"source": source}},
        {"code": {"blocks": [{"language": "python", "code": source}]}},
        tool("run_python", code=source, timeout=60),
    ]


def test_a_kind_that_is_not_named_exactly_is_rejected():
    requests = [{**each, **ONLINE} for each in of_each_kind("print({})")]
    results = once(*requests, flags=[ALLOW_ALL, "--allow-network=*,e?ec,unit"])
    assert [verdict(each) for each in results] == 4 * [NOT_ALLOWED]
    assert "--allow-network exec" in results[0]["message"]


def test_a_container_that_turns_the_network_off_does_not_ignore_the_request(folder):
    policy = {"allow": ["exec"], "network": ["exec"], "container": {"image": "a", "network": False}}
    flags = [write_config(folder, {"runfleet.requests": policy})]
    result = once(shell("true", **ONLINE), flags=flags)
    assert verdict(result) == NOT_ALLOWED and "container" in result["message"]


def test_a_kind_that_is_named_gets_a_network_when_it_asks(network):
    write_files(network.folder, {"site/a": "{}"})
    url = network.serve(network.folder / "site")
    source = f"from urllib.request import urlopen; print(urlopen('{url}/a').read().decode())"
    kinds = of_each_kind(source)
    requests = [*({**each, **ONLINE} for each in kinds), kinds[0]]
    flags = [ALLOW_ALL, "--allow-network=exec,inline,code,tool", "--slots=1"]
    *online, unasked = network.once(*requests, flags=flags)
    for result in online:
        assert (verdict(result), result["stdout"]) == (SUCCEEDED, "{}\n"), result["stderr"]
        assert result["sandbox"]["limits"]["network_access"]
    assert verdict(unasked) == ("failed", "nonzero_exit")
    assert not unasked["sandbox"]["limits"]["network_access"]
