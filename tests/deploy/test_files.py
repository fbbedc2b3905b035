"""The deployment files, checked without a Docker engine or a cluster."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from string import Template

import httpx
import pytest
from huggingface_hub.constants import HF_HUB_CACHE

from tests.support import apis
from tests.support.programs import Daemon, free_ports

pytestmark = pytest.mark.heavy

ROOT = Path(__file__).parents[2]
LINTERS = {
    "hadolint": ["Dockerfile"],
    "check-jsonschema": ["--builtin-schema", "compose-spec", "deploy/compose.yaml"],
    "kubernetes-validate": ["--strict", *sorted((ROOT / "deploy/kubernetes").iterdir())],
}


@pytest.mark.parametrize("linter", LINTERS)
def test_a_linter_accepts_the_files(linter):
    assert (
        subprocess.run([Path(sys.executable).with_name(linter), *LINTERS[linter]], cwd=ROOT).returncode == 0
    )


def instructions(app: Path, port: int) -> list[tuple[str, str]]:
    """Those of the `cpu` stage and the last, moved to a folder and a loopback port."""
    text = re.sub(r"^#.*\n|\\\n", "", (ROOT / "Dockerfile").read_text(), flags=re.MULTILINE)
    text = text.replace("/app/", f"{app}/").replace("8787", str(port)).replace("0.0.0.0", "127.0.0.1")
    stages = text.split("\nFROM ")
    (cpu,) = (stage for stage in stages if stage.startswith("base AS cpu"))
    lines = cpu.splitlines()[1:] + stages[-1].splitlines()[1:]
    return [tuple(line.split(maxsplit=1)) for line in lines if line]


def build(steps: list[tuple[str, str]], env: dict[str, str]) -> Path:
    """Does as Docker would, but as this user. Adds the image's variables to `env`, and gives its folder."""
    folder = Path()
    for verb, rest in steps:
        if verb in ("ARG", "ENV"):
            env.update(pair.split("=", 1) for pair in shlex.split(Template(rest).substitute(env)))
        elif verb == "WORKDIR":
            folder = Path(rest)
            folder.mkdir(parents=True)
        elif verb == "COPY":
            *sources, target = rest.split()
            for source in sources:
                assert f"!{source}" in (ROOT / ".dockerignore").read_text().split()
                if (ROOT / source).is_dir():
                    ignore = shutil.ignore_patterns("__pycache__")
                    shutil.copytree(ROOT / source, folder / target, ignore=ignore, dirs_exist_ok=True)
                else:
                    shutil.copy(ROOT / source, folder / target)
        elif verb == "RUN":
            # The model comes from the user's own cache, to spare a download.
            subprocess.run(rest, shell=True, check=True, cwd=folder, env=env | {"HF_HUB_CACHE": HF_HUB_CACHE})
    return folder


def test_the_images_steps_give_a_proxy_that_starts_offline_and_compiles_nothing(tmp_path):
    def baked() -> dict[Path, int]:
        return {path: path.stat().st_mtime_ns for path in (tmp_path / "cache").rglob("*") if path.is_file()}

    (port,) = free_ports(1)
    steps = instructions(tmp_path, port)
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    folder = build(steps, env)
    assert not [*tmp_path.glob("venv/lib/*/site-packages/torch"), *tmp_path.rglob("*.safetensors")]
    before, last = baked(), dict(steps)
    assert {path.suffix for path in before} >= {".npy", ".nbc"}

    env |= {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path / "nothing")}
    check = json.loads(last["HEALTHCHECK"].partition(" CMD ")[2])
    command = [*json.loads(last["ENTRYPOINT"]), "--upstream", "echo", "--port", port]
    with Daemon(port, *command, cwd=folder, env=env):
        assert subprocess.run(check, env=env).returncode == 0
        for api, path in apis.PATHS.items():
            request = apis.request(api, apis.document(seed=len(api)))
            reply = httpx.post(f"http://127.0.0.1:{port}{path}", json=request, timeout=60)
            assert reply.headers["x-beaver-decision"] == "compressed" and apis.VAULT.sentence in reply.text
    assert subprocess.run(check, env=env, capture_output=True).returncode == 1
    assert baked() == before
