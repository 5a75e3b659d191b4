//! The checklist behind `doctor`, and behind the message of a `record` that cannot start.

use std::fs;
use std::path::Path;

use rustix::process::{Resource, getrlimit};
use rustix::thread::{CapabilitySet as Caps, capabilities};

use super::{limits, namespace, pod};
use crate::sys::procfs::{Status, kernel_setting};
use crate::text::printable_path;

pub struct Check {
    pub subject: &'static str,
    pub outcome: Outcome,
}

pub enum Outcome {
    Fine(String),
    /// Profiling works, but profiles lack something.
    Reduced(Problem),
    Blocked(Problem),
}

pub struct Problem {
    pub cause: String,
    pub remedy: String,
}

impl Outcome {
    pub fn reduced(cause: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self::Reduced(Problem { cause: cause.into(), remedy: remedy.into() })
    }

    pub fn blocked(cause: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self::Blocked(Problem { cause: cause.into(), remedy: remedy.into() })
    }
}

/// The checks that load nothing into the kernel.
pub fn settings() -> Vec<Check> {
    let effective = effective();
    let checks = [
        ("capabilities", sampling_capabilities(effective)),
        ("perf_event_paranoid", paranoia(effective)),
        ("lockdown", lockdown()),
        ("PID namespace", pid_namespace()),
        ("other users' processes", other_users(effective)),
        ("deleted files", deleted_files(effective)),
        ("kernel symbols", kernel_symbols(effective)),
        ("stack depth", stack_depth()),
    ];
    checks.into_iter().map(|(subject, outcome)| Check { subject, outcome }).collect()
}

/// The first thing in `checks` that rules out profiling.
pub fn first_blocking_problem(checks: Vec<Check>) -> Option<Problem> {
    checks.into_iter().find_map(|check| match check.outcome {
        Outcome::Blocked(problem) => Some(problem),
        _ => None,
    })
}

/// What the service logs at start-up in a pod, where nobody is likely to run `doctor` first.
pub fn pod_problems() -> Vec<Problem> {
    let reduced = |check: Check| match check.outcome {
        Outcome::Reduced(problem) => Some(problem),
        _ => None,
    };
    pod::is_in_pod().then(settings).into_iter().flatten().filter_map(reduced).collect()
}

/// The likely reason when the kernel refuses although every setting looks fine.
pub fn unexplained_refusal() -> Problem {
    const RAISE_MEMLOCK: &str = "raise it: `sudo prlimit --pid $$ --memlock=unlimited`";
    let is_filtered =
        Status::of(std::process::id()).is_some_and(|status| status.has_seccomp_filter());
    match getrlimit(Resource::Memlock).current {
        Some(bytes) if limits::lacks_room_for_perf_buffers() => Problem {
            cause: format!(
                "this user's programs have used up kernel.perf_event_mlock_kb, and the limit on \
                 locked memory, {} KiB, has no room for more perf buffers",
                bytes >> 10
            ),
            remedy: match pod::is_in_pod() {
                true => pod::add_capabilities(&["CAP_IPC_LOCK"]),
                false => format!("grant CAP_IPC_LOCK, or {RAISE_MEMLOCK}"),
            },
        },
        Some(bytes) if !is_filtered => Problem {
            cause: format!(
                "the limit on locked memory, {} KiB, is too low and cannot be raised",
                bytes >> 10
            ),
            remedy: format!("run it with sudo, or {RAISE_MEMLOCK}"),
        },
        _ => Problem {
            cause: "a seccomp filter or a security module refuses eBPF or perf events".into(),
            remedy: match pod::is_in_pod() {
                true => "set the `seccompProfile` and `appArmorProfile` of the pod to `Unconfined`",
                false => {
                    "run it on the host, or start the container with \
                          `--security-opt seccomp=unconfined --ulimit memlock=-1`"
                }
            }
            .into(),
        },
    }
}

pub fn locked_down() -> Problem {
    Problem {
        cause: "kernel lockdown is in confidentiality mode, which forbids sampling the kernel"
            .into(),
        remedy: "boot with `lockdown=integrity` on the kernel command line".into(),
    }
}

fn grant_capabilities(missing: &[&str]) -> String {
    if pod::is_in_pod() {
        return pod::add_capabilities(missing);
    }
    let program = std::env::current_exe().unwrap_or_else(|_| "fp-profile".into());
    format!(
        "run it with sudo, or grant capabilities: `sudo setcap cap_bpf,cap_perfmon,cap_sys_ptrace,\
         cap_dac_read_search,cap_checkpoint_restore,cap_syslog=ep {}`",
        printable_path(&program)
    )
}

fn sampling_capabilities(effective: Caps) -> Outcome {
    if namespace::in_user_namespace() {
        return Outcome::blocked(
            "this is a user namespace, where no capability allows eBPF",
            "run it on the host with sudo; it profiles containers from there",
        );
    }
    let missing: Vec<_> = [(Caps::BPF, "CAP_BPF"), (Caps::PERFMON, "CAP_PERFMON")]
        .into_iter()
        .filter(|&(needed, _)| !effective.intersects(needed | Caps::SYS_ADMIN))
        .map(|(_, name)| name)
        .collect();
    if missing.is_empty() {
        return Outcome::Fine("eBPF and perf events are allowed".into());
    }
    let cause = format!("no permission to sample: it needs root, or {}", missing.join(" and "));
    if rustix::process::geteuid().is_root() && !pod::is_in_pod() {
        let remedy =
            "start the container with `--cap-add BPF --cap-add PERFMON --cap-add SYS_PTRACE`";
        return Outcome::blocked(format!("this root user lacks {}", missing.join(" and ")), remedy);
    }
    Outcome::blocked(cause, grant_capabilities(&missing))
}

