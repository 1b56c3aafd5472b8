//! How two trees differ. It reads only the nodes that they do not share.

use std::cmp::Ordering;
use std::collections::HashSet;
use std::sync::Arc;

use caligo_report::Result;

use super::{Child, Node, Tree};
use crate::shelf::{Link, Shelf, malformed};

/// Each pair is of the old tree and the new.
pub struct Diff {
    /// The stored nodes that only one of the trees has.
    pub nodes: [Vec<Link>; 2],
    leaves: [Vec<Child>; 2],
}

impl Diff {
    pub fn new(shelf: &Shelf, old: &Tree, new: &Tree) -> Result<Self> {
        let (mut nodes, mut levels) = (<[Vec<Link>; 2]>::default(), <[Vec<Child>; 2]>::default());
        for height in (0..=old.height.max(new.height)).rev() {
            for (level, tree) in levels.iter_mut().zip([old, new]) {
                level.extend(tree.root.clone().filter(|_| tree.height == height));
            }
            let counters = |level: &Vec<Child>| {
                level.iter().filter_map(Child::link).map(|it| it.counter).collect()
            };
            let [in_old, in_new]: [HashSet<u64>; 2] = levels.each_ref().map(counters);
            for ((level, nodes), in_other) in
                levels.iter_mut().zip(&mut nodes).zip([in_new, in_old])
            {
                level.retain(|child| {
                    child.link().is_none_or(|link| !in_other.contains(&link.counter))
                });
                nodes.extend(level.iter().filter_map(Child::link));
                if height > 0 {
                    *level = children(shelf, level)?;
                }
            }
        }
        Ok(Self { nodes, leaves: levels })
    }

    /// Visits each key whose value differs, in order, with its old and its new value.
    pub fn entries(
        &self,
        shelf: &Shelf,
        mut visit: impl FnMut(&[u8], Option<&[u8]>, Option<&[u8]>) -> Result<()>,
    ) -> Result<()> {
        let [mut old, mut new] = self.leaves.each_ref().map(|leaves| Side {
            leaves: leaves.iter(),
            leaf: None,
            next: 0,
        });
        loop {
            let (left, right) = (old.peek(shelf)?, new.peek(shelf)?);
            let (order, key) = match (left, right) {
                (None, None) => return Ok(()),
                (Some((left, _)), Some((right, _))) => (left.cmp(right), left.min(right)),
                (Some((key, _)), None) => (Ordering::Less, key),
                (None, Some((key, _))) => (Ordering::Greater, key),
            };
            let before = left.filter(|_| order.is_le()).map(|(_, value)| value);
            let after = right.filter(|_| order.is_ge()).map(|(_, value)| value);
            if before != after {
                visit(key, before, after)?;
            }
            old.next += usize::from(order.is_le());
            new.next += usize::from(order.is_ge());
        }
    }
}

fn children(shelf: &Shelf, branches: &[Child]) -> Result<Vec<Child>> {
    let mut children = Vec::new();
    for branch in branches {
        let Node::Branch(branch) = &*branch.load(shelf)? else { return Err(malformed()) };
        children.extend(branch.0.iter().map(|(_, child)| child.clone()));
    }
    Ok(children)
}

struct Side<'a> {
    leaves: std::slice::Iter<'a, Child>,
    leaf: Option<Arc<Node>>,
    next: usize,
}

impl Side<'_> {
    fn peek(&mut self, shelf: &Shelf) -> Result<Option<(&[u8], &[u8])>> {
        while !matches!(self.leaf.as_deref(), Some(Node::Leaf(leaf)) if self.next < leaf.count()) {
            let Some(child) = self.leaves.next() else { return Ok(None) };
            (self.leaf, self.next) = (Some(child.load(shelf)?), 0);
        }
        let Some(Node::Leaf(leaf)) = self.leaf.as_deref() else {
            unreachable!("the loop ends on a leaf")
        };
        Ok(Some(leaf.entry(self.next)))
    }
}
