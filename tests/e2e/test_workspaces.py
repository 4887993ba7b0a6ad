"""Named workspaces: what is saved, what moves, and who may change them."""

# ruff: noqa: F811

import signal

import pytest
from askers import (  # noqa: F401
    MIB,
    SUCCEEDED,
    Once,
    backend,
    new_name,
    own_service,
    owned_folder,
    serving,
    shell,
    surveyed,
    text_file,
    tool,
    worker,
)
from engines import podman  # noqa: F401
from harness import until, verdict, write_files, write_unit
from stores import Blobs, OwnRedis, digest, scope

LEASE = "--lease-seconds=1"
CONFLICT = ("failed", "workspace_conflict")
TOO_LARGE = ("failed", "workspace_too_large")
FULL = ("failed", "blob_store_full")
COUNT = "n=$(cat count 2>/dev/null); sleep 0.02; echo $((n + 1)) | tee count"


def random_file(path, size):
    return f"head -c {size} /dev/urandom >{path}"


def head_key(service, name, tenant="default"):
    return f"{service.fleet.name}:workspace:{scope(tenant)}:{name}"


def head(service, name, tenant="default"):
    return service.redis.hash(head_key(service, name, tenant))


def test_every_kind_of_change_is_there_for_the_next_run(folder, backend):
    long = "n" * 200
    first = rf"""
        mkdir -p moved/deep gone/deep emptied hollow turns; chmod 700 hollow
        printf '\377\0' >'é b'; : >{long}; printf x >"$(printf 'latin\351')"; printf 1 >run
        for path in moved/deep/a gone/deep/a emptied/a turns/a file same; do printf 1 >$path; done
        ln -s run link; touch -d 2001-02-03 same
    """
    second = """
        mv moved renamed; rm -r gone emptied turns file; mkdir emptied file; printf 2 >turns
        chmod 755 run; ln -sf same link; printf 2 >same; touch -d 2001-02-03 same; mkfifo pipe
    """
    with Once(folder, backend) as asker:
        made = asker.must(shell(first, workspace="a b/é"))["workspace"]
        changed = asker.must(shell(second, workspace="a b/é"))["workspace"]
        found = asker.survey(workspace="a b/é")
        idle = asker.must(shell("date -ur same +%F", workspace="a b/é"))

    assert found == {
        "é b": surveyed(b"\xff\0"),
        long: surveyed(""),
        "latin\udce9": surveyed("x"),
        "run": surveyed("1", 0o755),
        "link": ["l", "same"],
        "same": surveyed("2"),
        "hollow": ["d", 0o700],
        "renamed": ["d", 0o755],
        "renamed/deep": ["d", 0o755],
        "renamed/deep/a": surveyed("1"),
        "emptied": ["d", 0o755],
        "file": ["d", 0o755],
        "turns": surveyed("2"),
    }
    assert idle["stdout"] == "2001-02-03\n"
    states = [(each["revision"], each["created"], each["changed"]) for each in (made, changed)]
    assert states == [(1, True, True), (2, False, True)]
    assert (changed["name"], changed["entries"], changed["bytes"]) == ("a b/é", len(found), 7)
    assert (idle["workspace"]["revision"], idle["workspace"]["changed"]) == (2, False)
    assert idle["workspace"]["listing"] == changed["listing"]


def test_a_pinned_workspace_is_the_host_folder_itself(folder, backend):
    home = owned_folder(folder)
    write_files(home, {"given": "by the host", ".git/config": "shown"})
    write_unit(folder / "units", "u", "echo {}", extras={"accepts_files": True})
    flags = [f"--units={folder}/units"]
    with Once(folder, backend, flags, pinned_workspaces={"home": str(home)}) as asker:
        if backend == "local":
            refused = asker.ask(shell("true", workspace="home"))
            assert verdict(refused) == ("rejected", "isolation_unavailable")
            return
        script = "cat given .git/config staged >out/joined; rm staged"
        fields = {"files": [text_file("staged", "!")], "collect": {"globs": ["out/*"]}}
        result = asker.must(shell(script, workspace="home", **fields))
        asker.must({**tool("write_file", file_path="by tool", content="a"), "workspace": "home"})
        for request in ({"unit": "u"}, {"inline": {"source": "print({})"}}):
            assert asker.ask({**request, "workspace": "home"})["status"] == "rejected"

    assert result["workspace"] == {"name": "home", "pinned": True}
    assert result["files"][0]["text"] == (home / "out/joined").read_text() == "by the hostshown!"
    assert (home / "by tool").stat().st_uid == home.stat().st_uid
    assert not (home / "staged").exists()


