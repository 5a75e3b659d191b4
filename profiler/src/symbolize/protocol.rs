//! What the agent and its symbolizer say to each other. Each request comes with its file.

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
pub struct Request {
    pub key: Key,
    pub table: Table,
    pub addresses: Vec<u64>,
    /// Files that will not be asked about again.
    pub forget: Vec<Key>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Table {
    Symbols,
    Dwarf,
    Kallsyms,
}

/// One answer for each address, or why the file is of no use.
pub type Response = Result<Vec<Option<Symbol>>, String>;

#[derive(Clone, Serialize, Deserialize)]
pub struct Symbol {
    pub start: u64,
    /// Its end is known, so the address is surely within it.
    pub is_bounded: bool,
    /// The function, then each one inlined into the one before.
    pub functions: Vec<Function>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Function {
    pub name: String,
    pub line: Option<(String, u32)>,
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

/// The file rides on a byte ahead of the request.
pub fn send_request(mut socket: &UnixStream, file: &File, request: &Request) -> io::Result<()> {
    let bytes = [&[0], &framed(request)?[..]].concat();
    let descriptors = [file.as_fd()];
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = SendAncillaryBuffer::new(&mut space);
    control.push(SendAncillaryMessage::ScmRights(&descriptors));
    let sent = sendmsg(socket, &[IoSlice::new(&bytes)], &mut control, SendFlags::NOSIGNAL)?;
    socket.write_all(&bytes[sent..])
}

/// None once the other side has gone.
pub fn receive_file(socket: &UnixStream) -> io::Result<Option<File>> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    recvmsg(socket, &mut [IoSliceMut::new(&mut [0])], &mut control, RecvFlags::CMSG_CLOEXEC)?;
    Ok(control.drain().find_map(|message| match message {
        RecvAncillaryMessage::ScmRights(mut descriptors) => descriptors.next().map(File::from),
        _ => None,
    }))
}
