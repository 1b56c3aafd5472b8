//! Names and attributes. The kernel has checked permissions before any of this is called.

use caligo_files::{
    Attributes, Entry, Ino, Inode, Kind, ROOT, Time, VaultPath, check_depth, check_name,
};
use caligo_report::{Result, error, fail};

use super::room::Need;
use super::{Change, Live};

const SET_GROUP_ID: u16 = 0o2000;
/// Linux lists no more.
const MAX_XATTR_NAMES_LEN: usize = 64 << 10;

/// What a rename does with a name that is in the way.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Replace {
    /// It goes.
    Yes,
    /// The rename fails.
    No,
    /// The two swap places.
    Exchange,
}

type Changes<'a> = Vec<Change<'a>>;

fn attach(dir: Ino, name: &[u8], ino: Ino) -> Change<'_> {
    Change::Attach { dir, name: name.into(), ino }
}

fn detach(dir: Ino, name: &[u8]) -> Change<'_> {
    Change::Detach { dir, name: name.into() }
}

fn unhide(name: Vec<u8>) -> Change<'static> {
    Change::Detach { dir: ROOT, name: name.into() }
}

impl Live {
    pub(super) fn hide(&self, ino: Ino) -> Change<'static> {
        Change::Attach { dir: ROOT, name: self.draft.hidden_name(ino).into(), ino }
    }

    fn entry(&self, dir: Ino, name: &[u8]) -> Result<Entry> {
        check_name(name)?;
        self.view().lookup(dir, name)?.ok_or_else(|| error!(NotFound, "no such name"))
    }

    fn check_free(&self, dir: Ino, name: &[u8]) -> Result<()> {
        check_name(name)?;
        match self.view().lookup(dir, name)? {
            Some(_) => fail!(Exists, "the name is taken"),
            None => check_depth(self.view().ancestors(dir)?.len()),
        }
    }

    /// Notes that a folder's entries changed.
    fn touch(&self, dir: Ino, now: Time) -> Result<Change<'static>> {
        Ok(Change::SetAttributes(
            dir,
            Attributes { modified: now, changed: now, ..self.existing(dir)?.attributes },
        ))
    }

    /// Notes that an inode's names or attributes changed.
    fn stamp(&self, ino: Ino, now: Time) -> Result<Change<'static>> {
        Ok(Change::SetAttributes(
            ino,
            Attributes { changed: now, ..self.existing(ino)?.attributes },
        ))
    }

    /// Adds an inode to a folder. Without a name, it lasts only while it is open. `target` is a symlink's.
    pub fn create(
        &mut self,
        dir: Ino,
        name: Option<&[u8]>,
        mut inode: Inode,
        target: Option<&[u8]>,
    ) -> Result<Ino> {
        let (parent, now) = (self.existing(dir)?.attributes, inode.attributes.changed);
        name.map_or(Ok(()), |name| self.check_free(dir, name))?;
        self.admit(Need::metadata(name.map_or(0, <[u8]>::len) + target.map_or(0, <[u8]>::len)))?;
        if parent.mode & SET_GROUP_ID != 0 {
            inode.attributes.gid = parent.gid;
            inode.attributes.mode |= if inode.kind == Kind::Dir { SET_GROUP_ID } else { 0 };
        }
        inode.size = target.map_or(0, |target| target.len() as u64);
        let ino = self.draft.new_ino();
        let ino = self.or_stop(ino)?;
        let mut changes = vec![Change::Add(ino, inode)];
        changes
            .extend(target.map(|target| Change::SetExtras(ino, vec![(Vec::new(), target.into())])));
        match name {
            Some(name) => changes.extend([attach(dir, name, ino), self.touch(dir, now)?]),
            None => changes.push(self.hide(ino)),
        }
        self.make(changes)?;
        self.hidden.extend(name.is_none().then_some(ino));
        Ok(ino)
    }

    /// Gives an inode another name.
    pub fn link(&mut self, ino: Ino, dir: Ino, name: &[u8], now: Time) -> Result<()> {
        let mut changes =
            vec![self.stamp(ino, now)?, self.touch(dir, now)?, attach(dir, name, ino)];
        self.check_free(dir, name)?;
        self.admit(Need::metadata(name.len()))?;
        changes.extend(self.hidden.contains(&ino).then(|| unhide(self.draft.hidden_name(ino))));
        self.make(changes).map(|()| _ = self.hidden.remove(&ino))
    }

    /// Takes a name away. If that is the end of its inode, it returns what the inode was.
    pub fn remove(&mut self, dir: Ino, name: &[u8], now: Time) -> Result<Option<(Ino, Inode)>> {
        let mut changes = vec![self.touch(dir, now)?];
        let (ino, inode) = self.plan_removal(dir, name, now, &mut changes)?;
        self.admit(Need::FREEING)?;
        self.make(changes).map(|()| self.after_removal(ino, inode))
    }

    fn plan_removal<'a>(
        &self,
        dir: Ino,
        name: &'a [u8],
        now: Time,
        changes: &mut Changes<'a>,
    ) -> Result<(Ino, Inode)> {
        let ino = self.entry(dir, name)?.ino;
        let inode = self.view().inode(ino)?;
        if inode.kind == Kind::Dir && inode.size > 0 {
            fail!(NotEmpty, "the folder has entries");
        }
        changes.extend([detach(dir, name), self.stamp(ino, now)?]);
        if inode.names == 1 {
            // A part of the tree that is lost must fail this now, and not halfway.
            self.view().extras(ino)?;
            self.view().blocks(ino, 0).try_for_each(|block| block.map(drop))?;
            changes.push(if self.opens.contains_key(&ino) {
                self.hide(ino)
            } else {
                Change::Destroy(ino)
            });
        }
        Ok((ino, inode))
    }

    fn after_removal(&mut self, ino: Ino, inode: Inode) -> Option<(Ino, Inode)> {
        if inode.names == 1 && self.opens.contains_key(&ino) {
            self.hidden.insert(ino);
            return None;
        }
        (inode.names == 1).then_some((ino, inode))
    }

    /// Moves a name. If that is the end of the inode that was in the way, it returns what that was.
    pub fn rename(
        &mut self,
        from: (Ino, &[u8]),
        to: (Ino, &[u8]),
        replace: Replace,
        now: Time,
    ) -> Result<Option<(Ino, Inode)>> {
        let moved = self.entry(from.0, from.1)?;
        check_name(to.1)?;
        let mut changes = vec![
            self.touch(from.0, now)?,
            self.touch(to.0, now)?,
            self.stamp(moved.ino, now)?,
            detach(from.0, from.1),
        ];
        self.check_move(moved, from.0, to.0)?;
        let mut removed = None;
        match (self.view().lookup(to.0, to.1)?, replace) {
            (None, Replace::Exchange) => fail!(NotFound, "no such name"),
            (None, _) => {}
            (Some(_), Replace::No) => fail!(Exists, "the name is taken"),
            (Some(other), _) if other == moved => return Ok(None),
            (Some(other), Replace::Exchange) => {
                self.check_move(other, to.0, from.0)?;
                changes.extend([
                    self.stamp(other.ino, now)?,
                    detach(to.0, to.1),
                    attach(from.0, from.1, other.ino),
                ]);
            }
            (Some(other), Replace::Yes) => match (moved.kind == Kind::Dir, other.kind == Kind::Dir)
            {
                (true, false) => fail!(NotADirectory, "a file is in the way"),
                (false, true) => fail!(IsADirectory, "a folder is in the way"),
                _ => removed = Some(self.plan_removal(to.0, to.1, now, &mut changes)?),
            },
        }
        changes.push(attach(to.0, to.1, moved.ino));
        self.admit(Need::FREEING)?;
        self.make(changes)?;
        Ok(removed.and_then(|(ino, inode)| self.after_removal(ino, inode)))
    }

    fn check_move(&self, moved: Entry, from: Ino, to: Ino) -> Result<()> {
        let (view, above) = (self.view(), self.view().ancestors(to)?);
        if above.contains(&moved.ino) {
            fail!(Invalid, "a folder cannot move into itself");
        }
        check_depth(above.len())?;
        if moved.kind == Kind::Dir && above.len() > view.ancestors(from)?.len() {
            view.walk(moved.ino, &VaultPath::default())
                .try_for_each(|visit| check_depth(above.len() + visit?.depth))?;
        }
        Ok(())
    }

    /// Replaces an inode's mode, owner and times.
    pub fn set_attributes(&mut self, ino: Ino, attributes: Attributes) -> Result<()> {
        if self.existing(ino)?.attributes == attributes {
            return Ok(());
        }
        self.admit(Need::FREEING)?;
        self.make([Change::SetAttributes(ino, attributes)])
    }

    /// Sets an extended attribute, or removes it for `None`.
    pub fn set_xattr(
        &mut self,
        ino: Ino,
        name: &[u8],
        value: Option<&[u8]>,
        now: Time,
    ) -> Result<()> {
        let (stamp, mut extras) = (self.stamp(ino, now)?, self.view().extras(ino)?);
        extras.retain(|(other, _)| other != name);
        extras.extend(value.map(|value| (name.into(), value.into())));
        extras.sort();
        if extras.iter().map(|(name, _)| name.len() + 1).sum::<usize>() > MAX_XATTR_NAMES_LEN {
            fail!(Full, "the file has too many attributes");
        }
        self.admit(value.map_or(Need::FREEING, |value| Need::metadata(name.len() + value.len())))?;
        self.make([stamp, Change::SetExtras(ino, extras)])
    }

    /// Keeps a file until it is [released](Self::release), even if it loses its names.
    pub fn hold(&mut self, ino: Ino) {
        *self.opens.entry(ino).or_default() += 1;
    }

    /// Whether anybody has this file open.
    pub fn is_held(&self, ino: Ino) -> bool {
        self.opens.contains_key(&ino)
    }

    /// Undoes one [`hold`](Self::hold), and says whether that was the end of the file.
    pub fn release(&mut self, ino: Ino) -> Result<bool> {
        let left = self.opens.remove(&ino).unwrap_or(1) - 1;
        self.opens.extend((left > 0).then_some((ino, left)));
        if left == 0 && self.hidden.remove(&ino) {
            self.drop_one_hidden(self.draft.hidden_name(ino), ino).map(|()| true)
        } else {
            Ok(false)
        }
    }

    /// Forgets those who have a file open that they can no longer use, and tells the user.
    pub fn cut_off_holders(&mut self, ino: Ino) {
        if self.opens.remove(&ino).is_some() {
            self.hidden.remove(&ino);
            self.setup.progress.notice("others took this mount's place while it was away, so a file that is open must be opened again");
        }
    }

    fn drop_one_hidden(&mut self, name: Vec<u8>, ino: Ino) -> Result<()> {
        let is_last = self.view().inode(ino)?.names == 1;
        self.make([unhide(name)].into_iter().chain(is_last.then_some(Change::Destroy(ino))))
    }

    pub(super) fn drop_hidden(&mut self) -> Result<()> {
        self.hidden.clear();
        self.draft
            .unclaimed_hidden()?
            .into_iter()
            .try_for_each(|(name, ino)| self.drop_one_hidden(name, ino))
    }
}
