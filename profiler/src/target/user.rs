//! The user behind `sudo`.

use std::env;
use std::ffi::CString;
use std::path::PathBuf;

use nix::unistd::{Gid, Uid, User, geteuid, getgrouplist};

#[derive(Clone)]
pub struct SudoUser {
    pub uid: Uid,
    pub gid: Gid,
}

/// The rest of what a login would set up.
pub(super) struct Account {
    pub name: String,
    pub home: PathBuf,
    pub groups: Vec<Gid>,
}

impl SudoUser {
    /// None unless we are root on behalf of someone else.
    pub fn from_environment() -> Option<Self> {
        let id = |name| env::var(name).ok()?.parse().ok();
        let (uid, gid) = (Uid::from_raw(id("SUDO_UID")?), Gid::from_raw(id("SUDO_GID")?));
        (geteuid().is_root() && !uid.is_root()).then_some(Self { uid, gid })
    }

    pub(super) fn account(&self) -> Option<Account> {
        let user = User::from_uid(self.uid).ok()??;
        let groups = getgrouplist(&CString::new(user.name.as_str()).ok()?, self.gid).ok()?;
        Some(Account { name: user.name, home: user.dir, groups })
    }
}
