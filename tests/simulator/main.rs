//! Writes the windows of a busy host into a store, drawn from the stacks of a real recording.
//! Prints their samples as JSON, by process and by verdict.

#[path = "../../profiler/src/format/pprof/compact.rs"]
mod compact;
mod pool;
#[expect(dead_code, reason = "the agent's definitions, of which only the messages are needed")]
#[path = "../../profiler/src/format/pprof/proto.rs"]
mod proto;
mod window;

use std::collections::BTreeMap;
use std::fs;
use std::io::{Read, Write};
use std::path::PathBuf;

use anyhow::Result;
use clap::Parser;
use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use foldhash::fast::RandomState;
use indexmap::IndexMap;
use jiff::Timestamp;
use prost::Message;

use self::pool::Pool;

const WINDOW_SECONDS: i64 = 10;
const FREQUENCY_HZ: i64 = 19;
/// A core runs one process for about this many windows.
const WINDOWS_PER_PROCESS: u32 = 3;
const PID_MAX: i64 = 1 << 22;

#[derive(Parser)]
struct Arguments {
    /// A pprof file of real programs
    recording: PathBuf,
    /// The store's folder of windows
    folder: PathBuf,
    /// When window number zero would start
    #[arg(long)]
    origin: Timestamp,
    /// The number of the first window
    #[arg(long)]
    first: i64,
    #[arg(long)]
    windows: i64,
    /// How many cores are busy
    #[arg(long)]
    cores: usize,
    /// Count each drawn stack this many times, which saves time where windows will be merged anyway
    #[arg(long, default_value = "1")]
    weight: i64,
}

fn main() -> Result<()> {
    let arguments = Arguments::parse();
    let mut bytes = Vec::new();
    GzDecoder::new(fs::File::open(&arguments.recording)?).read_to_end(&mut bytes)?;
    let pool = Pool::of(proto::Profile::decode(&bytes[..])?);
    let mut random = fastrand::Rng::with_seed(arguments.first as u64);
    let mut running = vec![None; arguments.cores];
    let mut totals = BTreeMap::<&str, BTreeMap<&str, i64>>::new();

    for number in arguments.first..arguments.first + arguments.windows {
        let mut samples = IndexMap::<_, i64, RandomState>::default();
        for core in &mut running {
            core.take_if(|_| random.u32(..WINDOWS_PER_PROCESS) == 0);
            let start = || (pool.any_program(number, &mut random), random.i64(2..PID_MAX));
            let (program, pid) = *core.get_or_insert_with(start);
            for _ in 0..WINDOW_SECONDS * FREQUENCY_HZ / arguments.weight {
                *samples.entry((pid, pool.draw(program, &mut random))).or_default() +=
                    arguments.weight;
            }
        }
        for ((_, stack), count) in &samples {
            for key in ["process", "verdict"] {
                *totals.entry(key).or_default().entry(pool.label(stack, key)).or_default() += count;
            }
        }
        let start = Timestamp::from_second(arguments.origin.as_second() + number * WINDOW_SECONDS)?;
        let time = start.strftime("%Y%m%dT%H%M%S.000Z");
        let name = format!("{number:010}-{time}-{WINDOW_SECONDS}000ms.pb.gz");
        let mut window = window::message(&pool, samples, start, WINDOW_SECONDS, FREQUENCY_HZ);
        compact::sort(&mut window);
        let mut packed = GzEncoder::new(Vec::new(), Compression::new(compact::GZIP_LEVEL));
        packed.write_all(&window.encode_to_vec())?;
        fs::write(arguments.folder.join(name), packed.finish()?)?;
    }
    println!("{}", serde_json::to_string(&totals)?);
    Ok(())
}
