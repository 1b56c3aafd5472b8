//! Storing, fetching, listing and removing. Each is one request of its file's class.

use caligo_crypto::{random, shorten};
use caligo_report::{Error, Result, error, escape, fail, size};

use super::Account;
use super::anonym::Anonym;
use super::catalog::{Catalog, Head, OwnFile};
use super::content::{FileKeys, OVERHEAD};
use super::shelf::Received;
use super::transaction::{Done, Job, Run};
use crate::Permission;

const MAX_NAME_LEN: usize = 255;

/// A file of the account's, or one that it has received.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Listed {
    /// `LABEL/NAME` if it was received.
    pub name: Vec<u8>,
    /// The bytes of its class.
    pub room: u64,
    /// What its sender has allowed. `None` for the account's own.
    pub permission: Option<Permission>,
    /// Whom the account has sent it to.
    pub recipients: Vec<(Anonym, Permission)>,
    /// An own file whose new keys are not all sent yet, or a received one that only this device has.
    pub is_pending: bool,
}

/// In bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Space {
    /// For all of the account's files.
    pub quota: u64,
    /// By their classes.
    pub used: u64,
    /// The longest content.
    pub largest_file: u64,
}

/// Where a file's content comes from.
#[derive(Clone, Copy, Default)]
pub struct Source<'a> {
    /// Its path on the device.
    pub path: &'a [u8],
    /// The user has not said which file it replaces, so it must not take another's recipients.
    pub is_name_implied: bool,
}

pub fn is_received(name: &[u8]) -> bool {
    name.contains(&b'/')
}

pub fn not_found(name: &[u8]) -> Error {
    let advice = match is_received(name) {
        true => {
            "a name with a slash is that of a received file, and `caligo share inbox` lists those"
        }
        false => "`caligo share ls` lists them",
    };
    error!(NotFound, "{}: no such file; {advice}", escape(name))
}

fn refused(name: &[u8]) -> Error {
    if !is_received(name) {
        return error!(
            Damaged,
            "{}: its blocks are not of the generation that the catalog names",
            escape(name)
        );
    }
    error!(
        NotAllowed,
        "{}: the service refuses: its owner has revoked or removed it, or has sent new keys, which `caligo share inbox` fetches",
        escape(name)
    )
}

impl Account {
    /// As of the last request.
    pub fn space(&self) -> Space {
        let plan = self.plan();
        let used = self.catalog().files().map(|(_, file)| plan.bytes(file.class)).sum();
        Space {
            quota: plan.bytes(plan.quota),
            used,
            largest_file: plan.bytes(plan.largest_class()) - OVERHEAD as u64,
        }
    }

    /// Brings this device up to date.
    pub fn refresh(&mut self) -> Result<()> {
        self.transact(|_| Ok((Job::default(), ()))).map(drop)
    }

    /// As of the last request, by name.
    pub fn list(&self) -> Vec<Listed> {
        let (catalog, plan, shelf) = (self.catalog(), self.plan(), &self.memory.shelf);
        let own = catalog.files().map(|(name, file)| Listed {
            name: name.into(),
            room: plan.bytes(file.class),
            permission: None,
            recipients: catalog
                .recipients(&file)
                .map(|(to, permission, _)| (to.clone(), permission))
                .collect(),
            is_pending: file.is_closed || catalog.recipients(&file).any(|(.., is_owed)| is_owed),
        });
        let received = shelf.all().into_iter().map(|(thread, it)| Listed {
            name: it.name.clone().into(),
            room: plan.bytes(it.class),
            permission: it.keys.permission(),
            recipients: Vec::new(),
            is_pending: !shelf.is_saved(&thread),
        });
        let mut all: Vec<_> = own.chain(received).collect();
        all.sort_by(|one, other| one.name.cmp(&other.name));
        all
    }

    /// Whether anyone else may ever have written it.
    pub fn is_shared(&self, name: &[u8]) -> bool {
        let catalog = self.catalog();
        catalog.file(name).is_none_or(|it| catalog.grants.contains_key(&it.id))
    }

    pub(super) fn own_run(&self, file: &OwnFile, action: Permission) -> Run {
        Run::new(self.memory.capability, action, file.start, file.class, file.generation)
    }

    pub(super) fn head_with(&self, name: &[u8], file: Option<OwnFile>) -> Head {
        let mut head = self.memory.head.clone();
        head.changes.files.insert(name.into(), file);
        head
    }

    fn received(&self, name: &[u8], action: Permission) -> Result<(&Received, Run)> {
        let file = self.memory.shelf.find(name).ok_or_else(|| not_found(name))?;
        if !file.keys.permission().is_some_and(|it| it.includes(action)) {
            fail!(NotAllowed, "{}: its owner has not allowed you to {action} it", escape(name));
        }
        Ok((file, Run::new(file.capability, action, 0, file.class, 0)))
    }

    /// A file's content, once all of it has verified.
    pub fn get(&mut self, name: &[u8]) -> Result<Vec<u8>> {
        let (done, keys) = self.transact(|account| {
            let (keys, run) = if is_received(name) {
                account
                    .received(name, Permission::Read)
                    .map(|(file, run)| (file.keys.clone(), run))?
            } else {
                let file = account.catalog().file(name).ok_or_else(|| not_found(name))?;
                (
                    FileKeys::of(&file.seed, Permission::Read),
                    account.own_run(&file, Permission::Read),
                )
            };
            Ok((Job { run: Some(run), ..Job::default() }, keys))
        })?;
        let Done { is_applied: true, bytes } = done else { return Err(refused(name)) };
        keys.open(&bytes).ok_or_else(|| error!(Damaged, "{}: its content does not verify; one who may write it has spoilt it, or the service has", escape(name)))
    }

