//! Interpreters that are recognized and not read.

use fp_profile_tests::{Running, Scratch, needs, wait_until};

use super::{attach, start};

#[test]
fn an_interpreter_that_cannot_be_read_is_named_first_whatever_its_file_is_called() {
    needs!(root, "perl", "lua5.4", "luajit", "tclsh");
    let scratch = Scratch::default();
    let lua = r#"-e 'print("ready") io.stdout:flush() local x = 0 while true do x = x + 1 end'"#;
    for (name, program, arguments) in [
        ("Perl", "perl", r#"-e '$| = 1; print "ready"; $x++ while 1'"#),
        ("Lua", "lua5.4", lua),
        ("LuaJIT", "luajit", lua),
        ("Tcl", "tclsh", "<<< 'puts ready; flush stdout; while 1 {incr x}'"),
    ] {
        scratch.sh(&format!("cp --remove-destination $(command -v {program}) shop"));
        let process = start(&scratch, &format!("./shop {arguments}"));
        // Tcl's program only starts its library, and is in no stack unless that is repaired.
        let repair = if name == "Tcl" { "--repair" } else { "" };
        let outcome = scratch.record(&format!("{repair} -F 999 -d 0.2 -p {}", process.pid()));
        let note = format!(" is {name}, whose frames cannot be read");
        let first_lines = outcome.stderr.split("\n\n").next().unwrap();
        assert!(first_lines.contains(&note), "{outcome}");
        assert!(!first_lines.contains("--repair"), "{outcome}");
        let mut advice = outcome.stderr.lines().skip_while(|it| !it.contains("have no name"));
        assert!(advice.next().is_none_or(|it| !it.contains("shop")), "{outcome}");
    }
}

#[test]
#[ignore = "it starts a real server"]
fn an_embedded_interpreter_is_named_only_while_it_runs() {
    needs!(root, "redis-server", "redis-benchmark");
    let scratch = Scratch::default();
    let mut server = scratch.command("redis-server");
    let options = ["--port", "0", "--unixsocket", "socket", "--save", "", "--logfile", "log"];
    let server = Running::start(server.args(options));
    wait_until("Redis listens", || scratch.path("socket").exists());
    let under_load = |command: &[&str]| {
        let mut load = scratch.command("redis-benchmark");
        load.args(["-s", "socket", "-l", "-c", "2", "-P", "16"]).args(command);
        let _load = Running::start(load.stdout(std::process::Stdio::null()));
        attach(&scratch, &server, "", 0.1)
    };
    let plain = under_load(&["incr", "x"]);
    assert!(plain.samples() > 0 && !plain.stderr.contains("Lua"), "{plain}");
    let scripts = under_load(&["eval", "for i = 1, 1e5 do end", "0"]);
    assert!(scripts.stderr.contains("runs code in Lua, whose frames cannot be read"), "{scripts}");
}
