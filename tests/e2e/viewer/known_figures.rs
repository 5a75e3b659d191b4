//! The page on made-up files and a made-up store, whose every figure is known.

use fp_profile_tests::{Scratch, needs, web_test};

use super::Viewer;

fn explore_in(browser: &str) {
    let [Some(inputs), Some(numbers), Some(history)] =
        ["inputs.ts", "numbers.ts", "history.ts"].map(web_test)
    else {
        return;
    };
    let scratch = Scratch::default();
    scratch.sh(&format!(
        "{inputs}; $BIN report a.pb.gz -o a.folded; $BIN report a.pb.gz --lines -o a.html"
    ));
    let run = |test: &str, views: &[&str]| {
        let viewers = Vec::from_iter(views.iter().map(|it| Viewer::start(&scratch, "", it)));
        let urls = String::from_iter(viewers.iter().map(|it| format!(" '{}'", it.url)));
        scratch.sh(&format!("TEST_BROWSER={browser} {test}{urls}"));
    };
    run(&numbers, &["a.pb.gz a.folded", "results-*/{before,after}/out/cpu.folded"]);
    run(&history, &["--store store", "--store store --unit nosuch", "--store empty"]);
}

#[test]
fn the_page_shows_the_right_figures_in_chromium() {
    needs!("chromium");
    explore_in("chromium");
}

#[test]
#[ignore = "needs Firefox, which a full run installs"]
fn the_page_shows_the_right_figures_in_firefox() {
    needs!("firefox-esr");
    explore_in("firefox-esr");
}
