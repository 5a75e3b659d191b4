//! What a function's name says about a wait: why it waits, and whether it only waits for work.
//!
//! A pattern is a frame's title, in which `*` stands for any text.

/// What a frame proves about the futex wait beneath it.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Proof {
    Lock,
    Sleep,
    Condition,
    /// A condition, unless the caller [builds its locks from it](BUILD_LOCKS_FROM_CONDITIONS).
    Primitive,
}

/// What a task's innermost function awaits.
#[derive(Clone, Copy)]
pub enum AwaitKind {
    Lock,
    /// I/O, or a job in another thread.
    Result,
    Condition,
}

pub struct ReasonRule {
    pub proof: Proof,
    /// The executable that the rule is for. Such a rule also holds for a `poll` or a sleep.
    pub server: Option<&'static str>,
    functions: &'static [&'static str],
}

/// The functions of one language, or of machine code.
pub struct WaitFrames {
    /// The first rule that matches one of the innermost [`Self::reach`] frames holds.
    pub reasons: &'static [ReasonRule],
    pub reach: usize,
    /// Calls that wait for work, even with own code above or beneath them. A `;` separates a caller
    /// from its callee, and a last `;` says that no frame follows.
    pub idle: &'static [&'static str],
    /// Calls that prove a request to be under way, even without own code.
    pub requests: &'static [&'static str],
    pub awaits: &'static [(&'static str, AwaitKind)],
    /// What starts a thread or a program. Code that such a function calls is no handler.
    pub starters: &'static [&'static str],
    /// Closures and generated functions, which often only pass a thread's arguments on.
    pub wrappers: &'static [&'static str],
    pub mains: &'static [&'static str],
    /// Functions that wait until other threads have ended.
    pub joins: &'static [&'static str],
}

/// How the files start in which a contended lock is a semaphore or a condition variable.
pub const BUILD_LOCKS_FROM_CONDITIONS: &[&str] =
    &["python", "libpython", "pypy", "libpypy", "ruby", "libruby", "libcoreclr", "libmono"];
/// The files that build only the locks of generated code so. Their own threads use a mutex.
pub const BUILD_LOCKS_FOR_GENERATED_CODE: &[&str] = &["libjvm"];

/// What a runtime's own threads wait in. A process may show no other sign of its runtime.
pub const RUNTIME_THREADS: &[&str] = &[
    "uv__io_poll",
    "uv_cond_*wait",
    "uv_sem_wait",
    "runtime.mcall",
    "runtime.mstart*",
    "runtime.gopark",
    "runtime.notetsleepg",
];

pub const EVENT_LOOPS: &[&str] = &["epoll_*wait*", "io_uring_*"];

pub const NATIVE: WaitFrames = WaitFrames {
    reasons: &[
        // PostgreSQL sleeps on a latch or a semaphore, whatever it waits for.
        in_postgres(Proof::Lock, &["ProcSleep", "LWLockAcquire*", "LWLockWaitForVar", "s_lock"]),
        in_postgres(Proof::Sleep, &["pg_sleep"]),
        in_postgres(Proof::Condition, &["ConditionVariable*Sleep"]),
        // Locks come first, as a condition wait ends by taking its mutex again.
        rule(
            Proof::Lock,
            &[
                "*pthread_mutex_*lock*",
                "*pthread_rwlock_*lock*",
                "__lll_lock_wait*",
                "*std::sys::*_contended*",
                "*parking_lot::raw_*",
                "absl::*Mutex::Lock*",
                "runtime.lock2",
                "ObjectMonitor::enter*",
                "ObjectMonitor::ReenterI*",
                "ObjectMonitor::reenter_internal*",
            ],
        ),
        rule(Proof::Sleep, &["JVM_Sleep*"]),
        rule(
            Proof::Condition,
            &[
                "*::Condvar*::wait*",
                "*std::thread::*::park*",
                "std::thread::park*",
                "*std::sync::mpmc::context::*",
                "std::__atomic_futex_unsigned_base::_M_futex_wait_until*",
                "*std::__atomic_semaphore::_M_*acquire*",
                "std::counting_semaphore<*acquire*",
                "*std::latch::wait*",
                "*std::__tree_barrier<*::wait*",
                "absl::*CondVar::Wait*",
                "gomp_*barrier_wait*",
                "runtime.notesleep",
                "runtime.notetsleep*",
                "_queue_SimpleQueue_get*",
                "PyEvent_Wait*",
            ],
        ),
        rule(
            Proof::Primitive,
            &[
                "*pthread_cond_*wait*",
                "sem_*wait",
                "__new_sem_wait*",
                "*pthread_*join*",
                "*pthread_barrier_wait",
            ],
        ),
    ],
    reach: 12,
    idle: &[
        "accept",
        "accept4",
        "sigwait*",
        "*sigtimedwait",
        // Go
        "internal/poll.(*FD).Accept",
        "net/http.(*conn).readRequest",
        "net/http.(*conn).serve;bufio.(*Reader).Peek",
        "net/http.(*connReader).backgroundRead",
        "net/http.(*persistConn).readLoop;bufio.(*Reader).Peek",
        "net/http.(*timeoutHandler).ServeHTTP;runtime.selectgo",
        "*http*serverConn).readFrames",
        "*http*ClientConn).readLoop",
        "*grpc/internal/transport.(*http2Server).HandleStreams",
        "*grpc/internal/transport.(*http2Client).reader",
        // PostgreSQL
        "PostgresMain;pq_getbyte",
        "SocketBackend;pq_getbyte",
        "PostmasterMain;select;",
        "PostmasterMain;WaitEventSetWait",
        "ServerLoop;select;",
        "ServerLoop;WaitEventSetWait",
        "BackgroundWriterMain;WaitLatch",
        "CheckpointerMain;WaitLatch",
        "WalWriterMain;WaitLatch",
        "*LauncherMain;WaitLatch",
        "StartAutoVacLauncher;WaitLatch",
        // Redis and nginx
        "aeMain;epoll_wait",
        "aeProcessEvents;epoll_wait",
        "aeApiPoll",
        "ngx_epoll_process_events",
        "ngx_process_events_and_timers;epoll_wait",
    ],
    requests: &[
        "net/http.serverHandler.ServeHTTP",
        "net/http.(*Transport).roundTrip",
        "database/sql.(*DB).conn",
        "*grpc.(*Server).processUnaryRPC",
    ],
    awaits: &[],
    starters: &[
        "_*",
        "start*",
        "clone*",
        "*std::*",
        "*core::*",
        "*alloc::*",
        "runtime.*",
        "*.gowrap*",
        "sync.*",
        "golang.org/x/sync/*",
    ],
    wrappers: &["*.gowrap*", "*.func1", "*.func2", "*.func3", "*{closure*", "*operator()*"],
    mains: &["main", "main.main", "*::main"],
    joins: &["*pthread_*join*", "sync.(*WaitGroup).Wait"],
};

