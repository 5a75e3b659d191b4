//! `top`, in a real terminal and in a pipe.

use fp_profile_tests::{Running, Scratch, comes_true, needs, python, wait_until, workload};

/// A tmux of the test's own, with a shell in which `top` has been started.
struct Terminal<'a>(&'a Scratch);

impl<'a> Terminal<'a> {
    fn start(scratch: &'a Scratch, arguments: &str) -> Self {
        let terminal = Self(scratch);
        let script = format!(
            "stty -g >before; echo earlier output; sh -c 'echo $$ >pid; exec $BIN top -i 0.2 {arguments}'
             echo status $?; stty -g | cmp before && echo same settings; read"
        );
        std::fs::write(scratch.path("script"), script).unwrap();
        terminal.tmux("-f /dev/null -u new-session -d -x 100 -y 24 bash script");
        terminal
    }

    fn tmux(&self, arguments: &str) -> String {
        self.0.sh(&format!("tmux -S tmux.sock {arguments}"))
    }

    fn press(&self, keys: &str) {
        self.tmux(&format!("send-keys {keys}"));
    }

    #[track_caller]
    fn wait_for(&self, holds: impl Fn(&str) -> bool) -> String {
        let mut screen = String::new();
        let is_there = comes_true(|| {
            screen = self.tmux("capture-pane -p");
            holds(&screen)
        });
        assert!(is_there, "{screen}");
        screen
    }

    /// Returns what is left on the screen.
    #[track_caller]
    fn assert_restored(self) -> String {
        let screen =
            self.wait_for(|screen| screen.contains("same settings") || screen.contains("differ"));
        assert!(screen.contains("status 0\nsame settings"), "{screen}");
        assert_eq!(self.tmux("display -p '#{alternate_on} #{cursor_flag}'"), "0 1\n");
        assert!(self.tmux("capture-pane -p -S -").contains("earlier output"));
        screen
    }
}

impl Drop for Terminal<'_> {
    fn drop(&mut self) {
        self.0.sh("tmux -S tmux.sock kill-server; rm -f tmux.sock");
    }
}

/// A row of the table, below the three lines above it and its heading.
fn row(screen: &str, index: usize) -> &str {
    screen.lines().nth(4 + index).unwrap_or_default()
}

fn start_chain(scratch: &Scratch, bridge_flags: &str) -> Running {
    scratch.build_chain(bridge_flags);
    let chain = Running::start(scratch.command("./chain").arg("600"));
    chain.let_run(0.02);
    chain
}

#[test]
fn keys_a_resize_and_a_target_that_exits() {
    needs!(root, "gcc", "tmux");
    let scratch = Scratch::default();
    let chain = start_chain(&scratch, "$FP");
    let terminal = Terminal::start(&scratch, &format!("-F 499 -p {}", chain.pid()));
    terminal
        .wait_for(|it| row(it, 0).contains("callee") && it.contains("% of the stacks are whole"));

    terminal.press("o");
    terminal.wait_for(|it| it.contains("Own function") && !it.contains("libc.so"));
    terminal.press("o");
    terminal.wait_for(|it| it.contains("  Function") && it.contains("libc.so"));

    terminal.press("Enter");
    terminal.wait_for(|it| it.contains("callers of callee") && row(it, 0).contains("bridge"));
    terminal.press("Enter");
    terminal.wait_for(|it| it.contains("callee ← bridge") && row(it, 0).contains("100.0%"));
    terminal.press("Tab");
    terminal.wait_for(|it| row(it, 0).contains(&format!("chain (tid {})", chain.pid())));
    terminal.press("Enter");
    terminal.wait_for(|it| it.contains("in chain (tid") && row(it, 0).contains("callee"));
    terminal.press("Tab Tab");
    terminal.wait_for(|it| it.contains("  Process ") && row(it, 0).contains("chain (pid"));
    terminal.press("Tab / b r i d Enter");
    terminal.wait_for(|it| row(it, 0).contains("bridge") && !it.contains("callee"));
    terminal.press("Left s");
    terminal.wait_for(|it| {
        it.contains("total▾") && row(it, 0).contains("100.0%") && it.contains("callee")
    });

    terminal.press("p");
    let paused = terminal.wait_for(|it| it.contains("paused"));
    chain.let_run(0.5);
    terminal.press("w");
    let saved = terminal.wait_for(|it| it.contains("Wrote flamegraph-"));
    assert_eq!(saved.lines().next(), paused.lines().next());
    assert!(scratch.sh("cat flamegraph-*.svg").contains("<title>callee ("));

    for (width, height) in [(8, 2), (50, 9), (140, 40)] {
        terminal.tmux(&format!("resize-window -x {width} -y {height}"));
        terminal.wait_for(|it| {
            height < 9 || it.lines().nth(height - 1).is_some_and(|last| last.starts_with("Wrote"))
        });
    }
    terminal.press("p");
    terminal.wait_for(|it| it.lines().next() != paused.lines().next());
    drop(chain);
    let left = terminal.assert_restored();
    assert!(left.contains("callee") && left.contains("The target has exited."), "{left}");
}

