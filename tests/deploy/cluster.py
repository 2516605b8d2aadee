"""A real API server and the controller that fills EndpointSlices, on loopback. There is no kubelet."""

import contextlib
import json
import secrets

import trustme
import yaml

from tests.deploy.programs import ROOT, TOOLS, Process, attempt, free_ports, run
from tests.support.sidecar import eventually


class Cluster:
    def __init__(self, kubeconfig):
        self.env = {"KUBECONFIG": str(kubeconfig), "KUBECACHEDIR": str(kubeconfig.with_name("cache"))}

    def kubectl(self, *arguments, runner=run, **options):
        return runner("kubectl", "--warnings-as-errors", *arguments, env=self.env, **options)

    def apply(self, namespace, text, *arguments, **options):
        return self.kubectl("apply", "-n", namespace, "--validate=strict", "-f", "-", *arguments, input=text, **options)

    def get(self, namespace, *what):
        return json.loads(self.kubectl("get", "-n", namespace, "-o", "json", *what))

    def namespace(self, name):
        labels = {f"pod-security.kubernetes.io/{mode}": "restricted" for mode in ("enforce", "warn")}
        namespace = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": labels}}
        account = {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "default"}}
        self.apply(name, yaml.safe_dump_all([namespace, account]))
        return name

    def define_custom_kinds(self):
        run("kubectl", "create", "-f", "-", env=self.env, input="\n".join(map(json.dumps, _custom_definitions())))
        eventually(
            lambda: self.kubectl("get", "podmonitors,prometheusrules,analysistemplates", runner=attempt).returncode == 0
        )


def _custom_definitions():
    """As setup.sh generates them from the API types of the Prometheus Operator and Argo Rollouts."""
    names = (
        "monitoring.coreos.com_podmonitors",
        "monitoring.coreos.com_prometheusrules",
        "argoproj.io_analysistemplates",
    )
    definitions = [yaml.safe_load((ROOT / f".tools/definitions/{name}.yaml").read_text()) for name in names]
    # The provider that runs a Job, which we do not use, embeds rules from a newer Kubernetes than this API server.
    analysis = definitions[-1]["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"]
    del analysis["properties"]["metrics"]["items"]["properties"]["provider"]["properties"]["job"]
    return definitions


@contextlib.contextmanager
def running_cluster(folder):
    client, peer, api = free_ports(3)
    token = secrets.token_hex()
    authority = trustme.CA()
    certificate = authority.issue_cert("127.0.0.1")
    authority.cert_pem.write_to_path(folder / "ca.pem")
    certificate.private_key_and_cert_chain_pem.write_to_path(folder / "server.pem")
    (folder / "tokens.csv").write_text(f"{token},admin,admin,system:masters\n")
    server = {"server": f"https://127.0.0.1:{api}", "certificate-authority": str(folder / "ca.pem")}
    kubeconfig = {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "test", "cluster": server}],
        "users": [{"name": "test", "user": {"token": token}}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        "current-context": "test",
    }
    (folder / "kubeconfig").write_text(json.dumps(kubeconfig))
    cluster = Cluster(folder / "kubeconfig")

    etcd = [
        TOOLS / "etcd",
        f"--data-dir={folder}/etcd",
        f"--listen-client-urls=http://127.0.0.1:{client}",
        f"--advertise-client-urls=http://127.0.0.1:{client}",
        f"--listen-peer-urls=http://127.0.0.1:{peer}",
    ]
    api_server = [
        TOOLS / "kube-apiserver",
        f"--etcd-servers=http://127.0.0.1:{client}",
        "--bind-address=127.0.0.1",
        "--advertise-address=127.0.0.1",
        "--endpoint-reconciler-type=none",
        f"--secure-port={api}",
        f"--tls-cert-file={folder}/server.pem",
        f"--tls-private-key-file={folder}/server.pem",
        f"--token-auth-file={folder}/tokens.csv",
        "--service-account-issuer=test",
        f"--service-account-key-file={folder}/server.pem",
        f"--service-account-signing-key-file={folder}/server.pem",
        "--service-cluster-ip-range=10.96.0.0/16",
    ]
    controllers = [
        TOOLS / "kube-controller-manager",
        f"--kubeconfig={folder}/kubeconfig",
        "--controllers=endpointslice-controller",
        "--leader-elect=false",
        "--secure-port=0",
    ]
    with Process(etcd), Process(api_server) as serving:
        serving.wait_until(lambda: cluster.kubectl("get", "--raw=/readyz", runner=attempt).returncode == 0)
        with Process(controllers):
            cluster.define_custom_kinds()
            yield cluster
