//! What is written, and how space comes back.

use caligo_records::Limits;
use caligo_report::ErrorKind;
use caligo_testkit::{MemoryRecords, noise};

use crate::rig::{BLOCK, Rig, contents, path, write};

fn small_files(rig: &Rig, count: u64) {
    rig.change(|draft| {
        (0..count).try_for_each(|it| write(draft, &format!("d/{it}"), noise(it, 500)).map(drop))
    });
}

#[test]
fn small_files_share_records_and_half_empty_packs_are_repacked() {
    let rig = Rig::new(4 << 20);
    small_files(&rig, 2000);
    assert_eq!(rig.records.ids(false).len(), 250);
    rig.change(|draft| {
        (0..2000)
            .filter(|it| it % 4 > 0)
            .try_for_each(|it| draft.remove(&path(&format!("d/{it}")), false).map(drop))
    });
    assert!(rig.records.ids(false).len() < 85);
    assert!(rig.contents()["/d/400"] == Some(noise(400, 500)));
    rig.assert_sound();
    rig.assert_all_space_comes_back();
}

#[test]
fn a_snapshot_holds_its_space_until_it_is_deleted() {
    let rig = Rig::new(4 << 20);
    small_files(&rig, 500);
    rig.change(|draft| write(draft, "large", noise(0, 100 * BLOCK)));
    rig.change(|draft| draft.add_snapshot("kept", 5));
    let (kept, full) = (rig.contents(), rig.files.space().unwrap());
    rig.change(|draft| {
        (0..499).try_for_each(|it| draft.remove(&path(&format!("d/{it}")), false).map(drop))
    });
    rig.change(|draft| draft.remove(&path("large"), false));
    let space = rig.files.space().unwrap();
    assert!(space.live < 2000 && space.snapshots > full.live - 2000, "{space:?}");
    assert!(contents(&rig.files.snapshot("kept").unwrap()) == kept);
    rig.assert_sound();
    rig.change(|draft| draft.drop_snapshot("kept"));
    assert_eq!(rig.files.space().unwrap().snapshots, 0);
    rig.assert_all_space_comes_back();
}

#[test]
fn more_snapshots_than_the_root_holds_all_keep_their_files() {
    let rig = Rig::new(4 << 20);
    for number in 0..200 {
        rig.change(|draft| {
            write(draft, "file", number.to_string())
                .and_then(|_| draft.add_snapshot(&format!("{number:0200}"), 0))
        });
    }
    for number in 0..200 {
        let view = rig.files.snapshot(&format!("{number:0200}")).unwrap();
        assert_eq!(contents(&view)["/file"], Some(number.to_string().into()));
    }
    rig.assert_all_space_comes_back();
}

#[test]
fn only_changed_blocks_are_written_again_and_zeros_not_at_all() {
    let rig = Rig::new(4 << 20);
    let mut bytes = [noise(0, 200 * BLOCK), vec![0; 5000 * BLOCK + 7]].concat();
    rig.change(|draft| write(draft, "file", &bytes));
    let before = rig.records.bytes_written();
    assert!(before < 210 * BLOCK as u64);
    bytes[100 * BLOCK] ^= 1;
    rig.change(|draft| write(draft, "file", &bytes));
    assert!(rig.records.bytes_written() - before < 5 * BLOCK as u64);
    assert!(rig.contents()["/file"] == Some(bytes));
}

#[test]
fn a_writer_that_dies_at_any_step_leaves_a_whole_tree_and_no_lost_space() {
    for step in 0.. {
        let rig = Rig::new(1 << 20);
        small_files(&rig, 100);
        let old = rig.contents();
        rig.records.fail_after(Some(step));
        let outcome = rig.files.begin(crate::rig::seat(0)).and_then(|mut draft| {
            write(&mut draft, "large", noise(1, 150 * BLOCK))?;
            (0..80).try_for_each(|it| draft.remove(&path(&format!("d/{it}")), false).map(drop))?;
            draft.finish()
        });
        let has_failed = rig.files.begin(crate::rig::seat(0)).is_err();
        rig.records.fail_after(None);
        assert_eq!(rig.contents() == old, outcome.is_err());
        rig.assert_all_space_comes_back();
        if !has_failed {
            break;
        }
    }
}

#[test]
fn a_full_vault_refuses_data_and_still_deletes_on_an_engine_that_charges_whole_blocks() {
    let block_size = BLOCK as u32;
    let limits = Limits {
        block_size,
        capacity: 1 << 20,
        headroom: 1 << 18,
        granule: block_size,
        overhead: 0,
        vital_copies: 1,
    };
    let rig = Rig::on(MemoryRecords::with_limits(limits));
    let add = |number: u64| {
        let mut draft = rig.begin(0);
        write(&mut draft, &number.to_string(), noise(number, 30_000)).and_then(|_| draft.finish())
    };
    let (stored, refusal) = (0..).find_map(|number| Some((number, add(number).err()?))).unwrap();
    assert_eq!(refusal.kind(), ErrorKind::Full);
    assert!(stored >= 31);
    rig.change(|draft| draft.remove(&path("3"), false));
    add(3).unwrap();
    rig.assert_all_space_comes_back();
}

#[test]
fn a_reader_whose_data_was_freed_is_told_so() {
    let rig = Rig::new(1 << 20);
    rig.change(|draft| write(draft, "file", noise(0, BLOCK)));
    let view = rig.files.view().unwrap();
    rig.change(|draft| draft.remove(&path("file"), false));
    let error = view.copy_to(&path("file"), &mut Vec::new()).unwrap_err();
    assert_eq!(view.explain(error).kind(), ErrorKind::NotNow);
}
