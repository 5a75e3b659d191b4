//! Finds the target of the request that PHP is serving.
//!
//! `sapi_globals` has the script's name for it under FastCGI and after Apache's rewriting, which is
//! `/index.php` for every route of a framework. So there the server's own record is read.

use bytemuck::{Pod, Zeroable};

use super::Process;
use crate::Memory;

/// `sapi_globals_struct.request_info.request_uri`
const REQUEST_URI: u16 = 48;
/// `php_struct.r` of Apache's module, and `request_rec.the_request`.
const APACHE_REQUEST: u16 = 8;
const APACHE_FIRST_LINE: u16 = 48;
/// `fcgi_request.env.hash_table`
const FASTCGI_TABLE: u16 = 8296;
const VARIABLE: [u8; 11] = *b"REQUEST_URI";
/// `FCGI_HASH_FUNC` of that name.
const VARIABLE_HASH: u16 = 1955;
const FASTCGI_SLOTS: u16 = 128;
/// The headers of a request rarely put more variables into one slot.
const MAX_CHAIN: usize = 4;

/// The start of a `fcgi_hash_bucket`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Variable {
    hash: u32,
    name_bytes: u32,
    name: u64,
    _value_bytes: u64,
    value: u64,
    next: u64,
}

/// Where the target is, or a request's first line. Only valid while a script runs.
#[inline(always)]
pub(super) fn target(process: &Process, memory: &impl Memory) -> Option<u64> {
    let server_context = memory.read::<u64>(process.sapi_globals).filter(|&it| it != 0)?;
    let name: [u8; 4] = memory.read(memory.read(process.sapi_module)?)?;
    let name = u32::from_ne_bytes(name);
    if name == u32::from_ne_bytes(*b"fpm-") || name == u32::from_ne_bytes(*b"cgi-") {
        fastcgi_target(server_context, memory)
    } else if name == u32::from_ne_bytes(*b"apac") {
        memory.field(memory.field(server_context, APACHE_REQUEST)?, APACHE_FIRST_LINE)
    } else {
        memory.field(process.sapi_globals, REQUEST_URI)
    }
}

/// The variable's name is compared, so a build with another layout gives None.
#[inline(always)]
fn fastcgi_target(request: u64, memory: &impl Memory) -> Option<u64> {
    let mut next = memory.field(request, FASTCGI_TABLE + 8 * (VARIABLE_HASH % FASTCGI_SLOTS))?;
    for _ in 0..MAX_CHAIN {
        let variable: Variable = memory.read(next)?;
        if variable.hash == VARIABLE_HASH.into() && variable.name_bytes == VARIABLE.len() as u32 {
            // The hash covers the last two letters, and a comparison of arrays would call `memcmp`.
            let start = u64::from_ne_bytes(*VARIABLE.first_chunk()?);
            if memory.read::<u64>(variable.name)? == start {
                return Some(variable.value);
            }
        }
        next = variable.next;
    }
    None
}
