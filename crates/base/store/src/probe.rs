//! Tests a store's put-if-absent, on which every commit of a shared vault rests.

use std::io::{self, ErrorKind};

use caligo_crypto::unique_name;
use caligo_host::map_in_parallel;
use caligo_report::error;

use crate::Store;
use crate::failure::carry;

const RACES: usize = 4;
const RACERS: [u8; 6] = [0, 1, 2, 3, 4, 5];

/// Refuses, as `Unsupported`, a store that rejects put-if-absent, overwrites despite it, or lets
/// two racers win. It deletes the blobs that it writes. Passing proves nothing of rarer races.
pub fn check_put_if_absent(store: &dyn Store) -> io::Result<()> {
    let run = unique_name();
    let names: Vec<_> = (0..=RACES).map(|number| format!("probe-{run}-{number}")).collect();
    let fault = match find_fault(store, &names[0], &names[1..]) {
        Err(error) if error.kind() == ErrorKind::Unsupported => Ok(Some("rejects put-if-absent")),
        // Cleaning up would only wait as long again.
        Err(error) if crate::failure::is_transient(&error) => return Err(error),
        found => found,
    };
    let cleaned = store.delete_many(&names.iter().map(String::as_str).collect::<Vec<_>>());
    let Some(fault) = fault? else { return cleaned };
    Err(carry(error!(
        Unsupported,
        "this storage {fault}, so writers could destroy each other's changes; use one that honours \
         `If-None-Match: *`, or put `caligo serve store` on a folder"
    )))
}

fn find_fault(
    store: &dyn Store,
    alone: &str,
    raced: &[String],
) -> io::Result<Option<&'static str>> {
    let holds = |name, bytes: &[u8]| store.read(name, 0..16).map(|it| it.as_deref() == Some(bytes));
    if !store.put_if_absent(alone, b"first")? {
        return Ok(Some("rejects put-if-absent"));
    }
    if store.put_if_absent(alone, b"second")? || !holds(alone, b"first")? {
        return Ok(Some("ignores put-if-absent"));
    }
    for name in raced {
        let won = map_in_parallel(RACERS.len(), &RACERS, |it| store.put_if_absent(name, &[*it]))?;
        let winners: Vec<_> = RACERS.into_iter().filter(|racer| won[*racer as usize]).collect();
        if winners.len() != 1 || !holds(name, &winners)? {
            return Ok(Some("does not give a race of put-if-absent exactly one winner"));
        }
    }
    Ok(None)
}
