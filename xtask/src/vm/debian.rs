//! Unpacks Debian packages into a folder, with an apt state that is not the host's.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use anyhow::Result;
use xshell::{Cmd, Shell, TempDir, cmd};

use super::mirror;
use crate::arch::Arch;
use crate::host;
use crate::tools::apt;

const KEYRING: &str = "/usr/share/keyrings/debian-archive-keyring.gpg";

/// One suite's packages for one architecture, with nothing counted as installed.
pub struct Archive {
    sh: Shell,
    state: TempDir,
}

impl Archive {
    /// Fetches the suite's index.
    pub fn open(suite: &str, arch: Arch) -> Result<Self> {
        apt::install(&[("debian-archive-keyring", None)])?;
        let sh = host::shell()?;
        let state = sh.create_temp_dir()?;
        sh.change_dir(state.path());
        for folder in ["lists/partial", "archives/partial", "none"] {
            sh.create_dir(folder)?;
        }
        let mirror = mirror::for_suite(suite)?;
        let source = format!("deb [signed-by={KEYRING}] {mirror} {suite} main\n");
        sh.write_file("sources.list", source)?;
        sh.write_file("status", "")?;
        sh.write_file("apt.conf", configuration(state.path(), arch))?;
        let archive = Self { sh, state };
        archive.apt("apt-get").args(["-qq", "update", "--error-on=any"]).run()?;
        Ok(archive)
    }

    /// The names that match a regular expression.
    pub fn search(&self, pattern: &str) -> Result<Vec<String>> {
        let found = self.apt("apt-cache").args(["search", "--names-only", pattern]).read()?;
        Ok(found.lines().filter_map(|line| line.split(' ').next()).map(String::from).collect())
    }

    /// Unpacks just `packages`.
    pub fn unpack(self, packages: &[String], root: &Path) -> Result<()> {
        self.sh.change_dir("archives");
        self.apt("apt-get").args(["-qq", "download"]).args(packages).run()?;
        self.unpack_downloads(root)
    }

    /// Unpacks `packages` and all that they depend on. No package script runs.
    pub fn unpack_with_dependencies(self, packages: &[&str], root: &Path) -> Result<()> {
        self.apt("apt-get")
            .args(["-qq", "install", "--download-only", "--no-install-recommends"])
            .args(packages)
            .run()?;
        self.unpack_downloads(root)
    }

    fn unpack_downloads(&self, root: &Path) -> Result<()> {
        // Packages disagree on whether these are under /usr, so make them the same place.
        for folder in ["bin", "lib", "lib64", "sbin"] {
            let merged = Path::new("usr").join(folder);
            fs::create_dir_all(root.join(&merged))?;
            if !root.join(folder).exists() {
                symlink(merged, root.join(folder))?;
            }
        }
        let downloads: Vec<PathBuf> = self.sh.read_dir(self.state.path().join("archives"))?;
        for deb in downloads.iter().filter(|path| path.extension() == Some("deb".as_ref())) {
            let tar = cmd!(self.sh, "dpkg-deb --fsys-tarfile {deb}").output()?.stdout;
            cmd!(self.sh, "tar -x --keep-directory-symlink --no-same-owner -C {root}")
                .args(["doc", "locale", "man"].map(|dir| format!("--exclude=./usr/share/{dir}")))
                .stdin(tar)
                .quiet()
                .run()?;
        }
        Ok(())
    }

    fn apt(&self, program: &str) -> Cmd<'_> {
        self.sh.cmd(program).arg("-c").arg(self.state.path().join("apt.conf")).quiet()
    }
}

/// apt reads this after the host's files, so the host's proxy settings still apply while its hooks
/// do not.
fn configuration(state: &Path, arch: Arch) -> String {
    let (state, arch) = (state.display(), arch.debian());
    format!(
        r#"#clear APT::Update;
#clear APT::Architectures;
#clear APT::Default-Release;
#clear DPkg;
APT::Architecture "{arch}";
APT::Architectures {{ "{arch}"; }};
APT::Sandbox::User "root";
Acquire::Languages "none";
Acquire::Retries "3";
Dir::Cache "{state}";
Dir::Cache::Archives "{state}/archives";
Dir::Etc::Preferences "{state}/preferences";
Dir::Etc::PreferencesParts "{state}/none";
Dir::Etc::SourceList "{state}/sources.list";
Dir::Etc::SourceParts "{state}/none";
Dir::Log "{state}";
Dir::State "{state}";
Dir::State::Lists "{state}/lists";
Dir::State::Status "{state}/status";
"#
    )
}
