//! Hands arbitrary bytes to every parser and walker that we wrote.
//!
//! `cargo xtask fuzz` drives these with libFuzzer, and the test below with seeded mutations.

mod binary;
mod go;
mod heaps;
mod scripts;
mod walkers;

use std::path::Path;
use std::sync::{Arc, LazyLock};
use std::{fs, io};

use profiler_common::request::RawTarget;
use profiler_common::{SampleRecord, unwind};

use profiler_common::Arch;

use self::walkers::plain;
use crate::format::{flame_graph, folded, pprof};
use crate::process::{Location, Processes, Snapshot, command_line};
use crate::profile::{Profile, Verdict, WindowKind, workload_of};
use crate::query::{Names, culprits, tables, unnamed};
use crate::resolve::route;
use crate::runtime::interleave::placement::{Native, Piece, place_groups};
use crate::runtime::{jit, node, php, python};
use crate::sampler::{RawSample, Walk};
use crate::stack::{Step, UserStack};
use crate::sys::procfs;
use crate::target::pod::PodCgroup;
use crate::{advice, audit, query, sampler, store};

/// A fuzz target.
pub struct Target {
    /// The name that `cargo xtask fuzz` takes.
    pub name: &'static str,
    /// Panics on a finding.
    pub run: fn(&[u8]),
    /// A valid input, to be mutated.
    pub seed: fn() -> Vec<u8>,
}

/// Every fuzz target.
pub const TARGETS: [Target; 11] = [
    Target { name: "elf", run: binary::run, seed: || fs::read("/bin/true").unwrap_or_default() },
    Target { name: "go", run: go::run, seed: go::seed },
    Target { name: "folded", run: folded_stacks, seed: || FOLDED.into() },
    Target { name: "pprof", run: pprof_file, seed: pprof_seed },
    Target { name: "text", run: text, seed: || TEXT.into() },
    Target { name: "judge", run: judge, seed: small_words },
    Target { name: "unwind", run: walkers::native, seed: small_words },
    Target { name: "python", run: python_walker, seed: small_words },
    Target { name: "runtimes", run: runtime_walkers, seed: small_words },
    Target { name: "heaps", run: heaps::run, seed: heaps::seed },
    Target { name: "scripts", run: scripts::run, seed: || scripts::SEED.into() },
];

const FOLDED: &str = "app;main;void a<(b)>::operator<<(c) const;<d as e>::f.part.0;[truncated];f_[i];g (a.py:3);k_[k] 12\r\n\n# note\nb;[too deep];c 1\n";
const TEXT: &str = "7f00-8f00 r-xp 00001000 fe:01 42 /a.so\n1f00 a0 JS:*work\n2026-12-25 03:10\n10m\n\
    0000000042-20261225T031000.120Z-10000ms.pb.gz\n{'CFLAGS': '-O3' \"-g\"}\nGenerator: maturin\n\
    /kubepods/pod01234567-89ab-cdef-0123-456789abcdef/crio-conmon-1.scope\nweb-7d9f8b6c54-x2k4p\nGET /cart/42?a=b";

fn pprof_seed() -> Vec<u8> {
    let (mut packed, mut bytes) = (Vec::new(), Vec::new());
    pprof::write(&folded::read(FOLDED).expect("the seed is valid"), &mut packed).expect("memory");
    io::copy(&mut flate2::read::GzDecoder::new(&packed[..]), &mut bytes).expect("it is gzip");
    bytes
}

/// Read as memory, these point at each other.
fn small_words() -> Vec<u8> {
    (0..256_u64).flat_map(|index| (index * 37 % 200 * 8).to_le_bytes()).collect()
}

fn folded_stacks(bytes: &[u8]) {
    folded::read(&String::from_utf8_lossy(bytes)).iter().for_each(every_output_has_every_sample);
}

fn pprof_file(bytes: &[u8]) {
    pprof::read(bytes).iter().for_each(|input| every_output_has_every_sample(&input.profile));
}

fn every_output_has_every_sample(profile: &Profile) {
    let (mut text, mut packed, mut unpacked) = (Vec::new(), Vec::new(), Vec::new());
    folded::write(profile, &mut text).expect("memory");
    let again = folded::read(str::from_utf8(&text).expect("it is text")).expect("it reads back");
    assert_eq!(again.samples(), profile.samples());
    pprof::write(profile, &mut packed).expect("memory");
    io::copy(&mut flate2::read::GzDecoder::new(&packed[..]), &mut unpacked).expect("it is gzip");
    assert_eq!(pprof::read(&unpacked).expect("it reads back").profile.samples(), profile.samples());
    if profile.samples() > 0 {
        flame_graph::write(profile, &Names::of(&[profile], false), "", io::sink())
            .expect("it can be drawn");
    }
    drop((culprits::by_file(profile), tables::hottest(profile), unnamed::frames(profile)));
}

