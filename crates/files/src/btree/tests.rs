use std::collections::BTreeMap;

use caligo_crypto::MasterKey;
use caligo_records::NewRecord;
use caligo_testkit::{MemoryRecords, dice, noise, seeds};
use rand::RngExt;

use super::*;

type Model = BTreeMap<Vec<u8>, Vec<u8>>;

fn store(tree: &mut Tree, shelf: &Shelf, counter: &mut u64) -> Tree {
    let top = tree.store(shelf, |value| {
        *counter += 1;
        let link = Link { counter: *counter, len: value.len() as u32, hash: shelf.hash(&value) };
        shelf.records.put(vec![NewRecord { id: shelf.id(*counter), value, vital: true }])?;
        Ok(link)
    });
    shelf.forget_cached();
    top.unwrap().into()
}

#[test]
fn a_tree_its_scans_and_its_diffs_match_a_sorted_map() {
    for seed in seeds(4) {
        let shelf = Arc::new(Shelf::new(
            Arc::new(MemoryRecords::new(4096, 1 << 30)),
            &MasterKey::generate(),
        ));
        let (mut dice, mut counter, mut tallest) = (dice(seed), 0, 0);
        let (mut tree, mut model) = (Tree::default(), Model::new());
        for round in 0..40 {
            let (old, mut patched) = (tree.clone(), model.clone());
            for _ in 0..dice.random_range(1..400) {
                let number = dice.random_range(0..1500u16);
                let key =
                    [vec![(number % 8) as u8], noise(number.into(), usize::from(number) % 270)]
                        .concat();
                let value = dice
                    .random_bool(if round < 20 { 0.8 } else { 0.02 })
                    .then(|| noise(round, dice.random_range(0..=1024)));
                tree.set(&shelf, &key, value.as_deref()).unwrap();
                model.remove(&key);
                model.extend(value.map(|value| (key.clone(), value)));
                assert_eq!(
                    tree.get(&shelf, &key, |it| Ok(it.to_vec())).unwrap().as_ref(),
                    model.get(&key)
                );
            }
            if dice.random_bool(0.7) {
                tree = store(&mut tree, &shelf, &mut counter);
            }
            tallest = tallest.max(tree.height);

            let (prefix, from) = ([dice.random_range(0..8)], [dice.random()]);
            let scan = tree.scan(&shelf, &prefix, &from, |rest, value| {
                Ok(([&prefix, rest].concat(), value.to_vec()))
            });
            let expected = model.range([prefix, from].concat()..vec![prefix[0] + 1]);
            assert!(
                scan.map(Result::unwrap)
                    .eq(expected.map(|(key, value)| (key.clone(), value.clone())))
            );

            let patch = |key: &[u8], before: Option<&[u8]>, after: Option<&[u8]>| {
                assert_eq!(patched.remove(key).as_deref(), before);
                patched.extend(after.map(|value| (key.to_vec(), value.to_vec())));
                Ok(())
            };
            Diff::new(&shelf, &old, &tree).unwrap().entries(&shelf, patch).unwrap();
            assert!(patched == model, "seed {seed}");
        }
        assert!(tallest >= 2);
        model.keys().for_each(|key| tree.set(&shelf, key, None).unwrap());
        assert!(tree.is(None));
    }
}
