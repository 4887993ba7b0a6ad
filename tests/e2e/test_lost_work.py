"""What a workspace does not keep, and how the result and a tool's text say so."""

# ruff: noqa: F811

import json

from askers import (  # noqa: F401
    MIB,
    Once,
    backend,
    own_service,
    shell,
    surveyed,
    text_file,
    tool,
)
from engines import podman  # noqa: F401
from harness import until, verdict, write_files
from stores import scope

SECRET = "sk_live_51Hx9Qm2"
MARKER = "[REDACTED:KEY]"
KEYED = {"secrets": {"KEY": "key"}, "workspace": "w"}
LOST = "[work lost: nothing that this call changed in the workspace was saved"


def command(text, **fields):
    return {**tool("shell", command=text, timeout=60), "workspace": "w", **fields}


def keyed_worker(folder, backend="native"):
    write_files(folder, {"secrets/key": SECRET})
    flags = [f"--secrets-dir={folder}/secrets"]
    return Once(folder, backend, flags, secrets={"exec": ["key"], "tool": ["key"]})


def test_a_change_that_holds_a_secret_is_left_out_and_the_rest_is_saved(folder, backend):
    script = """
        echo $KEY >>config; echo "token=$KEY" >new; printf fine >fine; rm gone
        rm -r was-folder; echo $KEY >was-folder; ln -s $KEY link; mkdir $KEY; touch $KEY/inner
        echo done
    """
    with keyed_worker(folder, backend) as asker:
        asker.stdout("printf old >config; : >gone; mkdir was-folder; : >was-folder/a", **KEYED)
        result = asker.must(command(script, **KEYED))
        found = asker.survey(workspace="w")

    assert found == {
        "config": surveyed("old"),
        "fine": surveyed("fine"),
        "was-folder": ["d", 0o755],
        "was-folder/a": surveyed(""),
    }
    left_out = ["config", "link", "new", MARKER, f"{MARKER}/inner", "was-folder"]
    assert (result["workspace"]["left_out"], result["workspace"]["left_out_count"]) == (left_out, 6)
    assert result["output"]["text"].startswith("done\n[not saved, as each holds a secret: config, ")
    assert SECRET not in json.dumps(result)


def test_a_secret_is_found_anywhere_in_a_file_but_what_was_stored_stays(folder):
    with keyed_worker(folder) as asker:
        asker.must(shell("true", workspace="w", files=[text_file("given", SECRET)]))
        moved = asker.must(shell("mv given moved", **KEYED))["workspace"]
        assert moved["changed"] and "left_out" not in moved

        script = f"""
            (head -c {4 * MIB - 5} /dev/zero; printf $KEY; head -c 99 /dev/zero) >across-pieces
            printf '"\\\\u0073%s"' ${{KEY#s}} >escaped
            printf '%%73%s' ${{KEY#s}} >in-a-url
            for n in $(seq 29); do echo $KEY >many-$n; done
        """
        hidden = asker.must(shell(script, **KEYED))["workspace"]
        assert (hidden["changed"], hidden["left_out_count"]) == (False, 32)
        assert (hidden["left_out"][:2], len(hidden["left_out"])) == (
            ["across-pieces", "escaped"],
            20,
        )
        assert asker.survey(workspace="w") == {"moved": surveyed(SECRET)}

        written = asker.must({**tool("write_file", file_path="a", content=SECRET + "\n"), **KEYED})
        assert written["output"]["text"].startswith("Wrote 17 bytes to a\n[not saved, as each")
        noisy = asker.must(command("yes $KEY | head -n 200000; echo end", **KEYED))["output"]
        assert noisy["text"].endswith(f"{MARKER}\nend") and SECRET[-4:] not in noisy["text"]


def test_a_secret_is_found_in_a_commit_and_in_a_gzip(folder):
    commit = "git add -A; git commit -qm"
    with keyed_worker(folder) as asker:
        clean = asker.must(shell(f"git init -q; seq 999 >a; {commit} one; gzip -k a", **KEYED))
        assert "left_out" not in clean["workspace"]
        # The packs start with objects and differences that hold no secret.
        script = f"""
            padded() {{ seq $1; echo $KEY; seq 999; }}
            echo new >b; padded 9 >.env; padded 8 >.env2; {commit} two; rm .env .env2
            (seq 9 | gzip; padded 700000 | gzip -1) >late.gz
            for format in sha1 sha256; do (
                git init -q --object-format=$format /tmp/$format; cd /tmp/$format
                for n in 997 998 999; do seq $n >$n; done; padded 1 | tac >z; {commit} three
                git repack -adq; git clone -q --bare --no-hardlinks . /workspace/$format.git
            ) done
        """
        left_out = asker.must(shell(script, **KEYED))["workspace"]["left_out"]
        later = asker.stdout("git fsck --no-dangling && git log --format=%s && ls", workspace="w")

    assert left_out == [".git", "late.gz", "sha1.git", "sha256.git"]
    assert later.split() == ["one", "a", "a.gz", "b"]


def test_a_model_is_told_when_its_workspace_could_not_be_saved(folder):
    staged = [text_file("d/keep", read_only=True)]
    with Once(folder, workspace_mb=1) as asker:
        large = asker.ask(command(f"head -c {2 * MIB} /dev/zero >a; echo build ok"))
        moved = asker.ask(command("mv d e; exit 3", files=staged))
        asker.must(command(f"head -c {MIB} /dev/zero >a"))
        written = asker.ask({**tool("write_file", file_path="b", content="b"), "workspace": "w"})
        failed = asker.ask(command("rm a; exit 3"))
        full = asker.ask(
            command(f"head -c {3 * MIB} /dev/zero >/tmp/a; true", limits={"disk_mb": 2})
        )

    assert verdict(large) == verdict(written) == ("failed", "workspace_too_large")
    assert large["output"]["text"] == f"build ok\n{LOST}; {large['message']}]"
    assert written["output"]["text"].startswith(f"Wrote 1 bytes to b\n{LOST}")
    assert moved["output"]["text"].startswith(f"[exit code: 3]\n{LOST}")
    assert failed["output"]["text"] == "[exit code: 3]" and failed["workspace"]["changed"]
    assert "met its limit of" in full["output"]["text"]


def test_a_model_is_told_of_a_conflict_a_cancellation_and_a_lost_worker(own_service):
    fleet = own_service.fleet
    first = own_service.start("--lease-seconds=1")

    def start(name, change):
        wait = f"touch /shared/{name}.on; until [ -e /shared/{name} ]; do sleep 0.02; done"
        request = command(f"{change}; {wait}; echo ok", workspace=name, mounts=fleet.mounts())
        own_service.send({**request, "run_id": name})
        until((fleet.shared / f"{name}.on").exists, "the run's start")

    def ending(name):
        result = own_service.result(name)
        return result["reason"], result["output"]["text"]

    start("deleted", "touch a")
    own_service.redis("DEL", f"{fleet.name}:workspace:{scope('default')}:deleted")
    fleet.open_gate("deleted")
    reason, text = ending("deleted")
    assert reason == "workspace_conflict" and text.startswith(f"ok\n{LOST}")

    start("cancelled", "touch a")
    fleet.cli("cancel", "cancelled")
    reason, text = ending("cancelled")
    assert reason == "cancel_requested" and text.startswith(LOST)

    start("orphan", "touch a")
    first.kill()
    own_service.start("--lease-seconds=1")
    reason, text = ending("orphan")
    assert reason == "worker_lost" and "may not have been saved" in text