pub(super) const PYTHON: WaitFrames = WaitFrames {
    // `Event`, `Queue`, `Semaphore`, `Barrier` and `Future` all wait in `Condition.wait`.
    reasons: &[rule(
        Proof::Condition,
        &[
            "Condition.wait (threading.py)",
            "Thread.join (threading.py)",
            "Thread._wait_for_tstate_lock (threading.py)",
            "_shutdown (threading.py)",
            "_worker (thread.py)",
            "Arbiter.wait_for_signals (arbiter.py)",
        ],
    )],
    reach: 1,
    idle: &[
        "BaseEventLoop._run_once (base_events.py);*Selector.select (selectors.py)",
        // uvloop has no Python frames.
        "Runner.run (runners.py);",
        "Server.serve_forever (base_events.py)",
        "socket.accept (socket.py)",
        "BaseServer.serve_forever (socketserver.py);*Selector.select (selectors.py)",
        "BaseHTTPRequestHandler.handle_one_request (server.py);SocketIO.readinto (socket.py)",
        // gunicorn
        "Arbiter.* (arbiter.py);",
        "SyncWorker.wait (sync.py)",
        "ThreadWorker.* (gthread.py);*Selector.select (selectors.py)",
        // uvicorn
        "Server.main_loop (server.py);sleep (tasks.py)",
        "LifespanOn.receive (on.py)",
        "Multiprocess.run (multiprocess.py);Event.wait (threading.py)",
        // Starlette's middleware waits for the endpoint, which is a task of its own.
        "BaseHTTPMiddleware.__call__.<locals>.call_next (base.py)",
    ],
    requests: &["HTTPConnection.getresponse (client.py)"],
    awaits: &[
        ("Lock.acquire (locks.py)", AwaitKind::Lock),
        ("Stream*.* (streams.py)", AwaitKind::Result),
        ("FlowControlMixin._drain_helper (streams.py)", AwaitKind::Result),
        ("to_thread (threads.py)", AwaitKind::Result),
        ("Queue.get (queues.py)", AwaitKind::Condition),
        ("Event.wait (locks.py)", AwaitKind::Condition),
        ("Condition.wait (locks.py)", AwaitKind::Condition),
    ],
    starters: &[
        "* (threading.py)",
        "* (thread.py)",
        "* (<frozen *",
        "* (process.py)",
        "* (context.py)",
        "* (spawn.py)",
        "* (popen_fork.py)",
    ],
    wrappers: &["*<lambda*"],
    mains: &["<module> *", "main *"],
    joins: &["Thread.join (threading.py)"],
};

pub(super) const PHP: WaitFrames = WaitFrames {
    idle: &["stream_socket_accept (<internal>)", "socket_accept (<internal>)"],
    requests: &["curl_exec (<internal>)", "PDO*::* (<internal>)", "mysqli* (<internal>)"],
    ..JAVASCRIPT
};

