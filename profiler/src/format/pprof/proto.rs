//! The messages of pprof's `profile.proto`, as far as we use them. Tags from 1000 up are ours.

use prost::Message;

/// An index into [`Profile::strings`]. Zero is the empty string.
pub type Text = i64;

#[derive(Clone, PartialEq, Message)]
pub struct Profile {
    #[prost(message, repeated, tag = "1")]
    pub sample_types: Vec<ValueType>,
    #[prost(message, repeated, tag = "2")]
    pub samples: Vec<Sample>,
    #[prost(message, repeated, tag = "3")]
    pub mappings: Vec<Mapping>,
    #[prost(message, repeated, tag = "4")]
    pub locations: Vec<Location>,
    #[prost(message, repeated, tag = "5")]
    pub functions: Vec<Function>,
    /// The strings are bytes, because not every writer keeps to UTF-8.
    #[prost(bytes = "vec", repeated, tag = "6")]
    pub strings: Vec<Vec<u8>>,
    #[prost(int64, tag = "9")]
    pub time_nanos: i64,
    #[prost(int64, tag = "10")]
    pub duration_nanos: i64,
    #[prost(message, optional, tag = "11")]
    pub period_type: Option<ValueType>,
    #[prost(int64, tag = "12")]
    pub period: i64,
    #[prost(int64, tag = "14")]
    pub default_sample_type: Text,
    #[prost(uint64, tag = "1000")]
    pub lost: u64,
    /// Zero for a CPU profile.
    #[prost(int64, tag = "1001")]
    pub mode: Text,
    #[prost(message, repeated, tag = "1002")]
    pub notes: Vec<Note>,
    #[prost(uint32, tag = "1010")]
    pub command_runs: u32,
    #[prost(bool, tag = "1011")]
    pub has_failed_run: bool,
    /// The totals and the chart of a memory recording, as JSON.
    #[prost(bytes = "vec", tag = "1020")]
    pub heap: Vec<u8>,
}

/// The whole message is ours.
#[derive(Clone, PartialEq, Message)]
pub struct Note {
    /// An object with the note's `code` and its fields.
    #[prost(bytes = "vec", tag = "1")]
    pub json: Vec<u8>,
    #[prost(uint64, tag = "2")]
    pub count: u64,
    #[prost(uint64, tag = "3")]
    pub absent_nanos: u64,
    #[prost(bool, tag = "4")]
    pub has_more: bool,
}

#[derive(Clone, PartialEq, Message)]
pub struct ValueType {
    #[prost(int64, tag = "1")]
    pub kind: Text,
    #[prost(int64, tag = "2")]
    pub unit: Text,
}

#[derive(Clone, PartialEq, Message)]
pub struct Sample {
    /// The stack, with its leaf first.
    #[prost(uint64, repeated, tag = "1")]
    pub location_ids: Vec<u64>,
    #[prost(int64, repeated, tag = "2")]
    pub values: Vec<i64>,
    #[prost(message, repeated, tag = "3")]
    pub labels: Vec<Label>,
    /// Culprits that the stack does not show.
    #[prost(uint64, repeated, tag = "1000")]
    pub hidden_location_ids: Vec<u64>,
}

#[derive(Clone, PartialEq, Eq, Hash, Message)]
pub struct Label {
    #[prost(int64, tag = "1")]
    pub key: Text,
    #[prost(int64, tag = "2")]
    pub text: Text,
    #[prost(int64, tag = "3")]
    pub number: i64,
}

#[derive(Clone, PartialEq, Message)]
pub struct Mapping {
    #[prost(uint64, tag = "1")]
    pub id: u64,
    #[prost(uint64, tag = "2")]
    pub memory_start: u64,
    #[prost(uint64, tag = "3")]
    pub memory_limit: u64,
    #[prost(uint64, tag = "4")]
    pub file_offset: u64,
    #[prost(int64, tag = "5")]
    pub file: Text,
    #[prost(int64, tag = "6")]
    pub build_id: Text,
    #[prost(bool, tag = "7")]
    pub has_functions: bool,
    #[prost(bool, tag = "8")]
    pub has_filenames: bool,
    #[prost(bool, tag = "9")]
    pub has_line_numbers: bool,
    #[prost(bool, tag = "10")]
    pub has_inline_frames: bool,
}

impl Mapping {
    /// The limit of a mapping of the whole address space, in which addresses are the linker's.
    pub const UNLIMITED: u64 = u64::MAX;

    pub fn has_elf_addresses(&self) -> bool {
        (self.memory_start, self.memory_limit, self.file_offset) == (0, Self::UNLIMITED, 0)
    }
}

#[derive(Clone, PartialEq, Message)]
pub struct Location {
    #[prost(uint64, tag = "1")]
    pub id: u64,
    #[prost(uint64, tag = "2")]
    pub mapping_id: u64,
    #[prost(uint64, tag = "3")]
    pub address: u64,
    /// The function of each line but the last is inlined into the next.
    #[prost(message, repeated, tag = "4")]
    pub lines: Vec<Line>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Line {
    #[prost(uint64, tag = "1")]
    pub function_id: u64,
    #[prost(int64, tag = "2")]
    pub number: i64,
}

#[derive(Clone, PartialEq, Eq, Hash, Message)]
pub struct Function {
    #[prost(uint64, tag = "1")]
    pub id: u64,
    #[prost(int64, tag = "2")]
    pub name: Text,
    #[prost(int64, tag = "4")]
    pub source_file: Text,
    #[prost(int64, tag = "5")]
    pub start_line: i64,
    #[prost(int64, tag = "1000")]
    pub kind: Text,
    #[prost(int64, tag = "1001")]
    pub why_unnamed: Text,
    #[prost(int64, tag = "1002")]
    pub effect: Text,
    #[prost(int64, tag = "1003")]
    pub package: Text,
    #[prost(int64, tag = "1004")]
    pub fix: Text,
    #[prost(int64, tag = "1010")]
    pub origin: Text,
}

impl Function {
    pub fn texts_mut(&mut self) -> [&mut Text; 8] {
        let Self {
            id: _,
            start_line: _,
            name,
            source_file,
            kind,
            why_unnamed,
            effect,
            package,
            fix,
            origin,
        } = self;
        [name, source_file, kind, why_unnamed, effect, package, fix, origin]
    }
}
