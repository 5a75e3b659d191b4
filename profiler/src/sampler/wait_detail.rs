//! What a thread waits on and who has ended its wait, from the kernel's [`WaitDetail`].

use std::net::{Ipv6Addr, SocketAddr};
use std::sync::Arc;

use bytemuck::Zeroable;
use profiler_common::wait_detail::{CallKind, CallKinds, IpSocket, ObjectKind, WaitDetail};
use syscalls::Sysno;

use crate::sys::clock::Time;
use crate::text::printable;

const IPPROTO_UDP: u16 = 17;

/// Each architecture has different calls, so they are given by name.
const CALLS: [(CallKind, &str); 5] = [
    (
        CallKind::Descriptor,
        "read readv pread64 preadv preadv2 write writev pwrite64 pwritev pwritev2 sendfile getdents64 \
         accept accept4 connect shutdown recvfrom recvmsg recvmmsg sendto sendmsg sendmmsg \
         flock fcntl fsync fdatasync sync_file_range fallocate ftruncate",
    ),
    (CallKind::Poll, "poll ppoll select pselect6"),
    (CallKind::Epoll, "epoll_wait epoll_pwait epoll_pwait2"),
    (CallKind::Futex, "futex futex_wait futex_wake futex_requeue"),
    (CallKind::Signal, "kill tkill tgkill rt_sigqueueinfo rt_tgsigqueueinfo pidfd_send_signal"),
];

/// What is known about the wait of thread `tid` that began at `since`.
pub struct RawDetail {
    pub tid: u32,
    pub since: u64,
    pub object: Option<WaitObject>,
    pub waker: Option<Waker>,
}

/// What a thread is proved to wait on.
#[derive(Clone)]
pub struct WaitObject {
    pub kind: ObjectKind,
    /// As people read it, and printable.
    pub name: Arc<str>,
}

/// The thread that has ended a wait.
#[derive(Clone)]
pub struct Waker {
    pub tid: u32,
    pub process: Arc<str>,
    /// The time of the waker's sample. None until the tracker has found one.
    pub sampled: Option<Time>,
}

impl RawDetail {
    /// None if the record is cut off.
    pub(super) fn parse(bytes: &[u8]) -> Option<Self> {
        let detail = WaitDetail::parse(bytes)?;
        let kind = ObjectKind::of(detail.kind);
        let process = detail.waker_process.split(|&byte| byte == 0).next()?;
        Some(Self {
            tid: detail.tid,
            since: detail.since,
            object: name_of(&detail).map(|name| WaitObject { kind, name: name.into() }),
            waker: (detail.waker_tid != 0).then(|| Waker {
                tid: detail.waker_tid,
                process: printable(process).into(),
                sampled: None,
            }),
        })
    }
}

pub(super) fn call_kinds() -> CallKinds {
    let mut kinds = CallKinds::zeroed();
    for (kind, names) in CALLS {
        let calls = names.split(' ').filter_map(|name| name.parse::<Sysno>().ok());
        calls.for_each(|call| kinds.set(call.id() as u32, kind));
    }
    kinds
}

fn name_of(detail: &WaitDetail) -> Option<String> {
    let (name, number) = (&detail.name[..detail.name_bytes as usize], detail.number);
    match ObjectKind::of(detail.kind) {
        ObjectKind::Unknown | ObjectKind::ReadyIpSocket => None,
        ObjectKind::Futex => Some(format!("futex {number:#x}")),
        ObjectKind::IpSocket => ip_name(&detail.socket),
        ObjectKind::UnixSocket => Some(match name {
            [] => format!("socket:[{number}]"),
            [0, abstract_name @ ..] => format!("@{}", printable(abstract_name)),
            path => printable(path.split(|&byte| byte == 0).next()?),
        }),
        ObjectKind::Pipe => path_of(name).or_else(|| Some(format!("pipe:[{number}]"))),
        ObjectKind::File => path_of(name),
    }
}

/// A client's port is left out, as each connection has another.
fn ip_name(socket: &IpSocket) -> Option<String> {
    let peer = Ipv6Addr::from(bytemuck::cast::<_, [u8; 16]>(socket.peer_address)).to_canonical();
    let protocol = if socket.protocol == IPPROTO_UDP { "UDP " } else { "" };
    Some(match (socket.port, socket.peer_port) {
        (0, _) => return None,
        (port, 0) => format!("{protocol}port {port}"),
        (port, _) if socket.is_server != 0 => format!("{peer}, a client of port {port}"),
        (_, peer_port) => format!("{protocol}{}", SocketAddr::new(peer, peer_port)),
    })
}

/// `names` are as in [`WaitDetail::name`].
fn path_of(names: &[u8]) -> Option<String> {
    let mut names = Vec::from_iter(names.strip_suffix(&[0])?.split(|&byte| byte == 0));
    if names.last().is_some_and(|outermost| !outermost.is_empty()) {
        names.push("…".as_bytes());
    }
    names.reverse();
    Some(if names.len() == 1 { "/".into() } else { printable(names.join(&b'/')) })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn name(kind: ObjectKind, name: &[u8]) -> Option<String> {
        let mut detail = WaitDetail { kind: kind as u32, number: 7, ..WaitDetail::zeroed() };
        detail.name[..name.len()].copy_from_slice(name);
        detail.name_bytes = name.len() as u32;
        let bytes = detail.finish();
        assert!(RawDetail::parse(&bytes[..bytes.len() - 1]).is_none());
        Some(RawDetail::parse(bytes).unwrap().object?.name.to_string())
    }

    #[test]
    fn a_path_says_if_it_lacks_its_start() {
        assert_eq!(name(ObjectKind::File, b"db\0var\0\0").unwrap(), "/var/db");
        assert_eq!(name(ObjectKind::File, b"db\0var\0").unwrap(), "…/var/db");
        assert_eq!(name(ObjectKind::File, b"\0").unwrap(), "/");
        assert_eq!(name(ObjectKind::File, b""), None);
        assert!(!name(ObjectKind::File, b"\x1b[2J\0\0").unwrap().contains('\x1b'));
    }

    #[test]
    fn what_has_no_path_is_named_as_in_proc() {
        assert_eq!(name(ObjectKind::Pipe, b"").unwrap(), "pipe:[7]");
        assert_eq!(name(ObjectKind::UnixSocket, b"").unwrap(), "socket:[7]");
        assert_eq!(name(ObjectKind::UnixSocket, b"\0bus").unwrap(), "@bus");
    }

    #[test]
    fn a_server_leaves_out_the_port_of_its_client() {
        let name = |peer: &str, peer_port, is_server| {
            let peer_address = bytemuck::cast(peer.parse::<Ipv6Addr>().unwrap().octets());
            ip_name(&IpSocket {
                peer_address,
                port: 80,
                peer_port,
                is_server,
                ..IpSocket::zeroed()
            })
        };
        assert_eq!(name("::ffff:192.0.2.1", 5432, 0).unwrap(), "192.0.2.1:5432");
        assert_eq!(name("::1", 5432, 0).unwrap(), "[::1]:5432");
        assert_eq!(name("::1", 40_000, 1).unwrap(), "::1, a client of port 80");
        assert_eq!(name("::", 0, 1).unwrap(), "port 80");
    }
}
