//! Writers that lose the swap.

use std::collections::BTreeSet;
use std::sync::Arc;

use caligo_files::{Conflict, Draft, Presence, ROOT};
use caligo_report::{ErrorKind, Result};
use caligo_testkit::{Dice, dice, noise, seeds};
use rand::RngExt;
use rand::seq::IndexedRandom;

use crate::rig::{BLOCK, Rig, Seat, contents, path, write};

/// Both start from the same tree, and `first` commits first. Returns the files as `path=text`.
fn race<A, B>(
    first: impl FnOnce(&mut Draft) -> Result<A>,
    second: impl FnOnce(&mut Draft) -> Result<B>,
) -> (Vec<String>, Vec<Conflict>) {
    let rig = Rig::new(1 << 20);
    rig.change(|draft| write(draft, "a/x.txt", "old").and_then(|_| write(draft, "b/y", "old")));
    let (mut one, mut two) = (rig.begin(1), rig.begin(2));
    first(&mut one).unwrap();
    second(&mut two).unwrap();
    assert_eq!(one.finish().unwrap(), []);
    let conflicts = two.finish().unwrap();
    let files = rig
        .contents()
        .into_iter()
        .filter_map(|(path, bytes)| Some(format!("{path}={}", String::from_utf8(bytes?).unwrap())));
    let files = files.collect();
    rig.assert_sound();
    rig.assert_all_space_comes_back();
    (files, conflicts)
}

#[test]
fn changes_to_different_files_both_apply_and_new_folders_of_one_name_merge() {
    let (files, conflicts) =
        race(|it| write(it, "new/deep/one", "1"), |it| write(it, "new/deep/two", "2"));
    assert_eq!(files, ["/a/x.txt=old", "/b/y=old", "/new/deep/one=1", "/new/deep/two=2"]);
    assert_eq!(conflicts, []);
}

#[test]
fn two_versions_of_one_file_are_both_kept_unless_they_are_equal() {
    let (files, conflicts) = race(|it| write(it, "a/x.txt", "1"), |it| write(it, "a/x.txt", "2"));
    assert_eq!(files, ["/a/x (conflict 1).txt=2", "/a/x.txt=1", "/b/y=old"]);
    assert_eq!(conflicts, [Conflict::BothKept(path("a/x (conflict 1).txt"))]);
    for name in ["a/x.txt", "new"] {
        assert_eq!(race(|it| write(it, name, "same"), |it| write(it, name, "same")).1, []);
    }
}

#[test]
fn an_edit_beats_a_delete_in_either_order() {
    let (edit, delete) = (
        |it: &mut Draft| write(it, "a/x.txt", "new"),
        |it: &mut Draft| it.remove(&path("a"), true),
    );
    for (files, conflicts) in [race(edit, delete), race(delete, edit)] {
        assert_eq!(files, ["/a/x.txt=new", "/b/y=old"]);
        assert!(conflicts.contains(&Conflict::Kept(path("a/x.txt"))));
    }
}

#[test]
fn an_edit_follows_a_rename() {
    let (edit, rename) = (
        |it: &mut Draft| write(it, "a/x.txt", "new"),
        |it: &mut Draft| it.rename(&path("a"), &path("c"), false),
    );
    for (files, conflicts) in [race(edit, rename), race(rename, edit)] {
        assert_eq!((files, conflicts), (vec!["/b/y=old".into(), "/c/x.txt=new".into()], vec![]));
    }
}

#[test]
fn crossed_renames_form_no_cycle() {
    let (files, conflicts) = race(
        |it| it.rename(&path("a"), &path("b"), false),
        |it| it.rename(&path("b"), &path("a"), false),
    );
    assert_eq!(files, ["/b/a/x.txt=old", "/b/y=old"]);
    assert_eq!(conflicts, [Conflict::Kept(path("b"))]);
}

#[test]
fn a_writer_that_sleeps_past_its_lease_commits_nothing_and_leaks_nothing() {
    let rig = Rig::new(1 << 20);
    let mut sleeper = rig.begin(1);
    write(&mut sleeper, "late", noise(0, 20 * BLOCK)).unwrap();
    rig.clock.step(4000);
    rig.change(|draft| write(draft, "other", "kept"));
    assert_eq!(sleeper.finish().unwrap_err().kind(), ErrorKind::NotNow);
    assert_eq!(rig.contents().into_keys().collect::<Vec<_>>(), ["/other"]);
    rig.assert_all_space_comes_back();
}

#[test]
fn a_writer_that_is_known_to_be_alive_keeps_its_place_whatever_the_clock_says() {
    let rig = Rig::new(1 << 20);
    let mut sleeper = rig.begin(1);
    write(&mut sleeper, "late", "kept").unwrap();
    rig.clock.step(86_400);
    drop(rig.files.begin(Arc::new(Seat(2, Presence::Alive))).unwrap());
    sleeper.finish().unwrap();
    assert!(rig.contents().contains_key("/late"));
}

fn random_path(dice: &mut Dice) -> String {
    (0..dice.random_range(1..=3))
        .map(|_| *["/a", "/b", "/c", "/f", "/g"].choose(dice).unwrap())
        .collect()
}

