"""The table in docs/limits.md is the source's, and input past a limit is told the limit."""

import functools
import re
import time

import pytest
from harness import BIN, ROOT, as_line, once, run, runfleet, write_files, write_unit

KIB, MIB = 1 << 10, 1 << 20
MILLISECONDS = {"ms": 1, "s": 1000, "minute": 60_000, "hour": 3_600_000, "day": 86_400_000}
SCALES = {"KiB": KIB, "MiB": MIB, "GiB": 1 << 30, "million": 10**6}
MACROS = {"KIB": KIB, "MIB": MIB, "MS_PER_SECOND": 1000}
# Bounds on buffers, on the wording of messages, and on what a limit in the table already bounds.
INTERNAL = """
    ABANDONED_CHAINS_MAX ANSWER_BYTES_MAX ATTEMPTS_MAX BAR_WIDTH_MAX
    BOUND_BYTES_MAX BYTES_MAX CACHED_BYTES_MAX CAPTURE_ALL_BYTES_MAX CHUNKS_IN_PIPE_MAX
    COMPLAINT_BYTES_MAX COMPLAINT_SHOWN_BYTES_MAX COUNT_MAX DATA_BYTES_MAX DESCRIPTORS_MAX
    DOCUMENT_BYTES_MAX ENGINES_BYTES_MAX ENTRY_LINE_BYTES_MAX EXPONENT_MAX FRAME_BYTES_MAX
    GRANTS_BYTES_MAX
    GRID_COLUMNS_MAX HEAD_BYTES_MAX JSON_RECORD_DEPTH_MAX KAFKA_KEY_FILES_MAX KEYWORD_PARTNERS_MAX
    LINE_BYTES_MOST LOCATION_BYTES_MAX MESSAGE_BYTES_MAX NAMED_MAX NUMBER_MOST OBJECT_BYTES_MAX
    PACKET_FDS_MAX PACK_BYTES_MAX PLUG_BYTES_MAX PROC_FILE_BYTES_MAX REDIS_WORDS_MAX REMOVALS_MAX
    REQUEST_BYTES_MAX RESOLVER_FILE_BYTES_MAX ROUNDS_MAX RULES_MAX SANDBOX_MOUNTS_MAX STRANDED_MAX
    SURVEY_INTERVAL_MS_MOST
    SUGGESTION_WORD_MAX TEXTS_BYTES_MAX TOPIC_LINES_MAX TYPED_BYTES_MAX UNCHECKED_BYTES_MAX
    UNSEALED_HELD_MAX USEFUL_ZEROS_MAX USUAL_STEPS_MAX VALUE_BYTES_MAX VERSION_MOST WINDOW_MAX
"""
# Their ranges are those of a type, or of another setting.
UNLISTED_SETTINGS = "first-uid hours offset unit-version wait-seconds"
DEFINITIONS = [
    r"^#define (\w+) (.+?)(?: +/\*.*)?$",
    r'\{ "(\w+)", .*\.size_max = (\d+)',
    r"\[(LIMIT_\w+)\] = (?:\{ [\d.]+, )?(\d+),",
    r"^ +\.(\w+) = (\d+),$",
]


@functools.cache
def constants():
    """Every file, name and expression."""
    found = []
    for top in ("shared", "worker", "producer"):
        for path in (ROOT / top).rglob("*.[ch]"):
            text = path.read_text()
            found += [
                (path, *each) for form in DEFINITIONS for each in re.findall(form, text, re.M)
            ]
        for path in (ROOT / top).rglob("*.lua"):
            for names, values in re.findall(r"^local ([A-Z_, ]+) = (.+)", path.read_text(), re.M):
                pairs = zip(names.split(", "), values.split(", "), strict=False)
                found += [(path, *pair) for pair in pairs]
    return found


@functools.cache
def ranged_settings():
    """The default, if it has one, and the range of each."""
    found = {}
    for row in (ROOT / "shared/settings/table.c").read_text().split("[SETTING_")[1:]:
        if bounds := re.search(r"RANGE\((.+?), (.+?)\)", row):
            fallback = re.findall(r'\.fallback = "(\d+)"', row)
            found[re.search(r'"(.+?)"', row)[1]] = [*fallback, *bounds.groups()]
    return found


def evaluate(expression):
    arithmetic = re.sub(r'\((size_t|int64_t)\)|INT64_C|"', "", expression)
    arithmetic = re.sub(r"[A-Z]\w+", lambda name: str(value_of(name[0])), arithmetic)
    assert re.fullmatch(r"[\d ()*/+<-]+", arithmetic), expression
    return eval(arithmetic)


