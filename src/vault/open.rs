//! From a location and a passphrase to a vault.

use std::path::Path;
use std::sync::{Arc, Once};

use caligo_crypto::{MasterKey, unique_name};
use caligo_host::{Disk, RealDisk, SystemClock, Volume};
use caligo_report::{Context, Error, Result, error, fail, show_path};
use caligo_store::{Connecting, FolderStore, Location, Store};
use caligo_sync::{LANE, holds_slots};

use super::paced::RunningPace;
use super::split::sides_of;
use super::{Options, Vault, cluster, folder_of};
use crate::header::{Copies, FOLDERS, Header, KeyId, MAX_LEN, Mode, VaultId, vault_id};
use crate::home::{Home, resolved};

/// The newest header that this device has seen.
const REMEMBERED_HEADER: &str = "header";

/// All that a sync vault keeps in its folder, in the order in which to copy it.
pub(super) const OWN_FOLDERS: [&str; 3] = [LANE, FOLDERS[0], FOLDERS[1]];

/// A place that may hold a vault.
pub struct Locked {
    pub(super) location: Location,
    pub(super) store: Arc<dyn Store>,
    home: Home,
    pub(super) options: Options,
    copies: Copies,
    /// Whether it holds an engine's data, and no header.
    pub(super) is_headless: bool,
    /// Known only if it has no header.
    pub(super) is_cluster: bool,
    /// Whether this device keeps a pace for it, so that it must not be contacted.
    is_paced: bool,
}

pub(super) fn open_store(location: &Location, connecting: &Connecting) -> Result<Arc<dyn Store>> {
    folder_of(location)
        .map_or_else(|| location.open(connecting), |it| Ok(Arc::new(folder_store(it))))
}

fn check_folder(folder: &Path, home: &Home) -> Result<()> {
    if folder.exists() && !folder.is_dir() {
        fail!(NotADirectory, "{} is not a folder", show_path(folder));
    }
    for kept in home.folders() {
        if resolved(kept)?.starts_with(folder) {
            fail!(
                Invalid,
                "{} would be synced with the vault, and show when you write; give the vault a folder of its own",
                show_path(kept)
            );
        }
    }
    Ok(())
}

pub(super) fn folder_store(folder: &Path) -> FolderStore {
    FolderStore::new(Arc::new(RealDisk), Arc::new(SystemClock), folder).with_landmarks(OWN_FOLDERS)
}

fn remembered_header(home: &Home, vault: VaultId) -> Option<Vec<u8>> {
    RealDisk.read(&home.state_of(vault).join(REMEMBERED_HEADER), MAX_LEN).ok().flatten()
}

impl Locked {
    pub fn at(location: &Path, options: &Options) -> Result<Self> {
        let mut location = Location::parse(location.as_os_str())?;
        let home = Home::find(options.home.as_deref())?;
        if let Location::Folder(folder) = &mut location {
            *folder = resolved(folder)?;
            check_folder(folder, &home)?;
        }
        let store = open_store(&location, &options.connecting())?;
        let pace = RunningPace::at_location(&home, &location)?;
        let copies = pace
            .as_ref()
            .map_or_else(|| Copies::read(&*store), |it| Copies::of(&it.header))
            .context(|| &location)?;
        let cluster = if copies.is_empty() { cluster::detect(&location, options)? } else { None };
        let holds_data = || match sides_of(&location) {
            _ if cluster.is_some() => Ok(cluster.as_ref().is_some_and(|it| it.shape.is_some())),
            Some(sides) => caligo_split::holds_head(&sides.concat()),
            None => Ok(holds_slots(&*store)? || caligo_remote::holds_log(&*store)?),
        };
        let is_headless = copies.is_empty() && holds_data().context(|| &location)?;
        Ok(Self {
            location,
            store,
            home,
            options: options.clone(),
            copies,
            is_headless,
            is_cluster: cluster.is_some(),
            is_paced: pace.is_some(),
        })
    }

    pub fn holds_vault(&self) -> bool {
        !self.copies.is_empty() || self.is_headless
    }

    /// Whether what it holds, whole or in part, is the vault of `master` and no other.
    pub(super) fn holds_only(&self, master: &MasterKey) -> Result<bool> {
        match self.copies.vaults()[..] {
            [] => Ok(self.find_mode(master)?.is_some()),
            [vault] => Ok(vault == vault_id(master)),
            _ => Ok(false),
        }
    }

    /// Fails as [`unlock`](Self::unlock) would with any passphrase, so that none is asked for in vain.
    pub fn check_exists(&self) -> Result<()> {
        if !self.holds_vault() {
            fail!(NotFound, "there is no vault in {}; `caligo init` creates one", self.location);
        }
        Ok(())
    }

