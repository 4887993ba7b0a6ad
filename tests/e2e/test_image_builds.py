"""A build in a container belongs to one image, whatever becomes of the image's tag."""

import pytest
from askers import Once
from engines import IMAGE, docker, image_files, podman  # noqa: F401
from harness import once, until, verdict
from publishing import write_project

TAG = "localhost/runfleet-moving:1"


@pytest.mark.parametrize("name", ["docker", "podman"])
def test_a_moved_tag_gets_a_new_build_and_a_run_keeps_the_image_of_its_build(name, request, folder):
    def move_tag(edition):
        engine.add_image(TAG, image_files("sh sleep"), f"ENV EDITION={edition}")
        return engine.call("GET", f"/images/{TAG}/json")["Id"]

    def open_gate():
        """The first edition's build waits for this, in the only container."""
        [container] = engine.containers()
        made = engine.call(
            "POST", f"/containers/{container['Id']}/exec", {"Cmd": ["sh", "-c", ": >/tmp/go"]}
        )
        engine.call("POST", f"/exec/{made['Id']}/start", {"Detach": True})

    engine = request.getfixturevalue(name)
    build = "[ $EDITION != a ] || until [ -e /tmp/go ]; do sleep 0.05; done; echo $EDITION >product"
    command = 'read built <product; printf "built in $built, run in $EDITION"'
    write_project(folder / "units", "u", build, command, extras={"container": {"image": TAG}})
    first = move_tag("a")
    with Once(folder, engine, [f"--units={folder}/units"], images=[TAG]) as worker:
        worker.send({"unit": "u"})
        until(lambda: [each["State"] for each in engine.containers()] == ["running"], "the build")
        second = move_tag("b")
        open_gate()
        results = [worker.receive(), *(worker.must({"unit": "u"}) for _ in range(2))]

    assert [(each["output"]["text"], each["sandbox"]["cache"]) for each in results] == [
        ("built in a, run in a", "miss"),
        ("built in b, run in b", "miss"),
        ("built in b, run in b", "hit"),
    ]
    sandboxes = [each["sandbox"] for each in results]
    assert [each["container"]["image_id"] for each in sandboxes] == [first, second, second]
    assert sandboxes[0]["cache_key"] != sandboxes[1]["cache_key"] == sandboxes[2]["cache_key"]


def test_a_backend_without_containers_rejects_a_unit_that_is_built_in_one(folder):
    write_project(folder, "u", "true", extras={"container": {"image": IMAGE}})
    result = once({"unit": "u"}, flags=[f"--units={folder}", f"--allow-image={IMAGE}"])
    assert verdict(result) == ("rejected", "isolation_unavailable")
