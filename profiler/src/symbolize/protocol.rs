//! What the agent and its symbolizer say to each other. The agent opens all files, and sends them.

use std::fs::File;
use std::io::{self, IoSlice, IoSliceMut, Read, Write};
use std::mem::MaybeUninit;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;

use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, recvmsg, sendmsg,
};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

const MAX_MESSAGE_BYTES: usize = 64 << 20;

/// Names one file for as long as the agent runs.
pub type Key = u64;

#[derive(Serialize, Deserialize)]
pub enum Request {
    /// Comes with the file, unless the worker has it. The worker's heap may grow to
    /// `max_heap_bytes` for this.
    LookUp { key: Key, table: NameSource, addresses: Vec<u64>, max_heap_bytes: u64 },
    /// These files will not be asked about again. There is no response.
    Forget(Vec<Key>),
    /// Answers [`Response::Needs`]. Comes with a file, unless there is no other to try.
    Offer,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum NameSource {
    Symbols,
    Dwarf,
    Kallsyms,
}

#[derive(Serialize, Deserialize)]
pub enum Response {
    /// A symbol or none for each address.
    Symbols(Vec<Option<Symbol>>),
    /// Why the file is of no use.
    Failed(String),
    /// The lookup goes on after an offer. `rejected` earlier offers were of another build.
    Needs { part: DwarfPart, rejected: usize },
}

/// A file that holds some of another file's DWARF.
#[derive(Clone, Serialize, Deserialize)]
pub enum DwarfPart {
    /// What `dwz` has found several files to share.
    Supplement { path: Vec<u8>, id: Vec<u8> },
    /// The `.dwp` of split DWARF.
    Package,
    /// The `.dwo` of one compilation unit.
    Unit { directory: Vec<u8>, path: Vec<u8> },
}

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Symbol {
    pub start: u64,
    /// If the end is known, all addresses from the start up to it have this symbol.
    pub end: Option<u64>,
    /// The function, then each one inlined into the one before.
    pub functions: Vec<SourceFunction>,
}

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct SourceFunction {
    pub name: String,
    pub line: Option<(String, u32)>,
    pub start_line: Option<u32>,
}

/// Each message goes in one write, as each write wakes the other side.
pub fn send(mut socket: &UnixStream, message: &impl Serialize) -> io::Result<()> {
    socket.write_all(&framed(message)?)
}

fn framed(message: &impl Serialize) -> io::Result<Vec<u8>> {
    let bytes = postcard::to_stdvec(message).map_err(io::Error::other)?;
    Ok([&(bytes.len() as u32).to_ne_bytes(), &bytes[..]].concat())
}

pub fn receive<T: DeserializeOwned>(mut socket: &UnixStream) -> io::Result<T> {
    let mut length = [0; 4];
    socket.read_exact(&mut length)?;
    let length = u32::from_ne_bytes(length) as usize;
    if length > MAX_MESSAGE_BYTES {
        return Err(io::ErrorKind::FileTooLarge.into());
    }
    let mut bytes = vec![0; length];
    socket.read_exact(&mut bytes)?;
    postcard::from_bytes(&bytes).map_err(io::Error::other)
}

/// The descriptor is sent by `SCM_RIGHTS`, with one byte before the request.
pub fn send_request(
    mut socket: &UnixStream,
    request: &impl Serialize,
    file: Option<impl AsFd>,
) -> io::Result<()> {
    let bytes = [&[0], &framed(request)?[..]].concat();
    let descriptor = file.as_ref().map(AsFd::as_fd);
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = SendAncillaryBuffer::new(&mut space);
    control.push(SendAncillaryMessage::ScmRights(descriptor.as_slice()));
    let sent = sendmsg(socket, &[IoSlice::new(&bytes)], &mut control, SendFlags::NOSIGNAL)?;
    socket.write_all(&bytes[sent..])
}

pub fn receive_request<T: DeserializeOwned>(socket: &UnixStream) -> io::Result<(T, Option<File>)> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    recvmsg(socket, &mut [IoSliceMut::new(&mut [0])], &mut control, RecvFlags::CMSG_CLOEXEC)?;
    let file = control.drain().find_map(|message| match message {
        RecvAncillaryMessage::ScmRights(mut descriptors) => descriptors.next().map(File::from),
        _ => None,
    });
    Ok((receive(socket)?, file))
}
