//! A Twig application under php-fpm and Apache, with its routes.

use std::collections::BTreeMap;
use std::fs;

use fp_profile_tests::{Outcome, Running, Scratch, Stack, needs, wait_until};
use rustix::process::Signal;

use super::{Daemon, QUICK, configure, free_port, report};

const PLANTED: &str = "Prices::slowLookup";

/// Is asked to end, so that it takes its workers with it.
struct Server(Running);

impl Drop for Server {
    fn drop(&mut self) {
        self.0.signal(Signal::TERM);
        let _ = self.0.0.wait();
    }
}

fn start_fpm(scratch: &Scratch) -> Server {
    let socket = scratch.path("socket");
    let pool = format!("[www]\nlisten = {}\npm = static\npm.max_children = 1", socket.display());
    fs::write(scratch.path("fpm.conf"), format!("[global]\nerror_log = fpm.log\n{pool}\n"))
        .unwrap();
    scratch.sh("cp $W/storefront.php index.php");
    let extensions =
        "-d zend_extension=opcache -d extension=ctype -d extension=mbstring -d extension=excimer";
    let command = format!("exec /usr/sbin/php-fpm8.2 -n {extensions} -F -R -p $PWD -y fpm.conf");
    let server = Server(Running::start(scratch.command("sh").args(["-c", &command])));
    wait_until("php-fpm listens", || socket.exists());
    server
}

/// A command that makes one request, as a web server passes it to a front controller.
fn fastcgi(path: &str, query: &str) -> String {
    let script = "SCRIPT_NAME=/index.php SCRIPT_FILENAME=$PWD/index.php REQUEST_METHOD=GET";
    format!(
        "{script} REQUEST_URI='{path}?{query}' QUERY_STRING='{query}' cgi-fcgi -bind -connect socket"
    )
}

fn record_during(scratch: &Scratch, Server(server): &Server, requests: &str) -> Outcome {
    let profiler = scratch.start_recording(&format!("-F 999 -s -p {} -o out.pb.gz", server.pid()));
    scratch.sh(requests);
    profiler.interrupt()
}

fn routes(outcome: &Outcome) -> Vec<&str> {
    let routes = outcome.summary["routes"].as_array().into_iter().flatten();
    let mut routes = Vec::from_iter(routes.map(|row| row["route"].as_str().unwrap()));
    routes.sort();
    routes
}

#[test]
#[ignore = "it starts a real server"]
fn php_fpm_has_routes_that_the_daemon_stores_only_on_request() {
    needs!(root, "php8.2", "cgi-fcgi");
    let scratch = Scratch::default();
    let server = start_fpm(&scratch);
    let requests = [fastcgi("/cart/42", "token=secret"), fastcgi("/about", "a=secret")].join("; ");
    scratch.sh(&requests);
    let outcome =
        record_during(&scratch, &server, &format!("for _ in $(seq 40); do {requests}; done"));
    assert_eq!(routes(&outcome), ["/about", "/cart/*"], "{outcome}");
    assert!(outcome.stderr.contains("  /cart/*\n"), "{outcome}");
    assert_eq!(scratch.sh("zcat out.pb.gz | grep -ac secret || true"), "0\n");
    let about =
        scratch.sh("$BIN report out.pb.gz --label route=/about -o about.folded; cat about.folded");
    assert!(about.contains("page (index.php)") && !about.contains(PLANTED), "{about}");

    for (setting, expected) in [("", &[][..]), ("routes = true", &["/cart/*"])] {
        scratch.sh("rm -rf store");
        configure(&scratch, &[&server.0], &format!("{QUICK}\nsubprocesses = true\n{setting}"));
        let _daemon = Daemon::start(&scratch);
        wait_until("the planted function is stored", || {
            scratch.sh(&fastcgi("/cart/7", ""));
            report(&scratch, "").count(|stack| stack.contains(PLANTED)) > 0
        });
        assert_eq!(routes(&report(&scratch, "")), expected);
    }
}

