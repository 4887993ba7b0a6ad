"""Units from commits of git repositories."""

import json

import pytest
from harness import host_flags, once, rows, runfleet, write_files
from publishing import Team, answer, commit, git, listed

SCRIPT = """
import errno, json, os
try:
    open("scribble", "w")
except OSError as error:
    print(json.dumps({"says": open("word").read(), "error": errno.errorcode[error.errno],
                      "level": os.environ["LEVEL"], "top": sorted(os.listdir(".."))}))
"""


def config(**changes):
    script = {
        "entry": "src/main.py",
        "runtime": "python3",
        "working_directory": "data",
        "environment": {"LEVEL": "3"},
        "smoke": {"files_exist": ["data/word"], "stdout_contains": "says"},
    }
    return {"schema_version": 1, "scripts": {"main": {**script, **changes}}}


@pytest.fixture
def repository(folder):
    path = folder / "repository"
    files = {".zeroth.yaml": config(), "src/main.py": SCRIPT, "data/word": "first"}
    write_files(path, {**files, ".gitattributes": "data export-ignore\n"})
    commit(path)
    return path


def import_to(source, target, *flags):
    return runfleet("unit", "import", source, target, "--id=u", *host_flags(), *flags, check=False)


def test_a_commit_is_published_and_runs_from_a_read_only_checkout(fleet, repository):
    team = Team(fleet)
    first = git(repository, "rev-parse", "HEAD")
    write_files(repository, {"data/word": "second"})
    commit(repository)
    write_files(repository, {"data/word": "not committed"})

    url = repository.as_uri()
    name = json.loads(team.publish(url, f"--commit={first}", *host_flags()).stdout)["unit_id"]
    assert name.startswith("repo:") and name.endswith(":main")
    source = listed(fleet, "unit", "show", name)[0]["manifest"]["artifact_source"]
    assert source["commit_sha"] == first and source["ref"].startswith("sha256:")
    refused = team.publish(repository, *host_flags(), check=False)
    assert refused.returncode == 1 and "raise --unit-version" in refused.stderr
    published = team.publish(repository, "--unit-version=2", *host_flags())
    assert "what is not committed has no part in it" in published.stderr

    repository.rename(fleet.folder / "gone")
    fleet.start(team.trust)
    assert fleet.ask({"unit": f"{name}@1"})["output"] == {
        "says": "first",
        "error": "EROFS",
        "level": "3",
        "top": [".gitattributes", ".zeroth.yaml", "data", "src"],
    }
    assert answer(fleet, name) == "second"


def test_a_pointer_of_git_lfs_never_stands_in_for_its_file(folder, repository):
    pointer = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 5\n"
    write_files(repository, {"data/word": pointer})
    commit(repository)
    done = import_to(repository, folder / "unit")
    assert done.returncode == 1 and "smoke_file_missing" in done.stdout + done.stderr
    assert "data/word is left out, as its content lies in Git LFS" in done.stderr


@pytest.mark.parametrize("name", ["v1", "old", "HEAD~1", "trunk^", "short"])
def test_a_commit_may_be_named_as_git_names_it(folder, repository, name):
    git(repository, "tag", "--annotate", "--no-sign", "--message=One", "v1")
    git(repository, "branch", "old")
    name = git(repository, "rev-parse", "--short", "HEAD") if name == "short" else name
    write_files(repository, {"data/word": "second"})
    commit(repository)
    assert import_to(repository, folder / "unit", f"--commit={name}").returncode == 0
    assert (folder / "unit/checkout/data/word").read_text() == "first"


def test_an_imported_checkout_is_pinned_by_its_digest(folder, repository):
    import_to(repository, folder / "unit")
    flags = [f"--units={folder}/unit"]
    assert once({"unit": "u"}, flags=flags)["output"]["says"] == "first"
    write_files(folder, {"unit/checkout/data/word": "changed"})
    assert "does not match the folder checkout" in once({"unit": "u"}, flags=flags)["message"]


@pytest.mark.parametrize(
    ("files", "code"),
    [
        ({".zeroth.yaml": "a: ["}, "yaml_parse_error"),
        ({".zeroth.yaml": config(resources={"memory_mb": 4096})}, "resource_limit_above_ceiling"),
        ({".zeroth.yaml": config(network={"access": "full"})}, "network_access_denied_by_policy"),
        ({".zeroth.yaml": config(entry="src/other.py")}, "script_not_a_file"),
        ({"src/main.py": "raise SystemExit(3)"}, "smoke_exit_code_mismatch"),
        ({"src/main.py": "print({})"}, "smoke_stdout_mismatch"),
    ],
)
def test_a_commit_that_fails_a_check_makes_no_unit(folder, repository, files, code):
    write_files(repository, files)
    commit(repository)
    done = import_to(repository, folder / "unit")
    assert (done.returncode, [problem["code"] for problem in rows(done.stdout)]) == (1, [code])
    assert not (folder / "unit").exists()


def test_a_failed_smoke_run_publishes_nothing_and_input_can_mend_it(fleet, repository):
    team = Team(fleet)
    write_files(repository, {"src/main.py": "import json; print(json.loads(input())['word'])"})
    commit(repository)
    failed = team.publish(repository, *host_flags(), check=False)
    assert failed.returncode == 1 and "KeyError: 'word'" in failed.stderr
    assert fleet.read("units") == []
    passed = team.publish(repository, '--input={"word": "says"}', *host_flags())
    assert "the smoke run passed, but a request like it would fail" in passed.stderr


def test_a_wrong_place_or_commit_is_named(folder, repository):
    for source, flags, cause in [
        (repository / "src", [], "is not the top folder of a git repository"),
        (repository, ["--commit=nowhere"], 'has no commit "nowhere"'),
        ((folder / "absent").as_uri(), [], "cannot read the repository"),
    ]:
        assert cause in import_to(source, folder / "unit", *flags).stderr
    assert json.loads(runfleet("unit", "validate", repository / ".zeroth.yaml").stdout)["valid"]
    assert "clone" in runfleet("unit", "validate", repository.as_uri(), check=False).stderr


def test_a_wrong_id_or_network_grant_is_named(folder, repository):
    [problem] = rows(import_to(repository, folder / "unit", "--id=bad@1").stdout)
    assert (problem["file"], problem["code"]) == ("--id", "invalid_unit_id")
    write_files(repository, {".zeroth.yaml": config(network={"access": "full"})})
    commit(repository)
    done = runfleet("unit", "import", repository, folder / "unit", "--allow-network=r", check=False)
    assert done.returncode == 2 and "give --allow-network repo:" in done.stderr


def test_a_committed_cache_is_left_out_of_the_checkout(folder, repository):
    write_files(repository, {"src/__pycache__/main.pyc": ""})
    git(repository, "add", "--force", "src")
    commit(repository)
    assert import_to(repository, folder / "unit").returncode == 0
    assert [path.name for path in (folder / "unit/checkout/src").iterdir()] == ["main.py"]
