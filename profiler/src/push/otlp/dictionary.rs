//! The tables that all profiles of a request share. Each starts with an empty entry, for "none".

use foldhash::fast::RandomState;
use indexmap::{IndexMap, IndexSet};
use opentelemetry_proto::tonic::common::v1::AnyValue;
use opentelemetry_proto::tonic::common::v1::any_value::Value;
use opentelemetry_proto::tonic::profiles::v1development::{
    Function, KeyValueAndUnit, Line, Link, Location, Mapping, ProfilesDictionary, Stack, ValueType,
};

use crate::format::pprof::Measure;
use crate::profile::{Frame, FrameId, Profile, Role};

/// An entry's index in the message is its index here plus one.
#[derive(Default)]
pub struct Dictionary<'a> {
    strings: IndexSet<&'a str, RandomState>,
    attributes: IndexSet<(i32, &'a str), RandomState>,
    mappings: IndexSet<Mapping, RandomState>,
    functions: IndexSet<Function, RandomState>,
    /// The location of each function with those inlined into it.
    locations: IndexMap<&'a [FrameId], Location, RandomState>,
    stacks: IndexSet<Stack, RandomState>,
}

impl<'a> Dictionary<'a> {
    /// `frames` are from the root to the leaf.
    pub fn stack(&mut self, profile: &'a Profile, frames: &'a [FrameId]) -> i32 {
        let role = |id: FrameId| profile.frame(id).role;
        let is_shown = |call: &&[FrameId]| {
            !matches!(role(call[0]), Role::Process | Role::Thread | Role::Hidden)
        };
        let calls = frames.chunk_by(|_, &next| profile.frame(next).is_inlined).filter(is_shown);
        let mut location_indices = Vec::from_iter(calls.rev().map(|it| self.location(profile, it)));
        // A back end would drop a sample without a location, so the process stands in.
        if location_indices.is_empty() {
            location_indices.extend(frames.get(..1).map(|root| self.location(profile, root)));
        }
        table_index(self.stacks.insert_full(Stack { location_indices }).0)
    }

    pub fn attribute(&mut self, key: &'a str, value: &'a str) -> i32 {
        let key = self.text(key);
        table_index(self.attributes.insert_full((key, value)).0)
    }

    pub fn value_type(&mut self, Measure { kind, unit }: Measure) -> ValueType {
        ValueType { type_strindex: self.text(kind), unit_strindex: self.text(unit) }
    }

    pub fn finish(self) -> ProfilesDictionary {
        fn table<T: Default>(entries: impl IntoIterator<Item = T>) -> Vec<T> {
            [T::default()].into_iter().chain(entries).collect()
        }
        let attribute = |(key_strindex, value): (_, &str)| KeyValueAndUnit {
            key_strindex,
            value: Some(text_value(value)),
            unit_strindex: 0,
        };
        ProfilesDictionary {
            mapping_table: table(self.mappings),
            location_table: table(self.locations.into_values()),
            function_table: table(self.functions),
            link_table: vec![Link::default()],
            string_table: table(self.strings.into_iter().map(String::from)),
            attribute_table: table(self.attributes.into_iter().map(attribute)),
            stack_table: table(self.stacks),
        }
    }

    fn location(&mut self, profile: &'a Profile, call: &'a [FrameId]) -> i32 {
        if let Some(known) = self.locations.get_index_of(call) {
            return table_index(known);
        }
        let outer = profile.frame(call[0]);
        let frame_type = frame_type(outer);
        let location = Location {
            mapping_index: self.mapping(outer),
            address: 0,
            lines: call.iter().rev().map(|&id| self.line(profile.frame(id))).collect(),
            attribute_indices: vec![self.attribute("profile.frame.type", frame_type)],
        };
        table_index(self.locations.insert_full(call, location).0)
    }

    fn mapping(&mut self, frame: &'a Frame) -> i32 {
        let Some(file) = frame.file.as_deref().filter(|_| !frame.is_script()) else {
            return 0;
        };
        let build_id = (frame.build_id.as_deref())
            .map(|id| self.attribute("process.executable.build_id.gnu", id));
        let mapping = Mapping {
            filename_strindex: self.text(file),
            attribute_indices: Vec::from_iter(build_id),
            ..Mapping::default()
        };
        table_index(self.mappings.insert_full(mapping).0)
    }

    fn line(&mut self, frame: &'a Frame) -> Line {
        let function = Function {
            name_strindex: self.text(&frame.name),
            filename_strindex: self.text(frame.source_file().unwrap_or_default()),
            start_line: frame.start_line.map_or(0, i64::from),
            ..Function::default()
        };
        Line {
            function_index: table_index(self.functions.insert_full(function).0),
            line: frame.line.as_ref().map_or(0, |line| line.number.into()),
            column: 0,
        }
    }

    fn text(&mut self, text: &'a str) -> i32 {
        if text.is_empty() { 0 } else { table_index(self.strings.insert_full(text).0) }
    }
}

pub fn text_value(text: &str) -> AnyValue {
    AnyValue { value: Some(Value::StringValue(text.into())) }
}

fn table_index(position: usize) -> i32 {
    position as i32 + 1
}

/// `jit` and `marker` are ours. The others are the semantic conventions'.
fn frame_type(frame: &Frame) -> &'static str {
    match frame.role {
        Role::Native => "native",
        Role::Kernel => "kernel",
        Role::Jit | Role::Managed => frame.language.map_or("jit", |language| language.otlp_type),
        Role::Marker | Role::State | Role::Process | Role::Thread | Role::Hidden => "marker",
    }
}
