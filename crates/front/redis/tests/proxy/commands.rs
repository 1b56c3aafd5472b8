//! What each command answers.

use prometheus_client::encoding::text::encode;

use crate::memory::Memory;
use crate::rig::{Rig, array, assert_starts};

#[test]
fn keys_are_stored_fetched_counted_and_removed() {
    let rig = Rig::new();
    let transcript = [
        ("GET a", "$-1"),
        ("SET a 1", "+OK"),
        ("set a 2 nx", "$-1"),
        ("SETNX a 3", ":0"),
        ("GET a", "$1 1"),
        ("SETNX b 4", ":1"),
        ("SET c 5 NX", "+OK"),
        ("MSET a 6 d 7 a 8", "+OK"),
        ("MGET a e d", "*3 $1 8 $-1 $1 7"),
        ("EXISTS a a e", ":2"),
        ("DEL a a e b", ":2"),
        ("UNLINK c", ":1"),
        ("EXISTS a b c", ":0"),
    ];
    for (command, reply) in transcript {
        assert_eq!(rig.ask(format!("{command}\r\n")).join(" "), reply, "{command}");
    }
}

#[test]
fn refused_steps_become_errors_of_their_own_commands() {
    let rig = Rig::over(Memory { capacity: 1, ..Memory::default() });
    let replies = rig.ask("SET a 1\nSETNX b 2\nMSET a 3 b 4\nMGET a damaged\nDEL a\nSET b 5\n");
    let full = "-OOM the store is full and takes no new keys; DEL makes room";
    assert_starts(&replies, &["+OK", full, full, "-ERR a stored value is damaged", ":1", "+OK"]);
    let replies = rig.ask("AUTH reader sesame\nDEL b\nEXISTS b\n");
    assert_starts(&replies, &["+OK", "-NOPERM ", ":1"]);
}

#[test]
fn what_is_not_offered_says_why_and_takes_no_step() {
    let rig = Rig::new();
    let reasons = [
        ("SET a 1 EX 5", "SET EX is not supported: keys do not expire"),
        ("SET a 1 NX keepttl", "SET KEEPTTL is not supported: keys do not expire"),
        ("SET a 1 XX", "SET XX is not supported: a write that depends"),
        ("SET a 1 GET", "SET GET is not supported: a write that depends"),
        ("SET a 1 SOON", "syntax error"),
        ("incr a", "INCR is not supported: a write that depends"),
        ("KEYS *", "KEYS is not supported: the service holds only hashes"),
        ("EVAL x 0", "EVAL is not supported: what a script does"),
        ("SUBSCRIBE a", "SUBSCRIBE is not supported: delivering"),
        ("HSET a b c", "HSET is not supported: values are sealed strings"),
        ("WATCH a", "WATCH is not supported: there are no transactions"),
        ("CONFIG SET save 1", "CONFIG SET is not supported"),
        ("COMMAND LIST FILTERBY PATTERN get", "COMMAND LIST FILTERBY is not supported"),
        ("CLIENT TRACKING on", "CLIENT TRACKING is not supported"),
        ("CLIENT REPLY off", "CLIENT REPLY is not supported"),
        ("SELECT 1", "DB index is out of range"),
        ("\"\"", "unknown command ''"),
    ];
    for (command, reason) in reasons {
        assert_starts(&rig.ask(format!("{command}\n")), &[&format!("-ERR {reason}")]);
    }
    assert_eq!(rig.calls(), [""; 0]);
}

#[test]
fn nothing_in_a_transaction_takes_effect() {
    let rig = Rig::new();
    let replies = rig.ask("MULTI\nSET a 1\nMULTI\nHELLO 3\nEXEC x\nSET a 2\nEXEC\nGET a\nEXEC\n");
    let not_run = "-ERR not run";
    let expected =
        ["+OK", not_run, not_run, not_run, "-ERR wrong", not_run, "-EXECABORT", "$-1", "-ERR EXEC"];
    assert_starts(&replies, &expected);
    assert!([1, 6].iter().all(|&at| replies[at].contains("transaction=False")));
    assert_eq!(rig.calls(), ["default read:a"]);

    let replies = rig.ask("MULTI\nSET a 1\nDISCARD\nMULTI\nRESET\nUNWATCH\nGET a\n");
    assert_starts(&replies, &["+OK", not_run, "+OK", "+OK", "+RESET", "+OK", "$-1"]);
}

