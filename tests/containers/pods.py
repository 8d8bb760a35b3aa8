"""Renders the chart, and does with podman what a kubelet would do with the result."""

import itertools
import json
import os
import re
import urllib.error
import urllib.request

import yaml
from podman import inspect, podman, run

from harness.broker import ROOT, wait_for

CHART = ROOT / "packaging/helm/skidway"
NETWORK = "pods"
ADDRESSES = (f"10.90.0.{number}" for number in itertools.count(10))


def helm(*arguments, values, **options):
    return run("helm", *arguments, CHART, "--values=-", stdin=json.dumps(values), **options)


def render(values):
    return [it for it in yaml.safe_load_all(helm("template", "shop", "--namespace=data", values=values)) if it]


def of_kind(objects, kind):
    return [it for it in objects if it["kind"] == kind]


def expand(text, variables):
    """Kubernetes fills in $(NAME), and takes $$ for $."""
    return re.sub(r"\$\$|\$\((\w+)\)", lambda found: variables.get(found[1], found[0]) if found[1] else "$", text)


class Release:
    """`secrets` has each Secret's keys and values, by its name."""

    def __init__(self, directory, values, secrets):
        self.directory, self.secrets = directory, secrets
        # Each pod's IP address, and the container that it was started with.
        self.running = {}
        self.upgrade(values)
        if NETWORK not in podman("network", "ls", "--quiet").split():
            podman("network", "create", "--subnet=10.90.0.0/24", NETWORK)

    def upgrade(self, values):
        self.objects = render(values)
        (self.set,) = of_kind(self.objects, "StatefulSet")
        self.names = [f"{self.set['metadata']['name']}-{ordinal}" for ordinal in range(self.set["spec"]["replicas"])]

    def start(self, name):
        """Under its old name and on its old volume, but at an address that no pod has had."""
        template = self.set["spec"]["template"]
        (container,) = template["spec"]["containers"]
        of_pod, own = template["spec"]["securityContext"], container["securityContext"]
        assert of_pod["seccompProfile"] == {"type": "RuntimeDefault"}
        fields = {"metadata.name": name, "status.hostIP": "127.0.0.1"}
        variables = {it["name"]: fields[it["valueFrom"]["fieldRef"]["fieldPath"]] for it in container["env"]}
        limits, address = container["resources"]["limits"], next(ADDRESSES)
        flags = [
            *(f"--name={name}", f"--hostname={name}", f"--network={NETWORK}", f"--ip={address}", "--no-healthcheck"),
            *(f"--user={of_pod['runAsUser']}:{of_pod['runAsGroup']}", f"--group-add={of_pod['fsGroup']}"),
            *(f"--read-only={own['readOnlyRootFilesystem']}", "--read-only-tmpfs=false", "--image-volume=ignore"),
            *(f"--cap-drop={capability}" for capability in own["capabilities"]["drop"]),
            f"--security-opt=no-new-privileges={not own['allowPrivilegeEscalation']}",
            *(f"--cpus={limits['cpu']}", f"--memory={limits['memory'].removesuffix('i')}"),
            *(f"--env={variable}={value}" for variable, value in variables.items()),
            *(self._mount(name, mount, of_pod["fsGroup"]) for mount in container["volumeMounts"]),
            *self._services(name, container),
            f"--entrypoint={json.dumps(container['command'])}",
        ]
        podman("run", "--detach", *flags, container["image"], *(expand(it, variables) for it in container["args"]))
        self.running[name] = address, container

    def _services(self, name, container):
        labels = {**self.set["spec"]["template"]["metadata"]["labels"], "statefulset.kubernetes.io/pod-name": name}
        for service in of_kind(self.objects, "Service"):
            metadata, spec = service["metadata"], service["spec"]
            if not spec["selector"].items() <= labels.items():
                continue
            if metadata["name"] == self.set["spec"]["serviceName"]:
                # Or else Kubernetes would not give the name to a pod that is starting.
                assert spec["clusterIP"] == "None" and spec["publishNotReadyAddresses"]
                yield f"--network-alias={name}.{metadata['name']}.{metadata['namespace']}.svc.cluster.local"
            elif spec.get("type") == "NodePort":
                for port in spec["ports"]:
                    yield f"--publish=127.0.0.1:{port['nodePort']}:{port_named(container, port['targetPort'])}"

    def _mount(self, name, mount, group):
        path = self.directory / name / mount["name"]
        volumes = {volume["name"]: volume for volume in self.set["spec"]["template"]["spec"]["volumes"]}
        volume = volumes.get(mount["name"])
        if volume is None:
            assert mount["name"] in [claim["metadata"]["name"] for claim in self.set["spec"]["volumeClaimTemplates"]]
            (path / "lost+found").mkdir(mode=0o700, parents=True, exist_ok=True)
            os.chown(path, 0, group)
            path.chmod(0o2775)
        elif "secret" in volume:
            project(path, self.secrets[volume["secret"]["secretName"]], volume["secret"]["defaultMode"], group)
        else:
            maps = {it["metadata"]["name"]: it["data"] for it in of_kind(self.objects, "ConfigMap")}
            project(path, maps[volume["configMap"]["name"]], 0o644, group)
        return f"--volume={path}:{mount['mountPath']}:{'ro' if mount.get('readOnly') else 'rw'}"

    def probe(self, name, kind):
        """The status, or None while nothing answers."""
        address, container = self.running[name]
        request = container[kind]["httpGet"]
        url = f"http://{address}:{port_named(container, request['port'])}{request['path']}"
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            with opener.open(url, timeout=container[kind]["timeoutSeconds"]) as response:
                return response.status
        except urllib.error.HTTPError as error:
            return error.code
        except OSError:
            assert inspect(name)["State"]["Running"], f"{name} has stopped"
            return None

    def await_ready(self, *names):
        for name in names:
            wait_for(f"{name} is ready", lambda name=name: self.probe(name, "readinessProbe") == 200, 0.1)


def port_named(container, name):
    return next(port["containerPort"] for port in container["ports"] if port["name"] == name)


def project(path, files, mode, group):
    """As a kubelet lays out a ConfigMap or a Secret: each key is a link into a hidden directory."""
    (path / "..data").mkdir(parents=True, exist_ok=True)
    for key, text in files.items():
        file = path / "..data" / key
        file.write_text(text)
        os.chown(file, 0, group)
        file.chmod(mode)
        if not (path / key).is_symlink():
            (path / key).symlink_to(f"..data/{key}")
