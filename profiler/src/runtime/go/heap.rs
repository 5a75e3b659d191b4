//! Reads the heap profile that Go keeps, with the figures that `runtime/pprof` would give.
//!
//! ```text
//! mbuckets -> bucket -> bucket -> ...
//!             | header | return addresses | published counts | those of three collections to come |
//! ```

use std::sync::Arc;

use foldhash::HashMap;
use profiler_common::Memory;

use super::code::GoCode;
use super::table::GoTable;
use super::task_reader::LoadedGo;
use crate::address::{ElfAddress, RuntimeAddress, StackEntry};
use crate::binary::instruction::Action;
use crate::binary::{Binary, Elf, decode};
use crate::process::MappedFile;
use crate::profile::{Marker, Note};
use crate::runtime::heap_profile::{HeapReader, HeapReading, HeapSite};
use crate::sampler::SiteBytes;
use crate::stack::Step;
use crate::sys::remote_memory::RemoteMemory;

/// This function has no variable but `mbuckets`.
const USES_BUCKETS: &str = "runtime.mProf_FlushLocked";
const USE_RATE: [&str; 2] = ["runtime.nextSample", "runtime.profilealloc"];
/// What the file has in `MemProfileRate`.
const USUAL_RATE: u64 = 512 << 10;
/// `memProfile`, among the types of bucket.
const OF_MEMORY: u64 = 1;
/// Before Go 1.23 a stack is cut off after this many frames, and later after more.
const LEAST_DEPTH_LIMIT: usize = 32;
const MAX_FRAMES: u64 = 2048;
const MAX_BUCKETS: usize = 1 << 20;
const MAX_DECODED_BYTES: u64 = 4 << 10;
/// The runtime is linked ahead of nearly all other packages.
const MAX_SEARCHED_FUNCTIONS: usize = 1 << 14;

pub struct GoHeap {
    loaded: LoadedGo,
    file: Arc<MappedFile>,
    variables: Option<Variables>,
    /// The stack of each bucket so far, which never changes.
    stacks: HashMap<u64, Arc<[Step]>>,
}

#[derive(Clone, Copy)]
struct Variables {
    buckets: ElfAddress,
    rate: ElfAddress,
}

/// The sampled blocks of one stack and size, as counts of those allocated and of those freed.
struct Bucket {
    address: u64,
    size: u64,
    published: [u64; 2],
    with_unpublished: [u64; 2],
}

impl GoHeap {
    pub fn new(loaded: LoadedGo, file: Arc<MappedFile>) -> Self {
        let find = |binary: &Binary| Variables::of(&binary.elf, GoCode::table_of(binary)?);
        Self {
            variables: file.binary().ok().and_then(find),
            loaded,
            file,
            stacks: HashMap::default(),
        }
    }

    fn read_buckets(&mut self, memory: RemoteMemory, first: u64) -> Option<Vec<Bucket>> {
        let table = GoCode::table_of(self.file.binary().ok()?)?;
        let (mut buckets, mut address) = (Vec::new(), first);
        while address != 0 {
            let [_, next, kind, _, size, frames]: [u64; 6] = memory.read(address)?;
            (kind == OF_MEMORY && frames <= MAX_FRAMES && buckets.len() < MAX_BUCKETS)
                .then_some(())?;
            let stack = address.checked_add(6 * 8)?;
            if !self.stacks.contains_key(&address) {
                let mut returns = vec![0; frames as usize];
                memory.read_into(stack, bytemuck::cast_slice_mut(&mut returns))?;
                self.stacks.insert(address, steps_of(&returns, table, self.loaded.load_bias));
            }
            buckets.push(Bucket::read(&memory, address, size, stack + 8 * frames)?);
            address = next;
        }
        Some(buckets)
    }
}

impl HeapReader for GoHeap {
    fn read(&mut self) -> Option<HeapReading> {
        let LoadedGo { pid, load_bias, code_start, .. } = self.loaded;
        let (memory, file) =
            (RemoteMemory::of_living_thread(pid, code_start)?, self.file.shown_path.clone());
        let only = |note| Some(HeapReading { note: Some(note), ..HeapReading::default() });
        let Some(variables) = self.variables else { return only(Note::HeapProfileUnread { file }) };
        let value = |variable: ElfAddress| memory.read::<u64>(variable.0.wrapping_add(load_bias));
        let rate = value(variables.rate)?;
        if rate.cast_signed() <= 0 {
            return only(Note::HeapProfileOff { file });
        }
        let Some(buckets) = self.read_buckets(memory, value(variables.buckets)?) else {
            // An exit in the middle leaves the last reading standing.
            return value(variables.rate).and_then(|_| only(Note::HeapProfileUnread { file }));
        };
        // Before the first collection, Go shows all that has been allocated.
        let has_collected = buckets.iter().any(|bucket| bucket.published != [0; 2]);
        let site = |bucket: &Bucket| {
            let [allocated, freed] =
                if has_collected { bucket.published } else { bucket.with_unpublished };
            let [live, allocated] = [allocated.saturating_sub(freed), allocated]
                .map(|it| scaled(it, bucket.size, rate));
            let steps = self.stacks.get(&bucket.address)?.clone();
            Some((bucket.address, HeapSite { steps, bytes: SiteBytes { live, allocated } }))
        };
        Some(HeapReading {
            sites: buckets.iter().filter_map(site).collect(),
            bytes_per_sample: rate,
            note: None,
        })
    }
}