#[test]
fn every_way_out_restores_the_terminal() {
    needs!(root, "gcc", "tmux");
    let scratch = Scratch::default();
    let chain = start_chain(&scratch, "-fomit-frame-pointer -DCLOBBER");
    for way_out in ["C-z", "C-c", "TERM", "QUIT"] {
        let terminal = Terminal::start(&scratch, &format!("--no-repair -p {}", chain.pid()));
        terminal.wait_for(|it| it.contains("truncated") && it.contains("leave out --no-repair"));
        match way_out {
            "C-z" => {
                let state = || scratch.sh("cut -d' ' -f3 /proc/$(cat pid)/stat");
                terminal.press("C-z");
                wait_until("it has stopped", || state() == "T\n");
                terminal.wait_for(|it| it.starts_with("earlier output"));
                scratch.sh("kill -CONT $(cat pid)");
                terminal.wait_for(|it| it.contains("q quit"));
                terminal.press("q");
            }
            "TERM" | "QUIT" => drop(scratch.sh(&format!("kill -{way_out} $(cat pid)"))),
            key => terminal.press(key),
        }
        terminal.assert_restored();
    }
}

#[test]
fn it_repairs_by_default_and_goes_on_quietly_where_the_kernel_cannot() {
    needs!(root, "gcc");
    let top = |scratch: &Scratch, chain: &Running, setup: &str, flag: &str| {
        let outcome = scratch.run(&format!("{setup}; $BIN top {flag} -d 0.5 -p {}", chain.pid()));
        assert!(outcome.code == Some(0) && outcome.stdout.contains("callee"), "{outcome}");
        outcome
    };
    let scratch = Scratch::default();
    let broken = start_chain(&scratch, "-fomit-frame-pointer -DCLOBBER");
    for (flag, is_whole) in [("", true), ("--repair", true), ("-r", true), ("--no-repair", false)] {
        let table = top(&scratch, &broken, ":", flag).stdout;
        assert_eq!(table.contains(" main "), is_whole, "{flag}\n{table}");
    }
    scratch.run("$BIN top --repair --no-repair -p 2000000000").failed(2, &["--no-repair"]);
    drop(broken);

    let whole = start_chain(&scratch, "$FP");
    let old_kernel = scratch.fault("-DNO_BPF_LOOP");
    assert_eq!(top(&scratch, &whole, old_kernel, "").stderr, "");
    assert!(top(&scratch, &whole, old_kernel, "--repair").stderr.contains("cannot run"));
}

#[test]
fn a_pipe_gets_a_plain_table_for_each_interval() {
    needs!(root);
    let Some(python) = python() else { return };
    let scratch = Scratch::default();
    let script = r#"open("/proc/self/comm", "w").write("\x1b[2J"); import runpy, sys; runpy.run_path(sys.argv.pop(1))"#;
    let waits = workload("waits.py");
    let process =
        Running::start(scratch.command(python).args(["-c", script]).arg(waits).arg("gil"));
    wait_until("it is ready", || scratch.path("ready").exists());
    let outcome =
        scratch.run(&format!("$BIN top --wall -F 499 -i 0.4 -d 1.2 --top 40 -p {}", process.pid()));
    let tables = Vec::from_iter(outcome.stdout.split_terminator("\n\n"));
    assert!(outcome.code == Some(0) && tables.len() == 3, "{}{outcome}", outcome.stdout);
    for words in
        ["threads on", "% of the stacks are whole", "first (waits.py)  Python", "[waiting: GIL]"]
    {
        assert!(tables.iter().all(|table| table.contains(words)), "{words}\n{}", outcome.stdout);
    }
    assert!(!outcome.stdout.contains('\x1b'));
    let first =
        scratch.sh(&format!("set -o pipefail; $BIN top -i 0.1 -p {} | head -1", process.pid()));
    assert!(first.contains("cores"), "{first}");
    scratch.run("$BIN top -p 2000000000").failed(1, &["no such process"]);
    scratch.run("$BIN top -i 0 -p 2000000000").failed(2, &["at least 0.1s"]);
}

#[test]
fn idle_waits_can_be_hidden() {
    needs!(root, "python3.11");
    let scratch = Scratch::default();
    let process = Running::start(scratch.command("python3.11").arg(workload("reasons.py")));
    wait_until("it is ready", || scratch.path("ready").exists());
    let top =
        |flag| scratch.sh(&format!("$BIN top --wall {flag} -d 0.2 --top 999 -p {}", process.pid()));
    let mut busy = String::new();
    wait_until("the pool's thread has gone idle, and is hidden", || {
        busy = top("--hide-idle");
        !busy.contains("_worker (")
    });
    assert!(top("").contains("_worker ("));
    assert!(busy.contains("condition_queue"), "{busy}");
}
