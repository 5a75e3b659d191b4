//! `fp-profile view`: opens files or a store, and serves them until it is stopped.

use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, ensure};
use tokio::net::TcpListener;

use super::args::ViewArguments;
use super::session::StopSignals;
use super::status::Status;
use super::style::{note, print, say};
use super::title;
use crate::format::{Input, input};
use crate::profile::Mode;
use crate::query::Filter;
use crate::store::{self, Store};
use crate::text::{cause, printable_path};
use crate::view::{self, Access, NamedProfile, ViewSource, browser};

pub async fn run(arguments: &ViewArguments) -> Result<Status> {
    let filter = arguments.labels.filter();
    let source = if arguments.files.is_empty() {
        let path = arguments.store.as_deref().unwrap_or(Path::new(store::DEFAULT_PATH));
        ViewSource::of_store(Store::open(path)?, printable_path(path), filter)
    } else {
        let folder = common_folder(&arguments.files);
        let files = arguments
            .files
            .iter()
            .map(|path| read(path, folder, arguments.measure.mode(), &filter));
        ViewSource::Files(files.collect::<Result<_>>()?)
    };
    let own = arguments.own.rule();
    if let ViewSource::Files(files) = &source {
        let unmatched = own.notes(&Vec::from_iter(files.iter().map(|file| &file.profile)));
        unmatched.iter().map(|it| note(it)).for_each(say);
    }
    let listener = TcpListener::bind(arguments.listen).await.map_err(|error| {
        anyhow!(
            "cannot listen on {}: {}; give --listen another address",
            arguments.listen,
            cause(&error)
        )
    })?;
    let (access, mut signals) = (Access::new(listener.local_addr()?)?, StopSignals::catch()?);
    print(&[access.url()])?;
    if !arguments.listen.ip().is_loopback() {
        say(note(
            "the profiles and the token cross the network unencrypted; an SSH tunnel to loopback is safer",
        ));
    }
    match (!arguments.no_open).then(|| browser::open(&access.one_time_url())) {
        Some(Ok(true)) => say("It is opening in your browser. Ctrl-C ends it."),
        Some(Err(error)) => say(format!(
            "Open it in a browser, as xdg-open failed: {}. Ctrl-C ends it.",
            cause(&error)
        )),
        _ => say("Open it in a browser. Ctrl-C ends it."),
    }
    tokio::select! {
        () = view::serve(listener, access, source, own) => {}
        _ = signals.next() => {}
    }
    Ok(Status::Done)
}

/// The page names each file from this folder on, so that what tells two paths apart comes first.
fn common_folder(files: &[PathBuf]) -> &Path {
    let mut folders = files.iter().take(1).flat_map(|first| first.ancestors().skip(1));
    folders.find(|folder| files.iter().all(|it| it.starts_with(folder))).unwrap_or(Path::new(""))
}

fn read(
    path: &Path,
    folder: &Path,
    measure: Option<Mode>,
    filter: &Filter,
) -> Result<NamedProfile> {
    let name = printable_path(path);
    ensure!(!name.ends_with(".html"), "{name} needs no server; open it in a browser");
    ensure!(
        ![".json", ".json.gz"].iter().any(|ending| name.ends_with(ending)),
        "{name} is for Firefox Profiler or speedscope; open it there, or record to a .pb.gz"
    );
    let Input { profile, note } = input::read(path, measure)?;
    ensure!(profile.samples() > 0, "{name} {}", profile.mode.why_empty());
    let profile = filter.apply(profile);
    ensure!(
        profile.samples() > 0,
        "no samples of {name} match the filters; leave them out to see what there is"
    );
    let name = printable_path(path.strip_prefix(folder).unwrap_or(path));
    Ok(NamedProfile {
        title: title::of_files(&name, &profile),
        name,
        profile,
        notes: Vec::from_iter(note),
    })
}
