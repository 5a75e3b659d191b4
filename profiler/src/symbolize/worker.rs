//! The symbolizer process, which parses symbols and DWARF for the agent.
//!
//! A file that shrinks while it is mapped kills the worker. That is why it is a separate process, and is
//! confined because any user can choose what it parses.

use std::collections::hash_map::Entry;
use std::io;
use std::os::unix::net::UnixStream;

use anyhow::{Context, Result, bail};
use foldhash::HashMap;
use rustix::process::{Signal, set_parent_process_death_signal};

use super::dwarf::DebugInfo;
use super::protocol::{self, DwarfPart, Key, NameSource, Request, Response, Symbol};
use super::sandbox;
use super::symbols::Symbols;
use crate::binary::Source;

/// Answers requests until the agent closes the socket.
pub fn serve(agent: &UnixStream) -> Result<()> {
    rustix::thread::set_name(c"fp-symbolizer")?;
    set_parent_process_death_signal(Some(Signal::KILL))?;
    sandbox::filter_system_calls().context("cannot filter the symbolizer's system calls")?;
    let mut files = HashMap::<Key, Parsed>::default();
    loop {
        match protocol::receive_request(agent) {
            Ok((Request::LookUp { key, table, addresses, max_heap_bytes }, file)) => {
                sandbox::limit_heap(max_heap_bytes)?;
                let parsed = match files.entry(key) {
                    Entry::Occupied(known) => known.into_mut(),
                    Entry::Vacant(new) => {
                        let source = file.context("a request came without its file")?.into();
                        new.insert(Parsed { source, symbols: None, dwarf: None })
                    }
                };
                let symbols = parsed.look_up(table, &addresses, agent);
                let failed = |error| Response::Failed(format!("{error:#}"));
                protocol::send(agent, &symbols.map_or_else(failed, Response::Symbols))?;
            }
            Ok((Request::Forget(keys), _)) => keys.iter().for_each(|key| drop(files.remove(key))),
            Ok((Request::Offer, _)) => bail!("an offer came out of turn"),
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => return Ok(()),
            Err(error) => return Err(error.into()),
        }
    }
}

struct Parsed {
    source: Source,
    symbols: Option<Symbols>,
    dwarf: Option<DebugInfo>,
}

impl Parsed {
    fn look_up(
        &mut self,
        table: NameSource,
        addresses: &[u64],
        agent: &UnixStream,
    ) -> Result<Vec<Option<Symbol>>> {
        let file = self.source.file().descriptor();
        if table != NameSource::Dwarf {
            let symbols = match &mut self.symbols {
                Some(symbols) => symbols,
                none if table == NameSource::Kallsyms => none.insert(Symbols::of_kernel(file)?),
                none => none.insert(Symbols::of_elf(&self.source)?),
            };
            return symbols.look_up(addresses);
        }
        let mut ask_agent = |part: &DwarfPart, rejected| {
            protocol::send(agent, &Response::Needs { part: part.clone(), rejected }).ok()?;
            protocol::receive_request::<Request>(agent).ok()?.1
        };
        let info = match &mut self.dwarf {
            Some(info) => info,
            none => none.insert(DebugInfo::load(file, &mut ask_agent)?),
        };
        Ok(addresses.iter().map(|&address| info.symbol_at(address, &mut ask_agent)).collect())
    }
}
