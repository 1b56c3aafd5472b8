//! The operator's rules: what one user may do to one key, where that differs from the usual.

use caligo_oblivious::Mask;
use caligo_report::Result;

use super::records::served;
use super::{Action, Cluster, Request};
use crate::row::rule_space;
use crate::{Rights, User};

impl Cluster {
    /// For each key, whether the rule for reading and that for writing was read or written.
    fn run_on_rules(
        &self,
        user: &User,
        keys: &[&[u8]],
        [on_read, on_write]: [Action<'_>; 2],
    ) -> Result<Vec<[bool; 2]>> {
        let requests = |key: &&[u8]| {
            [(Mask::NO, on_read, false), (Mask::YES, on_write, true)].map(
                |(is_for_writing, action, joins_previous)| Request {
                    id: self.id(key).in_space(rule_space(user.number, is_for_writing)),
                    action,
                    joins_previous,
                },
            )
        };
        let mut existed = Vec::new();
        for keys in keys.chunks(self.settings.max_batch() / 2) {
            for reply in self.run(&Vec::from_iter(keys.iter().flat_map(requests)))? {
                existed.push(served(reply)?.0.is_some());
            }
        }
        Ok(existed.as_chunks().0.to_vec())
    }

    /// Gives `user` these rights to `keys`. Each right that differs from the usual takes the room of a key.
    pub fn set_rights(&self, user: &User, keys: &[&[u8]], rights: Rights) -> Result<()> {
        let differences = [rights.read != user.rights.read, rights.write != user.rights.write];
        self.run_on_rules(
            user,
            keys,
            differences.map(|differs| if differs { Action::Write(&[]) } else { Action::Delete }),
        )
        .map(drop)
    }

    /// What `user` may do to each of `keys`.
    pub fn rights(&self, user: &User, keys: &[&[u8]]) -> Result<Vec<Rights>> {
        let rights = |[read, write]: [bool; 2]| Rights {
            read: user.rights.read != read,
            write: user.rights.write != write,
        };
        Ok(self.run_on_rules(user, keys, [Action::Read; 2])?.into_iter().map(rights).collect())
    }
}
