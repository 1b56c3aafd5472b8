//! Moving the default vault to another folder.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use caligo_host::{Disk, RealDisk, Volume, cores, map_in_parallel};
use caligo_report::{Context, Result, Stage, fail, show_path, size};
use caligo_store::{Blob, Location, Store};

use super::default::{LOCATION_FILE, read_path, write};
use super::open::{OWN_FOLDERS, folder_store};
use super::{Locked, Vault};
use crate::home::resolved;

/// Where a move that has not finished is going.
const MOVING_FILE: &str = "moving";

fn own_blobs(store: &dyn Store) -> Result<Vec<Blob>> {
    let mut blobs = Vec::new();
    for folder in OWN_FOLDERS {
        blobs.extend(store.list(folder)?);
    }
    store.check_present()?;
    Ok(blobs)
}

/// The slots, headers and drafts that an earlier try left. Any other file is the user's.
fn leftovers(store: &dyn Store) -> Result<Vec<Blob>> {
    let is_ours = |blob: &Blob| {
        let draft_of = blob.name.strip_suffix(".tmp").and_then(|it| it.rsplit_once('.'));
        let name = draft_of.map_or(&*blob.name, |(name, _)| name);
        caligo_sync::slot_number(name).is_some()
            || name.split_once('/').is_some_and(|(_, number)| number.parse::<u64>().is_ok())
    };
    let mut blobs = Vec::new();
    for folder in OWN_FOLDERS {
        blobs.extend(store.list(folder)?.into_iter().filter(is_ours));
    }
    Ok(blobs)
}

impl Vault {
    /// Fails as [`move_to`](Self::move_to) would before it copies anything.
    pub(crate) fn check_move(&self, target: &Path) -> Result<PathBuf> {
        if self.local_folder().is_none()
            || !matches!(Location::parse(target.as_os_str())?, Location::Folder(_))
        {
            fail!(
                Invalid,
                "the default vault moves only to a folder; `caligo init` a remote vault, and `caligo copy` into it"
            );
        }
        let locked = Locked::at(target, &self.options)?;
        let target = resolved(target)?;
        if target.starts_with(self.folder()) || self.folder().starts_with(&target) {
            fail!(
                Invalid,
                "the vault is in {}, and cannot move onto, into or around itself",
                show_path(self.folder())
            );
        }
        let was_begun = read_path(&self.home, MOVING_FILE)?.as_ref() == Some(&target);
        if locked.holds_vault() && !(was_begun && locked.holds_only(&self.master)?) {
            fail!(Exists, "{} holds a vault already", show_path(&target));
        }
        locked.check_unshared().map(|()| target)
    }

