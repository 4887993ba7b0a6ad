"""The five modes, from `unit init` on; native functions; projects in archives."""

import io
import json
import os
import tarfile
import zipfile

import pytest
from askers import Once, backend  # noqa: F401
from engines import podman  # noqa: F401
from harness import (
    BIN,
    ROOT,
    host_flags,
    once,
    rows,
    run,
    runfleet,
    verdict,
    write_files,
    write_unit,
)
from publishing import Team, commit, write_project

FOLDER_MODES = ["native", "wrapped_command", "project", "inline"]
TEXT = {"text": "to be or not"}


def ask(units, name="u", **request):
    return once({"unit": name, **request}, flags=[f"--units={units}"])


def test_the_skeleton_of_every_mode_runs_alone_and_on_a_fleet(fleet):
    team = Team(fleet)
    fleet.start(team.trust)
    for mode in [*FOLDER_MODES, "repository"]:
        unit = team.folder / mode
        runfleet("unit", "init", unit, f"--mode={mode}")
        assert json.loads(runfleet("unit", "validate", unit).stdout)["valid"]
        if mode == "repository":
            commit(unit)
            team.publish(unit, f"--id={mode}", *host_flags())
        else:
            assert ask(unit, mode, input=TEXT)["output"] == {"words": 4}
            team.publish(unit)
        assert fleet.ask({"unit": mode, "input": TEXT})["output"] == {"words": 4}


def test_init_overwrites_nothing_and_writes_no_invalid_id(folder):
    write_files(folder, {"notes": "mine"})
    assert "is not empty" in runfleet("unit", "init", folder, check=False).stderr
    assert "give another with --id" in runfleet("unit", "init", folder / "a@3", check=False).stderr
    assert [path.name for path in folder.iterdir()] == ["notes"]
    runfleet("unit", "init", folder / "a@3", '--id=yes: "no"')
    assert ask(folder / "a@3", 'yes: "no"', input=TEXT)["output"] == {"words": 4}


def test_the_examples_run_and_the_repository_among_them_is_not_called_broken():
    names = ["words-native", "words-command", "words-project", "words-inline"]
    requests = "".join(json.dumps({"unit": name, "input": TEXT}) + "\n" for name in names)
    units = f"--units={ROOT}/ops/examples"
    done = run(BIN / "runfleet-worker", "once", *host_flags(), units, stdin=requests)
    assert [result["output"] for result in rows(done.stdout)] == 4 * [{"words": 4}]
    assert "repository is a repository; `runfleet unit import`" in done.stderr
    assert "does not load" not in done.stderr


NATIVE = """
import dataclasses, datetime, decimal, enum, os
from . import helper

@dataclasses.dataclass
class Point:
    x: int

class Model:
    def model_dump(self, mode, by_alias=False): return {"orderId" if by_alias else "order_id": 1}

@dataclasses.dataclass
class Bill:
    due: datetime.date
    parts: list

def bill(request):
    paid = enum.Enum("State", {"PAID": "paid"}).PAID
    return Bill(datetime.date(2030, 1, 2), [decimal.Decimal("1.10"), paid, Model(), Point(1)])

def echo(request):
    print("a log line")
    return {**request, "here": os.getcwd(), "helper": helper.NAME}

async def later(request): return Point(1)
def fails(request): raise ValueError("out of stock")
def nothing(request): pass
number = 3
"""


def call(folder, reference, **request):
    files = {"shop/tools.py": NATIVE, "shop/helper.py": "NAME = 'h'", "needy.py": "import absent"}
    fields = {"onboarding_mode": "native", "artifact_source": {"ref": "shop.tools"}}
    write_unit(
        folder, "u", ["unused"], files, callable_ref=reference, run_config={"command": []}, **fields
    )
    return ask(folder, **request)


def test_a_native_function_runs_in_the_sandbox_and_may_print(folder):
    result = call(folder, "shop.tools:echo", input={"big": 2**70, "name": "Zoë"})
    assert result["output"] == {"big": 2**70, "name": "Zoë", "here": "/workspace", "helper": "h"}
    assert result["stdout"] == "a log line\n"


@pytest.mark.parametrize("reference", ["shop.tools:later", "shop.tools.later", "later"])
def test_a_native_function_may_be_a_coroutine_that_gives_a_dataclass(folder, reference):
    assert call(folder, reference)["output"] == {"x": 1}


def test_a_native_function_may_give_dates_and_models_with_aliases(folder):
    parts = ["1.10", "paid", {"orderId": 1}, {"x": 1}]
    assert call(folder, "bill")["output"] == {"due": "2030-01-02", "parts": parts}


def test_validate_finds_a_missing_module_and_a_link_that_leads_out(folder):
    assert "did not load" in call(folder, "shop.tool:echo")["message"]
    (folder / "u-1/shop/out").symlink_to("../../other")
    (folder / "u-1/shop/in").symlink_to("../needy.py")
    link, module = rows(runfleet("unit", "validate", folder / "u-1", check=False).stdout)
    assert link["code"] == "invalid_files" and "shop/out leads out" in link["message"]
    assert module["path"] == "/callable_ref" and "no shop/tool.py" in module["message"]


