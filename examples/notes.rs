//! Keeps a note in a vault, changes it, and reads the old one on a second device.
//!
//! Run it with `cargo run --example notes`. All that it makes is in a temporary folder.

use caligo::{GetOptions, Options};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let scratch = tempfile::tempdir()?;
    let folder = scratch.path().join("synced");

    let laptop = Options::new().home(scratch.path().join("laptop")).capacity(64 << 20);
    let vault = laptop.create(&folder, "a long passphrase")?;
    vault.write("/notes/today", "call the clinic".as_bytes())?;
    vault.create_snapshot("monday")?;
    vault.write("/notes/today", "the results are in".as_bytes())?;

    // Another device needs only the folder, and the passphrase or the recovery key.
    let desktop = Options::new().home(scratch.path().join("desktop"));
    let vault = desktop.open(&folder, &vault.recovery_key())?;
    for entry in vault.list("/notes")? {
        let mut text = Vec::new();
        vault.read(&entry.path, &mut text)?;
        println!("{} says: {}", entry.path.display(), String::from_utf8(text)?);
    }

    let mut options = GetOptions::default();
    options.snapshot = Some("monday".into());
    let restored = scratch.path().join("restored");
    if let Some(problem) = vault.get("/notes", &restored, &options)?.problems.pop() {
        return Err(problem.into());
    }
    println!("On Monday it said: {}", std::fs::read_to_string(restored.join("today"))?);
    Ok(())
}
