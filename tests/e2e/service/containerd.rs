//! Our image and manifest, under a real containerd. The test takes the kubelet's part.

use std::fs;
use std::path::PathBuf;

use fp_profile_tests::{Running, Scratch, needs, package, peer, wait_until};
use serde_json::{Value, json};

use super::{Cgroup, report};

const MANIFEST: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../packaging/daemonset.yaml");
const WORKLOAD: &str = "localhost/workload:1";

/// A Kubernetes node whose "host" is a set of namespaces, in a cgroup of the test's.
struct Node<'a> {
    scratch: &'a Scratch,
    cri_call: PathBuf,
    namespaces: Running,
    cgroup: Cgroup,
}

impl<'a> Node<'a> {
    fn start(scratch: &'a Scratch) -> Option<Self> {
        let (cri_call, image, cgroup) =
            (peer("cri-call")?, package(".oci.tar")?, Cgroup::new("node"));
        let script = format!(
            "echo $$ >{}/cgroup.procs
            exec unshare --cgroup --ipc --mount --net --pid --uts --mount-proc --kill-child sh $W/node.sh",
            cgroup.0.display()
        );
        let namespaces = Running::start(scratch.command("sh").args(["-c", &script]));
        let node = Self { scratch, cri_call, namespaces, cgroup };
        wait_until("containerd listens", || scratch.path("containerd.sock").exists());
        scratch.sh(&format!(
            r#"for name in alpha beta; do gcc -O2 -static $FP -DSPIN=in_$name $W/alpha_beta.c -o $name; done
            echo 'int pause(); int main() {{ pause(); }}' | gcc -static -xc - -o pause
            tar -cf layer.tar alpha beta pause; layer=$(sha256sum <layer.tar | cut -c-64)
            echo '{{"os": "linux", "architecture": "'$(dpkg --print-architecture)'", "config": {{"Cmd": ["/pause"]}},
                "rootfs": {{"type": "layers", "diff_ids": ["sha256:'$layer'"]}}}}' >image.json
            echo '[{{"Config": "image.json", "RepoTags": ["{WORKLOAD}"], "Layers": ["layer.tar"]}}]' >manifest.json
            tar -cf workload.tar manifest.json image.json layer.tar
            for image in workload.tar '{}'; do
                ctr -a containerd.sock -n k8s.io images import --snapshotter native "$image"
            done"#,
            image.display()
        ));
        // The CRI plugin labels an image once it has taken note of it.
        let list =
            "ctr -a containerd.sock -n k8s.io images ls | grep ^localhost/ | grep -c =managed || :";
        wait_until("the images are known", || scratch.sh(list).trim() == "2");
        Some(node)
    }

    #[track_caller]
    fn call(&self, method: &str, request: &Value) -> Value {
        let mut command = self.scratch.command(&self.cri_call);
        command.arg(self.scratch.path("containerd.sock")).args([method, &request.to_string()]);
        let output = command.output().unwrap();
        assert!(output.status.success(), "{method}: {}", String::from_utf8_lossy(&output.stderr));
        serde_json::from_slice(&output.stdout).unwrap()
    }

    /// Starts a pod of one container, whose output goes to the file `POD.log`.
    fn run(&self, namespace: &str, name: &str, has_host_pid: bool, mut container: Value) -> Pod {
        let uid = self.scratch.sh("cat /proc/sys/kernel/random/uuid");
        // The network is the node's, as there is no CNI plugin.
        let namespaces =
            json!({"network": "NODE", "pid": if has_host_pid { "NODE" } else { "CONTAINER" }});
        let sandbox = json!({
            "metadata": {"namespace": namespace, "name": name, "uid": uid.trim()},
            "logDirectory": self.scratch.path(""),
            "linux": {
                "cgroupParent": format!("/kubepods/burstable/pod{}", uid.trim()),
                "securityContext": {"namespaceOptions": namespaces},
            },
        });
        container["logPath"] = json!(format!("{name}.log"));
        container["linux"]["securityContext"]["namespaceOptions"] = namespaces;
        let pod = self.call("RunPodSandbox", &json!({"config": sandbox}));
        let request = json!({"podSandboxId": pod["podSandboxId"], "config": container, "sandboxConfig": sandbox});
        let container = self.call("CreateContainer", &request);
        self.call("StartContainer", &container);
        Pod { sandbox: pod, container }
    }

    fn run_workload(
        &self,
        namespace: &str,
        name: &str,
        container: &str,
        command: [&str; 2],
    ) -> Pod {
        self.run(namespace, name, false, json!({"metadata": {"name": container}, "image": {"image": WORKLOAD}, "command": command}))
    }

    /// Waits for the pod's container to exit, and removes the pod.
    fn finish(&self, pod: &Pod) {
        let state = || self.call("ContainerStatus", &pod.container)["status"]["state"].take();
        wait_until("the container has exited", || state() == "CONTAINER_EXITED");
        self.call("StopPodSandbox", &pod.sandbox);
        self.call("RemovePodSandbox", &pod.sandbox);
    }

    /// Runs the DaemonSet's pod, as a kubelet would ask for it.
    fn run_agent(&self, name: &str, spec: &Value) -> Pod {
        let container = &spec["containers"][0];
        let security = &container["securityContext"];
        let mount = |mount: &Value| {
            let volume = list(&spec["volumes"]).find(|it| it["name"] == mount["name"]).unwrap();
            let source = match volume["hostPath"]["path"].as_str() {
                None => self.scratch.path("config"),
                Some("/var/lib/fp-profile") => self.scratch.path("store"),
                Some(path) => path.into(),
            };
            json!({"hostPath": source, "containerPath": mount["mountPath"], "readonly": mount["readOnly"]})
        };
        let config = json!({
            "metadata": {"name": container["name"]},
            "image": {"image": container["image"]},
            "args": container["args"],
            // The value is bytes: 127.0.0.1 in base64.
            "envs": [{"key": "KUBERNETES_SERVICE_HOST", "value": "MTI3LjAuMC4x"}],
            "mounts": Vec::from_iter(list(&container["volumeMounts"]).map(mount)),
            "linux": {"securityContext": {
                "capabilities": {
                    "addCapabilities": security["capabilities"]["add"],
                    "dropCapabilities": security["capabilities"]["drop"],
                },
                "runAsUser": {"value": security["runAsUser"]},
                "readonlyRootfs": security["readOnlyRootFilesystem"],
                "noNewPrivs": security["allowPrivilegeEscalation"] == false,
                "seccomp": {"profileType": security["seccompProfile"]["type"]},
                "apparmor": {"profileType": security["appArmorProfile"]["type"]},
                "maskedPaths": ["/proc/kcore", "/proc/keys", "/proc/timer_list", "/sys/firmware"],
                "readonlyPaths": ["/proc/bus", "/proc/fs", "/proc/irq", "/proc/sys"],
            }},
        });
        self.run("fp-profile", name, spec["hostPID"] == true, config)
    }
}

