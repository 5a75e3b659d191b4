//! The Kubernetes names of a cgroup, from the files that the runtime and the kubelet keep on the node.
//!
//! ```text
//! /kubepods/burstable/pod<uid>/<id>                                      the cgroupfs driver
//! /kubepods.slice/.../kubepods-burstable-pod<uid>.slice/crio-<id>.scope  the systemd driver
//! ```

use std::collections::BTreeMap;
use std::path::Path;

use serde::Deserialize;

use crate::profile::{Labels, label};
use crate::sys::confined_dir::ConfinedDir;
use crate::text::printable;

/// Container runtimes name a cgroup after an id of this many hex digits.
const CONTAINER_ID_DIGITS: usize = 64;
const UID_DIGITS: usize = 32;
const MAX_BUNDLE_BYTES: u64 = 4 << 20;
/// Where containerd keeps its state: by default, and under k3s or RKE2, k0s and MicroK8s.
const CONTAINERD: [&str; 4] = [
    "/run/containerd",
    "/run/k3s/containerd",
    "/run/k0s/containerd",
    "/var/snap/microk8s/common/run/containerd",
];
const CRIO: &str = "/run/containers/storage/overlay-containers";
/// What CRI-O calls the container that holds a pod's namespaces.
const SANDBOX: &str = "POD";

#[derive(Clone, Debug, PartialEq)]
pub struct PodCgroup {
    /// The pod's UID with its dashes, which the systemd driver replaces. A static pod's UID has none.
    uid: String,
    /// The pod's own container, and not one that is nested in it.
    container: Option<String>,
    /// CRI-O's monitor has the container's id, but is no part of it.
    is_monitor: bool,
}

struct KubernetesNames {
    namespace: String,
    pod: String,
    container: Option<String>,
}

impl PodCgroup {
    /// None unless `cgroup` is a pod's, or below one.
    pub fn parse(cgroup: &str) -> Option<Self> {
        let (_, below) = cgroup.split_once("kubepods")?;
        let (uid, rest) = below.match_indices("pod").find_map(|(at, word)| {
            let rest = &below[at + word.len()..];
            let uid = rest.split(['/', '.']).next()?.replace('_', "-");
            is_hex(&uid.replace('-', ""), UID_DIGITS).then_some((uid, rest))
        })?;
        let container = container_ids(rest).next().map(String::from);
        Some(Self { uid, container, is_monitor: rest.contains("crio-conmon-") })
    }

    pub fn uid(&self) -> &str {
        &self.uid
    }

    /// The pod's labels, and whether they are all that there is to know. Empty if no file names the
    /// pod.
    pub fn labels(&self) -> (Labels, bool) {
        // In a pod with `hostPID`, the node's files are those of process 1.
        let roots = [ConfinedDir::host(), ConfinedDir::of_process(1)];
        let roots = || roots.iter().flatten();
        let in_full =
            roots().find_map(|root| self.in_bundle(root).or_else(|| self.in_container_logs(root)));
        let is_final = in_full.is_some() || self.container.is_none();
        let Some(names) = in_full.or_else(|| roots().find_map(|root| self.in_pod_logs(root)))
        else {
            return (Labels::new(), false);
        };
        let container = names.container.filter(|name| !self.is_monitor && name != SANDBOX);
        let labels = [
            (label::NAMESPACE, Some(names.namespace)),
            (label::POD, Some(names.pod)),
            (label::CONTAINER_NAME, container),
        ];
        let label = |(key, name): (_, Option<String>)| Some((key, printable(name?).into()));
        (labels.into_iter().filter_map(label).collect(), is_final)
    }