#[test]
#[ignore = "it starts a real server"]
fn apaches_module_has_frames_and_the_route_from_before_rewriting() {
    needs!(root, "php8.2", "curl");
    let (scratch, port) = (Scratch::default(), free_port());
    let (modules, folder) = ("/usr/lib/apache2/modules", scratch.path(""));
    let config = format!(
        "ServerName localhost\nListen 127.0.0.1:{port}\nPidFile pid\nErrorLog log\nUser nobody\nGroup nogroup\n\
         LoadModule mpm_prefork_module {modules}/mod_mpm_prefork.so\n\
         LoadModule authz_core_module {modules}/mod_authz_core.so\n\
         LoadModule dir_module {modules}/mod_dir.so\n\
         LoadModule php_module {modules}/libphp8.2.so\n\
         DocumentRoot {folder:?}\nFallbackResource /index.php\n\
         <Files index.php>\nSetHandler application/x-httpd-php\n</Files>\n"
    );
    fs::write(scratch.path("apache.conf"), config).unwrap();
    scratch.sh("cp $W/storefront.php index.php");
    // Apache signals its whole process group as it ends.
    let command = "exec setsid /usr/sbin/apache2 -d $PWD -f apache.conf -DFOREGROUND";
    let server = Server(Running::start(scratch.command("sh").args(["-c", command])));
    let request =
        format!("curl -fsS --noproxy '*' 'http://127.0.0.1:{port}/cart/[1-30]?token=secret'");
    wait_until("Apache listens", || std::net::TcpStream::connect(("127.0.0.1", port)).is_ok());
    let outcome = record_during(&scratch, &server, &request);
    assert_eq!(routes(&outcome), ["/cart/*"], "{outcome}");
    assert_eq!(outcome.summary["hottest_own"][0]["function"], PLANTED, "{outcome}");
}

/// Each function's share of the samples in which it is the innermost one that is written in PHP.
fn own_shares(stacks: &[Stack], function: impl Fn(&str) -> Option<&str>) -> BTreeMap<&str, f64> {
    let leaves = stacks.iter().filter_map(|stack| {
        Some((stack.frames.iter().rev().find_map(|frame| function(frame))?, stack.samples as f64))
    });
    let (leaves, mut shares) = (Vec::from_iter(leaves), BTreeMap::new());
    let all: f64 = leaves.iter().map(|(_, samples)| samples).sum();
    for (function, samples) in leaves {
        let function = if function.contains("{closure") { "{closure}" } else { function };
        *shares.entry(function).or_default() += 100.0 * samples / all;
    }
    shares
}

#[test]
#[ignore = "it compares sampled shares"]
fn twig_on_php_fpm_agrees_with_excimer() {
    needs!(root, "php8.2", "cgi-fcgi");
    let scratch = Scratch::default();
    let server = start_fpm(&scratch);
    scratch.sh(&format!("{0}; sleep 2; {0}", fastcgi("/cart/1", "")));
    let requests = format!("for _ in $(seq 200); do {}; done", fastcgi("/cart/1", "excimer"));
    let outcome = record_during(&scratch, &server, &requests);

    assert_eq!(outcome.summary["hottest_own"][0]["function"], PLANTED, "{outcome}");
    let ours =
        own_shares(&outcome.stacks, |frame| Some(frame.strip_suffix(".php)")?.split_once(" (")?.0));
    let excimer = Vec::from_iter(scratch.read("excimer.folded").lines().map(Stack::parse));
    let theirs = own_shares(&excimer, |frame| Some(frame));
    let mut hottest = Vec::from_iter(&ours);
    hottest.sort_by(|one, other| other.1.total_cmp(one.1));
    for (function, share) in hottest.into_iter().take(10) {
        let other = theirs.get(function).copied().unwrap_or(0.0);
        println!("{share:5.1}% {other:5.1}% {function}");
        // Excimer waits for the next jump or call, so a short function's time may go to a neighbour.
        assert!(
            (share - other).abs() <= 12.0,
            "{function}: {share:.1}%, and {other:.1}% in Excimer"
        );
    }
}
