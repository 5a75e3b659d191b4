//! The profilers that are compared, and how each gets from a pid to an SVG.

pub const NATIVE: Tool = Tool::Ours("--no-python");
pub const DEFAULT: Tool = Tool::Ours("");
pub const REPAIR: Tool = Tool::Ours("--repair");
pub const WHOLE_TABLES: Tool = Tool::Ours("--repair --whole-tables");
pub const FLOOR: Tool = Tool::Ours("--floor");
pub const PERF: Tool = Tool::Perf("-g");
pub const PERF_DWARF: Tool = Tool::Perf("--call-graph dwarf,65528");
pub const BEE: Tool = Tool::ProfileBee("--dwarf false");
pub const BEE_DWARF: Tool = Tool::ProfileBee("--dwarf true");

/// A profiler with its flags.
#[derive(Clone, Copy, PartialEq)]
pub enum Tool {
    Ours(&'static str),
    Perf(&'static str),
    PySpy,
    ProfileBee(&'static str),
}

impl Tool {
    pub fn name(self) -> String {
        match self {
            Self::Ours(flags) => format!("fp-profile {flags}"),
            Self::Perf(flags) => format!("perf {flags}"),
            Self::PySpy => "py-spy --native".into(),
            Self::ProfileBee(flags) => format!("profile-bee {flags}"),
        }
    }

    /// Leaves `g.svg`. A peer also leaves `f.folded`.
    pub fn script(self, hertz: u32, pid: u32, seconds: u32) -> String {
        let peer = match self {
            Self::Ours(flags) => {
                // The floor yields no samples, which is a failure.
                let check = if self == FLOOR { "|| [ $? = 1 ]" } else { "" };
                return format!(
                    "fp-profile -p {pid} -d {seconds} -F {hertz} --no-inline --stats {flags} \
                     -o g.svg --summary s.json {check}"
                );
            }
            Self::Perf(flags) => format!(
                "perf record {flags} -F {hertz} -p {pid} -- sleep {seconds}
                 perf script --no-inline -F -period | inferno-collapse-perf >f.folded"
            ),
            // It counts only the time that it is not behind, so it has to be stopped.
            Self::PySpy => format!(
                "timeout --preserve-status -s INT {seconds} py-spy record --native -r {hertz} -p {pid} -f raw -o f.folded"
            ),
            // It needs tracefs, which is only mounted for it.
            Self::ProfileBee(flags) => format!(
                "unshare --mount sh -c 'mount -t tracefs tracefs /sys/kernel/tracing
                 exec probee {flags} --pid {pid} --frequency {hertz} --time {seconds}000 -o f.folded'"
            ),
        };
        format!("{peer}\ninferno-flamegraph f.folded >g.svg")
    }
}
