//! Reads a socket's addresses.

use core::hint::black_box;

use aya_ebpf::helpers::generated::bpf_probe_read_kernel;
use profiler_common::wait_detail::{IpSocket, ObjectKind, WaitDetail};

use crate::helpers::field;
use crate::maps::settings;

const AF_UNIX: u16 = 1;
const AF_INET: u16 = 2;
const AF_INET6: u16 = 10;
/// Where `sun_path` is in `sockaddr_un`, and its size.
const UNIX_PATH: u32 = 2;
const UNIX_PATH_BYTES: u32 = 108;

/// The `struct sock` of a `struct socket`.
#[inline(always)]
pub fn sock_of(socket: u64) -> Option<u64> {
    field(socket, settings().detail_offsets.sock)
}

#[inline(always)]
pub fn describe(detail: &mut WaitDetail, sock: u64) -> Option<()> {
    let offsets = &settings().detail_offsets;
    if field::<u16>(sock, offsets.family)? != AF_UNIX {
        read_ip(&mut detail.socket, sock)?;
        detail.kind = ObjectKind::IpSocket as u32;
        return Some(());
    }
    detail.kind = ObjectKind::UnixSocket as u32;
    // An accepted socket has its listener's address, and a client mostly has none.
    let address_of = |sock| field(sock, offsets.unix_address).filter(|&it: &u64| it != 0);
    let peer = Some(offsets.unix_peer).filter(|&offset| offset != 0)?;
    let address = field(sock, peer).and_then(address_of).or_else(|| address_of(sock))?;
    let length = field::<u32>(address, offsets.unix_length)?.checked_sub(UNIX_PATH)?;
    // Older verifiers lose a comparison's bound if the compiler has spilled the value, but not a mask's.
    let length = black_box(length.min(UNIX_PATH_BYTES)) % UNIX_PATH_BYTES.next_power_of_two();
    let path = address.wrapping_add(offsets.unix_name.wrapping_add(UNIX_PATH).into());
    // SAFETY: the buffer is longer than stated, and the helper fails on a bad address.
    let status =
        unsafe { bpf_probe_read_kernel(detail.name.as_mut_ptr().cast(), length, path as *const _) };
    (status == 0).then(|| detail.name_bytes = length)
}

/// None unless the socket is of IPv4 or IPv6.
#[inline(always)]
pub fn read_ip(socket: &mut IpSocket, sock: u64) -> Option<()> {
    let offsets = &settings().detail_offsets;
    socket.address = address(sock, offsets.address, offsets.address_v6)?;
    socket.peer_address = address(sock, offsets.peer_address, offsets.peer_address_v6)?;
    socket.port = field(sock, offsets.port)?;
    socket.peer_port = u16::from_be(field(sock, offsets.peer_port)?);
    socket.protocol = field(sock, offsets.protocol)?;
    // An accepted socket is a copy of its listener, and so has a backlog too.
    socket.is_server = (field::<u32>(sock, offsets.backlog)? != 0).into();
    Some(())
}

/// Some if `sock` is the other end of the connection.
#[inline(always)]
pub fn check_peer(socket: &IpSocket, sock: u64) -> Option<()> {
    let offsets = &settings().detail_offsets;
    // Comparing arrays would call `memcmp`.
    let is_same = |one: [u64; 2], other: [u64; 2]| one[0] == other[0] && one[1] == other[1];
    (socket.peer_port == field::<u16>(sock, offsets.port)?
        && socket.port == u16::from_be(field(sock, offsets.peer_port)?)
        && socket.protocol == field::<u16>(sock, offsets.protocol)?
        && is_same(socket.peer_address, address(sock, offsets.address, offsets.address_v6)?)
        && is_same(socket.address, address(sock, offsets.peer_address, offsets.peer_address_v6)?))
    .then_some(())
}

#[inline(always)]
fn address(sock: u64, offset_v4: u32, offset_v6: u32) -> Option<[u64; 2]> {
    match field(sock, settings().detail_offsets.family)? {
        // `::ffff:a.b.c.d`, on a little-endian machine.
        AF_INET => Some([0, u64::from(field::<u32>(sock, offset_v4)?) << 32 | 0xffff_0000]),
        AF_INET6 => Some([field(sock, offset_v6)?, field(sock, offset_v6.wrapping_add(8))?]),
        _ => None,
    }
}