def test_a_workspace_that_was_emptied_stays_empty(worker):
    name = new_name()
    fresh = worker.must(shell("true", workspace=name))["workspace"]
    assert (fresh["created"], fresh["changed"], fresh["revision"]) == (True, False, 0)
    worker.stdout("touch a $OUTPUT_DIR/b", workspace=name)
    emptied = worker.must(shell("rm -r ./*", workspace=name))["workspace"]
    assert (emptied["revision"], emptied["entries"], emptied["listing"]) == (2, 0, None)
    assert worker.survey(workspace=name) == {}


def test_staged_files_are_saved_unless_they_are_read_only(worker):
    name = new_name()
    worker.stdout("printf saved >covered", workspace=name)
    files = [text_file(path, "staged", read_only=path != "a") for path in ("a", "b", "covered")]
    assert worker.stdout("cat covered", workspace=name, files=files) == "staged"
    assert worker.survey(workspace=name) == {"a": surveyed("staged"), "covered": surveyed("saved")}


def test_what_a_run_locks_itself_out_of_is_still_saved(worker):
    name = new_name()
    script = "mkdir d e; echo a | tee d/a >e/a; chmod 0 d/a d; chmod 555 e"
    worker.stdout(script, workspace=name)
    seen = worker.stdout("cat d/a e/a; stat -c %a d/a d e", workspace=name)
    assert seen.split() == ["a", "a", "400", "500", "555"]
    assert (
        worker.must(shell("chmod u+w d e; rm -r d e", workspace=name))["workspace"]["entries"] == 0
    )
    assert worker.survey(workspace=name) == {}


@pytest.mark.parametrize(("ending", "status"), [("exit 1", "failed"), ("sleep 600", "timed_out")])
def test_a_run_that_fails_is_saved_too(worker, ending, status):
    name, limits = new_name(), {"timeout_seconds": 1 if "sleep" in ending else 60}
    result = worker.ask(shell(f"printf a >a; {ending}", workspace=name, limits=limits))
    assert (result["status"], result["workspace"]["changed"]) == (status, True)
    assert worker.stdout("cat a", workspace=name) == "a"


def test_files_may_have_the_names_of_the_layouts_folders(worker):
    name = new_name()
    worker.stdout("rm -r out runs work; printf a | tee out >runs; ln -s /tmp work", workspace=name)
    expected = {"out": surveyed("a"), "runs": surveyed("a"), "work": ["l", "/tmp"]}
    assert worker.survey(workspace=name) == expected


def test_what_cannot_be_saved_fails_the_run_and_keeps_the_last_state(worker):
    name = new_name()
    worker.stdout("printf good >a", workspace=name)
    result = worker.ask(shell("rm a; mkdir -p $(seq -s/ 129)", workspace=name))
    assert verdict(result) == ("failed", "workspace_not_saved")
    assert "128 levels" in result["message"]
    assert worker.survey(workspace=name) == {"a": surveyed("good")}


def test_a_command_that_never_started_saves_nothing(worker):
    name = new_name()
    result = worker.ask(
        {"exec": {"argv": ["absent"]}, "files": [text_file("a")], "workspace": name}
    )
    assert verdict(result) == ("failed", "command_not_found")
    assert worker.survey(workspace=name) == {}


def test_a_change_within_one_workspace_does_not_show_in_its_twin(worker):
    names = [new_name(), new_name()]
    for name in names:
        worker.stdout("printf same | tee a >b", workspace=name)
    worker.stdout("printf more >>a; chmod 600 b", workspace=names[0])
    assert worker.survey(workspace=names[1]) == {"a": surveyed("same"), "b": surveyed("same")}
    assert worker.stdout("cat a b", workspace=names[0]) == "samemoresame"


@pytest.fixture(scope="module")
def service(stack):
    with serving(stack) as members:
        members.home = owned_folder(members.fleet.folder)
        members.fleet.unit("count", f"({COUNT}) >&2; echo {{}}", extras={"mounts": []})
        members.start(
            "--workspace-mb=2",
            other={"tenant": "other"},
            brief={"tenant": "brief", "workspace_hours": 0.0002},
            pinned={"pinned_workspaces": {"home": str(members.home)}},
        )
        yield members


