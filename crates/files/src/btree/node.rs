//! One node of the B-tree, and its bytes.

use std::sync::Arc;

use crate::shelf::{Link, encode};

const LEAF_TAG: u8 = 0;
const BRANCH_TAG: u8 = 1;
/// The lengths of an entry's key and value.
const ENTRY_HEAD: usize = 4;
/// The most that a branch needs for one child besides its key.
const CHILD_LEN: usize = 48;

#[derive(Clone)]
pub enum Child {
    Stored(Link),
    /// Changed in memory. Trees share it until one of them changes it again.
    Dirty(Arc<Node>),
}

#[derive(Clone)]
pub enum Node {
    Leaf(Leaf),
    Branch(Branch),
}

/// Sorted entries, kept in their stored form so that a large tree takes little memory.
#[derive(Clone)]
pub struct Leaf {
    bytes: Vec<u8>,
    starts: Vec<u32>,
}

/// Children, each with the least key that it may hold. The first one's key is not used.
#[derive(Clone)]
pub struct Branch(pub Vec<(Vec<u8>, Child)>);

impl Default for Leaf {
    fn default() -> Self {
        Self { bytes: vec![LEAF_TAG], starts: Vec::new() }
    }
}

fn split_entry(bytes: &[u8]) -> Option<(&[u8], &[u8])> {
    let ([a, b, c, d], rest) = bytes.split_first_chunk::<ENTRY_HEAD>()?;
    let (key, rest) = rest.split_at_checked(u16::from_le_bytes([*a, *b]).into())?;
    Some((key, rest.get(..u16::from_le_bytes([*c, *d]).into())?))
}

impl Leaf {
    pub fn count(&self) -> usize {
        self.starts.len()
    }

    pub fn entry(&self, number: usize) -> (&[u8], &[u8]) {
        self.entry_at(self.starts[number])
    }

    fn entry_at(&self, start: u32) -> (&[u8], &[u8]) {
        split_entry(&self.bytes[start as usize..]).expect("checked when decoded")
    }

    pub fn find(&self, key: &[u8]) -> Result<usize, usize> {
        self.starts.binary_search_by(|start| self.entry_at(*start).0.cmp(key))
    }

    fn start(&self, number: usize) -> usize {
        self.starts.get(number).map_or(self.bytes.len(), |start| *start as usize)
    }

    /// Writes or removes an entry, and says whether it became the last.
    pub fn set(&mut self, key: &[u8], value: Option<&[u8]>) -> bool {
        let (number, replaced) =
            self.find(key).map_or_else(|number| (number, 0), |number| (number, 1));
        let old = self.start(number)..self.start(number + replaced);
        let new = value.map_or(Vec::new(), |value| {
            [&(key.len() as u16).to_le_bytes(), &(value.len() as u16).to_le_bytes(), key, value]
                .concat()
        });
        for start in &mut self.starts[number + replaced..] {
            *start = *start + new.len() as u32 - old.len() as u32;
        }
        self.starts.splice(number..number + replaced, value.map(|_| old.start as u32));
        self.bytes.splice(old, new);
        number + 1 == self.count()
    }

    fn split_off(&mut self, number: usize) -> Self {
        let (mut right, cut) = (Self::default(), self.start(number));
        right.bytes.extend(self.bytes.drain(cut..));
        right.starts.extend(self.starts.drain(number..).map(|start| start + 1 - cut as u32));
        right
    }
}

impl Branch {
    /// The child in which `key` belongs.
    pub fn find(&self, key: &[u8]) -> usize {
        self.0[1..].partition_point(|(least, _)| least.as_slice() <= key)
    }
}

impl Node {
    /// No less than its encoded length.
    pub fn size(&self) -> usize {
        match self {
            Self::Leaf(leaf) => leaf.bytes.len(),
            Self::Branch(branch) => {
                4 + branch.0.iter().map(|(key, _)| key.len() + CHILD_LEN).sum::<usize>()
            }
        }
    }

    pub fn is_empty(&self) -> bool {
        match self {
            Self::Leaf(leaf) => leaf.count() == 0,
            Self::Branch(branch) => branch.0.is_empty(),
        }
    }

    /// Cuts off the upper half and returns it with its least key. A node that grows at its end
    /// gives up only its last entry, so that keys written in order fill their nodes.
    pub fn split(&mut self, grew_at_end: bool) -> (Vec<u8>, Self) {
        let half = self.size() / 2;
        match self {
            Self::Leaf(leaf) => {
                let middle = leaf.starts.partition_point(|start| (*start as usize) < half);
                let last = leaf.count() - 1;
                let right = leaf.split_off(if grew_at_end { last } else { middle.clamp(1, last) });
                (right.entry(0).0.to_vec(), Self::Leaf(right))
            }
            Self::Branch(Branch(children)) => {
                let mut size = 0;
                let middle = children.iter().take_while(|(key, _)| {
                    size += key.len() + CHILD_LEN;
                    size < half
                });
                let right = children.split_off(middle.count().max(1));
                (right[0].0.clone(), Self::Branch(Branch(right)))
            }
        }
    }

    /// Takes in the next node of the same height, whose least key is `least`.
    pub fn join(&mut self, least: Vec<u8>, next: &Self) {
        match (self, next) {
            (Self::Leaf(leaf), Self::Leaf(next)) => {
                let shift = leaf.bytes.len() as u32 - 1;
                leaf.starts.extend(next.starts.iter().map(|start| start + shift));
                leaf.bytes.extend(&next.bytes[1..]);
            }
            (Self::Branch(Branch(children)), Self::Branch(Branch(next))) => {
                children.push((least, next[0].1.clone()));
                children.extend_from_slice(&next[1..]);
            }
            _ => unreachable!("siblings have one height"),
        }
    }

    /// A branch's children must be stored first.
    pub fn encode(&self) -> Vec<u8> {
        let link = |child: &Child| match child {
            Child::Stored(link) => *link,
            Child::Dirty(_) => unreachable!("children are stored before their parent"),
        };
        match self {
            Self::Leaf(leaf) => leaf.bytes.clone(),
            Self::Branch(branch) => encode(&(
                BRANCH_TAG,
                branch.0.iter().map(|(key, child)| (key, link(child))).collect::<Vec<_>>(),
            )),
        }
    }

    pub fn decode(bytes: Vec<u8>) -> Option<Self> {
        if let (&BRANCH_TAG, rest) = bytes.split_first()? {
            let links = postcard::from_bytes::<Vec<(Vec<u8>, Link)>>(rest)
                .ok()
                .filter(|it| !it.is_empty())?;
            return Some(Self::Branch(Branch(
                links.into_iter().map(|(key, link)| (key, Child::Stored(link))).collect(),
            )));
        }
        let (mut starts, mut start) = (Vec::new(), 1);
        while start < bytes.len() {
            let (key, value) = split_entry(&bytes[start..])?;
            starts.push(start as u32);
            start += ENTRY_HEAD + key.len() + value.len();
        }
        (bytes[0] == LEAF_TAG).then_some(Self::Leaf(Leaf { bytes, starts }))
    }
}