impl Variables {
    /// Stripping leaves the functions' names, and their code has the addresses.
    fn of(elf: &Elf, table: &GoTable) -> Option<Self> {
        let (mut buckets, mut rate) = (None, None);
        for function in table.functions().take(MAX_SEARCHED_FUNCTIONS) {
            let (name, start) = (function.name().unwrap_or_default(), function.range.start);
            if name != USES_BUCKETS && !USE_RATE.contains(&&*name) {
                continue;
            }
            let code = elf.bytes(start..function.range.end.min(start + MAX_DECODED_BYTES));
            let mut mentioned = decode(elf.arch(), &code, start).filter_map(|it| match it.action {
                Action::Loads(address) => Some(ElfAddress(address)),
                Action::LoadsFrom(address) => Some(address),
                _ => None,
            });
            match name == USES_BUCKETS {
                true => buckets = mentioned.find(|&at| at > function.range.end),
                false => {
                    rate = rate
                        .or(mentioned.find(|&at| elf.bytes(at..at + 8) == USUAL_RATE.to_le_bytes()))
                }
            }
        }
        Some(Self { buckets: buckets?, rate: rate? })
    }
}

impl Bucket {
    fn read(memory: &impl Memory, address: u64, size: u64, counts: u64) -> Option<Self> {
        // Some versions have each count's bytes too. Without them the record is half as long.
        let long = memory.read::<[[u64; 4]; 4]>(counts).filter(|cycles| {
            cycles.iter().all(|&[allocated, freed, all, gone]| {
                [allocated, freed].map(|it| it.wrapping_mul(size)) == [all, gone]
            })
        });
        let long = long.map(|cycles| cycles.map(|[allocated, freed, ..]| [allocated, freed]));
        let cycles: [[u64; 2]; 4] = long.or_else(|| memory.read(counts))?;
        let total =
            |index: usize| cycles.iter().fold(0_u64, |sum, cycle| sum.saturating_add(cycle[index]));
        Some(Self { address, size, published: cycles[0], with_unpublished: [total(0), total(1)] })
    }
}

/// Go samples a block with a chance that grows with its size.
fn scaled(count: u64, size: u64, rate: u64) -> u64 {
    /// Keeps the sum of all buckets from overflowing, whatever the process holds.
    const MAX_BYTES: u64 = 1 << 43;
    let chance = if rate == 1 { 1.0 } else { 1.0 - (-(size as f64) / rate as f64).exp() };
    ((count.saturating_mul(size) as f64 * (1.0 / chance)) as u64).min(MAX_BYTES)
}

/// Go gives each inlined call an address of its own, and the symbolizer finds those from the innermost.
fn steps_of(returns: &[u64], table: &GoTable, load_bias: u64) -> Arc<[Step]> {
    let call_before = |address: u64| ElfAddress(address.wrapping_sub(load_bias).wrapping_sub(1));
    // Go leaves out the runtime's frames below the program's, which every stack would end in.
    let is_runtime = |&address: &u64| {
        let name = table.function_at(call_before(address)).and_then(|it| it.name());
        name.is_some_and(|it| it.starts_with("runtime.") || it.starts_with("internal/runtime/"))
    };
    let innermost = returns.iter().position(|it| !is_runtime(it)).unwrap_or(0);
    let (mut steps, mut callee) = (Vec::new(), None);
    let mut is_at_root = false;
    for &address in &returns[innermost..] {
        let call = call_before(address);
        let function = table.function_at(call);
        let depth =
            function.as_ref().and_then(|it| it.frames(call)).map_or(1, |frames| frames.len());
        is_at_root =
            function.as_ref().and_then(|it| it.name()).is_some_and(|it| it == "runtime.goexit");
        let start = function.map(|it| it.range.start);
        if callee
            .replace((start, depth))
            .is_none_or(|(inner, deeper)| inner != start || deeper <= depth)
        {
            steps.push(Step::Frame {
                entry: StackEntry::ReturnAddress(RuntimeAddress(address)),
                blame: None,
            });
        }
    }
    let is_cut = returns.len() >= LEAST_DEPTH_LIMIT && !is_at_root;
    steps.extend(is_cut.then_some(Step::Marker(Marker::TooDeep)));
    steps.extend(steps.is_empty().then_some(Step::Marker(Marker::Unverified)));
    steps.into()
}
