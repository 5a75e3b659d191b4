//! The `malloc` family and `mmap`, in each allocator.

use fp_profile_tests::{Running, Scratch, Stepped, is_full_run, needs, peer, wait_until};

use super::{assert_near, figure, first_rows, of_case};

#[test]
fn small_blocks_go_to_the_function_that_keeps_them_and_not_to_one_that_frees() {
    needs!(root, "gcc");
    let scratch = Scratch::default();
    scratch.build("leak");
    // Chance moves the total by 0.9%.
    let (outcome, truth) = (of_case(&scratch, "blocks 200000", ""), 200_000 * 256);
    assert_near(outcome.samples(), truth, 5, &outcome);
    assert_eq!(outcome.count(|it| it.ends_with(";main;leak")), outcome.samples(), "{outcome}");
    outcome.assert_whole("leak.c");
    assert_eq!(outcome.summary["mode"], "memory");
    assert_eq!(figure(&outcome, "live_bytes"), outcome.samples());
    assert_near(figure(&outcome, "allocated_bytes"), 2 * truth, 5, &outcome);
    // glibc adds 16 bytes to each block.
    let growth = figure(&outcome, "rss_end_bytes") - figure(&outcome, "rss_start_bytes");
    assert_near(growth, 200_000 * 272, 3, &outcome);
    assert_eq!(figure(&outcome, "unattributed_bytes"), growth - outcome.samples());
    assert!(outcome.summary["memory"]["slowdown_percent"].as_f64().unwrap() > 25.0, "{outcome}");
    let rows = first_rows(&outcome);
    assert!(rows[0].contains("100.0%  leak") && rows[0].contains("MiB"), "{outcome}");
    assert!(rows[1].contains("leak.c:29"), "{outcome}");
}

#[test]
fn large_blocks_are_exact_and_counted_once_in_each_allocator() {
    needs!(root, "gcc", "musl-gcc");
    let scratch = Scratch::default();
    scratch.build("leak");
    scratch.sh("musl-gcc -O2 $W/leak.c -o on_musl; gcc -O2 -static $W/leak.c -o static");
    let preloaded = ["libjemalloc.so.2", "libtcmalloc_minimal.so.4", "libmimalloc.so.2"];
    let preloaded = preloaded.map(|library| (format!("LD_PRELOAD={library} ./leak"), library));
    let others = [("./leak", "libc.so"), ("./on_musl", "musl"), ("./static", "static")];
    let cases = preloaded.into_iter().chain(others.map(|it| (it.0.into(), it.1)));
    for (program, mapped) in cases.take(if is_full_run() { usize::MAX } else { 1 }) {
        println!("{program}");
        let mut workload = Stepped::start(&scratch, &format!("{program} calls"));
        scratch.sh(&format!("grep -qF {mapped} /proc/{}/maps", workload.process.pid()));
        workload.record_step(&scratch, "").assert_each_call_is_exact();
    }
}

#[test]
fn allocated_also_has_what_was_freed_but_not_what_was_refused() {
    needs!(root, "gcc");
    let scratch = Scratch::default();
    scratch.build("leak");
    let outcome = of_case(&scratch, "calls", "--allocated");
    let found = ["large_and_freed", "first_size", "refused"].map(|it| outcome.bytes_in(it));
    assert_eq!(found, [48 << 20, 8 << 10, 0], "{outcome}");
    assert_eq!(figure(&outcome, "allocated_bytes"), outcome.samples());
    assert_eq!(outcome.summary["memory"]["shown"], "allocated");
}

#[test]
fn cpp_and_rust_name_the_own_function_above_their_containers() {
    needs!(root, "g++", "rustc");
    let scratch = Scratch::default();
    scratch.sh("g++ -O2 -g $W/leak.cpp -o in_cpp; rustc -O -g $W/leak.rs -o in_rust");
    for (program, line) in [("./in_cpp", "leak.cpp:11"), ("./in_rust", "leak.rs:7")] {
        let outcome = Stepped::start(&scratch, program).record_step(&scratch, "");
        assert_near(outcome.samples(), 2000 * 8192, 1, &outcome);
        outcome.assert_whole(program);
        outcome.assert_none(|stack| stack.contains("churn"));
        let rows = first_rows(&outcome);
        assert!(rows[0].contains("leak") && rows[1].contains(line), "{outcome}");
    }
}

#[test]
fn blocks_that_are_freed_where_no_probe_is_are_no_leak() {
    needs!(root, "gcc");
    let scratch = Scratch::default();
    scratch.build("inlined_free");
    let outcome = Stepped::start(&scratch, "./inlined_free").record_step(&scratch, "");
    assert_eq!(["leak", "churn"].map(|it| outcome.bytes_in(it)), [8192, 0], "{outcome}");
    assert!(outcome.stderr.contains("792.0 KiB are left out"), "{outcome}");
}

#[test]
#[ignore = "needs a full run's jemalloc"]
fn what_cpp_deletes_by_size_is_no_leak_in_an_older_jemalloc() {
    needs!(root, "g++");
    let Some(tool) = peer("jemalloc-config") else { return };
    let scratch = Scratch::default();
    scratch.sh("g++ -O2 -g $W/leak.cpp -o in_cpp");
    let program =
        format!("LD_PRELOAD={} ./in_cpp", tool.with_file_name("../lib/libjemalloc.so.2").display());
    let outcome = Stepped::start(&scratch, &program).record_step(&scratch, "");
    assert_near(outcome.samples(), 2000 * 8192, 1, &outcome);
    outcome.assert_none(|stack| stack.contains("churn"));
}

#[test]
#[ignore = "slow"]
fn redis_on_jemalloc_has_grown_by_what_it_says_itself() {
    needs!(root, "redis-server", "redis-benchmark");
    let scratch = Scratch::default();
    let script = "exec redis-server --port 0 --unixsocket r.sock --save '' >/dev/null";
    let server = Running::start(scratch.command("sh").args(["-c", script]));
    wait_until("Redis listens", || scratch.path("r.sock").exists());
    let used = || -> u64 {
        let info = scratch.sh("redis-cli -s r.sock info memory");
        assert!(info.contains("mem_allocator:jemalloc"), "{info}");
        info.lines().find_map(|it| it.strip_prefix("used_memory:")).unwrap().parse().unwrap()
    };
    let before = used();
    let profiler =
        scratch.start_recording(&format!("--memory --max-slowdown 9999 -p {}", server.pid()));
    scratch.sh("redis-benchmark -s r.sock -q -c 2 -P 16 -n 50000 -r 100000000 -d 1000 -t set");
    let (outcome, growth) = (profiler.interrupt(), used() - before);
    assert_near(outcome.samples(), growth, 5, &outcome);
    outcome.assert_whole("Redis");
    outcome.assert_share(95, |stack| stack.contains(";readQueryFromClient;"));
}