impl Drop for Node<'_> {
    fn drop(&mut self) {
        let remove = format!(
            "echo 1 >{0}/cgroup.kill; find {0}/*/ -depth -type d -delete",
            self.cgroup.0.display()
        );
        let is_removed =
            || self.scratch.command("sh").args(["-c", &remove]).output().unwrap().status.success();
        fp_profile_tests::comes_true(is_removed);
    }
}

struct Pod {
    sandbox: Value,
    container: Value,
}

fn list(array: &Value) -> impl Iterator<Item = &Value> {
    array.as_array().unwrap().iter()
}

/// The DaemonSet's pod spec. Also writes the ConfigMap's file, limited to the test's pods.
fn read_manifest(scratch: &Scratch) -> Option<Value> {
    let python = peer("kubernetes-validate")?.with_file_name("python");
    let to_json = "import json, sys, yaml; print(json.dumps(list(yaml.safe_load_all(sys.stdin))))";
    let documents: Value = scratch
        .sh(&format!("'{}' -c '{to_json}' <'{MANIFEST}'", python.display()))
        .parse()
        .unwrap();
    let of_kind = |kind| list(&documents).find(|it| it["kind"] == kind).unwrap();
    scratch.sh("mkdir config store");
    let config = of_kind("ConfigMap")["data"]["config.toml"].as_str().unwrap();
    let config = format!("cgroups = ['/sys/fs/cgroup/kubepods']\n{config}");
    fs::write(scratch.path("config/config.toml"), config.replace("[::]", "127.0.0.1")).unwrap();
    Some(of_kind("DaemonSet")["spec"]["template"]["spec"].clone())
}

