//! The frames of generated code. A runtime may name its code late: the JVM does so as it exits.

use std::sync::Arc;

use foldhash::HashMap;

use super::jitdump::JitDump;
use super::perf_map::PerfMap;
use crate::binary::Trouble;
use crate::process::{ProcessCache, Snapshot};
use crate::profile::{Frame, FrameId, JIT, Note, Profile, Role, Unnamed};
use crate::symbolize::placeholder::note_on;
use crate::sys::clock::Time;
use crate::sys::target_file::TargetFile;

/// Past this many addresses of one process, more are not kept waiting for a name.
const MAX_WAITING: usize = 100_000;
/// Waiting addresses keep stacks apart that may be equal. Once they have added this many stacks,
/// only a JVM's go on waiting.
const MAX_ADDED_STACKS: usize = 10_000;
const JVM_LIBRARY: &str = "libjvm.so";

#[derive(Default)]
pub struct JitFrames {
    processes: ProcessCache<JitProcess>,
    placeholders: u64,
    /// Placeholders that no stack has any more.
    unused: Vec<FrameId>,
    /// The profile's entry count when addresses outside a JVM were last given their final names.
    entries_at_last_check: usize,
}

struct JitProcess {
    map: PerfMap,
    dump: Option<(Arc<TargetFile>, JitDump)>,
    is_fresh: bool,
    is_jvm: bool,
    /// Addresses without a name so far, each with the time that the jitdump file had reached.
    waiting: HashMap<(u64, Time), Waiting>,
}

struct Waiting {
    placeholder: FrameId,
    /// When the address was first and last sampled.
    times: [Time; 2],
}

impl JitProcess {
    fn refresh(&mut self) {
        self.map.refresh();
        if self.dump.is_none() {
            self.dump = self.map.jitdump_beside().map(|file| (file.into(), JitDump::default()));
        }
        self.dump.iter_mut().for_each(|(file, dump)| dump.refresh(file));
    }

    fn notes(&self) -> impl Iterator<Item = Note> {
        let path = self.map.shown_path();
        let full_dump = self.dump.as_ref().filter(|(_, dump)| dump.is_full);
        let of_dump = |_| {
            note_on(format!("the jitdump file that goes with {path}").into(), Trouble::NoMemory)
        };
        let notes = [full_dump.map(of_dump), self.map.trouble.map(|it| note_on(path.into(), it))];
        notes.into_iter().flatten()
    }

    /// A perf map has no times, so it only names what no jitdump file does.
    fn name_at(&self, address: u64, [first, last]: [Time; 2]) -> Option<&Arc<str>> {
        let in_dump = self.dump.as_ref().and_then(|(_, dump)| dump.name_at(address, first, last));
        in_dump.or_else(|| self.map.name_at(address, first))
    }
}

impl JitFrames {
    pub fn get(
        &mut self,
        snapshot: &Snapshot,
        address: u64,
        time: Time,
        profile: &mut Profile,
    ) -> FrameId {
        let Some(process) = process_of(&mut self.processes, snapshot) else {
            return profile.intern(frame(None));
        };
        // Other code may have come to the address, of which the writer's buffer still has the record.
        let dump = process.dump.as_ref().map(|(_, dump)| dump).filter(|dump| dump.has(address));
        let reached = dump.map(|dump| dump.latest);
        let name =
            process.name_at(address, [time; 2]).filter(|_| reached.is_none_or(|it| time <= it));
        if name.is_some() || process.waiting.len() >= MAX_WAITING {
            return profile.intern(frame(name));
        }
        let waiting =
            process.waiting.entry((address, reached.unwrap_or_default())).or_insert_with(|| {
                let placeholder = self.unused.pop().unwrap_or_else(|| {
                    self.placeholders += 1;
                    profile.intern(Frame::new(Role::Jit, self.placeholders.to_string()))
                });
                Waiting { placeholder, times: [time; 2] }
            });
        waiting.times = [waiting.times[0].min(time), waiting.times[1].max(time)];
        waiting.placeholder
    }

    /// Whether the names of a process's generated code may be of a later time. A JVM's map is a list of
    /// the code that it has at one moment.
    pub fn may_misname(&mut self, snapshot: &Snapshot) -> bool {
        process_of(&mut self.processes, snapshot).is_some_and(|it| it.is_jvm && it.dump.is_none())
    }

    /// Replaces the placeholders of addresses that cannot wait any longer, or `all` placeholders.
    pub fn finalize_names(&mut self, all: bool, profile: &mut Profile) {
        self.entries_at_last_check = self.entries_at_last_check.min(profile.entry_count());
        let is_over_limit = profile.entry_count() > self.entries_at_last_check + MAX_ADDED_STACKS;
        let mut replacements = HashMap::default();
        let mut ended = self.processes.remove_ended();
        let living = self.processes.values_mut().map(|process| (process, false));
        for (process, has_ended) in living.chain(ended.iter_mut().map(|process| (process, true))) {
            if std::mem::take(&mut process.is_fresh) {
                process.notes().for_each(|note| profile.add_note(note));
            }
            let is_due = all || has_ended || (is_over_limit && !process.is_jvm);
            if is_due && !process.waiting.is_empty() {
                process.refresh();
                for ((address, _), Waiting { placeholder, times }) in
                    std::mem::take(&mut process.waiting)
                {
                    let named = profile.intern(frame(process.name_at(address, times)));
                    replacements.insert(placeholder, named);
                }
            }
        }
        if !replacements.is_empty() {
            profile.replace_frames(&replacements);
            self.unused.extend(replacements.into_keys());
        }
        if is_over_limit {
            self.entries_at_last_check = profile.entry_count();
        }
    }

    /// Forgets every frame id, once the profile has dropped its frames.
    pub fn clear(&mut self) {
        self.unused = Vec::new();
    }
}

fn process_of<'a>(
    all: &'a mut ProcessCache<JitProcess>,
    snapshot: &Snapshot,
) -> Option<&'a mut JitProcess> {
    let place = snapshot.perf_map.as_ref()?;
    let process = all.get_or_insert_with(snapshot, || JitProcess {
        map: PerfMap::new(place.clone()),
        dump: None,
        is_fresh: false,
        is_jvm: snapshot.files().any(|file| file.path.ends_with(JVM_LIBRARY)),
        waiting: HashMap::default(),
    });
    if let (None, Some(file)) = (&process.dump, &snapshot.jitdump) {
        (process.dump, process.is_fresh) = (Some((file.clone(), JitDump::default())), false);
    }
    if !std::mem::replace(&mut process.is_fresh, true) {
        process.refresh();
    }
    Some(process)
}

fn frame(name: Option<&Arc<str>>) -> Frame {
    match name {
        Some(name) => Frame::generated(name.clone()),
        None => Frame::generated(JIT).unnamed(Unnamed::NoPerfMap),
    }
}
