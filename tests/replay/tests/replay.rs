//! Each walker still finds the frames that were checked when its snapshots were recorded.

use fp_profile_replay::{Key, Reader, Snapshot, Stop};

const FEWEST_STOPS: usize = 12;
const PRIVATE: [&str; 7] = ["/root", "/home/", "/tmp/", "/work/", ".cache", "PATH=", "HOME="];

fn replay(names: &[&str]) {
    for name in names {
        let Snapshot { walker, stops, .. } = Snapshot::read(name);
        assert!(stops.len() >= FEWEST_STOPS, "{name} has only {} stops", stops.len());
        for (number, stop) in stops.iter().enumerate() {
            let place = format!("stop {number} of {name}, in {}", stop.checked_stack);
            let source = |key| stop.reads.get(&key).cloned().flatten();
            let reader = Reader::new(&source);
            let frames = walker.walk(&stop.thread, &reader);
            let mut asked = reader.reads.take().into_keys();
            let unrecorded = asked.find(|key| !stop.reads.contains_key(key));
            let hint = unrecorded.map_or(String::new(), |key| {
                format!(
                    "\n{key:x?} was not recorded; if it is needed, run `cargo xtask record-walks`"
                )
            });
            assert!(stop.frames.len() > 1, "{place}");
            for depth in 0..frames.len().max(stop.frames.len()) {
                let (found, expected) = (frames.get(depth), stop.frames.get(depth));
                assert_eq!(found, expected, "frame {depth} of {place}{hint}");
            }
            assert_eq!(private_text(stop), None, "{place}");
        }
    }
}

fn private_text(stop: &Stop) -> Option<&'static str> {
    let memory = stop.reads.iter().filter(|(key, _)| matches!(key, Key::Memory(_)));
    let bytes = Vec::from_iter(memory.flat_map(|(_, block)| block.iter().flatten().copied()));
    let text = String::from_utf8_lossy(&bytes) + &*stop.checked_stack;
    PRIVATE.into_iter().find(|private| text.contains(private))
}

#[test]
fn native() {
    replay(&["native"]);
}

#[test]
fn python() {
    replay(&[
        "python-3.11",
        "python-3.12",
        "python-3.13",
        "python-3.14",
        "python-3.14t",
        "python-3.15",
    ]);
}

#[test]
fn php() {
    replay(&["php-8.1", "php-8.2", "php-8.4", "php-8.5"]);
}

#[test]
fn ruby() {
    replay(&["ruby-3.1", "ruby-3.2", "ruby-3.3", "ruby-3.4", "ruby-4.0"]);
}

#[test]
fn node() {
    replay(&["node-20", "node-22", "node-24", "node-25", "node-26"]);
}

#[test]
fn jvm() {
    replay(&["jvm-11", "jvm-17", "jvm-21", "jvm-25"]);
}

#[test]
fn node_on_arm64() {
    replay(&["node-20-arm64", "node-22-arm64", "node-24-arm64", "node-25-arm64", "node-26-arm64"]);
}

#[test]
fn jvm_on_arm64() {
    replay(&["jvm-11-arm64", "jvm-17-arm64", "jvm-21-arm64", "jvm-25-arm64"]);
}