#[test]
#[ignore = "needs the packages and Go modules; `cargo xtask test --full` runs it"]
fn the_manifests_pod_profiles_other_pods_even_one_that_lives_for_a_second() {
    needs!(root, "gcc", "curl", "containerd", "nsenter");
    let scratch = Scratch::default();
    let Some((spec, node)) = read_manifest(&scratch).zip(Node::start(&scratch)) else { return };
    let _before = node.run_workload("shop", "web-7d9f8b6c54-x2k4p", "app", ["/alpha", "600"]);
    let agent = node.run_agent("agent", &spec);
    let log = || scratch.sh("cat agent.log");
    wait_until("it samples", || log().contains("sampling started") || log().contains("error"));

    let container = &spec["containers"][0];
    for probe in ["readinessProbe", "livenessProbe"].map(|name| &container[name]["httpGet"]) {
        let port = list(&container["ports"]).find(|port| port["name"] == probe["port"]).unwrap();
        let url = format!("127.0.0.1:{}{}", port["containerPort"], probe["path"].as_str().unwrap());
        let curl =
            format!("nsenter --net -t {} curl -sf --noproxy '*' {url} || :", node.namespaces.pid());
        assert_eq!(scratch.sh(&curl), "ok\n", "{}", log());
    }
    node.finish(&node.run_workload("jobs", "backup-29975040-b5n8r", "dump", ["/beta", "1"]));
    let mut stop = agent.container.clone();
    stop["timeout"] = json!(60);
    node.call("StopContainer", &stop);
    assert!(!log().contains("warning") && log().contains("stopped"), "{}", log());

    for (program, labels) in [
        ("alpha", "--namespace shop --pod web-7d9f8b6c54-x2k4p --label container_name=app"),
        ("beta", "--namespace jobs --pod backup-29975040-b5n8r --label container_name=dump"),
    ] {
        let spins = |stack: &str| stack.ends_with(&format!(";main;in_{program}"));
        let (all, of_pod) =
            (report(&scratch, "").succeeded(), report(&scratch, labels).succeeded());
        assert!(of_pod.count(spins) >= 5 && of_pod.count(spins) == all.count(spins), "{of_pod}");
        of_pod.assert_none(|stack| stack.contains(";in_") && !spins(stack));
    }
}

#[test]
#[ignore = "needs the packages and Go modules; `cargo xtask test --full` runs it"]
fn doctor_names_each_setting_that_is_taken_out_of_the_manifest() {
    needs!(root, "gcc", "containerd");
    let scratch = Scratch::default();
    let Some((mut spec, node)) = read_manifest(&scratch).zip(Node::start(&scratch)) else { return };
    spec["containers"][0]["args"] = json!(["doctor"]);
    let fixes = |name: &str, change: &dyn Fn(&mut Value)| {
        let mut spec = spec.clone();
        change(&mut spec);
        node.finish(&node.run_agent(name, &spec));
        let log = scratch.read(&format!("{name}.log"));
        assert!(log.contains("PID namespace"), "{log}");
        String::from_iter(log.lines().filter(|line| line.contains("fix: ")))
    };
    assert_eq!(fixes("whole", &|_| {}), "");
    assert!(fixes("pid", &|spec| spec["hostPID"] = json!(false)).contains("`hostPID: true`"));
    let without = |spec: &mut Value, path: &str, is_dropped: &dyn Fn(&Value) -> bool| {
        spec.pointer_mut(path).unwrap().as_array_mut().unwrap().retain(|it| !is_dropped(it));
    };
    let no_cgroups =
        |spec: &mut _| without(spec, "/containers/0/volumeMounts", &|it| it["name"] == "cgroups");
    assert!(fixes("cgroups", &no_cgroups).contains("mount the host path /sys/fs/cgroup"));
    let capabilities = "/containers/0/securityContext/capabilities/add";
    // IPC_LOCK is only missed beside another user of perf, which `manifest.rs` sets up.
    for capability in list(spec.pointer(capabilities).unwrap()).filter(|&it| it != "IPC_LOCK") {
        let name = capability.as_str().unwrap();
        let fixes = fixes(name, &|spec| without(spec, capabilities, &|it| it == capability));
        assert!(fixes.contains(name) && fixes.contains("securityContext"), "{name}: {fixes}");
    }
}

#[test]
#[ignore = "needs Kubernetes' schemas; `cargo xtask test --full` runs it"]
fn the_manifest_passes_the_schema_check_and_a_misspelt_one_does_not() {
    let Some(validate) = peer("kubernetes-validate") else { return };
    let scratch = Scratch::default();
    scratch.sh(&format!("sed s/hostPID/hostPid/ '{MANIFEST}' >misspelt.yaml"));
    let check = |file| scratch.run(&format!("'{}' --strict '{file}'", validate.display()));
    let checked = check(MANIFEST);
    assert_eq!(
        (checked.code, checked.stdout.matches("passed for").count()),
        (Some(0), 3),
        "{}",
        checked.stdout
    );
    assert_ne!(check("misspelt.yaml").code, Some(0));
}
