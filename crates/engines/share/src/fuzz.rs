//! What must hold for any bytes that the parsers of this crate are given.

use std::collections::BTreeSet;

use caligo_crypto::{MasterKey, SEAL_OVERHEAD, checksum};
use data_encoding::BASE32_NOPAD;

use crate::client::anonym::AnonymKeys;
use crate::client::content::FileKeys;
use crate::client::letter::{Letter, Opened};
use crate::client::shelf::{Received, Shelf};
use crate::protocol::{Question, Tell, encode};
use crate::{Anonym, Capability, Invitation, Permission, ServiceLocation, Wishes};

/// An anonym as text, or its bytes without the checksum. A letter to it reaches no other account.
pub fn anonym(input: &[u8]) -> Option<()> {
    let summed = BASE32_NOPAD.encode(&[input, &checksum(input)[..4]].concat());
    let parsed = String::from_utf8_lossy(input).parse();
    let anonym: Anonym = parsed.or_else(|_| format!("anonym-{summed}").parse()).ok()?;
    assert_eq!(anonym.to_string().parse().ok().as_ref(), Some(&anonym));
    let keys = FileKeys::of(&[0; 32], Permission::Read);
    let letter = Letter { thread: [0; 16], sequence: 0, class: 1, keys, name: Vec::new() };
    let (sealed, pad) = letter.seal(&anonym);
    let stranger = AnonymKeys::new(&MasterKey::from_bytes([0; 32]), [0; 32]);
    assert!(Opened::try_entry(&stranger, &[&sealed[..], &pad].concat()).is_none());
    Some(())
}

/// An invitation or a recovery key.
pub fn typed_secret(input: &[u8]) -> Option<()> {
    let text = String::from_utf8_lossy(input);
    if let Some(key) = MasterKey::from_recovery_key(&text) {
        assert!(MasterKey::from_recovery_key(&key.to_recovery_key()).is_some());
        return Some(());
    }
    let invitation: Invitation = text.parse().ok()?;
    assert_eq!(invitation.to_string().parse().ok(), Some(invitation));
    Some(())
}

/// A service's location. Nothing is left in it that could mark its user.
pub fn location(input: &[u8]) -> Option<()> {
    let location: ServiceLocation = String::from_utf8_lossy(input).parse().ok()?;
    let [first, second] = location.servers();
    assert!(!first.has_pin_of(second));
    assert!([first, second].iter().all(|it| it.secret_line().ends_with(&"0".repeat(32))));
    assert_eq!(location.to_string().parse().ok(), Some(location));
    Some(())
}

/// What a user asks a server.
pub fn question(input: &[u8]) -> Option<()> {
    let encoded = encode(&postcard::from_bytes::<Question>(input).ok()?);
    assert_eq!(encode(&postcard::from_bytes::<Question>(&encoded).expect("we wrote it")), encoded);
    Some(())
}

/// What a server tells a user. A plan that passes its check has room for what a client expects.
pub fn answer(input: &[u8]) -> Option<()> {
    let (Tell::Accounts { plan, .. } | Tell::Joined { plan, .. }) =
        postcard::from_bytes(input).ok()?
    else {
        return None;
    };
    plan.check().ok()?;
    assert!(plan.accounts() * plan.account_blocks() <= plan.blocks);
    assert!(plan.largest_class() <= plan.quota && plan.has_class(plan.largest_request()));
    Some(())
}

/// Letters, as strangers may have written them. Each file gets a plain name of its own, and no page
/// outgrows its block.
pub fn letters(mut input: &[u8]) -> Option<()> {
    let wishes = Wishes { blocks: Some(64), block_size: Some(1024), ..Wishes::default() };
    let (plan, mut shelf) = (wishes.plan().expect("it is in range"), Shelf::default());
    while let Ok((letter, rest)) = postcard::take_from_bytes::<Letter>(input) {
        input = rest;
        if let Some(sealed) = letter.keys.seal(b"text", 256) {
            assert!(letter.keys.open(&sealed).is_none_or(|it| it == b"text"));
        }
        shelf.accept(Received::from_letter(&plan, "label", letter, Capability::default()));
        let number = shelf.fill_a_page(&plan);
        assert!(encode(&shelf.pages[number]).len() + SEAL_OVERHEAD <= plan.block_size as usize);
    }
    let (files, mut names) = (shelf.all(), BTreeSet::new());
    for file in files.values() {
        let name = file.name.strip_prefix("label/").expect("it is under its label");
        assert!(!["", ".", ".."].contains(&name) && names.insert(name));
        assert!(!name.contains(|it: char| it == '/' || it.is_control()));
    }
    (!files.is_empty()).then_some(())
}

/// What a second server wishes for. A plan that is made from wishes grants them.
pub fn wishes(input: &[u8]) -> Option<()> {
    let wishes: Wishes = postcard::from_bytes(input).ok()?;
    let _ = wishes.check_against(&Wishes::default().plan().expect("the usual plan"));
    assert_eq!(wishes.check_against(&wishes.plan().ok()?), Ok(()));
    Some(())
}