def value_of(reference):
    """Of NAME, or of FILE:NAME where several files have that name."""
    if reference in MACROS:
        return MACROS[reference]
    file, _, wanted = reference.rpartition(":")
    found = [
        expression
        for path, name, expression in constants()
        if name == wanted and (not file or path.match(file))
    ]
    assert len(found) == 1, f"the source defines {reference} {len(found)} times"
    return evaluate(found[0])


def table():
    """The subject, the limit and the references of each row that is not a heading."""
    text = (ROOT / "docs/limits.md").read_text().partition("\n## ")[0]
    rows = [line.split("|")[1:-1] for line in text.split("\n") if line.startswith("|")][2:]
    return [
        (what.strip(), limit, "".join(re.findall(r"<!--(.*)-->", past)).split())
        for what, limit, _, past in rows
        if "**" not in what
    ]


def in_units_of(reference, number, unit):
    number = int(number.replace(",", ""))
    if "_MS" in reference:
        return number * MILLISECONDS[unit if unit in MILLISECONDS else unit.removesuffix("s")]
    return number if reference.endswith("_MIB") else number * SCALES.get(unit, 1)


def test_every_number_in_the_table_is_the_sources():
    for what, limit, references in table():
        expected = []
        for reference in references:
            setting = ranged_settings().get(reference)
            values = map(evaluate, setting) if setting else [value_of(reference)]
            expected += [(reference, value) for value in values]
        written = re.findall(r"(\d+(?:,\d{3})*)(?: ([A-Za-z]+))?", limit)
        assert len(written) == len(expected) > 0, what
        for (reference, value), amount in zip(expected, written, strict=True):
            assert in_units_of(reference, *amount) == value, f"{what}: {reference}"


def test_every_limit_of_the_source_is_in_the_table_or_is_internal():
    listed = {each.rpartition(":")[2] for _, _, references in table() for each in references}
    limits = {name for _, name, _ in constants() if re.search(r"_(MAX|MOST)$", name)}
    known = listed | {*INTERNAL.split(), *UNLISTED_SETTINGS.split()}
    missing = sorted((limits | set(ranged_settings())) - known)
    assert not missing, f"give these a row in docs/limits.md, or add them to INTERNAL: {missing}"


def command(**keys):
    return {"exec": {"argv": ["true"]}, **keys}


def names(count, value):
    return {f"N{number}": value for number in range(count)}


def files(count, **keys):
    return command(files=[{"path": f"f{number}", "text": "", **keys} for number in range(count)])


def at_path(path):
    return command(files=[{"path": path, "text": ""}])


def long_path(size):
    return (("d" * 99 + "/") * size)[: size - 1] + "f"


def collect(**keys):
    return command(collect={"globs": ["*"], **keys})


def mounts(count):
    return [{"source": "/srv", "target": f"/m{number}"} for number in range(count)]


def padded(size):
    return as_line(command(input={"a": "x" * (size - len(as_line(command(input={"a": ""}))))}))


def nested(depth):
    return '{"exec": {"argv": ["true"]}, "input": {"a": ' + "[" * depth + "]" * depth + "}}"


# Each makes a request that has so much of what the constant limits.
REQUESTS = {
    "RECORD_BYTES_MAX": padded,
    "JSON_DEPTH_MAX": lambda n: nested(n - 2),
    "REQUEST_ID_BYTES_MAX": lambda n: command(idempotency_key="k" * n),
    "LABELS_MAX": lambda n: command(labels=names(n, "v")),
    "LABEL_BYTES_MAX": lambda n: command(labels={"a": "v" * n}),
    "SECRETS_MAX": lambda n: command(secrets=names(n, "ref")),
    "REF_BYTES_MAX": lambda n: command(secrets={"A": "r" * n}),
    "MOUNTS_MAX": lambda n: command(mounts=mounts(n)),
    "record/request.c:env": lambda n: {"exec": {"argv": ["true"], "env": names(n, "v")}},
    "CODE_BLOCKS_MAX": lambda n: {"code": {"blocks": [{"language": "sh", "code": ":"}] * n}},
    "REQUEST_WINDOW_MAX": lambda n: command(live={"terminal": True, "rows": n}),
    "REQUEST_FILES_MAX": files,
    "MOUNTED_FILES_MAX": lambda n: files(n, read_only=True),
    "ENTRY_PATH_BYTES_MAX": lambda n: at_path(long_path(n)),
    "ENTRY_NAME_BYTES_MAX": lambda n: at_path("f" * n),
    "ENTRY_DEPTH_MAX": lambda n: at_path("/".join("d" * n)),
    "GLOBS_MAX": lambda n: collect(globs=list(names(n, None))),
    "GLOB_BYTES_MAX": lambda n: collect(globs=[long_path(n)]),
    "GLOB_NAMES_MAX": lambda n: collect(globs=["/".join("d" * n)]),
    "COLLECT_FILES_MAX": lambda n: collect(max_files=n),
    "COLLECT_BYTES_MAX": lambda n: collect(max_total_bytes=n),
    "MAX_CHARS_MOST": lambda n: {
        "tool": {"name": "read_file", "arguments": {"filename": "a", "max_chars": n}}
    },
}


