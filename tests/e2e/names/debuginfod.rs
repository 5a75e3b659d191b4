//! Debug files from a server, by the variables and the cache of elfutils' client.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{fs, thread};

use fp_profile_tests::{Outcome, Scratch, needs};

use super::debug_files::{BUILD_ID, SPLIT, assert_has_dwarf, assert_nameless};
use super::twins;

/// Serves one debug file on loopback. elfutils' own server can only listen on all interfaces.
struct Server {
    url: String,
    /// The head of each request for that file's program.
    requests: Arc<Mutex<Vec<String>>>,
}

impl Server {
    /// Without a file the server answers 404. It pauses after each 100 KiB.
    fn start(id: &str, file: Option<Vec<u8>>, pause: Duration) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let (requests, path) =
            (Arc::<Mutex<Vec<_>>>::default(), format!("/buildid/{id}/debuginfo "));
        let seen = requests.clone();
        thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let lines = BufReader::new(&stream).lines().map_while(Result::ok);
                let head = Vec::from_iter(lines.take_while(|line| !line.is_empty())).join("\n");
                let body = file.as_deref().filter(|_| head.contains(&path));
                seen.lock().unwrap().extend(Some(head).filter(|head| head.contains(&path)));
                let (status, body) = body.map_or((404, &[][..]), |body| (200, body));
                // The client may have given up.
                let _ =
                    write!(stream, "HTTP/1.0 {status} -\r\nContent-Length: {}\r\n\r\n", body.len());
                for chunk in body.chunks(100 << 10) {
                    let _ = stream.write_all(chunk);
                    thread::sleep(pause);
                }
            }
        });
        Self { url, requests }
    }

    fn request_count(&self) -> usize {
        self.requests.lock().unwrap().len()
    }
}

/// A stripped `./program`, its build id, and its debug file, which is padded to 800 KB.
fn stripped() -> (Scratch, String, Vec<u8>) {
    let scratch = twins("");
    let id = scratch.sh(&format!("{SPLIT}; truncate -s 800K alpha.debug; {BUILD_ID}; echo -n $id"));
    let file = fs::read(scratch.path("alpha.debug")).unwrap();
    (scratch, id, file)
}

const ENVIRONMENT: &str =
    "unset ${!DEBUGINFOD_@}; export no_proxy=127.0.0.1 XDG_CACHE_HOME=$PWD/cache";

fn record(scratch: &Scratch, urls: &str, variables: &str) -> Outcome {
    let settings = format!("{ENVIRONMENT} DEBUGINFOD_URLS='{urls}' {variables}");
    scratch.run(&format!("{settings}; profile -F 999 -- ./program 0.4")).succeeded()
}

#[test]
fn a_download_has_its_headers_and_goes_into_the_cache_that_elfutils_reads() {
    needs!(root, "gcc", "debuginfod-find");
    let (scratch, id, file) = stripped();
    let server = Server::start(&id, Some(file), Duration::ZERO);
    scratch.sh(r"printf 'X-Team: a\r\n\n  \nAuthorization: Bearer b:c' > headers");
    assert_has_dwarf(&record(&scratch, &server.url, "DEBUGINFOD_HEADERS_FILE=headers"));
    assert!(server.requests.lock().unwrap()[0].contains("authorization: Bearer b:c"));

    assert_has_dwarf(&record(&scratch, &server.url, ""));
    let find = format!("DEBUGINFOD_URLS={} debuginfod-find debuginfo {id}", server.url);
    scratch.sh(&format!("{ENVIRONMENT}; cmp alpha.debug $({find})"));
    assert_eq!(server.request_count(), 1);
}

#[test]
fn a_directory_serves_as_well() {
    needs!(root, "gcc");
    let (scratch, id, _) = stripped();
    scratch.sh(&format!("install -D alpha.debug served/buildid/{id}/debuginfo"));
    assert_has_dwarf(&record(
        &scratch,
        &format!("file://{}", scratch.path("served").display()),
        "",
    ));
}

#[test]
fn a_silent_server_is_given_up_on_and_holds_up_no_other() {
    needs!(root, "gcc");
    let (scratch, id, file) = stripped();
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", silent.local_addr().unwrap());
    assert_nameless(&record(&scratch, &url, "DEBUGINFOD_TIMEOUT=1"));
    let server = Server::start(&id, Some(file), Duration::ZERO);
    assert_has_dwarf(&record(&scratch, &format!("{url} {}", server.url), "DEBUGINFOD_TIMEOUT=2"));
}

#[test]
#[ignore = "a long run; `cargo xtask test --full` runs it"]
fn the_timeout_spares_a_download_that_goes_on_and_the_other_limits_do_not() {
    needs!(root, "gcc");
    let (scratch, id, file) = stripped();
    let slow = Server::start(&id, Some(file), Duration::from_millis(400));
    assert_nameless(&record(&scratch, &slow.url, "DEBUGINFOD_MAXSIZE=500000"));
    assert_nameless(&record(&scratch, &slow.url, "DEBUGINFOD_MAXTIME=1"));
    let slow =
        Server::start(&id, fs::read(scratch.path("alpha.debug")).ok(), Duration::from_millis(400));
    assert_has_dwarf(&record(&scratch, &slow.url, "DEBUGINFOD_TIMEOUT=2"));
}

#[test]
fn a_miss_is_remembered_for_a_while_and_unused_files_are_removed() {
    needs!(root, "gcc");
    let (scratch, id, _) = stripped();
    let (server, cache) = (Server::start(&id, None, Duration::ZERO), "cd cache/debuginfod_client");
    let requests_after_a_run = || {
        assert_nameless(&record(&scratch, &server.url, ""));
        server.request_count()
    };
    assert_eq!([requests_after_a_run(), requests_after_a_run()], [1, 1]);
    scratch.sh(&format!(
        "{cache}; touch -d -11minutes {id}/debuginfo; touch -d -2days cache_clean_interval_s
        mkdir 01 02; echo > 01/debuginfo; echo > 02/debuginfo; touch -d -8days 01/debuginfo"
    ));
    assert_eq!(requests_after_a_run(), 2);
    assert_eq!(scratch.sh(&format!("{cache}; echo 0?")), "02\n");
}
