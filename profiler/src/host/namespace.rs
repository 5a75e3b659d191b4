//! The namespaces that we run in.

use std::fs;
use std::os::unix::fs::MetadataExt;

/// The kernel gives the initial namespaces fixed inodes (`include/linux/proc_ns.h`).
const INITIAL_PID_NAMESPACE: u64 = 0xEFFF_FFFC;
const INITIAL_USER_NAMESPACE: u64 = 0xEFFF_FFFD;

/// The inode of our PID namespace, unless it is the initial one.
pub fn nested_pid_namespace() -> Option<u32> {
    inode("pid").filter(|&inode| inode != INITIAL_PID_NAMESPACE).map(|inode| inode as u32)
}

pub fn in_user_namespace() -> bool {
    inode("user").is_some_and(|inode| inode != INITIAL_USER_NAMESPACE)
}

/// Whether `/proc` numbers processes as our PID namespace does.
pub fn proc_is_ours() -> bool {
    let link = fs::read_link("/proc/self").unwrap_or_default();
    link.as_os_str() == std::process::id().to_string().as_str()
}

fn inode(kind: &str) -> Option<u64> {
    Some(fs::metadata(format!("/proc/self/ns/{kind}")).ok()?.ino())
}
