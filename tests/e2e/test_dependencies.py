"""Python dependencies, which pip installs in the build's sandbox."""

import zipfile

from harness import once, verdict, write_unit
from network import network  # noqa: F401
from publishing import Team

CODE = """
import subprocess, greeting

def run(request):
    return {"says": greeting.WORDS, "script": subprocess.check_output(["greeting"], text=True)}
"""
EXPECTED = {"says": "greeting 1.0 and names 2.0", "script": "greeting 1.0 and names 2.0\n"}


def write_wheel(folder, name, version, needs=None):
    folder.mkdir(parents=True, exist_ok=True)
    info = f"{name}-{version}.dist-info"
    words = f"'{name} {version}'" + (f" + ' and ' + __import__('{needs}').WORDS" if needs else "")
    files = {
        f"{name}.py": f"WORDS = {words}\ndef main(): print(WORDS)\n",
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
        + (f"Requires-Dist: {needs}\n" if needs else ""),
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        f"{info}/entry_points.txt": f"[console_scripts]\n{name} = {name}:main\n",
        f"{info}/RECORD": "",
    }
    with zipfile.ZipFile(folder / f"{name}-{version}-py3-none-any.whl", "w") as wheel:
        for path, text in files.items():
            wheel.writestr(path, text)


def write_wheels(greeting_folder, names_folder):
    for version in ("1.0", "1.1"):
        write_wheel(greeting_folder, "greeting", version, needs="names")
    write_wheel(names_folder, "names", "2.0")


def write_native(units, **dependency):
    return write_unit(
        units,
        "u",
        ["main"],
        {"main.py": CODE},
        onboarding_mode="native",
        callable_ref="main:run",
        run_config={"command": []},
        dependencies=[{"name": "greeting", "version": "1.0", **dependency}],
    )


def test_wheels_in_the_unit_are_installed_once_for_the_fleet(fleet):
    team = Team(fleet)
    unit = write_native(team.folder)
    write_wheels(unit / "wheels", unit / "wheels")
    team.publish(unit)
    for state in ("miss", "hit"):
        worker = fleet.start(team.trust)
        result = fleet.ask({"unit": "u"})
        assert (result["output"], result["sandbox"]["cache"]) == (EXPECTED, state)
        worker.stop()
    assert [built["network_access"] for built in fleet.audit("built")] == [False]


def test_a_command_gets_the_python_that_has_its_dependencies(folder):
    wheel = "vendor/names-2.0-py3-none-any.whl"
    command = ["python3", "-I", "-c", "import names; names.main()"]
    dependencies = [{"name": "names", "source": wheel}]
    unit = write_unit(folder, "u", command, dependencies=dependencies, output_mode="text_stdout")
    write_wheel(unit / "vendor", "names", "2.0")
    assert once({"unit": "u"}, flags=[f"--units={folder}"])["output"] == {"text": "names 2.0\n"}


def test_a_wheel_outside_the_range_of_versions_is_not_installed(folder):
    unit = write_native(folder, source="greeting-1.0-py3-none-any.whl", version=">=2")
    write_wheel(unit, "greeting", "1.0")
    result = once({"unit": "u"}, flags=[f"--units={folder}"])
    assert verdict(result) == ("failed", "build_failed") and "greeting>=2" in result["stderr"]


def test_an_index_is_reached_only_where_policy_gives_the_build_a_network(network):  # noqa: F811
    index, units = network.folder / "index", network.folder / "units"
    write_wheels(index / "greeting", index / "names")
    write_native(units, source=network.serve(index))

    refused = network.once({"unit": "u"}, flags=[f"--units={units}", "--allow-network=u"])
    assert verdict(refused) == ("failed", "build_failed")
    assert "--allow-build-network" in refused["message"] and "greeting" in refused["stderr"]
    result = network.once({"unit": "u"}, flags=[f"--units={units}", "--allow-build-network=u"])
    assert result["output"] == EXPECTED, result
    assert result["sandbox"]["limits"]["network_access"] is False
