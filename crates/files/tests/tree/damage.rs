//! Records that are lost for good.

use std::collections::BTreeSet;

use caligo_files::Export;
use caligo_report::ErrorKind;
use caligo_testkit::noise;

use crate::rig::{BLOCK, Rig, path, seat, write};

fn stocked() -> Rig {
    let rig = Rig::new(4 << 20);
    rig.change(|draft| {
        (0..150).try_for_each(|it| {
            write(draft, &format!("d{}/e/{it}", it % 3), noise(it, 300)).map(drop)
        })?;
        write(draft, "large", noise(999, 5 * BLOCK))
    });
    rig.change(|draft| draft.add_snapshot("kept", 0));
    rig.change(|draft| write(draft, "d0/e/0", noise(1000, 300)));
    rig
}

#[test]
fn a_lost_block_costs_only_its_files_and_get_restores_the_rest() {
    for number in 0..stocked().records.ids(false).len() {
        let rig = stocked();
        let mut expected = rig.contents();
        rig.records.damage(rig.records.ids(false)[number]);
        let damage = rig.files.check().unwrap().damage;
        let lost: BTreeSet<_> = damage
            .iter()
            .filter(|it| it.snapshot.is_none())
            .map(|it| it.path.to_string())
            .collect();
        assert!((1..=13).contains(&lost.len()));

        let out = tempfile::tempdir().unwrap();
        let report = rig
            .files
            .export(&rig.files.view().unwrap(), &path("/"), out.path(), Export::default())
            .unwrap();
        assert_eq!(report.problems.len(), lost.len());
        assert!(report.problems.iter().all(|it| it.kind() == ErrorKind::Damaged));
        for (name, bytes) in &expected {
            let wanted = bytes.as_ref().filter(|_| !lost.contains(name));
            assert!(std::fs::read(out.path().join(&name[1..])).ok().as_ref() == wanted, "{name}");
        }

        assert_eq!(rig.files.repair(seat(0)).unwrap().damage, damage);
        expected.retain(|name, _| !lost.contains(name));
        assert!(rig.contents() == expected);
        rig.assert_sound();
        rig.assert_all_space_comes_back();
    }
}

#[test]
fn a_lost_node_costs_only_what_it_described() {
    let (mut rebuilt, mut emptied) = (0, 0);
    // The last is the root, which engines keep twice for this reason.
    for number in 0..stocked().records.ids(true).len() - 1 {
        let rig = stocked();
        let before: BTreeSet<_> = rig.contents().into_values().flatten().collect();
        rig.records.damage(rig.records.ids(true)[number]);
        let report = rig.files.check().unwrap();
        assert!(!report.damage.is_empty() || !report.problems.is_empty());
        rig.files.repair(seat(0)).unwrap();
        let after: BTreeSet<_> = rig.contents().into_values().flatten().collect();
        assert!(after.is_subset(&before));
        // Only the top node is above all files.
        assert!(after.len() + 60 >= before.len() || after.is_empty(), "{} left", after.len());
        rebuilt += u32::from(after.len() < before.len() && !after.is_empty());
        emptied += u32::from(after.is_empty());
        let report = rig.files.check().unwrap();
        assert_eq!((report.damage, report.problems), (vec![], vec![]));
        rig.assert_all_space_comes_back();
    }
    assert!(rebuilt > 3 && emptied <= 1, "{rebuilt}, {emptied}");
}

#[test]
fn a_repair_does_not_take_an_outage_for_a_loss() {
    for gets in 0.. {
        let rig = stocked();
        let expected = rig.contents();
        rig.records.interrupt_get_after(Some(gets));
        let outcome = rig.files.repair(seat(0));
        if !rig.records.interrupt_get_after(None) {
            return assert!(gets > 20 && outcome.unwrap().is_clean());
        }
        assert!(outcome.map_or_else(|it| it.kind() == ErrorKind::NotNow, |it| it.is_clean()));
        assert!(rig.files.check().unwrap().is_clean(), "{gets}");
        assert!(rig.contents() == expected && rig.files.snapshots().unwrap().len() == 1, "{gets}");
    }
}