def test_the_head_the_listing_and_the_audit_trail_agree(service):
    name = new_name()
    result = service.must(shell("mkdir d; printf a >d/a; ln -s d/a link", workspace=name))
    state, events = result["workspace"], service.events(result["run_id"])
    assert service.blobs.get_tree(state["listing"]) == {
        "d": ("d", 0o755, ""),
        "d/a": ("f", 0o644, b"a"),
        "link": ("l", 0o777, "d/a"),
    }
    stored = head(service, name)
    assert (stored["listing"], stored["revision"]) == (state["listing"], "1")
    assert (stored["bytes"], stored["entries"]) == ("1", "3")
    assert events["started"]["workspace"] == events["finished"]["workspace"] == name
    assert events["finished"]["workspace_revision"] == 1
    assert events["finished"]["workspace_listing"] == state["listing"]
    assert service.fleet.verify()["verified"]


def test_a_replay_changes_nothing_even_for_a_unit_without_side_effects(service):
    name = new_name()
    request = {"unit": "count", "workspace": name, "idempotency_key": name}
    first = service.must(request)
    assert service.stdout(COUNT, workspace=name) == "2\n"
    again = service.must(request)
    assert again["receipt"]["replayed"] and again["workspace"] == first["workspace"]
    assert (service.stdout("cat count", workspace=name), head(service, name)["revision"]) == (
        "2\n",
        "2",
    )
    elsewhere = service.ask({**request, "workspace": new_name()})
    assert verdict(elsewhere) == ("rejected", "idempotency_conflict")


@pytest.mark.parametrize(
    "script", [random_file("large", 2 * MIB - 3), "dd of=sparse bs=1M seek=100000 count=0 2>&-"]
)
def test_a_workspace_past_its_limit_keeps_its_last_good_state(service, script):
    name = new_name()
    service.stdout("printf good >a", workspace=name)
    result = service.ask(shell(f"printf evil >a; {script}; echo said; exit 3", workspace=name))
    assert (verdict(result), result["exit_code"], result["stdout"]) == (TOO_LARGE, 3, "said\n")
    assert (result["workspace"]["revision"], result["workspace"]["changed"]) == (1, False)
    assert service.survey(workspace=name) == {"a": surveyed("good")}


def test_the_limit_is_exact_and_counts_what_a_run_did_not_touch(service):
    name = new_name()
    service.stdout(random_file("a", 2 * MIB), workspace=name)
    assert verdict(service.ask(shell("printf x >b", workspace=name))) == TOO_LARGE


def test_a_cancelled_run_saves_nothing_and_frees_the_workspace(service):
    name = new_name()
    run_id = service.hold("touch a", workspace=name)
    service.fleet.cli("cancel", run_id)
    assert service.result(run_id)["status"] == "cancelled"
    assert "owner" not in head(service, name)
    assert service.survey(workspace=name) == {}


def test_a_run_that_waits_for_a_workspace_holds_up_no_other(service):
    name = new_name()
    holder = service.hold("", "printf first >a", workspace=name)
    waiter, cancelled = (service.send(shell("cat a", workspace=name), key) for key in "ab")
    service.stdout("true", workspace=new_name())
    service.fleet.cli("cancel", cancelled)
    assert service.result(cancelled)["status"] == "cancelled"
    assert waiter not in service.results
    service.fleet.open_gate(holder)
    assert service.result(waiter)["stdout"] == "first"


def test_a_workspace_that_is_deleted_under_a_run_is_a_conflict(service):
    name = new_name()
    run_id = service.hold("touch a", workspace=name)
    service.redis("DEL", head_key(service, name))
    service.fleet.open_gate(run_id)
    assert verdict(service.result(run_id)) == CONFLICT
    assert service.survey(workspace=name) == {}


def test_tenants_do_not_share_a_workspace_or_its_blobs(service):
    name = new_name()
    ours = service.must(shell("printf ours >a", workspace=name))["workspace"]
    theirs = service.must(shell("! cat a", workspace=name), topic="other")["workspace"]
    assert (theirs["created"], theirs["entries"]) == (True, 0)
    for file in ({"path": ".", "tree": ours["listing"]}, {"path": "a", "blob": digest("ours")}):
        refused = service.ask(shell("true", files=[file]), topic="other")
        assert verdict(refused) == ("rejected", "files_unavailable")

    same = service.must(shell("printf ours >a", workspace=name), topic="other")["workspace"]
    others = Blobs(service.redis, service.fleet.name, "other")
    assert others.get_tree(same["listing"]) == {"a": ("f", 0o644, b"ours")}


