//! The columns of a heap profile, ours or another tool's.

use anyhow::{Result, ensure};

use super::Measure;
use super::columns::Heading;
use crate::profile::{Heap, Mode};

const BYTES: &str = "bytes";
const LIVE: Measure = Measure { kind: "inuse_space", unit: BYTES };
const ALLOCATED: Measure = Measure { kind: "alloc_space", unit: BYTES };
/// The type of a heap profile's period.
pub const SPACE: Measure = Measure { kind: "space", unit: BYTES };
/// Keeps a file from making the viewer's chart as large as it likes.
const MAX_POINTS: usize = 10_000;

/// The column of a mode, and that of the other measure.
pub fn measures(mode: Mode) -> [Measure; 2] {
    if mode == Mode::Allocated { [ALLOCATED, LIVE] } else { [LIVE, ALLOCATED] }
}

/// The mode to read, and its column. None for a profile of time. `usual` is the file's own choice.
pub fn choose(
    headings: &[Heading<'_>],
    usual: &str,
    wanted: Option<Mode>,
) -> Result<Option<(Mode, usize)>> {
    let column = |mode| {
        let [Measure { kind, unit }, _] = measures(mode);
        Some((mode, headings.iter().position(|it| it.kind == kind && it.unit == unit)?))
    };
    if let Some(wanted) = wanted {
        let found = column(wanted);
        ensure!(
            found.is_some(),
            "it has no {}; leave out --memory and --allocated",
            wanted.contents()
        );
        return Ok(found);
    }
    let first = if usual == ALLOCATED.kind { Mode::Allocated } else { Mode::Memory };
    Ok([first, Mode::Memory, Mode::Allocated].into_iter().find_map(column))
}

pub fn encode(heap: &Heap) -> Vec<u8> {
    serde_json::to_vec(heap).unwrap_or_default()
}

/// `period` is that of the file, in bytes.
pub fn decode(json: &[u8], period: i64) -> Heap {
    let mut heap: Heap = serde_json::from_slice(json).unwrap_or_default();
    heap.live_over_time.truncate(MAX_POINTS);
    Heap { bytes_per_sample: period.try_into().unwrap_or(0), ..heap }
}
