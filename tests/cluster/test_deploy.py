"""Validates the recipes offline: against their schemas, against each other and against our commands."""

import re
import subprocess
import sys
from pathlib import Path

import kubernetes_validate
import pytest
import yaml
from typer.main import get_command

import distscore as ds
from distscore.cli.app import app
from distscore.jobfile import load
from distscore.profiles.certificates import files_of, make_certificates
from distscore.profiles.reading import read_profile

ROOT = Path(__file__).parents[2]
CONTAINERS = ROOT / "deploy/containers"
PROFILE = read_profile(CONTAINERS / "cluster.toml")
IMAGE = f"distscore:{ds.__version__}"
KUSTOMIZATION = yaml.safe_load((CONTAINERS / "kustomization.yaml").read_text())
RESOURCES = [
    each for path in KUSTOMIZATION["resources"] for each in yaml.safe_load_all((CONTAINERS / path).read_text())
]
PODS = [resource["spec"]["template"] for resource in RESOURCES if "template" in resource["spec"]]


def require_runnable(arguments, mounted, tmp_path):
    """The command parses, and every file that it will read is mounted, with no other role's key."""
    command, rest = get_command(app), list(arguments)
    while hasattr(command, "commands"):
        command = command.commands[rest.pop(0)]
    command.make_context("distscore", rest)
    make_certificates(folder := tmp_path / f"certificates-{len(list(tmp_path.iterdir()))}", days=1)
    files = files_of(arguments[1] if arguments[0] == "cluster" else "client", str(folder))
    wanted = {file.replace(str(folder), PROFILE.certificates) for file in files}
    assert mounted == wanted | {argument for argument in arguments if argument.startswith("/")}


def test_profiles_and_the_job_are_valid():
    profiles = [path for path in ROOT.glob("deploy/**/*.toml") if path.name != "job.toml"]
    assert sorted(read_profile(path).manager for path in profiles) == ["local", "slurm", "standing", "standing"]
    assert load(CONTAINERS / "job.toml").output.startswith("s3://")


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_manifests_fit_their_schemas():
    kinds = [resource["kind"] for resource in RESOURCES]
    assert sorted(kinds) == ["Deployment", "Deployment", "Job", "NetworkPolicy", "Service"]
    for resource in RESOURCES:
        kubernetes_validate.validate(resource, kubernetes_validate.latest_version(), strict=True)


def test_selectors_find_their_pods():
    for resource in RESOURCES:
        spec = resource["spec"]
        if resource["kind"] == "Deployment":
            assert spec["selector"]["matchLabels"] == spec["template"]["metadata"]["labels"]
        elif resource["kind"] == "Service":
            (pod,) = [pod for pod in PODS if pod["metadata"]["labels"] == spec["selector"]]
            assert pod["spec"]["containers"][0]["args"][:2] == ["cluster", "scheduler"]
            assert f"tls://{resource['metadata']['name']}:{spec['ports'][0]['targetPort']}" == PROFILE.address


def test_pods_are_not_root_and_have_their_files(tmp_path):
    generated = {
        kind: {entry["name"]: entry["files"] for entry in KUSTOMIZATION[f"{kind}Generator"]}
        for kind in ("configMap", "secret")
    }
    for pod in (pod["spec"] for pod in PODS):
        (container,) = pod["containers"]
        volumes = {volume["name"]: volume for volume in pod["volumes"]}
        files = {
            "config": generated["configMap"][volumes["config"]["configMap"]["name"]],
            "certificates": generated["secret"][volumes["certificates"]["secret"]["secretName"]],
        }
        mounts = container["volumeMounts"]
        mounted = {
            f"{mount['mountPath']}/{Path(file).name}" for mount in mounts for file in files.get(mount["name"], [])
        }
        require_runnable(container["args"], mounted, tmp_path)
        assert (pod["securityContext"]["runAsNonRoot"], container["image"]) == (True, IMAGE)


def test_the_compose_file_is_valid_and_publishes_no_port(tmp_path):
    schema = ["--builtin-schema", "vendor.compose-spec"]
    subprocess.run([sys.executable, "-m", "check_jsonschema", *schema, CONTAINERS / "compose.yaml"], check=True)
    services = yaml.safe_load((CONTAINERS / "compose.yaml").read_text())["services"]
    assert re.fullmatch(r"tls://(.*):\d+", PROFILE.address)[1] in services
    for service in services.values():
        require_runnable(service["command"], {volume.split(":")[1] for volume in service["volumes"]}, tmp_path)
        assert ("ports" in service, "user" in service, service["image"]) == (False, True, IMAGE)


def test_the_image_copies_what_exists_and_ends_without_root():
    steps = [line.split() for line in (CONTAINERS / "Dockerfile").read_text().splitlines() if line[:1].isupper()]
    copied = [name for step in steps if step[0] == "COPY" for name in step[1:-1]]
    admitted = re.findall("^!(.*)", (CONTAINERS / "Dockerfile.dockerignore").read_text(), re.MULTILINE)
    assert copied == admitted
    assert all((ROOT / name).exists() for name in copied)
    assert [step for step in steps if step[0] in ("RUN", "USER")][-1] == ["USER", "10001"]
