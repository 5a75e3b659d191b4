//! Takes a map out of the loaded object, for the part of the agent that owns it.

use std::os::fd::AsFd;

use anyhow::{Context, Result};
use aya::maps::{Map, MapData, MapError};
use aya::{Ebpf, Pod};

/// A map's key or value, which aya copies as it is.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Plain<T>(pub T);

#[expect(unsafe_code, reason = "aya has a trait of its own for what bytemuck has proved")]
// SAFETY: any bytes are a valid `T`, and it has no padding.
unsafe impl<T: bytemuck::Pod> Pod for Plain<T> {}

pub fn take_map<M: TryFrom<Map, Error = MapError>>(ebpf: &mut Ebpf, name: &str) -> Result<M> {
    let map = ebpf.take_map(name).with_context(|| format!("the eBPF object has no map {name}"))?;
    Ok(map.try_into()?)
}

/// A second handle to a hash map or an array, for a reader besides its owner.
pub fn share_map<M: TryFrom<Map, Error = MapError>>(ebpf: &Ebpf, name: &str) -> Result<M> {
    let Some(Map::HashMap(data) | Map::Array(data)) = ebpf.map(name) else {
        anyhow::bail!("the eBPF object has no hash map or array {name}");
    };
    let data = MapData::from_fd(data.fd().as_fd().try_clone_to_owned()?)?;
    Ok(Map::from_map_data(data)?.try_into()?)
}