    /// The runtime's `config.json` is there before the container's first process, and goes with its last.
    fn in_bundle(&self, root: &ConfinedDir) -> Option<KubernetesNames> {
        #[derive(Deserialize)]
        struct Bundle {
            annotations: BTreeMap<String, String>,
        }
        let id = self.container.as_ref()?;
        let of_containerd =
            CONTAINERD.map(|it| format!("{it}/io.containerd.runtime.v2.task/k8s.io/{id}"));
        let read = |folder: String| {
            root.read(&Path::new(&folder).join("config.json"), MAX_BUNDLE_BYTES).ok()
        };
        let (text, keys) = match of_containerd.into_iter().find_map(read) {
            Some(text) => {
                (text, ["cri.sandbox-namespace", "cri.sandbox-name", "cri.container-name"])
            }
            None => (
                read(format!("{CRIO}/{id}/userdata"))?,
                ["pod.namespace", "pod.name", "container.name"],
            ),
        };
        let Bundle { mut annotations } = serde_json::from_slice(&text).ok()?;
        let [namespace, pod, container] =
            keys.map(|key| annotations.remove(&format!("io.kubernetes.{key}")));
        Some(KubernetesNames { namespace: namespace?, pod: pod?, container })
    }

    /// The kubelet links `<pod>_<namespace>_<container>-<id>.log` here, under any runtime.
    fn in_container_logs(&self, root: &ConfinedDir) -> Option<KubernetesNames> {
        let ending = format!("-{}.log", self.container.as_ref()?);
        root.list(Path::new("/var/log/containers")).iter().find_map(|path| {
            let [pod, namespace, container] =
                fields(path.file_name()?.to_str()?.strip_suffix(&ending)?)?;
            Some(KubernetesNames { namespace, pod, container: Some(container) })
        })
    }

    /// Each pod has a folder `<namespace>_<pod>_<uid>` here.
    fn in_pod_logs(&self, root: &ConfinedDir) -> Option<KubernetesNames> {
        root.list(Path::new("/var/log/pods")).iter().find_map(|path| {
            let [namespace, pod, uid] = fields(path.file_name()?.to_str()?)?;
            (uid == self.uid).then_some(KubernetesNames { namespace, pod, container: None })
        })
    }
}

/// The container ids in a cgroup's path, from the outermost to the innermost.
pub fn container_ids(cgroup: &str) -> impl DoubleEndedIterator<Item = &str> {
    cgroup.split(['/', '-', '.', ':']).filter(|word| is_hex(word, CONTAINER_ID_DIGITS))
}

fn is_hex(word: &str, digits: usize) -> bool {
    word.len() == digits && word.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// Splits a file's name at its underscores, which no Kubernetes name has.
fn fields(file_name: &str) -> Option<[String; 3]> {
    Vec::from_iter(file_name.split('_').map(String::from)).try_into().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    const UID: &str = "3b9f1c52-7a0e-4d16-9c48-5e2d8f6a1b07";

    #[test]
    fn each_driver_and_runtime_gives_the_pod_and_its_own_container() {
        let (id, nested, slice) = ("0f".repeat(32), "e1".repeat(32), UID.replace('-', "_"));
        let slices =
            format!("kubepods.slice/kubepods-burstable.slice/kubepods-burstable-pod{slice}.slice");
        let expected =
            PodCgroup { uid: UID.into(), container: Some(id.clone()), is_monitor: false };
        for cgroup in [
            format!("/kubepods/burstable/pod{UID}/{id}"),
            format!("/kubepods/pod{UID}/crio-{id}"),
            format!("/kubepods/pod{UID}/{id}/docker/{nested}"),
            format!("/{slices}/cri-containerd-{id}.scope"),
            format!("/{slices}/crio-{id}.scope/container"),
            format!("/docker/{nested}/kubelet.slice/kubelet-{slices}/cri-containerd-{id}.scope"),
            format!(
                "/system.slice/containerd.service/kubepods-pod{slice}.slice:cri-containerd:{id}"
            ),
        ] {
            assert_eq!(PodCgroup::parse(&cgroup).as_ref(), Some(&expected), "{cgroup}");
        }
        let of_static_pod = UID.replace('-', "");
        let cgroup = format!("/kubepods/pod{of_static_pod}/{id}");
        assert_eq!(PodCgroup::parse(&cgroup).unwrap().uid(), of_static_pod);
        assert!(PodCgroup::parse(&format!("/{slices}/crio-conmon-{id}.scope")).unwrap().is_monitor);
        assert_eq!(PodCgroup::parse(&format!("/machine.slice/libpod-{id}.scope")), None);
        assert_eq!(PodCgroup::parse("/kubepods.slice/kubepods-burstable.slice"), None);
    }
}