    /// Copies the vault, notes where it is, and only then deletes the old files.
    pub(crate) fn move_to(&mut self, target: &Path) -> Result<()> {
        let writer = self.writer()?;
        writer.alone("moving it")?;
        let target = self.check_move(target)?;
        let blobs = own_blobs(&*self.store)?;
        let bytes = blobs.iter().map(|blob| blob.len).sum();
        let (store, progress) = (
            folder_store(&target).with_drafts_in(self.state_dir().join("drafts")),
            &self.options.progress,
        );
        let was_begun = read_path(&self.home, MOVING_FILE)?.as_ref() == Some(&target);
        // They have the names and lengths of newer slots, and would pass for them.
        if was_begun {
            let left = leftovers(&store).context(|| show_path(&target))?;
            store
                .delete_many(&Vec::from_iter(left.iter().map(|it| &*it.name)))
                .context(|| show_path(&target))?;
        }
        let free = Volume::of(&target).context(|| show_path(&target))?.free_bytes;
        if free < bytes {
            fail!(
                Full,
                "{} has {} free, and the vault takes {}",
                show_path(&target),
                size(free),
                size(bytes)
            );
        }
        write(&self.home, MOVING_FILE, target.as_os_str().as_encoded_bytes())?;
        progress.begin(Stage::Publishing, Some(bytes));
        map_in_parallel(cores(), &blobs, |Blob { name, len, .. }| {
            if progress.should_stop() {
                fail!(Interrupted, "the move was stopped, and the vault is where it was");
            }
            let Some(bytes) = self.store.read(name, 0..*len).context(|| name)? else {
                fail!(Io, "{name} has gone, so the vault was not moved");
            };
            progress.advance(*len);
            store.put(name, &bytes).context(|| show_path(&target))
        })?;
        // If a disk went meanwhile, its folder was made anew and has only the later files.
        let copies = own_blobs(&store).context(|| show_path(&target))?;
        let copies = BTreeSet::from_iter(copies.iter().map(|blob| (&blob.name, blob.len)));
        if let Some(lost) = blobs.iter().find(|blob| !copies.contains(&(&blob.name, blob.len))) {
            fail!(Io, "{} has lost {}, so the vault was not moved", show_path(&target), lost.name);
        }
        let data = &self.home.data;
        RealDisk
            .rename(&data.join(MOVING_FILE), &data.join(LOCATION_FILE))
            .and_then(|()| RealDisk.sync_dir(data))?;

        let old = self.folder().to_owned();
        self.location = Location::Folder(target);
        self.store = std::sync::Arc::new(store);
        for blob in blobs {
            let path = old.join(blob.name);
            fs::remove_file(&path)
                .context(|| format!("the vault has moved, but {} is left", show_path(&path)))?;
            // Folders go as they become empty.
            path.ancestors()
                .skip(1)
                .take_while(|dir| dir.starts_with(&old) && fs::remove_dir(dir).is_ok())
                .for_each(drop);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::sync::{Arc, Once};

    use caligo_report::{ErrorKind, Progress};

    use super::*;
    use crate::vault::{DefaultVault, Options};

    /// Takes the folder away as soon as it holds a slot.
    struct Unplugging(PathBuf, Once);

    impl Progress for Unplugging {
        fn advance(&self, _: u64) {
            if caligo_sync::holds_slots(&folder_store(&self.0)).unwrap() {
                self.1.call_once(|| fs::rename(&self.0, self.0.with_extension("away")).unwrap());
            }
        }
    }

    #[test]
    fn a_move_to_a_disk_that_goes_meanwhile_leaves_the_vault_where_it_was() {
        let dir = tempfile::tempdir().unwrap();
        let target = dir.path().join("target");
        let progress = Arc::new(Unplugging(target.clone(), Once::new()));
        let options = Options { progress, ..Options::new().home(dir.path().join("home")) };
        let default = || DefaultVault::find(&options).unwrap();
        let mut vault = default().create().unwrap().unwrap();
        // More slots than threads, so that some are copied after the folder has gone.
        for _ in 0..=cores() {
            vault.write("/note", &b"text"[..]).unwrap();
        }
        assert_eq!(vault.move_to(&target).unwrap_err().kind(), ErrorKind::Io);
        drop(vault);

        let mut text = Vec::new();
        default().open(|| unreachable!()).unwrap().read("/note", &mut text).unwrap();
        assert_eq!(text, b"text");

        let mut vault = default().open(|| unreachable!()).unwrap();
        vault.check_move(&target).unwrap();
        fs::remove_dir_all(&target).unwrap();
        Options::new().home(dir.path().join("other")).create(&target, "another vault").unwrap();
        assert_eq!(vault.move_to(&target).unwrap_err().kind(), ErrorKind::Exists);
    }

    #[test]
    fn a_second_try_deletes_what_the_first_left_and_none_of_the_users_files() {
        let dir = tempfile::tempdir().unwrap();
        let (target, options) =
            (dir.path().join("target"), Options::new().home(dir.path().join("home")));
        let mut vault = DefaultVault::find(&options).unwrap().create().unwrap().unwrap();
        vault.write("/note", &b"text"[..]).unwrap();
        let store = folder_store(&target);
        own_blobs(&*vault.store).unwrap().iter().for_each(|Blob { name, len, .. }| {
            store.put(name, &vault.store.read(name, 0..*len).unwrap().unwrap()).unwrap()
        });
        let (stale, users) = ("lane0/0099/0000.0a.tmp", "spare/taxes.pdf");
        [stale, users].iter().for_each(|name| store.put(name, b"bytes").unwrap());
        let begun = resolved(&target).unwrap();
        write(&vault.home, MOVING_FILE, begun.as_os_str().as_encoded_bytes()).unwrap();

        vault.move_to(&target).unwrap();
        assert!(!target.join(stale).exists() && target.join(users).exists());
        let mut text = Vec::new();
        vault.read("/note", &mut text).unwrap();
        assert_eq!(text, b"text");
    }
}
