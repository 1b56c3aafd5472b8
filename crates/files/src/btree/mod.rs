//! A copy-on-write B-tree of byte strings. Cloning one is cheap, and the clone never changes.
//!
//! An entry is at most a third of a node, so that a split always makes two that fit.

mod diff;
mod node;
mod scan;

use std::sync::Arc;

use caligo_report::Result;
use serde::{Deserialize, Serialize};

use crate::shelf::{Link, Shelf};
pub use diff::Diff;
pub use node::Node;
use node::{Branch, Child, Leaf};

/// A stored tree that is not empty.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Top {
    pub link: Link,
    /// How many levels of branches there are.
    height: u8,
}

#[derive(Clone, Default)]
pub struct Tree {
    root: Option<Child>,
    height: u8,
    dirty_nodes: usize,
}

impl From<Option<Top>> for Tree {
    fn from(top: Option<Top>) -> Self {
        top.map_or_else(Self::default, |top| Self {
            root: Some(Child::Stored(top.link)),
            height: top.height,
            dirty_nodes: 0,
        })
    }
}

impl Child {
    fn load(&self, shelf: &Shelf) -> Result<Arc<Node>> {
        match self {
            Self::Stored(link) => shelf.node(link),
            Self::Dirty(node) => Ok(node.clone()),
        }
    }

    fn link(&self) -> Option<Link> {
        match self {
            Self::Stored(link) => Some(*link),
            Self::Dirty(_) => None,
        }
    }

    fn store(
        &mut self,
        shelf: &Shelf,
        write: &mut impl FnMut(Vec<u8>) -> Result<Link>,
    ) -> Result<Link> {
        let node = match self {
            Self::Stored(link) => return Ok(*link),
            Self::Dirty(node) => node,
        };
        if matches!(**node, Node::Branch(_))
            && let Node::Branch(Branch(children)) = Arc::make_mut(node)
        {
            children.iter_mut().try_for_each(|(_, child)| child.store(shelf, write).map(drop))?;
        }
        let link = write(node.encode())?;
        shelf.keep_node(&link, node.clone());
        *self = Self::Stored(link);
        Ok(link)
    }
}

impl Node {
    /// The links of a stored node's children.
    pub fn links(&self) -> Vec<Link> {
        match self {
            Self::Leaf(_) => Vec::new(),
            Self::Branch(branch) => branch.0.iter().filter_map(|(_, child)| child.link()).collect(),
        }
    }

    /// A leaf's keys and values.
    pub fn entries(&self) -> impl Iterator<Item = (&[u8], &[u8])> {
        let leaf = if let Self::Leaf(leaf) = self { Some(leaf) } else { None };
        leaf.into_iter().flat_map(|leaf| (0..leaf.count()).map(|number| leaf.entry(number)))
    }
}

impl Tree {
    pub fn get<T>(
        &self,
        shelf: &Shelf,
        key: &[u8],
        read: impl FnOnce(&[u8]) -> Result<T>,
    ) -> Result<Option<T>> {
        let Some(root) = &self.root else { return Ok(None) };
        let mut node = root.load(shelf)?;
        loop {
            node = match &*node {
                Node::Branch(branch) => branch.0[branch.find(key)].1.load(shelf)?,
                Node::Leaf(leaf) => {
                    return leaf
                        .find(key)
                        .ok()
                        .map(|number| read(leaf.entry(number).1))
                        .transpose();
                }
            };
        }
    }