    /// Stores or replaces a file. It keeps the room that it had, unless `reserve` names another.
    pub fn put(&mut self, name: &[u8], content: &[u8], reserve: Option<u64>) -> Result<()> {
        self.put_from(Source::default(), name, content, reserve)
    }

    /// Like [`put`](Self::put), for content that has a path.
    pub fn put_from(
        &mut self,
        source: Source<'_>,
        name: &[u8],
        content: &[u8],
        reserve: Option<u64>,
    ) -> Result<()> {
        if is_received(name) {
            return self.put_received(name, content, reserve);
        }
        if !(1..=MAX_NAME_LEN).contains(&name.len())
            || name.contains(&0)
            || [&b"."[..], b".."].contains(&name)
        {
            fail!(Invalid, "a name has 1 to {MAX_NAME_LEN} bytes, and is not . or ..");
        }
        let needed = self.class_for(content.len() as u64 + OVERHEAD as u64)?;
        let reserved = reserve.map(|it| self.class_for(it)).transpose()?;
        loop {
            let (done, is_written) =
                self.transact(|account| account.plan_put(source, name, content, needed, reserved))?;
            if !done.is_applied {
                return Err(refused(name));
            }
            if is_written {
                return self.settle_and_tell(name, None);
            }
        }
    }

    fn class_for(&self, len: u64) -> Result<u32> {
        let (plan, blocks) = (self.plan(), len.div_ceil(self.plan().block_size.into()));
        if blocks > plan.largest_class().into() {
            fail!(
                TooLarge,
                "this service takes no file or folder of {} or more",
                size(plan.bytes(plan.largest_class()))
            );
        }
        Ok((blocks as u32).next_power_of_two())
    }

    /// Also says whether the job writes the file. One that others hold is closed before it moves.
    fn plan_put(
        &self,
        source: Source<'_>,
        name: &[u8],
        content: &[u8],
        needed: u32,
        reserved: Option<u32>,
    ) -> Result<(Job, bool)> {
        let (catalog, plan) = (self.catalog(), self.plan());
        let old = catalog.file(name);
        let origin = shorten(&self.master.prf_key("share origin").digest(source.path));
        if source.is_name_implied
            && old.is_some_and(|it| it.origin != origin && catalog.recipients(&it).next().is_some())
        {
            fail!(
                Exists,
                "{0} came from another path and is shared, so its recipients would get this too; choose another name with --as, or replace it for them with --as {0}",
                escape(name)
            );
        }
        let class = needed.max(reserved.or(old.map(|it| it.class)).unwrap_or(1));
        // Before the file is closed for a move that could not be finished.
        self.check_pace(class)?;
        let sealed = |file: &OwnFile| {
            FileKeys::of(&file.seed, Permission::Write)
                .seal(content, plan.bytes(class) as usize)
                .expect("an owner has all keys")
        };
        if let Some(file) = old.filter(|it| it.class == class && !it.is_closed) {
            let run = self.own_run(&file, Permission::Write).writing(sealed(&file));
            return Ok((Job { run: Some(run), ..Job::default() }, true));
        }
        let (start, generation) = (catalog.allocate(&plan, name, class)?, self.next_version());
        if let Some(file) =
            old.filter(|it| !it.is_closed && catalog.recipients(it).next().is_some())
        {
            return Ok((self.closing(name, &file), false));
        }
        let file = OwnFile {
            id: old.map_or_else(random, |it| it.id),
            start,
            class,
            generation,
            seed: random(),
            is_closed: false,
            origin: old.map_or(origin, |it| it.origin),
        };
        let head = self.head_with(name, Some(file));
        if old.is_none() {
            Catalog::with(catalog, &head.changes).check_room(&plan)?;
        }
        let run =
            self.own_run(&file, Permission::Write).raising_to(generation).writing(sealed(&file));
        Ok((Job { head: Some(head), run: Some(run), post: None }, true))
    }

    fn put_received(&mut self, name: &[u8], content: &[u8], reserve: Option<u64>) -> Result<()> {
        if reserve.is_some() {
            fail!(Invalid, "only a file's owner can set its room");
        }
        let (done, ()) = self.transact(|account| {
            let (file, run) = account.received(name, Permission::Write)?;
            let room = account.plan().bytes(file.class);
            if (content.len() + OVERHEAD) as u64 > room {
                fail!(TooLarge, "{}: it has room for less than {}; ask its owner to put it again with a larger --reserve", escape(name), size(room));
            }
            let sealed = file.keys.seal(content, room as usize).expect("the keys were checked");
            Ok((Job { run: Some(run.writing(sealed)), ..Job::default() }, ()))
        })?;
        if done.is_applied { Ok(()) } else { Err(refused(name)) }
    }

    /// Removes an own file, which ends all access to it, or forgets a received one. `LABEL/` forgets
    /// all that came through that label.
    pub fn remove(&mut self, name: &[u8]) -> Result<()> {
        if is_received(name) {
            return self.forget(name);
        }
        let job = |account: &Self| {
            let file = account.catalog().file(name).ok_or_else(|| not_found(name))?;
            let run = account.own_run(&file, Permission::Write).raising_to(account.next_version());
            Ok((Job { head: Some(account.head_with(name, None)), run: Some(run), post: None }, ()))
        };
        self.transact(job).map(drop)
    }
}
