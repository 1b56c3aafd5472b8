//! Storing, sending, fetching and revoking.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};

use caligo::ErrorKind;
use caligo::share::{Options, Permission};

use super::Trial;
use crate::rig::{run, wait_until};

#[test]
fn a_file_is_sent_written_and_revoked() {
    let trial = Trial::start();
    let (patient, clinic, lab) = (trial.user(), trial.user(), trial.user());
    let (to_clinic, to_lab) = (clinic.anonym("intake"), lab.anonym("orders"));
    patient.write("record", "allergies: none");
    assert_eq!(patient.json("share put record --reserve 2KiB")["room_bytes"], 2048);
    patient.fails(
        &format!("share send record {} --allow read", to_clinic.replacen('a', "b", 2)),
        2,
        "not an anonym",
    );
    patient.fails(&format!("share revoke record {to_clinic}"), 1, "never sent");
    patient.ok(&format!("share send record {to_clinic} --allow read"));
    patient.ok(&format!("share send record {to_lab} --allow write"));
    assert!(patient.ok("share ls -l").contains(&format!("write       {to_lab}")));

    patient.write("partner/record", "not for them");
    patient.fails("share put partner/record", 1, "came from another path");
    assert!(patient.ok("share put record").contains("shared with 2 recipients"));

    clinic.receive("intake/record");
    lab.receive("orders/record");
    assert_eq!(clinic.share_get("intake/record"), b"allergies: none");
    clinic.fails("share put fetched --as intake/record", 3, "not allowed you to write");
    clinic.fails(&format!("share send intake/record {to_lab} --allow read"), 3, "only its owner");
    lab.fails("share get orders/record out", 3, "not allowed you to read");
    lab.share_put("orders/record", [7; 1500]);
    lab.write("long", [7; 2048]);
    lab.fails("share put long --as orders/record", 1, "--reserve");

    assert!(patient.ok(&format!("share revoke record {to_lab}")).contains("1 other recipient"));
    lab.fails("share put outgoing --as orders/record", 3, "revoked");
    clinic.receive("intake/record");
    assert_eq!(clinic.share_get("intake/record"), [7; 1500]);

    patient.ok("share rm record");
    assert_eq!(patient.ok("share ls"), "");
    clinic.fails("share get intake/record out", 3, "revoked or removed");
    clinic.ok("share rm intake/");
    clinic.fails("share get intake/record out", 1, "no such file");
}

#[test]
fn a_folder_comes_back_whole_and_nothing_of_the_users_is_overwritten() {
    let trial = Trial::start();
    let user = trial.user();
    user.write("papers/a/b/empty", "");
    user.write("papers/a/run", "#!/bin/sh");
    user.write("papers/z é", "last");
    user.write("papers/a\\b\x1b[2J", "odd");
    fs::set_permissions(user.path("papers/a/run"), Permissions::from_mode(0o755)).unwrap();
    fs::create_dir(user.path("papers/hollow")).unwrap();
    symlink("../z é", user.path("papers/a/link")).unwrap();
    user.ok("share put papers/");

    fs::create_dir(user.path("empty")).unwrap();
    for copy in ["new/copy", "empty"] {
        user.ok(&format!("share get papers {copy}"));
        assert_eq!(user.files(copy), user.files("papers"));
        assert!(user.describe(copy).keys().eq(user.describe("papers").keys()));
        assert!(user.path(copy).join("a/link").is_symlink());
        assert_eq!(
            user.path(copy).join("a/run").metadata().unwrap().permissions().mode() & 0o777,
            0o700
        );
    }
    user.fails("share get papers new --force", 1, "never merged");

    user.ok(&format!("share send papers {} --allow write", user.anonym("other")));
    user.ok("share get papers tame");
    assert_eq!(user.files("tame")[r"a\b\u{1b}[2J"], b"odd");

    user.share_put("note", "new");
    user.write("new/note", "old");
    user.fails("share get note new/note", 1, "--force");
    user.fails("share get note new", 1, "--force");
    assert_eq!(fs::read(user.path("new/note")).unwrap(), b"old");
    user.ok("share get note new --force");
    assert_eq!(fs::read(user.path("new/note")).unwrap(), b"new");
    assert_eq!(user.path("new").read_dir().unwrap().count(), 2);

    symlink("../../outgoing", user.path("papers/a/out")).unwrap();
    user.fails("share put papers", 2, "out of the folder");
    user.fails("share put .", 2, "account's key");
    user.fails("share put /dev/zero", 1, "must be smaller than");
    user.fails("share put missing", 1, "missing");
    user.fails("share put outgoing --as ..", 2, "a name has");
}

#[test]
fn a_senders_name_cannot_control_the_terminal_and_the_library_does_what_the_commands_do() {
    let trial = Trial::start();
    let options = Options::new().home(trial.host.path("source"));
    assert_eq!(options.open().err().unwrap().kind(), ErrorKind::NotFound);
    let (source, reporter) = (options.join(&trial.server.line, None).unwrap(), trial.user());
    let (name, tips) =
        ("\x1b]0;owned\x07\r\u{202e}fdp.exe", reporter.anonym("tips").parse().unwrap());
    source.write(name, &b"minutes"[..]).unwrap();
    source.send(name, &tips, Permission::ReadWrite).unwrap();

    wait_until(|| !reporter.ok("share inbox").is_empty());
    let listed = reporter.ok("share ls");
    assert!(listed.trim_end().chars().all(|it| it.is_ascii_graphic()), "{listed:?}");
    run(reporter.command("share get").args([listed.trim_end(), "in/"])).exits(0, "");
    assert_eq!(reporter.files("in").into_values().collect::<Vec<_>>(), [b"minutes"]);

    reporter.write("reply", "thanks");
    run(reporter.command("share put reply --as").arg(listed.trim_end())).exits(0, "");
    let (source, mut reply) = (options.open().unwrap(), Vec::new());
    source.read(name, &mut reply).unwrap();
    assert_eq!(reply, b"thanks");
    assert_eq!(source.list().unwrap()[0].recipients, [(tips.clone(), Permission::ReadWrite)]);
    assert_eq!(source.revoke(name, &tips), Ok(0));
    source.remove(name).unwrap();
    assert_eq!(source.space().unwrap().used, 0);
}

#[test]
fn the_commands_keep_their_json_fields() {
    let (trial, user) = (Trial::start(), crate::rig::Device::blank());
    let mut outputs = user.outputs("", &[&format!("share join | {}", trial.server.line)]);
    let anonym = user.anonym("self");
    user.write("file", "text");
    let send = format!("share send | file {anonym} --allow read");
    outputs.extend(user.outputs("", &["share anonym | other", "share put | file", &send]));
    user.receive("self/file");
    outputs.extend(user.outputs(
        "",
        &[
            "share inbox",
            "share ls",
            "share get | file out",
            "share status",
            &format!("share revoke | file {anonym}"),
            "share rm | file",
        ],
    ));
    crate::json::assert_promised(outputs);
}