#[test]
fn an_error_cannot_be_made_to_look_like_two_replies() {
    let (rig, bait) = (Rig::new(), "x\r\n+OK\r\n");
    let commands: [&[&str]; 4] =
        [&[bait, bait], &["HELLO", "3", bait], &["CLIENT", bait], &["GET", "fail"]];
    for words in commands {
        let replies = rig.ask(array(words));
        assert_starts(&replies, &["-ERR "]);
        assert!(replies[0].contains("  +OK") && !replies[0].contains(['\r', '\n']));
    }
    assert_eq!(rig.ask("*1\r\n\n"), ["-ERR Protocol error: expected '$', got ' '"]);
}

#[test]
fn hello_changes_the_protocol_from_its_own_reply_on() {
    let rig = Rig::new();
    let replies = rig.ask("GET a\nHELLO 3 SETNAME me\nGET a\nCLIENT GETNAME\nRESET\nGET a\n");
    let hello = "%7 $6 server $6 caligo $7 version $5 7.0.0 $5 proto :3 $2 id :1 \
        $4 mode $10 standalone $4 role $6 master $7 modules *0";
    assert_eq!(replies.join(" "), format!("$-1 {hello} _ $2 me +RESET $-1"));
    assert_eq!(rig.calls().len(), 1);

    let replies = rig.ask("HELLO 4\nHELLO 3 AUTH no no\nHELLO 3 SETNAME \"a b\"\nGET a\n");
    assert_starts(&replies, &["-NOPROTO", "-WRONGPASS", "-ERR Client names", "$-1"]);
}

#[test]
fn what_clients_send_on_connecting_is_answered() {
    let rig = Rig::new();
    let transcript = [
        ("CLIENT ID", ":1"),
        ("CLIENT SETINFO LIB-NAME redis-py", "+OK"),
        ("CLIENT GETNAME\nCLIENT SETNAME me\nCLIENT GETNAME", "$-1 +OK $2 me"),
        ("CLIENT NO-EVICT on", "+OK"),
        ("SELECT 0", "+OK"),
        ("CONFIG GET save", "*2 $4 save $0 "),
        (
            "CONFIG GET *X*Y-*y d?tabases",
            "*4 $9 databases $1 1 $16 maxmemory-policy $10 noeviction",
        ),
        ("CONFIG GET requirepass", "*0"),
        ("COMMAND COUNT", ":19"),
        ("COMMAND INFO mset incr", "*2 *10 $4 mset :-3 *1 +write :1 :-1 :2 *0 *0 *0 *0 $-1"),
        ("COMMAND DOCS del incr", "*2 $3 del *4 $7 summary $12 Removes keys $5 group $7 generic"),
        ("INFO cluster", "$30 # Cluster cluster_enabled:0 "),
        ("QUIT\nPING", "+OK"),
    ];
    for (commands, replies) in transcript {
        assert_eq!(rig.ask(format!("{commands}\n")).join(" "), replies, "{commands}");
    }
}

#[test]
fn info_and_metrics_do_not_depend_on_what_clients_did() {
    let shown_after = |commands: &str| {
        let rig = Rig::new();
        let replies = rig.ask(format!("{commands}INFO everything\n"));
        let info: Vec<_> = replies.into_iter().skip_while(|it| it != "# Server").collect();
        drop(rig.proxy);
        let mut metrics = String::new();
        encode(&mut metrics, &rig.registry).unwrap();
        let mut metrics: Vec<_> = metrics.lines().map(String::from).collect();
        metrics.sort();
        [info, metrics].concat()
    };
    let shown = shown_after("");
    assert_eq!(shown, shown_after("SET a 1\nGET a\nGET b\nDEL a\nSET b 2\nINCR b\n"));
    for line in
        ["server_name:caligo", "capacity:100000", "longest_value:160", "redis_connections 0"]
    {
        assert!(shown.contains(&line.into()), "{line} is not in {shown:#?}");
    }
}
