//! Goes through a tree's entries in order.

use std::sync::Arc;

use caligo_report::Result;

use super::{Child, Node, Tree};
use crate::shelf::Shelf;

impl Tree {
    /// What `read` makes of each entry from `from` on whose key starts with `prefix`. It is given
    /// the rest of the key. A node that cannot be read yields one error, and the scan goes on.
    pub fn scan<T, F: FnMut(&[u8], &[u8]) -> Result<T>>(
        &self,
        shelf: &Arc<Shelf>,
        prefix: &[u8],
        from: &[u8],
        read: F,
    ) -> impl Iterator<Item = Result<T>> + use<T, F> {
        let (prefix, from) = (prefix.to_vec(), [prefix, from].concat());
        Scan {
            shelf: shelf.clone(),
            next_child: self.root.clone(),
            path: Vec::new(),
            prefix,
            from,
            read,
        }
    }
}

struct Scan<F> {
    shelf: Arc<Shelf>,
    next_child: Option<Child>,
    /// The open nodes, each with the number of its next entry or child.
    path: Vec<(Arc<Node>, usize)>,
    prefix: Vec<u8>,
    from: Vec<u8>,
    read: F,
}

impl<T, F: FnMut(&[u8], &[u8]) -> Result<T>> Iterator for Scan<F> {
    type Item = Result<T>;

    fn next(&mut self) -> Option<Result<T>> {
        loop {
            if let Some(child) = self.next_child.take() {
                let node = match child.load(&self.shelf) {
                    Ok(node) => node,
                    Err(error) => return Some(Err(error)),
                };
                let next = match &*node {
                    Node::Leaf(leaf) => leaf.find(&self.from).unwrap_or_else(|number| number),
                    Node::Branch(branch) => {
                        let first = branch.find(&self.from);
                        self.next_child = Some(branch.0[first].1.clone());
                        first + 1
                    }
                };
                self.path.push((node, next));
                continue;
            }
            let (node, next) = self.path.last_mut()?;
            *next += 1;
            match &**node {
                Node::Leaf(leaf) if *next <= leaf.count() => {
                    let (key, value) = leaf.entry(*next - 1);
                    return Some((self.read)(key.strip_prefix(self.prefix.as_slice())?, value));
                }
                Node::Branch(branch) if *next <= branch.0.len() => {
                    let (least, child) = &branch.0[*next - 1];
                    self.next_child = Some(least.starts_with(&self.prefix).then(|| child.clone())?);
                }
                _ => drop(self.path.pop()),
            }
        }
    }
}
