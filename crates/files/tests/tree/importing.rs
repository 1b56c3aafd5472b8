//! Storing this device's files, and another vault's.

use std::fs;
use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;

use caligo_files::Unreadable::{DropDamaged, Fail, KeepOlder};
use caligo_files::{Import, Imported, LocalFiles};
use caligo_report::{ErrorKind, Result};
use caligo_testkit::{MemoryRecords, noise};

use crate::rig::{BLOCK, Rig, contents, seat, write};

fn put(rig: &Rig, source: &Path) -> Result<Imported> {
    let (local, import) = (LocalFiles::new(&[source.to_owned()])?, Import::default());
    let plan = rig.files.plan(&local, &import, None)?;
    if plan.changes_anything() {
        rig.files.import(seat(0), &local, &import, &plan)
    } else {
        Ok(plan)
    }
}

fn source_with_large_file() -> (tempfile::TempDir, std::path::PathBuf) {
    let dir = tempfile::tempdir().unwrap();
    let source = dir.path().join("s");
    fs::create_dir(&source).unwrap();
    fs::write(source.join("a"), "small").unwrap();
    fs::write(source.join("large"), noise(0, 500 * BLOCK)).unwrap();
    (dir, source)
}

fn interrupt(rig: &Rig, source: &Path) {
    rig.stop.0.store(400 * BLOCK as u64, Relaxed);
    assert_eq!(put(rig, source).unwrap_err().kind(), ErrorKind::Interrupted);
    rig.stop.0.store(u64::MAX, Relaxed);
}

#[test]
fn an_interrupted_put_shows_nothing_and_resumes_inside_a_file() {
    let (rig, (_dir, source)) = (Rig::new(8 << 20), source_with_large_file());
    interrupt(&rig, &source);
    assert!(rig.contents().is_empty());
    assert!(rig.files.space().unwrap().unfinished >= 399 * BLOCK as u64);
    let before = rig.records.bytes_written();
    put(&rig, &source).unwrap();
    assert!(rig.records.bytes_written() - before < 115 * BLOCK as u64);
    assert!(rig.contents()["/s/large"] == Some(noise(0, 500 * BLOCK)));
    rig.assert_all_space_comes_back();
}

#[test]
fn a_half_stored_file_whose_source_is_gone_stays_as_it_was() {
    for is_stored in [false, true] {
        let (rig, (_dir, source)) = (Rig::new(8 << 20), source_with_large_file());
        if is_stored {
            put(&rig, &source).unwrap();
            fs::write(source.join("large"), noise(1, 500 * BLOCK)).unwrap();
        }
        interrupt(&rig, &source);
        fs::remove_file(source.join("large")).unwrap();
        fs::write(source.join("b"), "new").unwrap();
        put(&rig, &source).unwrap();
        assert!(
            rig.contents().remove("/s/large").flatten() == is_stored.then(|| noise(0, 500 * BLOCK))
        );
        rig.assert_sound();
        rig.assert_all_space_comes_back();
    }
}

#[test]
fn another_change_frees_what_an_interrupted_put_left() {
    let (rig, (_dir, source)) = (Rig::new(8 << 20), source_with_large_file());
    interrupt(&rig, &source);
    rig.change(|draft| write(draft, "other", "x"));
    assert_eq!(rig.records.ids(false).len(), 1);
}

#[test]
fn an_unchanged_source_writes_nothing_and_an_edit_that_hides_itself_is_found() {
    let (rig, (_dir, source)) = (Rig::new(8 << 20), source_with_large_file());
    put(&rig, &source).unwrap();
    let before = rig.records.bytes_written();
    assert_eq!(put(&rig, &source).unwrap().unchanged, 3);
    assert_eq!(rig.records.bytes_written(), before);

    let modified = fs::metadata(source.join("a")).unwrap().modified().unwrap();
    fs::write(source.join("a"), "SMALL").unwrap();
    fs::File::open(source.join("a")).unwrap().set_modified(modified).unwrap();
    assert_eq!(put(&rig, &source).unwrap().updated, 1);
    assert_eq!(rig.contents()["/s/a"], Some("SMALL".into()));
}

#[test]
fn hard_links_that_part_in_the_source_part_in_the_vault() {
    let (rig, (_dir, source)) = (Rig::new(8 << 20), source_with_large_file());
    fs::hard_link(source.join("a"), source.join("b")).unwrap();
    put(&rig, &source).unwrap();
    assert_eq!(rig.files.space().unwrap().inodes, 3);
    fs::remove_file(source.join("a")).unwrap();
    fs::write(source.join("a"), "its own").unwrap();
    put(&rig, &source).unwrap();
    let found = rig.contents();
    assert_eq!((&found["/s/a"], &found["/s/b"]), (&Some("its own".into()), &Some("small".into())));
    rig.assert_all_space_comes_back();
}

#[test]
fn a_tree_is_mirrored_between_block_sizes() {
    let small = Rig::new(64 << 20);
    let sparse = [noise(1, 5000), vec![0; 9 << 20], noise(2, 30_001), vec![0; 70_000]].concat();
    small.change(|draft| write(draft, "d/sparse", &sparse).and_then(|_| write(draft, "empty", "")));
    let (large, back) = (Rig::on(MemoryRecords::new(20_000, 1 << 20)), Rig::new(1 << 20));
    back.change(|draft| write(draft, "replaced", "x"));
    large.files.mirror(seat(0), &small.files.view().unwrap(), KeepOlder).unwrap();
    back.files.mirror(seat(0), &large.files.view().unwrap(), KeepOlder).unwrap();
    assert!(contents(&back.files.view().unwrap()) == small.contents());
    assert!(
        !back
            .files
            .mirror(seat(0), &large.files.view().unwrap(), KeepOlder)
            .unwrap()
            .changes_anything()
    );
}

#[test]
fn a_copy_keeps_its_version_of_a_file_that_the_source_has_lost() {
    let (source, backup) = (Rig::new(1 << 20), Rig::new(1 << 20));
    let refresh =
        |unreadable| backup.files.mirror(seat(0), &source.files.view().unwrap(), unreadable);
    source.change(|draft| write(draft, "file", noise(1, 3 * BLOCK)));
    refresh(KeepOlder).unwrap();
    let sound = backup.contents();
    source.change(|draft| write(draft, "file", noise(2, 3 * BLOCK)));
    source.records.damage(*source.records.ids(false).last().unwrap());
    assert_eq!(refresh(KeepOlder).unwrap().problems.len(), 1);
    assert_eq!(refresh(Fail).unwrap_err().kind(), ErrorKind::Damaged);
    assert_eq!(refresh(DropDamaged(0)).unwrap_err().kind(), ErrorKind::Damaged);
    assert!(backup.contents() == sound);
    // A snapshot with accepted losses must not show a version that it never had.
    assert_eq!(refresh(DropDamaged(1)).unwrap().problems.len(), 1);
    assert!(backup.contents().is_empty());
}
