"""The folders out, runs, skills and work: made for the requests that use them, and for no other."""

# ruff: noqa: F811

import base64

from askers import (  # noqa: F401
    Once,
    backend,
    collect,
    new_name,
    owned_folder,
    shell,
    text_file,
    tool,
    worker,
)
from engines import podman  # noqa: F401
from harness import once, verdict, write_unit

ALL = ["out", "runs", "skills", "work"]


def test_each_folder_is_made_only_for_a_request_that_uses_it(folder, backend):
    script = base64.b64encode(b": $SKILLS_DIR").decode()
    cases = [
        ("", {"workspace": "w", "collect": collect("out", "**/*.csv", "outer/*")}, []),
        ("test -d $RUN_DIR", {"collect": collect("out/*")}, ["out", "runs"]),
        ("", {"layout": True, "workspace": "w"}, ALL),
    ]
    decided_alike_on_every_backend = [
        ("", {"workspace": "w"}, []),
        (": $WORKSPACE_DIR $MY_WORK_DIR $OUTPUT_DIRS out/a", {"layout": False}, []),
        ("test -d $OUTPUT_DIR", {}, ["out"]),
        ("", {"collect": collect("{out,work}/**")}, ["out", "work"]),
        ("", {"files": [text_file("work/inputs/a")]}, ["work"]),
        ("", {"files": [text_file("s", "cd\n${WORK_DIR}")]}, ["s", "work"]),
        ("", {"files": [{"path": "s", "base64": script}]}, ["s", "skills"]),
    ]
    with Once(folder, backend) as asker:
        for first, fields, names in cases + decided_alike_on_every_backend * (backend == "native"):
            listed = asker.stdout(f"set -e\n{first}\nls -A", **fields)
            assert listed.split() == names, (first, fields)


def test_the_other_kinds_follow_the_same_rule(worker):
    def text(request, **fields):
        return worker.must({**request, **fields})["output"]["text"]

    assert text(tool("shell", command="ls -A", timeout=60)) == "(no output)"
    listing = "import os; os.environ['WORK_DIR']; print(*os.listdir())"
    assert text(tool("run_python", code=listing, timeout=60)) == "work"
    assert (
        text(tool("shell", command="pwd", cwd="work", timeout=60), layout=True) == "/workspace/work"
    )
    rows = text(tool("list_files"), layout=True).splitlines()
    assert [row.split()[-1] for row in rows] == [f"{name}/" for name in ALL]
    blocks = [{"language": "bash", "code": code} for code in ("ls", "touch $OUTPUT_DIR/a")]
    assert worker.must({"code": {"blocks": blocks}})["stdout"] == "out\n"
    inline = {"inline": {"source": "import os; os.chdir(os.environ['RUN_DIR']); print({})"}}
    for _ in ("cold", "warm"):
        assert worker.must({**inline, "layout": True})["output"] == {}
    own = {"exec": {"shell": "echo $WORK_DIR; ls", "env": {"WORK_DIR": "/tmp"}}}
    assert worker.must(own)["stdout"] == "/tmp\n"


def test_git_clones_into_a_workspace_and_a_program_may_be_named_out(worker):
    clone = "git init -q /tmp/r; git clone -q /tmp/r . 2>/dev/null && echo ok"
    assert worker.stdout(clone, workspace=new_name()) == "ok\n"
    name = new_name()
    build = "echo 'int main(void) { return 0; }' >a.c; cc -o out a.c && ./out && echo ok"
    assert worker.stdout(build, workspace=name) == "ok\n"
    assert worker.stdout("./out && echo kept", workspace=name, layout=True) == "kept\n"


def test_folders_of_those_names_that_a_workspace_holds_are_its_own(worker):
    name = new_name()
    worker.stdout("touch out/a work/b; mkdir runs/old", workspace=name, layout=True)
    worker.stdout("rm work/b; mkdir skills", workspace=name)
    idle = worker.must(shell("find * | sort", workspace=name))
    assert idle["stdout"].split() == ["out", "out/a", "runs", "runs/old", "skills", "work"]
    assert not idle["workspace"]["changed"]
    assert not worker.must(shell("true", workspace=name, layout=True))["workspace"]["changed"]


def test_a_pinned_workspace_gets_no_folder_that_was_not_asked_for(folder):
    pinned = owned_folder(folder)
    with Once(folder, pinned_workspaces={"p": str(pinned)}) as asker:
        asker.stdout("touch $RUN_DIR/a", workspace="p")
    assert not list(pinned.iterdir())


def test_a_unit_that_takes_no_files_takes_no_layout(folder):
    write_unit(folder, "closed", "echo {}")
    write_unit(folder, "open", "cd $OUTPUT_DIR/../out && echo {}", extras={"accepts_files": True})
    requests = [{"unit": name, "layout": True} for name in ("closed", "open")]
    closed, opened = once(*requests, flags=[f"--units={folder}"])
    assert (verdict(closed), opened["output"]) == (("rejected", "files_not_allowed"), {})
