//! What to advise about each runtime that generates code, one row each.

use crate::profile::{Frame, Language, Role, language};
use crate::text::file_name;

const JIT_RUNTIMES: &[JitRuntime] = &[
    JitRuntime {
        file_names: &["node", "nodejs", "libnode"],
        language: Some(language::JAVASCRIPT),
        perf_map_hint: "start node with --perf-basic-prof --interpreted-frames-native-stack",
        hint_if_read: None,
        frame_pointer_hint: None,
    },
    JitRuntime {
        file_names: &["java", "libjvm"],
        language: Some(language::JAVA),
        perf_map_hint: "run `jcmd PID Compiler.perfmap`, or use -XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit",
        hint_if_read: Some(
            "none is needed: the JVM's methods are named, and this is other code or ran as it started",
        ),
        frame_pointer_hint: Some(
            "For whole Java stacks, start the JVM with -XX:+PreserveFramePointer.",
        ),
    },
    JitRuntime {
        file_names: &["dotnet", "libcoreclr"],
        language: None,
        perf_map_hint: "start it with DOTNET_PerfMapEnabled=1",
        hint_if_read: None,
        frame_pointer_hint: None,
    },
    JitRuntime {
        file_names: &["beam.smp"],
        language: None,
        perf_map_hint: "start erl with +JPperf true",
        hint_if_read: None,
        frame_pointer_hint: None,
    },
    JitRuntime {
        file_names: &["luajit", "libluajit-5.1"],
        language: None,
        perf_map_hint: "build LuaJIT with -DLUAJIT_USE_PERFTOOLS",
        hint_if_read: None,
        frame_pointer_hint: None,
    },
];

pub struct JitRuntime {
    /// The names of the runtime's executable and library, without `.so` and a version.
    file_names: &'static [&'static str],
    /// The language of the frames that are read from a supported version.
    pub language: Option<Language>,
    /// How to make the runtime write a perf map.
    pub perf_map_hint: &'static str,
    /// Replaces `perf_map_hint` where the runtime's frames are read, if a perf map adds nothing then.
    pub hint_if_read: Option<&'static str>,
    /// How to get whole stacks where its frames are not read, if its code has no frame pointers.
    pub frame_pointer_hint: Option<&'static str>,
}

impl JitRuntime {
    /// The runtime that a frame's file, or a process's name, belongs to.
    pub fn of(frame: &Frame) -> Option<&'static Self> {
        let name = if frame.role == Role::Process { &frame.name } else { frame.file.as_ref()? };
        let name = file_name(name).split(".so").next()?;
        JIT_RUNTIMES.iter().find(|runtime| runtime.file_names.contains(&name))
    }
}