fn text(bytes: &[u8]) {
    for line in bytes.split(|&byte| byte == b'\n') {
        let text = String::from_utf8_lossy(line);
        drop((procfs::MappingRecord::parse(line), jit::perf_map::parse(line)));
        drop((
            store::file_name::parse(&text, WindowKind::Merged),
            audit::python::variable(&text, "CFLAGS"),
        ));
        drop(query::TimeRange::new(text.parse().ok(), None, &jiff::ZonedDateTime::now()));
        let route = route::of(&RawTarget { read_len: line.len() as u64, bytes: plain(line) });
        assert!(route.is_none_or(|it| it.starts_with('/') && !it.contains('?')));
        drop(advice::wheel::package(&text, line, Path::new(&*text)));
        drop((PodCgroup::parse(&text), workload_of(&text), command_line::abridged(&text, 20)));
    }
    sampler::btf::offsets_in(bytes);
    sampler::btf::wait_support_in(bytes);
}

/// The judge has this very process for its code.
fn judge(bytes: &[u8]) {
    static OURSELVES: LazyLock<Arc<Snapshot>> = LazyLock::new(|| {
        let mut processes = Processes::new(crate::runtime::HOOKS);
        processes.adopt(std::process::id());
        processes.now(std::process::id()).expect("we are running").clone()
    });
    let code = Vec::from_iter(OURSELVES.code().map(|code| code.range));
    let in_code = |word: &[u8; 8]| {
        let word = u64::from_le_bytes(*word);
        let Some(range) = code.get(word as usize % (code.len() + 1)) else { return word };
        (range.start + (word >> 3) % (range.end - range.start)) | (word & !unwind::ADDRESS_MASK)
    };
    let mut record: SampleRecord = plain(bytes);
    record.flags |= SampleRecord::HAS_REGISTERS;
    let entries = bytes.as_chunks().0.iter().map(in_code).collect();
    let user = Walk { entries, hit_limit: bytes.len() % 2 == 1 };
    let sample = RawSample { user, ..RawSample::new(record) };
    let stack = UserStack::of(&sample, &OURSELVES);
    let is_marked = stack.steps().iter().any(|step| matches!(step, Step::Marker(_)));
    assert_eq!(is_marked, !Verdict::is_whole(stack.verdict()));
    for caller in stack.steps().iter().skip(1).filter_map(Step::entry) {
        assert!(!matches!(OURSELVES.locate(caller), Location::Unmapped), "a garbage frame");
    }
}

fn python_walker(memory: &[u8]) {
    python::lines::line_at(memory, plain(memory), memory.len() as u32);
    let versions =
        [0x030b_00f0, 0x030c_00f0].map(|hex| python::layout::Version::of(memory, || Some(hex)));
    for version in versions.into_iter().flatten() {
        python::coroutine_layout::CoroutineLayout::of(version, memory);
    }
    for layout in versions.into_iter().filter_map(|version| version?.layout(memory)) {
        walkers::python(memory, layout);
    }

    let [groups, has_all, steps @ ..] = memory else { return };
    let kinds = [Native::Other, Native::Evaluation, Native::Marker];
    let native = Vec::from_iter(steps.iter().take(12).map(|&byte| kinds[usize::from(byte % 3)]));
    let groups = usize::from(groups % 6);
    if let Some(pieces) = place_groups(&native, groups, has_all % 2 == 0) {
        let placed = pieces.into_iter().flat_map(|piece| match piece {
            Piece::Groups(groups) => groups,
            _ => 0..0,
        });
        assert!(placed.eq(0..groups), "each group stands once, in order");
    }
}

fn runtime_walkers(memory: &[u8]) {
    walkers::replacing(memory);
    walkers::interleaved(memory);
    php::version::Version::of(memory, |at| {
        memory.iter().skip(at as usize).take(64).copied().collect()
    });
    let offsets = Vec::from_iter(memory.iter().step_by(8).flat_map(|byte| [byte % 64, 0]));
    let process = profiler_common::php::Process { layout: plain(&offsets), ..plain(&[]) };
    php::layout_check::fits_process(&process, &memory);
    let header = bytemuck::bytes_of(&[0x4a69_5444_u32, 1, 40, 0, 0, 0, 0, 0, 0, 0]);
    let file = [header, memory].concat();
    let length = file.len() as u64;
    drop(
        jit::jitdump::JitDump::default()
            .read(&mut io::BufReader::new(io::Cursor::new(file)), length),
    );
    if let Some(table) = node::positions::PositionTable::new(memory.into(), 1, u32::MAX) {
        for arch in [Arch::X86_64, Arch::Aarch64] {
            node::slow_paths::position_at(arch, memory, table.entries(), table.last);
        }
    }
    node::safepoints::calls(memory, node::safepoints::Format { length: 0, is_maglev: true }, 0)
        .count();
    crate::runtime::hotspot::stream::Stream { bytes: memory, bias: 1 }.lines();
    let text = format!("SMAP\n\nK\n*S K\n{}", String::from_utf8_lossy(memory));
    crate::runtime::hotspot::source_map::SourceMap::parse(&text).map(|map| map.line(1));
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_target_survives_seeded_mutations() {
        let mut random = fastrand::Rng::with_seed(1);
        for target in super::TARGETS {
            let seed = (target.seed)();
            assert!(!seed.is_empty(), "{} has no seed", target.name);
            for _ in 0..300 {
                let mut bytes = seed.clone();
                for _ in 0..random.usize(1..=seed.len() / 32 + 1).min(40) {
                    bytes[random.usize(..seed.len())] = random.u8(..);
                }
                bytes.truncate(random.usize(..4 * seed.len()));
                (target.run)(&bytes);
            }
        }
    }
}