def tells(message, limit):
    """Whether it gives the limit, as a number or in a unit."""
    forms = [f"{limit}", f"{limit:,}"]
    forms += [f"{limit // scale} {unit}" for unit, scale in SCALES.items() if limit % scale == 0]
    return any(re.search(rf"(?<![\d,]){form}\b", message) for form in forms)


@pytest.mark.parametrize("constant", REQUESTS)
def test_a_request_may_reach_a_limit_and_is_told_the_one_that_it_passes(constant):
    """No kind is allowed, so a request that is valid gets no further than the policy."""
    limit = value_of(constant)
    within, past = once(REQUESTS[constant](limit), REQUESTS[constant](limit + 1), flags=())
    assert within["reason"] == "kind_not_allowed", within["message"]
    assert past["reason"] == "invalid_request"
    assert tells(past["message"], limit), past["message"]


def test_a_command_that_is_too_long_is_told_the_limit():
    limit = value_of("COMMAND_BYTES_MAX")
    result = once({"exec": {"argv": ["true", "x" * limit]}})
    assert result["reason"] == "input_invalid" and tells(result["message"], limit), result


def contract(schema):
    return {"input_contract_ref": "contract://c", "files": {"contracts/c.json": schema}}


def patterns(count):
    return contract({"allOf": [{"pattern": f"a{number}"} for number in range(count)]})


# Each gives the fields of a unit that has at least so much.
UNITS = {
    "MANIFEST_BYTES_MAX": lambda n: {"run_config": {"environment": {"A": "x" * n}}},
    "TREE_PATH_BYTES_MAX": lambda n: {"files": {long_path(n): ""}},
    "TREE_DEPTH_MAX": lambda n: {"files": {"/".join("d" * n): ""}},
    "MOUNTS_MAX": lambda n: {"extras": {"mounts": mounts(n)}},
    "READ_ONLY_PATHS_MAX": lambda n: {"extras": {"read_only_paths": list(names(n, None))}},
    "RETRY_ATTEMPTS_MAX": lambda n: {"extras": {"retry": {"max_attempts": n}}},
    "container.c:ITEMS_MAX": lambda n: {
        "extras": {"container": {"image": "i", "env": names(n, "v")}}
    },
    "CONTRACT_BYTES_MAX": lambda n: contract({"title": "x" * n}),
    "NODES_MAX": lambda n: contract({"allOf": [{}] * n}),
    "PATTERNS_MAX": patterns,
    "SOURCE_BYTES_MAX": lambda n: contract({"pattern": "a" * n}),
}


@pytest.mark.parametrize("constant", UNITS)
def test_a_unit_is_told_the_limit_that_it_passes(constant, folder):
    limit = value_of(constant)
    unit = write_unit(folder, "u", ["true"], **UNITS[constant](limit + 1))
    done = runfleet("unit", "validate", unit, check=False)
    assert done.returncode == 1 and tells(done.stdout + done.stderr, limit), done


@pytest.mark.parametrize(
    ("constant", "flag"),
    [("YAML_BYTES_MAX", "--config"), ("allowlist.c:FILE_BYTES_MAX", "--mount-allowlist")],
)
def test_a_file_of_settings_is_told_its_limit(constant, flag, folder):
    limit = value_of(constant)
    write_files(folder, {"file": "{}".ljust(limit + 1)})
    done = run(BIN / "runfleet-worker", "once", flag, folder / "file", check=False)
    assert done.returncode == 2 and tells(done.stderr, limit), done.stderr


def test_requests_far_past_a_limit_are_refused_quickly():
    """Each would take minutes or all memory if it were built before it is measured."""
    requests = [
        padded(50 * MIB),
        nested(400_000),
        command(labels=names(60_000, "")),
        collect(globs=["{a,b}" * 100]),
        {"code": {"text": "```sh\n:\n```\n" * 60_000}},
    ]
    began = time.monotonic()
    assert {result["reason"] for result in once(*requests, flags=())} == {"invalid_request"}
    assert time.monotonic() - began < 20
