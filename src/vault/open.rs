//! From a folder and a passphrase to a vault.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use caligo_crypto::{MasterKey, unique_name};
use caligo_host::{Clock, Disk, RealDisk, SystemClock, Volume};
use caligo_report::{Context, Error, Result, error, fail, show_path};
use caligo_store::{FolderStore, Store};
use caligo_sync::{LANE, Settings, SyncEngine, find_settings, holds_slots};

use super::{Options, Vault};
use crate::header::{
    Copies, FOLDERS, Header, KeyId, KeySlot, MAX_LEN, Mode, Note, VaultId, vault_id,
};
use crate::home::{Home, resolved};

/// The newest header that this device has seen.
const REMEMBERED_HEADER: &str = "header";

/// All that a vault keeps in its folder, in the order in which to copy it.
pub(super) const OWN_FOLDERS: [&str; 3] = [LANE, FOLDERS[0], FOLDERS[1]];
/// What systems and sync clients leave in a folder, besides names that start with a dot.
const LITTER: [&str; 6] = [
    "desktop.ini",
    "thumbs.db",
    "icon\r",
    "lost+found",
    "$recycle.bin",
    "system volume information",
];

/// A folder that may hold a vault.
pub struct Locked {
    folder: PathBuf,
    home: Home,
    options: Options,
    copies: Copies,
    holds_slots: bool,
}

pub(super) fn folder_store(folder: &Path) -> FolderStore {
    FolderStore::new(Arc::new(RealDisk), Arc::new(SystemClock), folder).with_landmarks(OWN_FOLDERS)
}

fn remembered_header(home: &Home, vault: VaultId) -> Option<Vec<u8>> {
    RealDisk.read(&home.state_of(vault).join(REMEMBERED_HEADER), MAX_LEN).ok().flatten()
}

impl Locked {
    pub fn at(location: &Path, options: &Options) -> Result<Self> {
        let text = location.to_string_lossy();
        if text.is_empty() {
            fail!(Invalid, "the vault's location is empty");
        }
        if let Some((scheme, _)) = text.split_once("://").filter(|(start, _)| !start.contains('/'))
        {
            fail!(
                Invalid,
                "a vault lives in a folder, and cannot be at `{}://`",
                scheme.escape_debug()
            );
        }
        let (folder, home) = (resolved(location)?, Home::find(options.home.as_deref())?);
        if folder.exists() && !folder.is_dir() {
            fail!(NotADirectory, "{} is not a folder", show_path(&folder));
        }
        for kept in home.folders() {
            if resolved(kept)?.starts_with(&folder) {
                fail!(
                    Invalid,
                    "{} would be synced with the vault, and show when you write; give the vault a folder of its own",
                    show_path(kept)
                );
            }
        }
        let store = folder_store(&folder);
        let copies = Copies::read(&store).context(|| show_path(&folder))?;
        let holds_slots =
            copies.is_empty() && holds_slots(&store).context(|| show_path(&folder))?;
        Ok(Self { folder, home, options: options.clone(), copies, holds_slots })
    }

    pub fn holds_vault(&self) -> bool {
        !self.copies.is_empty() || self.holds_slots
    }

    /// Fails as [`unlock`](Self::unlock) would with any passphrase, so that none is asked for in vain.
    pub fn check_exists(&self) -> Result<()> {
        if !self.holds_vault() {
            fail!(
                NotFound,
                "there is no vault in {}; `caligo init` creates one",
                show_path(&self.folder)
            );
        }
        Ok(())
    }

    /// Fails as [`create`](Self::create) would with any passphrase.
    pub fn check_vacant(&self) -> Result<Settings> {
        let folder = show_path(&self.folder);
        if self.holds_slots {
            fail!(
                Exists,
                "{folder} holds the slots of a vault whose header is lost; its recovery key opens it"
            );
        }
        if self.holds_vault() {
            fail!(Exists, "{folder} holds a vault already");
        }
        self.check_unshared()?;
        Settings::choose(&self.options.wishes)
    }

    /// A user's files beside the slots would be in the clear, and `put` would skip them.
    pub fn check_unshared(&self) -> Result<()> {
        let names = self.folder.read_dir().into_iter().flatten().flatten();
        let mut names = names.map(|entry| entry.file_name().to_string_lossy().to_lowercase());
        if names.any(|name| {
            !name.starts_with('.') && !LITTER.contains(&&*name) && !OWN_FOLDERS.contains(&&*name)
        }) {
            let (folder, own) = (show_path(&self.folder), show_path(&self.folder.join("vault")));
            fail!(
                NotEmpty,
                "{folder} is not empty; give the vault a folder of its own, such as {own}"
            );
        }
        Ok(())
    }

    pub fn create(self, passphrase: &str, note: Note) -> Result<Vault> {
        let (settings, master) = (self.check_vacant()?, MasterKey::generate());
        let note = Note { created: SystemClock.now(), ..note };
        let key = KeySlot::new(&master, passphrase, self.options.stretching, &note)?;
        let (opened_by, mode) = (Some(key.id()), Mode::Sync(settings));
        let header = Header { number: 1, vault: vault_id(&master), mode, keys: vec![key] };
        RealDisk.create_dirs(&self.folder).context(|| show_path(&self.folder))?;
        let vault = self.into_vault(master, header, opened_by);
        // First, so that no crash leaves a vault without a writer.
        SyncEngine::create(vault.store.clone(), &vault.master, settings, vault.device())?;
        Copies::append(&*vault.store, &vault.header, &vault.master)
            .context(|| show_path(&vault.folder))?;
        vault.remember_header();
        Ok(vault)
    }

