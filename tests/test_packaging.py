"""An installed copy does the main job from outside the checkout."""

import os
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.support import apis, clients
from tests.support.programs import program
from tests.support.proxy import Proxy

ROOT = Path(__file__).parents[1]
PIP = (sys.executable, "-m", "pip", "--quiet")
OFFLINE = ("--no-deps", "--no-index", "--no-build-isolation")


def run(*command: object, **options) -> str:
    done = subprocess.run([str(word) for word in command], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def wheel(folder: Path) -> Path:
    run(*PIP, "wheel", *OFFLINE, "--wheel-dir", folder, ROOT)
    return next(folder.glob("*.whl"))


def repository(_: Path) -> str:
    program("git")
    if not (ROOT / ".git").exists():
        pytest.skip("not a git checkout")
    return f"git+{ROOT.as_uri()}"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Both kinds install to the same place, so that the loops are compiled once."""
    return tmp_path_factory.mktemp("installed")


@pytest.mark.parametrize("source", [wheel, repository])
def test_an_installed_copy_does_the_main_job(source, folder, monkeypatch):
    site = folder / "site"
    run(*PIP, "install", *OFFLINE, "--upgrade", "--target", site, source(folder))
    monkeypatch.chdir(folder)
    monkeypatch.setenv("PYTHONPATH", str(site))
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(folder / "loops"))
    assert run(sys.executable, "-c", "import beaver_proxy as b; print(b.__file__)").startswith(str(site))

    with Proxy(None, "--upstream", "echo") as proxy:
        echoed = clients.ask(proxy, "chat", apis.request("chat", apis.document()))
        assert apis.VAULT.sentence in echoed and len(echoed) < len(apis.document()) / 2
        assert proxy.http.get("/dashboard", follow_redirects=True).status_code == 200

    beaver = site / "bin" / ("beaver.exe" if os.name == "nt" else "beaver")
    options = ("--query", apis.FERRY.question, "--budget", 300, "--html", "kept.html")
    assert apis.FERRY.sentence in run(beaver, "compress", "-", *options, input=apis.document())
    assert "Ingrid Moe" in (folder / "kept.html").read_text(encoding="utf-8")
    assert "api.openai.com" in run(beaver, "check", site / "beaver_proxy/policy/default.yaml")


def test_the_wheel_holds_every_file_of_the_package(tmp_path):
    source = ROOT / "proxy"
    files = (path for path in source.rglob("*") if path.is_file() and "__pycache__" not in path.parts)
    with zipfile.ZipFile(wheel(tmp_path)) as archive:
        shipped = {name for name in archive.namelist() if ".dist-info/" not in name}
    assert shipped == {path.relative_to(source).as_posix() for path in files}


def test_the_lock_file_pins_every_requirement():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    lines = (ROOT / "requirements.lock").read_text().splitlines()
    pins = [line.split()[0].split("==") for line in lines if not line.startswith("#")]
    for group in (project["dependencies"], *project["optional-dependencies"].values()):
        for wanted in map(Requirement, group):
            versions = [version for name, version in pins if name == canonicalize_name(wanted.name)]
            assert versions and all(version in wanted.specifier for version in versions), (
                f"{wanted} is not locked: run `python scripts/run.py lock`"
            )
