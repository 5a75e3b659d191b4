//! The file of one version of a runtime: gzipped JSON, which `zcat FILE | jq` shows.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::{BufReader, Write};
use std::path::{Path, PathBuf};

use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use serde::{Deserialize, Serialize};

use crate::reader::{Key, Reads};
use crate::walk::{Frame, RecordedWalker, Thread};

#[derive(Serialize, Deserialize)]
pub struct Snapshot {
    pub walker: RecordedWalker,
    pub stops: Vec<Stop>,
    /// Each distinct value in hexadecimal, as most are the same in many stops.
    #[serde(default)]
    values: Vec<(Key, Option<String>)>,
}

/// A thread that was held at one instruction.
#[derive(Serialize, Deserialize)]
pub struct Stop {
    pub thread: Thread,
    /// What `fp-profile` made of the same stop. The program can make each of these calls.
    pub checked_stack: String,
    /// The walker's answer, which agrees with that stack. The leaf is first.
    pub frames: Vec<Frame>,
    #[serde(skip)]
    pub reads: Reads,
    /// Where the file has `reads`, among its values.
    places: Vec<usize>,
}

impl Stop {
    pub fn new(thread: Thread, frames: Vec<Frame>, reads: Reads) -> Self {
        Self { thread, checked_stack: String::new(), frames, reads, places: Vec::new() }
    }
}

impl Snapshot {
    pub fn read(name: &str) -> Self {
        let file = File::open(path(name)).unwrap_or_else(|error| panic!("{name}: {error}"));
        let mut snapshot: Self =
            serde_json::from_reader(BufReader::new(GzDecoder::new(file))).unwrap();
        for stop in &mut snapshot.stops {
            let values = stop.places.iter().map(|&place| &snapshot.values[place]);
            let decoded = |text: &String| hex::decode(text).unwrap();
            stop.reads = values.map(|(key, text)| (*key, text.as_ref().map(decoded))).collect();
        }
        snapshot
    }

    /// Returns the size of the file.
    pub fn write(name: &str, walker: RecordedWalker, mut stops: Vec<Stop>) -> usize {
        let distinct = BTreeSet::from_iter(stops.iter().flat_map(|stop| stop.reads.clone()));
        let places = BTreeMap::from_iter(distinct.iter().zip(0..));
        for stop in &mut stops {
            stop.places = stop.reads.clone().into_iter().map(|read| places[&read]).collect();
        }
        let values = distinct.into_iter().map(|(key, it)| (key, it.map(hex::encode))).collect();
        let mut packed = GzEncoder::new(Vec::new(), Compression::best());
        packed.write_all(&serde_json::to_vec(&Self { walker, stops, values }).unwrap()).unwrap();
        let packed = packed.finish().unwrap();
        fs::write(path(name), &packed).unwrap();
        packed.len()
    }
}

fn path(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("snapshots/{name}.json.gz"))
}
