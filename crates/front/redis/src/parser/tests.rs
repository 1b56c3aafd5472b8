use caligo_testkit::{dice, redis_mix, seeds};
use rand::RngExt;
use rand::seq::IndexedRandom;

use super::*;

type Words = Vec<Vec<u8>>;

fn user() -> Bounds {
    Bounds::for_users(100)
}

fn parse(bytes: &[u8], piece_len: usize, bounds: &Bounds) -> (Vec<Words>, Option<Malformed>) {
    let (mut parser, mut commands) = (Parser::default(), Vec::new());
    for mut piece in bytes.chunks(piece_len) {
        while !piece.is_empty() {
            if let Err(malformed) = parser.feed(&mut piece, bounds) {
                return (commands, Some(malformed));
            }
            if let Some(request) = parser.request() {
                commands.push(request.words_from(0).map(Vec::from).collect());
                parser.dismiss();
            }
        }
    }
    (commands, None)
}

/// The outcome, which must not depend on how the bytes are cut up.
fn parse_every_way(bytes: &[u8], bounds: &Bounds) -> (Vec<Words>, Option<Malformed>) {
    let whole = parse(bytes, usize::MAX, bounds);
    for piece_len in [1, 2, 7, 1000] {
        assert_eq!(parse(bytes, piece_len, bounds), whole, "{}", bytes.escape_ascii());
    }
    whole
}

fn feed_all(parser: &mut Parser, mut bytes: &[u8]) {
    parser.feed(&mut bytes, &user()).unwrap();
    assert!(bytes.is_empty());
}

fn memory(parser: &Parser) -> usize {
    parser.line.capacity() + parser.request.memory()
}

#[test]
fn a_pipeline_parses_alike_however_it_is_cut() {
    let (commands, fault) = parse_every_way(&redis_mix(1, 2000, 100), &user());
    assert_eq!((commands.len(), fault), (2001, None));
}

#[test]
fn empty_commands_are_passed_over() {
    let bytes = b"\r\n\n \t\r\n*0\r\n*-1\r\n*2\r\n$4\r\nECHO\r\n$0\r\n\r\n";
    assert_eq!(parse_every_way(bytes, &user()), (vec![vec![b"ECHO".into(), vec![]]], None));
}

#[test]
fn inline_commands_are_quoted_as_in_redis() {
    let cases: [(&str, &[&[u8]]); 6] = [
        ("  a \t b", &[b"a", b"b"]),
        (r#""a b" '' """#, &[b"a b", b"", b""]),
        (r#""\x41\xfF\n\r\t\b\a\"\\\q""#, &[b"A\xff\n\r\t\x08\x07\"\\q"]),
        (r#""\x4" "\xzz""#, &[b"x4", b"xzz"]),
        (r#"'it\'s \n "so"'"#, &[br#"it's \n "so""#]),
        (r#"a"b c" d\n"#, &[b"ab c", br"d\n"]),
    ];
    for (line, words) in cases {
        for ending in ["\n", "\r\n"] {
            let (commands, fault) = parse_every_way([line, ending].concat().as_bytes(), &user());
            assert_eq!(
                (commands.concat(), fault),
                (words.iter().map(|&it| it.into()).collect(), None)
            );
        }
    }
}

#[test]
fn malformed_input_is_refused_after_what_came_before() {
    let cases = [
        ("*1\r\n*".into(), Malformed::Marker(b'*')),
        ("*1\r\n".repeat(100_000), Malformed::Marker(b'*')),
        ("*1\r\n:1\r\n".into(), Malformed::Marker(b':')),
        ("*\r\n".into(), Malformed::Count),
        ("*01\r\n".into(), Malformed::Count),
        ("*+1\r\n".into(), Malformed::Count),
        ("*1\n".into(), Malformed::Count),
        ("*9223372036854775808\r\n".into(), Malformed::Count),
        (format!("*{}", "1".repeat(30)), Malformed::Count),
        ("*1048577\r\n".into(), Malformed::TooManyWords),
        ("*1\r\n$-1\r\n".into(), Malformed::Length),
        ("*1\r\n$?\r\n".into(), Malformed::Length),
        (format!("*1\r\n${}", "1".repeat(30)), Malformed::Length),
        ("*1\r\n$536870913\r\n".into(), Malformed::WordTooLong),
        ("*1\r\n$1\r\nab\r\n".into(), Malformed::Ending),
        ("*1\r\n$1\r\na\r\r".into(), Malformed::Ending),
        ("a".repeat(64 << 10), Malformed::InlineTooLong),
        ("\"a\r\n".into(), Malformed::Quotes),
        ("\"a\\\n".into(), Malformed::Quotes),
        ("'a'b\r\n".into(), Malformed::Quotes),
    ];
    for (bytes, fault) in cases {
        let outcome = parse_every_way(format!("PING\r\n{bytes}").as_bytes(), &user());
        assert_eq!(outcome, (vec![vec![b"PING".into()]], Some(fault)), "{bytes:.40?}");
    }
}

#[test]
fn a_stranger_is_allowed_far_less() {
    let fault = |bytes: &[u8]| parse_every_way(bytes, &Bounds::STRANGER).1;
    assert_eq!(fault(b"*10\r\n$16384\r\n"), None);
    assert_eq!(fault(b"*11\r\n"), Some(Malformed::TooManyWords));
    assert_eq!(fault(b"*1\r\n$16385\r\n"), Some(Malformed::WordTooLong));
    assert_eq!(fault(&[b'a'; 4095]), None);
    assert_eq!(fault(&[b'a'; 4096]), Some(Malformed::InlineTooLong));
}

#[test]
fn the_longest_word_streams_past_without_being_kept() {
    let (mut parser, piece) = (Parser::default(), vec![b'x'; 1 << 20]);
    feed_all(&mut parser, b"*1048576\r\n$3\r\nSET\r\n$65536\r\n");
    assert!(memory(&parser) < 1000, "what is only announced takes no memory");

    let mut parser = Parser::default();
    feed_all(&mut parser, b"*4\r\n$3\r\nSET\r\n$1\r\nk\r\n$536870912\r\n");
    (0..512).for_each(|_| feed_all(&mut parser, &piece));
    feed_all(&mut parser, b"\r\n$2\r\nNX\r\n");
    assert!(memory(&parser) < 1000);
    let request = parser.request().unwrap();
    assert_eq!((request.count(), request.is_whole()), (4, false));
    assert_eq!(request.lens().collect::<Vec<_>>(), [3, 1, 512 << 20]);
}

#[test]
fn the_most_words_take_bounded_memory_and_give_it_back() {
    let mut parser = Parser::default();
    let piece = format!("$64\r\n{}\r\n", "x".repeat(64)).repeat(1024);
    feed_all(&mut parser, b"*1048576\r\n");
    (0..1024).for_each(|_| feed_all(&mut parser, piece.as_bytes()));
    assert!(!parser.request().unwrap().is_whole());
    assert!(memory(&parser) <= 2 * user().command_len);
    parser.dismiss();
    assert!(memory(&parser) < 256 << 10);
}

#[test]
fn mangled_input_parses_alike_however_it_is_cut() {
    for seed in seeds(1000) {
        let (mut dice, mut bytes) = (dice(seed), redis_mix(seed, 8, 10));
        for _ in 0..dice.random_range(1..4) {
            let at = dice.random_range(0..bytes.len());
            bytes[at] = *b"*$-019\r\n\"'\\x \0".choose(&mut dice).unwrap();
        }
        parse_every_way(&bytes, &user());
        parse_every_way(&bytes, &Bounds::STRANGER);
    }
}