    /// A vault that is empty and stored nowhere, to show what a first `put` would do.
    pub fn imagine(self) -> Result<Vault> {
        let (settings, master) = (self.check_vacant()?, MasterKey::generate());
        let header = Header {
            number: 1,
            vault: vault_id(&master),
            mode: Mode::Sync(settings),
            keys: Vec::new(),
        };
        Ok(Vault { is_default: true, ..self.into_vault(master, header, None) })
    }

    pub fn unlock(mut self, passphrase: &str) -> Result<Vault> {
        self.check_exists()?;
        let store = folder_store(&self.folder);
        let vaults = self.copies.vaults();
        for bytes in vaults.iter().filter_map(|vault| remembered_header(&self.home, *vault)) {
            self.copies.add_remembered(&bytes);
        }
        let (master, opened_by) = match MasterKey::from_recovery_key(passphrase) {
            Some(master) => (master, None),
            None => self.try_slots(&store, passphrase).map(|(master, id)| (master, Some(id)))?,
        };
        if !vaults.contains(&vault_id(&master))
            && let Some(bytes) = remembered_header(&self.home, vault_id(&master))
            && find_settings(&store, &master)?.is_some()
        {
            self.copies.add_remembered(&bytes);
        }
        let header = match self.copies.newest(&master) {
            Some(header) => header.clone(),
            None => {
                let settings = find_settings(&store, &master)?.ok_or_else(|| match opened_by {
                    Some(_) => error!(Damaged, "the vault's header was altered"),
                    None => error!(WrongPassphrase, "this recovery key is not that of the vault"),
                })?;
                Header {
                    number: 0,
                    vault: vault_id(&master),
                    mode: Mode::Sync(settings),
                    keys: Vec::new(),
                }
            }
        };
        let flaw = self.copies.flaws(&header, &master).into_iter().next();
        let vault = self.into_vault(master, header, opened_by);
        if let Some(flaw) = flaw {
            let advice = if vault.header.number > 0 {
                "; if it does not arrive, run `caligo check --repair`"
            } else {
                ""
            };
            vault.notice(format!("{flaw}{advice}"));
        }
        vault.remember_header();
        Ok(vault)
    }

    fn try_slots(&self, store: &dyn Store, passphrase: &str) -> Result<(MasterKey, KeyId)> {
        let lost = || error!(Damaged, "the header is lost, or has not arrived");
        if let Some(flaw) = self.copies.obstacle().or(self.holds_slots.then(lost)) {
            let advice = "the recovery key opens the vault without a header";
            return Err(Error::new(
                flaw.kind(),
                format!("{}: {flaw}; {advice}", show_path(&self.folder)),
            ));
        }
        let (mut opened, is_mixed) = (None, self.copies.vaults().len() > 1);
        for (master, id) in self.copies.unlock(passphrase) {
            // One copy may be another vault's, under the same passphrase.
            if !is_mixed || find_settings(store, &master)?.is_some() {
                return Ok((master, id));
            }
            opened.get_or_insert((master, id));
        }
        opened.ok_or_else(|| match MasterKey::resembles_recovery_key(passphrase) {
            true => error!(WrongPassphrase, "this recovery key has a typing error"),
            false if passphrase.trim() != passphrase => {
                error!(
                    WrongPassphrase,
                    "wrong passphrase; it starts or ends with a space, and spaces count"
                )
            }
            false => error!(WrongPassphrase, "wrong passphrase for {}", show_path(&self.folder)),
        })
    }

    fn into_vault(self, master: MasterKey, header: Header, opened_by: Option<KeyId>) -> Vault {
        let Self { folder, home, options, .. } = self;
        if Volume::of(&folder).is_ok_and(|volume| volume.may_be_remote) {
            options.progress.notice(
                "the vault is on a network or FUSE file system, whose provider may see what you read; keep a full local copy",
            );
        }
        let store = Arc::new(
            folder_store(&folder).with_drafts_in(home.state_of(header.vault).join("drafts")),
        );
        Vault {
            folder,
            store,
            home,
            options,
            master,
            header,
            opened_by,
            is_default: false,
            reading: Default::default(),
        }
    }
}

impl Vault {
    /// So that keys that were removed do not come back with an old copy of the folder.
    pub(super) fn remember_header(&self) {
        let (dir, bytes) = (self.state_dir(), self.header.encode(&self.master));
        if self.header.number == 0
            || remembered_header(&self.home, self.header.vault).as_ref() == Some(&bytes)
        {
            return;
        }
        // Readers hold no lock, so each writes a draft of its own.
        let draft = dir.join(format!("{REMEMBERED_HEADER}-{}", unique_name()));
        // A device that cannot write its state can still read, and the engine says what that costs.
        let _ = (RealDisk.create_dirs(&dir))
            .and_then(|()| RealDisk.replace(&draft, &bytes))
            .and_then(|()| RealDisk.rename(&draft, &dir.join(REMEMBERED_HEADER)));
    }
}
