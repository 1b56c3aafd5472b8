//! Commands on which to compare a proxy with a real Redis.

use rand::seq::IndexedRandom;
use rand::{Rng, RngExt};

use crate::{Dice, dice};

/// Few, so that they repeat within any stretch of a pipeline.
const KEYS: [&[u8]; 12] = [
    b"a",
    b"A",
    b"b",
    b"c",
    b"ab",
    b"user:1",
    b"user:2",
    b"",
    b"two words",
    b"line\r\nbreak",
    b"\0\xff\"'\\",
    b"nx",
];

/// Each is answered without a look at any key, most with an error.
const ODDITIES: [&str; 20] = [
    "GET",
    "GET a b",
    "SET a",
    "SET a b c",
    "SET a b NX c",
    "SETNX a",
    "SETNX a b c",
    "DEL",
    "EXISTS",
    "MGET",
    "MSET a",
    "MSET a b c",
    "PING a b",
    "ECHO",
    "SELECT",
    "SELECT 0",
    "SELECT 99",
    "SELECT x",
    "EXEC",
    "NOSUCH a b",
];

/// A pipeline of so many commands and then `QUIT`, which an empty Redis and an empty proxy must
/// answer alike. It uses 12 keys, and at most 5 in a command. Some commands are wrong, and some
/// are inline. It has no `HELLO`, whose reply names the server.
pub fn redis_mix(seed: u64, commands: usize, longest_value: usize) -> Vec<u8> {
    let (mut dice, mut bytes) = (dice(seed), Vec::new());
    for _ in 0..commands {
        let mut words = draw_command(&mut dice, longest_value);
        if dice.random_ratio(1, 4) {
            words[0].make_ascii_lowercase();
        }
        if dice.random_ratio(1, 8) && words.iter().all(|word| word.len() <= 1000) {
            write_inline(&words, &mut bytes);
        } else {
            write_array(&words, &mut bytes);
        }
    }
    write_array(&[b"QUIT".into()], &mut bytes);
    bytes
}

fn draw_command(dice: &mut Dice, longest_value: usize) -> Vec<Vec<u8>> {
    let several = dice.random_range(1..=5);
    // `k` stands for a key, and `v` for a value.
    let shape = match dice.random_range(0..20) {
        0..4 => "GET k".into(),
        4..7 => "SET k v".into(),
        7 => "SET k v NX".into(),
        8..10 => "SETNX k v".into(),
        10..12 => "DEL k".into(),
        12 => format!("DEL{}", " k".repeat(several)),
        13 => format!("EXISTS{}", " k".repeat(several)),
        14..16 => format!("MGET{}", " k".repeat(several)),
        16 => format!("MSET{}", " k v".repeat(several)),
        17 => ["PING", "PING k", "ECHO k"].choose(dice).unwrap().to_string(),
        _ => ODDITIES.choose(dice).unwrap().to_string(),
    };
    let fill_in = |word: &str| match word {
        "k" => KEYS.choose(dice).unwrap().to_vec(),
        "v" => draw_value(dice, longest_value),
        _ => word.into(),
    };
    shape.split(' ').map(fill_in).collect()
}

fn draw_value(dice: &mut Dice, longest: usize) -> Vec<u8> {
    let any = dice.random_range(0..=longest);
    let mut value = vec![0; *[0, longest, any, any % 16, any % 16].choose(dice).unwrap()];
    dice.fill_bytes(&mut value);
    value
}

fn write_array(words: &[Vec<u8>], bytes: &mut Vec<u8>) {
    bytes.extend(format!("*{}\r\n", words.len()).bytes());
    for word in words {
        bytes.extend([format!("${}\r\n", word.len()).as_bytes(), word, b"\r\n"].concat());
    }
}

fn write_inline(words: &[Vec<u8>], bytes: &mut Vec<u8>) {
    for word in words {
        if !word.is_empty() && word.iter().all(u8::is_ascii_alphanumeric) {
            bytes.extend(word);
        } else {
            bytes.extend(format!("\"{}\"", word.escape_ascii()).bytes());
        }
        bytes.push(b' ');
    }
    bytes.extend(b"\r\n");
}