    pub fn unlock(mut self, passphrase: &str) -> Result<Vault> {
        self.check_exists()?;
        let vaults = self.copies.vaults();
        for bytes in vaults.iter().filter_map(|vault| remembered_header(&self.home, *vault)) {
            self.copies.add_remembered(&bytes);
        }
        let (master, opened_by) = match MasterKey::from_recovery_key(passphrase) {
            Some(master) => (master, None),
            None => self.try_slots(passphrase).map(|(master, id)| (master, Some(id)))?,
        };
        if !vaults.contains(&vault_id(&master))
            && let Some(bytes) = remembered_header(&self.home, vault_id(&master))
            && self.find_mode(&master)?.is_some()
        {
            self.copies.add_remembered(&bytes);
        }
        let header = match self.copies.newest(&master) {
            Some(header) => header.clone(),
            None => {
                let mode = self.find_mode(&master)?.ok_or_else(|| match opened_by {
                    Some(_) => error!(Damaged, "the vault's header was altered"),
                    None => error!(WrongPassphrase, "this recovery key is not that of the vault"),
                })?;
                Header { number: 0, vault: vault_id(&master), mode, keys: Vec::new() }
            }
        };
        let flaw = self.copies.flaws(&header, &master).into_iter().next();
        let vault = self.into_vault(master, header, opened_by)?;
        if let Some(flaw) = flaw {
            let advice = if vault.header.number > 0 {
                "; if it does not arrive, run `caligo check --repair`"
            } else {
                ""
            };
            vault.notice(format!("{flaw}{advice}"));
        }
        if !vault.was_paced && vault.is_pace_running()? {
            vault.notice("opening the vault has shown, since its pace was started with another location; use that one");
        }
        vault.remember_header();
        Ok(vault)
    }

    /// The mode of the vault that `master` opens, from the engine's own data.
    fn find_mode(&self, master: &MasterKey) -> Result<Option<Mode>> {
        if self.is_paced {
            return Ok(self.copies.newest(master).map(|header| header.mode));
        }
        if let Some(sides) = sides_of(&self.location) {
            return Ok(caligo_split::find_settings(&sides.concat(), master)?.map(Mode::Split));
        }
        if let Some(about) = cluster::detect(&self.location, &self.options)? {
            return Ok(about
                .shape
                .filter(|it| it.vault == vault_id(master))
                .map(|it| Mode::Cluster(it.settings)));
        }
        match caligo_remote::find_settings(&*self.store, master)? {
            Some(settings) => Ok(Some(Mode::Remote(settings))),
            None => Ok(caligo_sync::find_settings(&*self.store, master)?.map(Mode::Sync)),
        }
    }

    fn try_slots(&self, passphrase: &str) -> Result<(MasterKey, KeyId)> {
        let lost = || error!(Damaged, "the header is lost, or has not arrived");
        if let Some(flaw) = self.copies.obstacle().or(self.is_headless.then(lost)) {
            let advice = "the recovery key opens the vault without a header";
            return Err(Error::new(flaw.kind(), format!("{}: {flaw}; {advice}", self.location)));
        }
        let (mut opened, is_mixed) = (None, self.copies.vaults().len() > 1);
        for (master, id) in self.copies.unlock(passphrase) {
            // One copy may be another vault's, under the same passphrase.
            if !is_mixed || self.find_mode(&master)?.is_some() {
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
            false => error!(WrongPassphrase, "wrong passphrase for {}", self.location),
        })
    }

    pub(super) fn into_vault(
        self,
        master: MasterKey,
        header: Header,
        opened_by: Option<KeyId>,
    ) -> Result<Vault> {
        let Self { location, mut store, home, options, is_paced, .. } = self;
        match (header.mode, &location) {
            (Mode::Split(_), Location::Split(_))
            | (
                Mode::Sync(_) | Mode::Remote(_) | Mode::Cluster(_),
                Location::Folder(_) | Location::S3 { .. } | Location::Server(_),
            ) => {}
            (Mode::Split(_), _) => fail!(
                Invalid,
                "{location} is one side of a split vault; name both, joined by a comma"
            ),
            _ => {
                fail!(Invalid, "the vault in {location} is not a split vault; name its one server")
            }
        }
        if let Mode::Sync(_) = header.mode {
            let Some(folder) = folder_of(&location) else {
                fail!(
                    Invalid,
                    "{location} holds a sync vault, whose reads the store would see; copy its files to a folder, and open that"
                );
            };
            if Volume::of(folder).is_ok_and(|volume| volume.may_be_remote) {
                options.progress.notice(
                    "the vault is on a network or FUSE file system, whose provider may see what you read; keep a full local copy",
                );
            }
            store = Arc::new(
                folder_store(folder).with_drafts_in(home.state_of(header.vault).join("drafts")),
            );
        }
        let (reading, client, keeper) = Default::default();
        Ok(Vault {
            location,
            store,
            home,
            options,
            master,
            header,
            opened_by,
            is_default: false,
            reading,
            client,
            was_paced: is_paced,
            keeper,
            told_cost: Once::new(),
        })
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