def test_a_listing_starts_a_copy_of_a_workspace(service):
    listing = service.must(shell("printf a >a", workspace=new_name()))["workspace"]["listing"]
    copy = service.survey(workspace=new_name(), files=[{"path": ".", "tree": listing}])
    assert copy == {"a": surveyed("a")}


def test_an_expired_workspace_is_not_silently_empty(service):
    """Its first run outlasts the time for which it may lie unused."""
    result = service.must(shell("touch a; sleep 1", workspace="w"), topic="brief")
    assert result["workspace"]["changed"]
    end = int(head(service, "w", "brief")["expires_at"])
    until(lambda: service.redis.now_ms() > end, "the workspace to expire", 5)
    for _ in range(2):
        late = service.ask(shell("true", workspace="w"), topic="brief")
        assert (verdict(late), late["receipt"]) == (("rejected", "workspace_expired"), None)


def test_runs_on_a_pinned_folder_take_turns(service):
    request = shell(COUNT, workspace="home")
    runs = [service.send(request, f"key-{n}", topic="pinned") for n in range(6)]
    assert sorted(int(service.result(run_id)["stdout"]) for run_id in runs) == [1, 2, 3, 4, 5, 6]
    assert (service.home / "count").read_text() == "6\n"


@pytest.fixture(scope="module")
def pair(stack):
    """Two workers, with a partition each."""
    with serving(stack, partitions=2) as members:
        members.start()
        members.start()
        names = {members.must(shell("true"), partition=n)["worker"] for n in range(2)}
        assert len(names) == 2
        yield members


