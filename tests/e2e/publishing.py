"""What the tests of the registry, of builds and of the five modes share."""

import json

from harness import checked, rows, run, runfleet, write_unit


class Team:
    """People with a signing key, and units that no worker has in its --units folder."""

    def __init__(self, fleet, name="team"):
        self.fleet = fleet
        self.folder = fleet.folder / name
        self.key = fleet.folder / f"{name}.key"
        self.key_id = json.loads(runfleet("keygen", self.key).stdout)["key_id"]
        self.trust = f"--trust={self.key}.pub"

    def write(self, name, says, **fields):
        """A unit whose output comes from one of its files."""
        files = {"answer.json": {"says": says}, **fields.pop("files", {})}
        return write_unit(self.folder, name, ["cat", "answer.json"], files, **fields)

    def publish(self, source, *flags, **options):
        return self.fleet.cli("unit", "publish", source, f"--key={self.key}", *flags, **options)

    def release(self, name, says, *flags, **fields):
        return json.loads(self.publish(self.write(name, says, **fields), *flags).stdout)

    def revoke(self, name, *flags, **options):
        return self.fleet.cli("unit", "revoke", name, f"--key={self.key}", *flags, **options)


def answer(fleet, name):
    """What a unit of Team.write() says, or else why it does not."""
    result = fleet.ask({"unit": name})
    return result["reason"] or result["output"]["says"]


def registry_records(fleet):
    return [checked("publication", text) for text in fleet.read("units")]


def listed(fleet, *arguments):
    return rows(fleet.cli(*arguments).stdout)


def write_project(units, name, build, command="cat product", files=None, **fields):
    """Both commands are the shell's, and the output is text."""
    defaults = {"project_archive_ref": ".", "output_mode": "text_stdout"}
    return write_unit(
        units,
        name,
        command,
        files,
        onboarding_mode="project",
        build_config={"command": ["sh", "-ec", build]},
        **{**defaults, **fields},
    )


def git(folder, *arguments):
    author = ("-c", "user.name=Test", "-c", "user.email=test@example.com")
    return run(
        "git", "-C", folder, *author, "-c", "commit.gpgsign=false", *arguments
    ).stdout.strip()


def commit(folder):
    git(folder, "init", "--quiet", "--initial-branch=trunk")
    git(folder, "add", "--all")
    git(folder, "commit", "--quiet", "--message=Work")
    return git(folder, "rev-parse", "HEAD")
