//! Small changes. Each is checked before anything is written, so a refusal leaves no trace.

use std::io::Read;
use std::path::Path;

use caligo_files::{Conflict, Draft, Files, Kind, check_snapshot_name};
use caligo_host::{Clock, SystemClock};
use caligo_report::{Result, escape, fail};

use super::{Vault, vault_path};

/// A change that will survive a crash.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Committed {
    /// What this device has still to publish. Unless it is 0, the change is on this device only.
    pub pending_bytes: u64,
}

impl Vault {
    fn change(
        &self,
        check: impl Fn(&Files) -> Result<()>,
        edit: impl FnOnce(&mut Draft) -> Result<()>,
    ) -> Result<Committed> {
        let writer = self.writer()?;
        writer.look(check)?;
        let edited = writer.files.begin(writer.seat()).and_then(|mut draft| {
            edit(&mut draft).map_err(|error| draft.explain(error))?;
            draft.finish()
        });
        let (conflicts, committed) = writer.conclude(edited)?;
        self.tell_of(&conflicts);
        Ok(committed)
    }

    pub(super) fn tell_of(&self, conflicts: &[Conflict]) {
        conflicts.iter().for_each(|conflict| self.notice(conflict.to_string()));
    }

    /// Makes `path` a file with all that `content` gives. Missing folders are created.
    pub fn write(&self, path: impl AsRef<Path>, mut content: impl Read) -> Result<Committed> {
        let path = vault_path(path)?;
        self.change(|_| Ok(()), |draft| draft.write_file(&path, &mut content).map(drop))
    }

    /// Creates a folder, and those above it. It is no error if it exists.
    pub fn create_folder(&self, path: impl AsRef<Path>) -> Result<Committed> {
        self.create_folders(&[path], true)
    }

    pub(crate) fn create_folders(
        &self,
        paths: &[impl AsRef<Path>],
        may_exist: bool,
    ) -> Result<Committed> {
        let paths = paths.iter().map(vault_path).collect::<Result<Vec<_>>>()?;
        let check = |files: &Files| {
            let view = files.view()?;
            paths.iter().try_for_each(|path| match view.find(path)? {
                Some(entry) if entry.kind != Kind::Dir || !may_exist => {
                    fail!(Exists, "{path} already exists")
                }
                _ => Ok(()),
            })
        };
        self.change(check, |draft| {
            paths.iter().try_for_each(|path| draft.make_dirs(path).map(drop))
        })
    }

    /// Removes a file, or a folder that is empty.
    pub fn remove(&self, path: impl AsRef<Path>) -> Result<Committed> {
        self.remove_each(&[path], false)
    }

    /// Removes a file, or a folder with all that it holds.
    pub fn remove_all(&self, path: impl AsRef<Path>) -> Result<Committed> {
        self.remove_each(&[path], true)
    }

    pub(crate) fn remove_each(
        &self,
        paths: &[impl AsRef<Path>],
        recursive: bool,
    ) -> Result<Committed> {
        let mut paths = paths.iter().map(vault_path).collect::<Result<Vec<_>>>()?;
        // Entries go before their folders.
        paths.sort_by(|left, right| right.cmp(left));
        paths.dedup();
        let check = |files: &Files| {
            let view = files.view()?;
            paths.iter().try_for_each(|path| view.check_remove(path, recursive))
        };
        self.change(check, |draft| {
            paths.iter().try_for_each(|path| draft.remove(path, recursive).map(drop))
        })
    }

    /// Moves `from` to `to`, or into it if that is a folder. Nothing is replaced.
    pub fn rename(&self, from: impl AsRef<Path>, to: impl AsRef<Path>) -> Result<Committed> {
        self.rename_over(from.as_ref(), to.as_ref(), false)
    }

    pub(crate) fn rename_over(&self, from: &Path, to: &Path, replace: bool) -> Result<Committed> {
        let wants_folder = to.as_os_str().as_encoded_bytes().ends_with(b"/");
        let (from, to) = (vault_path(from)?, vault_path(to)?);
        let check = |files: &Files| {
            let view = files.view()?;
            let is_folder = |path| view.resolve(path).map(|entry| entry.kind == Kind::Dir);
            if wants_folder && !is_folder(&from)? && !is_folder(&to)? {
                fail!(NotADirectory, "{to} is not a folder");
            }
            view.check_rename(&from, &to, replace)
        };
        self.change(check, |draft| draft.rename(&from, &to, replace))
    }

    /// Keeps the present files under `name`, however they change later.
    pub fn create_snapshot(&self, name: &str) -> Result<Committed> {
        check_snapshot_name(name)?;
        let check = |files: &Files| match files.snapshots()?.iter().any(|it| it.name == name) {
            true => fail!(Exists, "there is a snapshot \"{}\" already", escape(name.as_bytes())),
            false => Ok(()),
        };
        self.change(check, |draft| draft.add_snapshot(name, SystemClock.now()))
    }

    /// Deletes a snapshot, and frees what only it holds.
    pub fn delete_snapshot(&self, name: &str) -> Result<Committed> {
        self.change(|files| files.snapshot(name).map(drop), |draft| draft.drop_snapshot(name))
    }
}

#[cfg(test)]
mod tests {
    use caligo_report::ErrorKind;

    use crate::vault::{DefaultVault, Options};

    #[test]
    fn only_remove_all_takes_a_folder_with_what_it_holds() {
        let dir = tempfile::tempdir().unwrap();
        let default = DefaultVault::find(&Options::new().home(dir.path())).unwrap();
        let vault = default.create().unwrap().unwrap();
        for _ in 0..2 {
            vault.create_folder("/a/b").unwrap();
        }
        assert_eq!(vault.remove("/a").unwrap_err().kind(), ErrorKind::NotEmpty);
        vault.remove_all("/a").unwrap();
        assert_eq!(vault.remove("/a").unwrap_err().kind(), ErrorKind::NotFound);
    }
}