    /// Writes an entry, or removes it for `None`. After an error the entries are as they were.
    pub fn set(&mut self, shelf: &Shelf, key: &[u8], value: Option<&[u8]>) -> Result<()> {
        let root =
            self.root.get_or_insert_with(|| Child::Dirty(Arc::new(Node::Leaf(Leaf::default()))));
        let mut edit = Edit { shelf, key, value, dirty_nodes: &mut self.dirty_nodes };
        if let Some(right) = edit.apply(root)? {
            *root = Child::Dirty(Arc::new(Node::Branch(Branch(vec![
                (Vec::new(), root.clone()),
                right,
            ]))));
            self.height += 1;
        }
        while let Some(Child::Dirty(root)) = &self.root {
            (self.root, self.height) = match &**root {
                node if node.is_empty() => (None, 0),
                Node::Branch(Branch(children)) if children.len() == 1 => {
                    (Some(children[0].1.clone()), self.height - 1)
                }
                _ => break,
            };
        }
        Ok(())
    }

    /// About how many nodes exist only in memory.
    pub fn dirty_nodes(&self) -> usize {
        self.dirty_nodes
    }

    /// Whether this is the stored tree `top`, untouched.
    pub fn is(&self, top: Option<Top>) -> bool {
        self.root.as_ref().map(Child::link) == top.map(|top| Some(top.link))
    }

    /// The stored tree that this is, unless it has been changed.
    pub fn top(&self) -> Option<Option<Top>> {
        let Some(root) = &self.root else { return Some(None) };
        root.link().map(|link| Some(Top { link, height: self.height }))
    }

    /// Gives every changed node to `write`, children first.
    pub fn store(
        &mut self,
        shelf: &Shelf,
        mut write: impl FnMut(Vec<u8>) -> Result<Link>,
    ) -> Result<Option<Top>> {
        let link = self.root.as_mut().map(|root| root.store(shelf, &mut write)).transpose()?;
        self.dirty_nodes = 0;
        Ok(link.map(|link| Top { link, height: self.height }))
    }
}

struct Edit<'a> {
    shelf: &'a Shelf,
    key: &'a [u8],
    value: Option<&'a [u8]>,
    dirty_nodes: &'a mut usize,
}

impl Edit<'_> {
    /// Returns the new right sibling if `child` had to split.
    fn apply(&mut self, child: &mut Child) -> Result<Option<(Vec<u8>, Child)>> {
        let node = self.open(child)?;
        let grew_at_end = match node {
            Node::Leaf(leaf) => leaf.set(self.key, self.value),
            Node::Branch(branch) => {
                let number = branch.find(self.key);
                match self.apply(&mut branch.0[number].1)? {
                    Some(right) => branch.0.insert(number + 1, right),
                    None if self.value.is_none() => self.shrink(branch, number),
                    None => return Ok(None),
                }
                false
            }
        };
        Ok((node.size() > self.shelf.node_len).then(|| {
            *self.dirty_nodes += 1;
            let (least, right) = node.split(grew_at_end);
            (least, Child::Dirty(Arc::new(right)))
        }))
    }

    fn open<'a>(&mut self, child: &'a mut Child) -> Result<&'a mut Node> {
        if let Child::Stored(link) = child {
            *child = Child::Dirty(self.shelf.node(link)?);
            *self.dirty_nodes += 1;
        }
        let Child::Dirty(node) = child else { unreachable!("made dirty above") };
        Ok(Arc::make_mut(node))
    }

    /// Drops a child that is empty, and joins a small one to a sibling. One that is lost is left alone.
    fn shrink(&mut self, Branch(children): &mut Branch, number: usize) {
        let Ok(child) = children[number].1.load(self.shelf) else { return };
        if child.is_empty() {
            children.remove(number);
            *self.dirty_nodes = self.dirty_nodes.saturating_sub(1);
        } else if child.size() < self.shelf.node_len / 4 && children.len() > 1 {
            let left = number.saturating_sub(1);
            let load = |number: usize| children[number].1.load(self.shelf);
            let (Ok(mut joined), Ok(right)) = (load(left), load(left + 1)) else { return };
            if joined.size() + right.size() <= self.shelf.node_len * 3 / 4 {
                Arc::make_mut(&mut joined).join(children.remove(left + 1).0, &right);
                children[left].1 = Child::Dirty(joined);
            }
        }
    }
}

#[cfg(test)]
mod tests;
