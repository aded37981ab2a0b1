"""What the deployment files ask for, run as plain processes on loopback: the tests have no Docker engine."""

import json
import re
import socket
import subprocess
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field

import yaml
from dotenv import dotenv_values

from cohortd_server.cli.local import local_service
from tests.deploy.programs import ROOT, environment, output, program


@dataclass
class Container:
    command: list[str]
    variables: dict[str, str] = field(default_factory=dict)
    mounts: dict[str, str] = field(default_factory=dict)
    """The folder here, by its path in the container."""
    check: list[str] = field(default_factory=list)
    """Succeeds when the container is healthy."""


def image(target):
    """A stage of the Dockerfile, with what it inherits."""
    stages = re.findall(
        r"^FROM (\S+) AS (\S+)\n(.*?)(?=^FROM|\Z)", (ROOT / "Dockerfile").read_text(), re.M | re.S
    )
    parent, text = next((parent, text) for parent, name, text in stages if name == (target or stages[-1][1]))
    text = "".join(body for _, name, body in stages if name == parent) + text

    def words(instruction):
        found = re.search(rf"^{instruction} .*?(\[.*\])$", text, re.M)
        return json.loads(found[1]) if found else []

    variables = dict(re.findall(r"(COHORTD_\w+)=(\S+)", text))
    return Container(words("ENTRYPOINT") + words("CMD"), variables, check=words("HEALTHCHECK"))


def compose_services(credentials=None):
    """As `docker compose config` resolves them: for production, if given the credentials."""
    files = ["-f", "docker-compose.yml"]
    if credentials:
        files += ["-f", "deploy/compose.production.yml", "--env-file", credentials / "settings.env"]
    return json.loads(output("docker-compose", *files, "config", "--format", "json"))["services"]


def compose_containers(credentials=None):
    containers = {}
    for name, service in compose_services(credentials).items():
        built = image(service["build"].get("target")) if "build" in service else Container([])
        _, *check = service.get("healthcheck", {}).get("test", [""])
        containers[name] = Container(
            service.get("command") or built.command,
            built.variables | service.get("environment", {}),
            {each["target"]: each["source"] for each in service.get("volumes", []) if each["type"] == "bind"},
            ["sh", "-c", *check] if check else built.check,
        )
    return containers


def kubernetes_objects():
    return list(yaml.safe_load_all(output("kustomize", "build", "deploy/kubernetes")))


def kubernetes_containers(credentials):
    """With the secrets that docs/reference/deployment.md makes, and under the names that compose uses."""
    secrets = {
        "cohortd-redis": dotenv_values(credentials / "settings.env"),
        "cohortd-credentials": str(credentials / "server"),
    }
    containers = {}
    for workload in (each for each in kubernetes_objects() if "template" in each["spec"]):
        pod = workload["spec"]["template"]["spec"]
        (spec,) = pod["containers"]
        variables = {}

        def expand(text, variables=variables):
            return re.sub(r"\$\((\w+)\)", lambda match: variables[match[1]], text)

        for entry in spec["env"]:
            secret = entry.get("valueFrom", {}).get("secretKeyRef")
            variables[entry["name"]] = (
                secrets[secret["name"]][secret["key"]] if secret else expand(entry["value"])
            )
        folders = {
            v["name"]: secrets[v["secret"]["secretName"]] for v in pod.get("volumes", []) if "secret" in v
        }
        target = {"cohortd": "service", "cohortd-learner": "learner"}.get(spec["image"].split(":")[0])
        built = image(target) if target else Container(list(map(expand, spec["args"])))
        containers[spec["name"]] = Container(
            built.command,
            built.variables | variables,
            {m["mountPath"]: folders[m["name"]] for m in spec["volumeMounts"] if m["name"] in folders},
            spec.get("readinessProbe", {}).get("exec", {}).get("command", built.check),
        )
    return containers


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def running(command, **options):
    with subprocess.Popen([program(command[0]), *command[1:]], **options) as process:
        try:
            yield process
        finally:
            process.terminate()


class Stack(ExitStack):
    """Starts Redis and the replicas. Only host names, ports and paths differ from what the containers say."""

    def __init__(self, containers, folder):
        super().__init__()
        self.containers, self._folder, self._redis_port = containers, folder, str(free_port())
        self.replicas = {}

    def start(self):
        self.run("redis", "--bind", "127.0.0.1", "--port", self._redis_port)
        for name, container in self.containers.items():
            if container.command == ["cohortd", "serve"]:
                self.replicas[name] = self.enter_context(local_service(env=self.variables(name)))
        return self

    def run(self, name, *flags, **options):
        command = [*self.containers[name].command, *flags]
        variables = environment(self.variables(name))
        return self.enter_context(running(command, cwd=self._folder, env=variables, **options))

    def variables(self, name):
        container = self.containers[name]
        moves = {
            r"(?<=[/@])(cohortd-)?redis:6379": f"127.0.0.1:{self._redis_port}",
            r"^0\.0\.0\.0:\d+": "127.0.0.1:0",
        } | {f"^{path}": folder for path, folder in container.mounts.items()}
        moves |= {f"{name}:50051": replica.address for name, replica in self.replicas.items()}
        variables = dict(container.variables)
        for pattern, here in moves.items():
            variables = {key: re.sub(pattern, here, value) for key, value in variables.items()}
        return variables

    def healthy(self, name):
        variables = self.variables(name)
        if name in self.replicas:
            port = self.replicas[name].metrics_address.rpartition(":")[2]
            variables["COHORTD_METRICS_LISTEN"] = f"0.0.0.0:{port}"  # as in the image; it dials loopback
        check = [
            word.replace("redis-cli", f"redis-cli -p {self._redis_port}")
            for word in self.containers[name].check
        ]
        return subprocess.run(check, env=environment(variables), capture_output=True).returncode == 0
