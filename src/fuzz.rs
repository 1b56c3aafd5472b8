//! What must hold for any bytes that the parsers of this crate are given.

use caligo_crypto::{MasterKey, checksum};

use crate::cli::{arguments, passphrase};
use crate::header::{Mode, Unverified};
use crate::share::bundle::{Bundle, Content, Item};

/// A header, less the MAC and the checksum. Anybody can make the checksum hold.
pub fn header(input: &[u8]) -> Option<()> {
    let _ = Unverified::decode(input);
    let [master, other] = [[0; 32], [1; 32]].map(MasterKey::from_bytes);
    let mut file = [input, &master.prf_key("header").digest(input)].concat();
    file.extend(checksum(&file));
    let unverified = Unverified::decode(&file).ok()?;
    assert!(unverified.verify(&other).is_none());
    let header = unverified.verify(&master).expect("its MAC holds");
    let again = Unverified::decode(&header.encode(&master)).expect("it was accepted");
    assert_eq!(again.verify(&master), Some(header));
    for key in &header.keys {
        assert_eq!((key.id().len(), key.note(&other).label), (8, String::new()));
    }
    let limits = match header.mode {
        Mode::Sync(settings) => settings.limits(settings.slots),
        Mode::Remote(settings) => settings.limits(settings.blocks),
        Mode::Split(settings) => settings.limits(),
        Mode::Cluster(settings) => settings.limits(),
    };
    assert!(limits.capacity >= header.mode.block_size().into());
    Some(())
}

/// A shared file or folder, as a stranger may have written it.
pub fn bundle(input: &[u8]) -> Option<()> {
    let bundle = Bundle(input.into());
    assert_contained(&bundle.items().ok()?);
    let tamed = bundle.tamed().expect("it was accepted");
    // Taming can make a name too long, or two alike.
    let items = tamed.items().ok()?;
    assert_contained(&items);
    assert!(!items.iter().any(|it| String::from_utf8_lossy(it.name).contains(char::is_control)));
    Some(())
}

/// Each item has a place of its own, in a real folder, and no link leads above the first.
fn assert_contained(items: &[Item<'_>]) {
    let (mut path, mut made) = (Vec::new(), std::collections::HashMap::new());
    for item in items {
        path.truncate(item.depth.into());
        assert_eq!(path.len(), usize::from(item.depth));
        if item.depth > 0 {
            assert_eq!(made.get(&path), Some(&true), "its parent is no folder");
            assert!(!matches!(item.name, b"" | b"." | b"..") && !item.name.contains(&b'/'));
        }
        if let Content::Link(target) = item.content {
            let climbs = target.split(|it| *it == b'/').filter(|it| it == b"..").count();
            assert!(!target.starts_with(b"/") && climbs < path.len());
        }
        path.push(item.name);
        assert!(made.insert(path.clone(), item.content == Content::Folder).is_none());
    }
}

/// A size, a number or a time, as typed after a flag.
pub fn amount(input: &[u8]) -> Option<()> {
    let text = str::from_utf8(input).ok()?;
    let (size, quantity) = (arguments::size(text).ok(), arguments::quantity(text).ok());
    assert!(size.is_none_or(|it| arguments::size(&it.to_string()) == Ok(it)));
    assert!(quantity.is_none_or(|it| arguments::quantity(&it.to_string()) == Ok(it)));
    let time = arguments::time(text).ok().map(caligo_report::span);
    size.or(quantity).map(drop).or(time.map(drop))
}

/// A passphrase file. It means the same when an editor adds a line ending or saves it as UTF-16.
pub fn passphrase_file(input: &[u8]) -> Option<()> {
    let secret = passphrase::decode(input).ok()?;
    assert!(!secret.is_empty() && !secret.ends_with(['\r', '\n']));
    if let Ok(text) = str::from_utf8(input) {
        let wide = format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
        for saved in [format!("{text}\r\n").into_bytes(), wide] {
            assert!(
                passphrase::decode(&saved)
                    .map_or(saved.len() > passphrase::MAX_LEN, |it| it == secret)
            );
        }
    }
    Some(())
}
