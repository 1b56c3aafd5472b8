//! Where this device keeps things.

use std::env;
use std::fs::File;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use caligo_crypto::hex;
use caligo_host::{Disk, RealDisk};
use caligo_report::{Context, Result, error, show_path};

use crate::header::VaultId;

#[derive(Clone)]
pub struct Home {
    /// The default vault, key files and servers' identities: what cannot be made again.
    pub data: PathBuf,
    state: PathBuf,
    cache: PathBuf,
}

fn variable(name: &str) -> Option<PathBuf> {
    env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}

impl Home {
    /// `chosen`, or else `CALIGO_HOME`, or else the XDG folders.
    pub fn find(chosen: Option<&Path>) -> Result<Self> {
        if let Some(root) = chosen.map(PathBuf::from).or_else(|| variable("CALIGO_HOME")) {
            let root = std::path::absolute(root)?;
            let [data, state, cache] = ["data", "state", "cache"].map(|part| root.join(part));
            return Ok(Self { data, state, cache });
        }
        let xdg = |name, usual| {
            let base = variable(name).filter(|path| path.is_absolute());
            let base = base.or_else(|| Some(env::home_dir()?.join(usual)));
            base.map(|base| base.join("caligo"))
                .ok_or_else(|| error!(Invalid, "this user has no home folder; set CALIGO_HOME"))
        };
        Ok(Self {
            data: xdg("XDG_DATA_HOME", ".local/share")?,
            state: xdg("XDG_STATE_HOME", ".local/state")?,
            cache: xdg("XDG_CACHE_HOME", ".cache")?,
        })
    }

    pub fn state_of(&self, vault: VaultId) -> PathBuf {
        self.state.join(hex(&vault))
    }

    pub fn beacon(&self, name: &str) -> PathBuf {
        self.state.join("paces").join(name)
    }

    pub fn cache_of(&self, vault: VaultId) -> PathBuf {
        self.cache.join(hex(&vault))
    }

    pub fn folders(&self) -> [&Path; 3] {
        [&self.data, &self.state, &self.cache]
    }
}

/// The file to lock in `dir`. The system drops a lock with its process, so none goes stale.
pub fn lock_file(dir: &Path) -> Result<File> {
    let mut options = File::options();
    options.write(true).create(true).truncate(false).mode(0o600);
    RealDisk
        .create_dirs(dir)
        .and_then(|()| options.open(dir.join("lock")))
        .context(|| show_path(dir))
}

/// `path` with the symlinks of its existing part resolved.
pub fn resolved(path: &Path) -> Result<PathBuf> {
    let path = std::path::absolute(path).context(|| show_path(path))?;
    let resolve = |start: &Path| {
        let rest = path.strip_prefix(start).ok()?;
        Some(start.canonicalize().ok()?.components().chain(rest.components()).collect())
    };
    Ok(path.ancestors().find_map(resolve).unwrap_or_else(|| path.clone()))
}