/// Many of these are refused, which is part of the test.
fn random_edit(draft: &mut Draft, dice: &mut Dice) {
    let (from, to) = (random_path(dice), random_path(dice));
    let outcome = match dice.random_range(0..10) {
        0..5 => {
            write(draft, &from, noise(dice.random(), dice.random_range(8..3 * BLOCK))).map(drop)
        }
        5 => draft.make_dirs(&path(&from)).map(drop),
        6 => draft.remove(&path(&from), true).map(drop),
        _ => draft.rename(&path(&from), &path(&to), true),
    };
    if let Err(error) = outcome {
        assert_ne!(error.kind(), ErrorKind::Damaged, "{error}");
    }
}

fn values(contents: crate::rig::Contents) -> BTreeSet<Vec<u8>> {
    contents.into_values().flatten().collect()
}

#[test]
fn random_races_lose_no_new_content_and_leak_no_space() {
    for seed in seeds(60) {
        println!("seed {seed}");
        let (rig, mut dice, mut snapshots) = (Rig::new(8 << 20), dice(seed), Vec::new());
        for round in 0..12 {
            let before = values(rig.contents());
            let mut drafts: Vec<_> =
                (1..=dice.random_range(1..=3)).map(|number| rig.begin(number)).collect();
            let (mut written, mut untouched) = (BTreeSet::new(), before.clone());
            for draft in &mut drafts {
                (0..dice.random_range(1..8)).for_each(|_| random_edit(draft, &mut dice));
                draft.flush().unwrap();
                let after = values(contents(draft.view()));
                written.extend(&after - &before);
                untouched = &untouched & &after;
            }
            for draft in drafts {
                if dice.random_bool(0.2) {
                    let name = format!("{round}-{}", dice.random::<u32>());
                    rig.change(|draft| draft.add_snapshot(&name, 0));
                    snapshots.push((name, rig.contents()));
                }
                if !snapshots.is_empty() && dice.random_bool(0.1) {
                    let (name, _) = snapshots.remove(dice.random_range(0..snapshots.len()));
                    rig.change(|draft| draft.drop_snapshot(&name));
                }
                draft.finish().unwrap();
            }
            assert!(values(rig.contents()).is_superset(&(&written | &untouched)), "round {round}");
            rig.assert_sound();
        }
        for (name, kept) in snapshots {
            assert!(contents(&rig.files.snapshot(&name).unwrap()) == kept);
        }
        rig.assert_all_space_comes_back();
    }
}

#[test]
fn eight_threads_lose_no_file() {
    let rig = Rig::new(8 << 20);
    std::thread::scope(|scope| {
        for number in 1..=8 {
            let rig = &rig;
            scope.spawn(move || {
                for file in 0..10 {
                    let mut draft = rig.begin(number);
                    write(&mut draft, &format!("shared/{number}-{file}"), noise(file, 3000))
                        .unwrap();
                    assert_eq!(draft.finish().unwrap(), []);
                }
            });
        }
    });
    assert_eq!(rig.contents().len(), 81);
    rig.assert_all_space_comes_back();
}

#[test]
fn an_edit_beats_the_removal_of_an_open_file_in_either_order() {
    let edit = |it: &mut Draft| write(it, "a/x.txt", "new");
    let hide = |it: &mut Draft| {
        let (ino, _) = it.detach(it.view().resolve(&path("a"))?.ino, b"x.txt")?;
        it.attach(ROOT, &it.hidden_name(ino), ino)
    };
    for is_edit_first in [true, false] {
        let rig = Rig::new(1 << 20);
        rig.change(|draft| write(draft, "a/x.txt", "old"));
        let mut drafts = [rig.begin(1), rig.begin(2)];
        edit(&mut drafts[usize::from(!is_edit_first)]).unwrap();
        hide(&mut drafts[usize::from(is_edit_first)]).unwrap();
        let conflicts = drafts.map(|draft| draft.finish().unwrap());
        assert_eq!(conflicts.concat(), [Conflict::Kept(path("a/x.txt"))]);
        assert_eq!(rig.contents()["/a/x.txt"], Some(b"new".into()));
        rig.assert_sound();
    }
}

#[test]
fn a_dismissed_writer_does_not_take_what_was_freed_for_damage() {
    let rig = Rig::new(1 << 20);
    rig.change(|draft| write(draft, "x", noise(0, 2 * BLOCK)));
    let mut sleeper = rig.begin(1);
    let ino = sleeper.view().resolve(&path("x")).unwrap().ino;
    sleeper.write_block(ino, 0, noise(1, BLOCK)).unwrap();
    drop(rig.files.begin(Arc::new(Seat(2, Presence::Dismissed))).unwrap());
    rig.change(|draft| draft.remove(&path("x"), false));
    assert_eq!(sleeper.finish().unwrap_err().kind(), ErrorKind::NotNow);
}

#[test]
fn a_change_of_mode_outlasts_another_writers_change_of_time() {
    let rig = Rig::new(1 << 20);
    rig.change(|draft| write(draft, "file", "old"));
    let ino = rig.files.view().unwrap().resolve(&path("file")).unwrap().ino;
    let (mut one, mut two) = (rig.begin(1), rig.begin(2));
    one.update(ino, |it| it.attributes.mode = 0o400).unwrap();
    write(&mut two, "file", "new").unwrap();
    two.update(ino, |it| it.attributes.modified.seconds = 7).unwrap();
    assert_eq!((one.finish().unwrap(), two.finish().unwrap()), (vec![], vec![]));
    let merged = rig.files.view().unwrap().inode(ino).unwrap().attributes;
    assert_eq!((merged.mode, merged.modified.seconds), (0o400, 7));
    assert_eq!(rig.contents()["/file"], Some(b"new".into()));
}