def test_only_what_has_changed_moves(pair):
    name = new_name()

    def moved(partition, script):
        state = pair.must(shell(script, workspace=name), partition=partition)["workspace"]
        return [state[f"{way}_bytes"] // 100_000 for way in ("fetched", "uploaded")], state

    def is_still(partition, script):
        _, state = moved(partition, script)
        return (state["fetched_bytes"], state["uploaded_bytes"], state["changed"]) == (0, 0, False)

    assert moved(0, f"{random_file('large', 1_000_000)}; {random_file('a', 200_000)}")[0] == [0, 12]
    assert is_still(0, "cat large a >/dev/null")
    assert moved(1, random_file("a", 300_000))[0] == [12, 3]
    assert is_still(1, "true")
    assert moved(0, "mkdir d; mv large d; cp a b; chmod 600 a")[0] == [3, 0]
    assert moved(1, "cmp a b && test -s d/large")[0] == [0, 0]


def test_runs_take_turns_whatever_their_keys_and_workers(pair):
    request = shell(COUNT, workspace=new_name())
    results = [pair.send(request, f"key-{n}", partition=n % 2) for n in range(16)]
    results = [pair.result(run_id) for run_id in results]
    assert {verdict(result) for result in results} == {SUCCEEDED}
    assert sorted(int(result["stdout"]) for result in results) == list(range(1, 17))
    assert all(int(each["stdout"]) == each["workspace"]["revision"] for each in results)
    assert len({result["worker"] for result in results}) == 2


def test_a_workspace_whose_blob_is_lost_is_not_run_on(pair):
    name = new_name()
    pair.must(shell("printf lost >a", workspace=name), partition=0)
    pair.redis("DEL", pair.blobs.key(digest("lost")))
    result = pair.ask(shell("true", workspace=name), partition=1)
    assert verdict(result) == ("rejected", "files_unavailable")
    assert head(pair, name)["revision"] == "1"


def test_a_worker_that_is_killed_leaves_the_old_state(own_service):
    service = own_service
    first = service.start(LEASE)
    service.stdout("printf old | tee a >b", workspace="w")
    run_id = service.hold("printf new >a; rm b", workspace="w")
    first.kill()
    service.start(LEASE)
    assert verdict(service.result(run_id)) == ("ambiguous", "worker_lost")
    assert service.survey(workspace="w") == {"a": surveyed("old"), "b": surveyed("old")}
    assert head(service, "w")["revision"] == "1"


def test_a_late_owner_gets_a_conflict(own_service):
    service = own_service
    first = service.start(LEASE)
    late = service.hold("printf late | tee a >b", workspace="w")
    first.process.send_signal(signal.SIGSTOP)
    service.start(LEASE)
    assert service.result(late)["status"] == "ambiguous"
    service.stdout("printf newer >a", workspace="w")

    service.fleet.open_gate(late)
    first.process.send_signal(signal.SIGCONT)
    until(lambda: service.poll()[late]["status"] != "ambiguous", "its definite result")
    assert (verdict(service.result(late)), service.result(late)["exit_code"]) == (CONFLICT, 0)
    assert service.blobs.get_tree(head(service, "w")["listing"]) == {"a": ("f", 0o644, b"newer")}
    replay = service.ask({**service.requests[late], "run_id": "again", "idempotency_key": late})
    assert verdict(replay) == CONFLICT and replay["receipt"]["replayed"]


def test_a_full_store_gives_up_only_what_nothing_needs(own_service):
    service = own_service
    service.start("--blob-mb=4")
    kept = service.must(shell(random_file("a", MIB), workspace="kept"))["workspace"]["listing"]
    before = service.blobs.get_tree(kept)
    loose = service.blobs.put(bytes(2 * MIB))
    grow = shell(f"{random_file('b', 2 * MIB)}; echo said", workspace="w")
    take = shell(random_file("b", 2 * MIB), collect={"globs": ["b"]})

    full = service.ask(grow)
    assert (verdict(full), full["stdout"]) == (FULL, "said\n") and "--blob-mb" in full["message"]
    assert verdict(service.ask(take)) == FULL
    assert service.survey(workspace="w") == {}

    service.blobs.age()
    assert service.must(grow)["workspace"]["changed"]
    assert service.blobs.get(loose) is None and service.blobs.get_tree(kept) == before

    # What a workspace held before its last change is free as well.
    service.stdout("rm b", workspace="w")
    service.blobs.age()
    service.must(take)
    assert int(service.redis("HGET", f"{service.fleet.name}:stash:terms", "used")) <= 4 * MIB


def test_blobs_may_have_a_redis_of_their_own_and_runs_wait_for_it(own_service):
    service = own_service
    second = OwnRedis(service.fleet.folder)
    with second.running() as redis:
        service.start(f"--blob-redis-url={second.url}")
        state = service.must(shell("printf a >a", workspace="w", live=True))["workspace"]
        blobs = Blobs(redis, service.fleet.name)
        assert blobs.get_tree(state["listing"]) == {"a": ("f", 0o644, b"a")}
        assert head(service, "w")["listing"] == state["listing"]
        for pattern in ("stash:*", "live:*:output"):
            assert redis("KEYS", f"{service.fleet.name}:{pattern}")
            assert not service.redis("KEYS", f"{service.fleet.name}:{pattern}")
        files = [{"path": "b", "blob": blobs.put(b"b")}]
        saver = service.hold("printf c >c", workspace="w")

    service.fleet.open_gate(saver)
    fetcher = service.send(shell("cat b", files=files))
    service.stdout("true")
    assert not {saver, fetcher} & set(service.poll())
    with second.running():
        assert service.result(fetcher)["stdout"] == "b"
        assert verdict(service.result(saver)) == SUCCEEDED
        assert service.stdout("cat a c", workspace="w") == "ac"


def test_a_mount_that_is_moved_with_its_folder_is_never_saved(worker):
    name = new_name()
    worker.must(shell("mkdir d; printf mine >d/keep", workspace=name))
    staged = [text_file("d/keep", "staged", read_only=True)]
    for script in ("mv d e", "mv d e; mkdir d; touch d/keep"):
        result = worker.ask(shell(script, workspace=name, files=staged))
        assert (
            verdict(result) == ("failed", "workspace_not_saved") and "d/keep" in result["message"]
        )
    assert worker.stdout("cat */keep", workspace=name) == "mine"


def test_runs_leave_no_folder_of_their_own_in_a_pinned_workspace(folder):
    pinned = owned_folder(folder)
    with Once(folder, pinned_workspaces={"p": str(pinned)}) as asker:
        assert asker.stdout("touch $RUN_DIR/a; echo $RUN_DIR", workspace="p").startswith(
            "/tmp/run_"
        )
    assert not list(pinned.glob("runs/*"))