pub(super) const RUBY: WaitFrames = WaitFrames {
    reasons: &[
        rule(Proof::Sleep, &["Kernel#sleep *", "Kernel.sleep *"]),
        rule(
            Proof::Condition,
            &[
                "Thread::*Queue#*",
                "Thread::ConditionVariable#wait *",
                "Thread::Mutex#sleep *",
                "Thread#join *",
                "Thread#value *",
            ],
        ),
    ],
    reach: 1,
    idle: &[
        "*Server#accept *",
        "Puma::Server#handle_servers (server.rb);IO.select *",
        "Puma::Reactor#select_loop (reactor.rb);NIO::Selector#select *",
        "block* in Puma::ThreadPool#spawn_thread* (thread_pool.rb);Thread::ConditionVariable#wait *",
        "block in Puma::ThreadPool::Automaton#start!* (thread_pool.rb);Kernel#sleep *",
        "Puma::Single#run (single.rb);Thread#join *",
        "Puma::Cluster::Worker#run (worker.rb);Thread#join *",
        "Puma::Cluster#run (cluster.rb);IO*",
    ],
    requests: &["Puma::Request#handle_request *", "Net::HTTP#request *"],
    awaits: &[],
    starters: &["* (<cfunc>)", "* (<internal:*"],
    wrappers: &["block *"],
    mains: &["<main> *"],
    joins: &["Thread#join *", "Thread#value *"],
};

pub(super) const JAVASCRIPT: WaitFrames = WaitFrames {
    reasons: &[],
    reach: 0,
    idle: &[],
    requests: &[],
    awaits: &[],
    starters: &[],
    wrappers: &[],
    mains: &[],
    joins: &[],
};

pub(super) const JAVA: WaitFrames = WaitFrames {
    reasons: &[
        rule(Proof::Sleep, &["java.lang.Thread.sleep*"]),
        // A semaphore and a latch queue as a lock does.
        rule(
            Proof::Condition,
            &["java.util.concurrent.Semaphore.*", "java.util.concurrent.CountDownLatch.await"],
        ),
        rule(
            Proof::Lock,
            &[
                "java.util.concurrent.locks.AbstractQueued*Synchronizer.acquire*",
                "java.util.concurrent.locks.AbstractQueued*Synchronizer.doAcquire*",
                "java.util.concurrent.locks.StampedLock.*",
            ],
        ),
        rule(
            Proof::Condition,
            &[
                "java.lang.Object.wait*",
                "*.misc.Unsafe.park",
                "java.lang.ref.Reference.waitForReferencePendingList",
            ],
        ),
    ],
    reach: 7,
    idle: &[
        "java.net.ServerSocket.accept",
        "sun.nio.ch.ServerSocketChannelImpl.accept",
        "java.util.concurrent.ThreadPoolExecutor.getTask",
        "java.util.concurrent.ForkJoinPool.awaitWork",
    ],
    requests: &["*.servlet.http.HttpServlet.service", "org.eclipse.jetty.server.Server.handle"],
    awaits: &[],
    starters: &[
        "java.lang.*",
        "java.util.concurrent.*",
        "java.security.*",
        "jdk.internal.*",
        "com.sun.tools.javac.launcher.*",
    ],
    wrappers: &["*$$Lambda*", "*.lambda$*"],
    mains: &["*.main"],
    joins: &["*Thread*.join", "*.awaitTermination"],
};

const fn rule(proof: Proof, functions: &'static [&'static str]) -> ReasonRule {
    ReasonRule { proof, server: None, functions }
}

const fn in_postgres(proof: Proof, functions: &'static [&'static str]) -> ReasonRule {
    ReasonRule { proof, server: Some("postgres"), functions }
}

impl ReasonRule {
    pub fn holds_for(&self, title: &str, file_name: &str) -> bool {
        self.server.is_none_or(|server| server == file_name) && any_matches(self.functions, title)
    }
}

pub fn any_matches(patterns: &[&str], title: &str) -> bool {
    patterns.iter().any(|pattern| matches(pattern, title))
}

pub fn matches(pattern: &str, title: &str) -> bool {
    let Some((start, rest)) = pattern.split_once('*') else { return pattern == title };
    let (middle, end) = rest.rsplit_once('*').unwrap_or(("", rest));
    let between = title.strip_prefix(start).and_then(|title| title.strip_suffix(end));
    let after = |text: &'_ str| {
        middle.split('*').try_fold(text, |text, part| Some(text.split_once(part)?.1)).is_some()
    };
    between.is_some_and(after)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_covers_the_whole_title() {
        let titles = ["sem_wait", "sem_timedwait", "my_sem_wait", "sem_wait_all", "sem_"];
        assert_eq!(titles.map(|it| matches("sem_*wait", it)), [true, true, false, false, false]);
        assert!(matches("*a*b*", "xaxbx") && !matches("*a*b*", "xbxax") && !matches("a*a", "a"));
    }
}
