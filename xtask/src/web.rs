//! Builds the viewer into the page that the agent embeds.

use anyhow::{Context, Result, ensure};
use xshell::cmd;

use crate::host;
use crate::tools::node;

const PAGE: &str = "profiler/src/format/page/viewer.html";

/// Regenerates the viewer's types and test data from Rust, and rebuilds the committed page.
pub fn update() -> Result<()> {
    generate()?;
    let (sh, page) = (host::shell()?, build()?);
    // Rewriting the same bytes would make cargo rebuild the agent.
    if sh.read_binary_file(PAGE).ok().as_ref() != Some(&page) {
        sh.write_file(PAGE, &page)?;
    }
    eprintln!("{PAGE}: {} bytes", page.len());
    Ok(())
}

/// Fails unless the committed page is what the source builds to.
pub fn check() -> Result<()> {
    let committed = host::shell()?.read_binary_file(PAGE).ok();
    ensure!(committed == Some(build()?), "{PAGE} is stale: run `cargo xtask build-web`");
    Ok(())
}

pub fn lint() -> Result<()> {
    let sh = node::web_shell()?;
    cmd!(sh, "biome ci --error-on-warnings").run()?;
    Ok(cmd!(sh, "tsc").run()?)
}

/// Runs the tests that need no browser. `cargo test` checks that what is generated for them is current.
pub fn test() -> Result<()> {
    let sh = node::web_shell()?;
    Ok(cmd!(sh, "node --test test/golden/golden.test.ts").run()?)
}

/// The licences of the libraries in the page, which ends with them.
pub fn licences() -> Result<String> {
    let page = host::shell()?.read_file(PAGE)?;
    let (_, comment) = page.rsplit_once("<!--").context("the viewer's page has no licences")?;
    Ok(comment.replace("-->", ""))
}

fn generate() -> Result<()> {
    let sh = host::shell()?;
    sh.set_var("FP_PROFILE_GENERATE", "1");
    Ok(cmd!(sh, "cargo test --quiet -p fp-profile --lib view::generated").run()?)
}

fn build() -> Result<Vec<u8>> {
    let sh = node::web_shell()?;
    Ok(cmd!(sh, "node build.ts").output()?.stdout)
}
