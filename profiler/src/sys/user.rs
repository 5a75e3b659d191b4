//! Users: the one behind `sudo`, and switching to another.

use std::ffi::CString;
use std::path::PathBuf;
use std::{env, io};

use nix::unistd::{Gid, Uid, User, geteuid, getgrouplist, setgid, setgroups, setuid};

#[derive(Clone, Copy)]
pub struct UserIds {
    pub uid: u32,
    pub gid: u32,
}

/// What a login would set up besides the user's ids.
pub struct Account {
    pub name: String,
    pub home: PathBuf,
    pub groups: Vec<Gid>,
}

impl UserIds {
    pub const ROOT: Self = Self { uid: 0, gid: 0 };
    pub const NOBODY: Self = Self { uid: 65_534, gid: 65_534 };

    /// None unless we are root on behalf of someone else.
    pub fn of_sudo_caller() -> Option<Self> {
        let id = |name| env::var(name).ok()?.parse().ok();
        let (uid, gid) = (id("SUDO_UID")?, id("SUDO_GID")?);
        (geteuid().is_root() && uid != 0).then_some(Self { uid, gid })
    }

    pub fn account(self) -> Option<Account> {
        let user = User::from_uid(Uid::from_raw(self.uid)).ok()??;
        let name = CString::new(user.name.as_str()).ok()?;
        let groups = getgrouplist(&name, Gid::from_raw(self.gid)).ok()?;
        Some(Account { name: user.name, home: user.dir, groups })
    }

    /// Allocates nothing, so it may run between fork and exec.
    pub fn switch_to(self, groups: &[Gid]) -> io::Result<()> {
        setgroups(groups)?;
        setgid(Gid::from_raw(self.gid))?;
        Ok(setuid(Uid::from_raw(self.uid))?)
    }
}