@pytest.mark.parametrize(
    ("reference", "reason", "cause"),
    [
        ("shop.tools:fails", "nonzero_exit", "ValueError: out of stock"),
        ("shop.tools:nothing", "output_invalid", "must be a JSON object, not null"),
        ("shop.tools:number", "nonzero_exit", "not a function"),
        ("shop.tools:ecko", "nonzero_exit", "callable_ref: shop.tools has no ecko"),
        ("needy:run", "nonzero_exit", "No module named 'absent'"),
    ],
)
def test_a_native_function_that_fails_says_why(folder, reference, reason, cause):
    result = call(folder, reference)
    assert verdict(result) == ("failed", reason)
    assert cause in result["message"] + result["stderr"]


def write_tar(path, *members):
    """A member is a name, a type, and a content or a link's target."""
    with tarfile.open(path, "w:gz") as archive:
        for name, kind, content in members:
            member = tarfile.TarInfo(name)
            member.type, member.mode = kind, 0o755
            if kind == tarfile.REGTYPE:
                member.size = len(content)
            else:
                member.linkname = content
            archive.addfile(member, io.BytesIO(content.encode()))


@pytest.mark.parametrize("name", ["source.tar.gz", "source.zip"])
def test_a_project_is_unpacked_into_its_working_directory(folder, name):
    fields = {"project_archive_ref": "archive://source", "run_config": {"working_directory": "app"}}
    unit = write_project(folder, "u", "sh tools/make >product", "cat product; ls ..", **fields)
    if name.endswith(".zip"):
        with zipfile.ZipFile(unit / name, "w") as archive:
            archive.writestr("tools/make", "pwd")
    else:
        write_tar(unit / name, ("tools/make", tarfile.REGTYPE, "pwd"))
    assert ask(folder)["output"] == {"text": "/workspace/app\napp\n"}


@pytest.mark.parametrize(("newer", "product"), [("main.c", "edited"), ("main.o", "stale")])
def test_make_sees_the_order_of_age_that_an_archive_has(folder, newer, product):
    files = {
        "Makefile": "main.o: main.c\n\tcp main.c main.o\n",
        "main.c": "edited",
        "main.o": "stale",
    }
    write_files(folder / "source", files)
    for name in files:
        os.utime(folder / "source" / name, (0, 2000 if name == newer else 1000))
    command = "make -q && cat main.o"
    unit = write_project(folder / "units", "u", "make", command, project_archive_ref="source.tgz")
    run("tar", "-czf", unit / "source.tgz", "-C", folder / "source", ".")
    assert ask(unit)["output"] == {"text": product}


def test_a_stale_product_in_a_projects_folder_is_made_anew(folder, backend):  # noqa: F811
    files = {
        "Makefile": "app: main.o vendor.a\n\tcat $^ >$@\nmain.o: main.c\n\tcp $< $@\n",
        "main.c": "edited",
        "main.o": "stale",
        "app": "\x7fELF stale",
        "vendor.a": " and kept",
    }
    build, command = "make", "make -q && cat app"
    if getattr(backend, "name", "") == "podman":  # The image has no make.
        build, command = "test main.o -ot main.c; cat main.c vendor.a >app", "cat app"
    write_project(folder / "units", "u", build, command, files)
    with Once(folder, backend, [f"--units={folder}/units"]) as asker:
        assert asker.must({"unit": "u"})["output"] == {"text": "edited and kept"}


def test_a_build_may_leave_a_git_folder(folder):
    write_project(folder, "u", "mkdir .git; echo kept >.git/HEAD", "cat .git/HEAD")
    assert ask(folder)["output"] == {"text": "kept\n"}


def test_bad_archives_are_refused_write_nothing_and_stop_no_other_unit(folder):
    units, outside = folder / "units", folder / "outside"
    outside.mkdir()
    file, link = tarfile.REGTYPE, tarfile.SYMTYPE
    archives = {
        "climbs": [("../../outside/x", file, "x")],
        "absolute": [(f"{outside}/x", file, "x")],
        "link": [("way", link, str(outside)), ("way/x", file, "x")],
        "hard-link": [("x", tarfile.LNKTYPE, "../../outside/x")],
        "device": [("x", tarfile.CHRTYPE, "")],
        "bomb": [],
    }
    for name, members in archives.items():
        unit = write_project(units, name, "true", project_archive_ref="source.tgz")
        write_tar(unit / "source.tgz", ("good", file, "x"), *members)
    (folder / "zeros").touch()
    run("truncate", "--size=300M", folder / "zeros")
    run("tar", "--sparse", "-czf", units / "bomb-1/source.tgz", "-C", folder, "zeros")
    write_files(units, {"garbled/unit.yaml": "unit_id: ["})
    write_unit(units, "sound", "echo {}")

    checked = runfleet("unit", "validate", *(units / f"{name}-1" for name in archives), check=False)
    problems = [(each["path"], each["code"]) for each in rows(checked.stdout)]
    assert problems == len(archives) * [("/project_archive_ref", "invalid_archive")]

    names = [*archives, "garbled", "sound"]
    flags = [f"--units={units}", f"--state-dir={folder}/state"]
    results = once(*({"unit": name, "run_id": name} for name in names), flags=flags)
    by_name = {result["run_id"]: result for result in results}
    assert by_name.pop("sound")["status"] == "succeeded"
    for result in by_name.values():
        assert verdict(result) == ("rejected", "unit_not_found")
        assert "did not load" in result["message"]
    assert list(outside.iterdir()) == [] and list(folder.rglob("x")) == []