fn paranoia(effective: Caps) -> Outcome {
    match kernel_setting::<i32>("perf_event_paranoid") {
        None => {
            Outcome::blocked("this kernel has no perf events", "boot one with CONFIG_PERF_EVENTS=y")
        }
        // Only some distributions' kernels give a meaning to levels above 2, so ask this one.
        Some(level @ 3..) if !effective.contains(Caps::SYS_ADMIN) && !may_open_perf_event() => {
            Outcome::blocked(
                format!(
                    "kernel.perf_event_paranoid is {level}, which allows perf events only with CAP_SYS_ADMIN"
                ),
                match pod::is_in_pod() {
                    true => {
                        pod::add_capabilities(&["CAP_SYS_ADMIN"]) + ", or set it to 2 on the node"
                    }
                    false => {
                        "run it with sudo, or lower it: `sudo sysctl kernel.perf_event_paranoid=2`"
                            .into()
                    }
                },
            )
        }
        Some(level) => Outcome::Fine(level.to_string()),
    }
}

fn may_open_perf_event() -> bool {
    perf_event::Builder::new(perf_event::events::Software::DUMMY).build().is_ok()
}

fn lockdown() -> Outcome {
    let modes = fs::read_to_string("/sys/kernel/security/lockdown").unwrap_or_default();
    match modes.split_once('[').and_then(|(_, rest)| rest.split_once(']')) {
        Some(("confidentiality", _)) => Outcome::Blocked(locked_down()),
        Some((mode, _)) => Outcome::Fine(mode.into()),
        None => Outcome::Fine("not reported by this kernel".into()),
    }
}

fn pid_namespace() -> Outcome {
    if !namespace::proc_is_ours() {
        Outcome::blocked(
            "/proc is missing, or belongs to another PID namespace",
            "mount this namespace's own: `sudo mount -t proc proc /proc`",
        )
    } else if pod::lacks_host_pid() {
        Outcome::reduced("this pod sees only its own processes", "set `hostPID: true` in its spec")
    } else if namespace::nested_pid_namespace().is_none() {
        Outcome::Fine("the host's".into())
    } else if Path::new("/sys/kernel/btf/vmlinux").exists() {
        Outcome::Fine("nested; pids are as this namespace sees them".into())
    } else {
        Outcome::blocked(
            "pids in a nested PID namespace need /sys/kernel/btf/vmlinux, which is missing",
            "mount sysfs (`sudo mount -t sysfs sysfs /sys`), or share the host's pids: `docker run --pid=host`",
        )
    }
}

fn other_users(effective: Caps) -> Outcome {
    if effective.contains(Caps::SYS_PTRACE) {
        return Outcome::Fine("readable".into());
    }
    Outcome::reduced(
        "without CAP_SYS_PTRACE only your own processes get names",
        grant_capabilities(&["CAP_SYS_PTRACE"]),
    )
}

fn deleted_files(effective: Caps) -> Outcome {
    if effective.intersects(Caps::CHECKPOINT_RESTORE | Caps::SYS_ADMIN)
        && effective.intersects(Caps::DAC_READ_SEARCH | Caps::DAC_OVERRIDE)
    {
        return Outcome::Fine("readable".into());
    }
    Outcome::reduced(
        "without CAP_CHECKPOINT_RESTORE and CAP_DAC_READ_SEARCH, deleted and private libraries get no names",
        grant_capabilities(&["CAP_CHECKPOINT_RESTORE", "CAP_DAC_READ_SEARCH"]),
    )
}

pub fn may_read_kernel_symbols() -> bool {
    matches!(kernel_symbols(effective()), Outcome::Fine(_))
}

fn effective() -> Caps {
    capabilities(None).map_or(Caps::empty(), |sets| sets.effective)
}

/// Follows `kallsyms_show_value` in the kernel.
fn kernel_symbols(effective: Caps) -> Outcome {
    let restriction = kernel_setting("kptr_restrict").unwrap_or(0);
    let open_to_all = restriction == 0 && kernel_setting("perf_event_paranoid").unwrap_or(2) <= 1;
    if restriction >= 2 {
        Outcome::reduced(
            "kernel.kptr_restrict is 2, so kernel frames get no names",
            "lower it: `sudo sysctl kernel.kptr_restrict=1`",
        )
    } else if open_to_all || effective.contains(Caps::SYSLOG) {
        Outcome::Fine("readable".into())
    } else {
        Outcome::reduced(
            "without CAP_SYSLOG kernel frames get no names",
            grant_capabilities(&["CAP_SYSLOG"]),
        )
    }
}

fn stack_depth() -> Outcome {
    const KERNEL_DEFAULT: u32 = 127;
    let raise = format!("raise it: `sudo sysctl kernel.perf_event_max_stack={KERNEL_DEFAULT}`");
    match kernel_setting("perf_event_max_stack").unwrap_or(KERNEL_DEFAULT) {
        0 => Outcome::blocked("kernel.perf_event_max_stack is 0, so no stack can be walked", raise),
        depth @ ..KERNEL_DEFAULT => Outcome::reduced(
            format!("kernel.perf_event_max_stack is {depth}, so deeper stacks are cut"),
            raise,
        ),
        depth => Outcome::Fine(format!("{} frames", depth.min(profiler_common::MAX_DEPTH as u32))),
    }
}
