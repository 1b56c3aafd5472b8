//! Runs a command on a terminal of its own.

use std::fs::File;
use std::io::{Read, Write};
use std::process::Command;

use rustix::fs::{Mode, OFlags};
use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};
use rustix::termios::{LocalModes, tcgetattr};

use crate::rig::wait_until;

/// Answers each prompt once echo is off, and returns all that was on the screen.
pub fn on_terminal(command: &mut Command, answers: &[(&str, &str)]) -> String {
    let mut screen =
        File::from(openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC).unwrap());
    grantpt(&screen).and_then(|()| unlockpt(&screen)).unwrap();
    let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
    let terminal =
        rustix::fs::open(ptsname(&screen, Vec::new()).unwrap(), flags, Mode::empty()).unwrap();

    let mut session = Command::new("setsid");
    session.args(["--wait", "--ctty"]).arg(command.get_program()).args(command.get_args());
    session.current_dir(command.get_current_dir().unwrap()).env_clear().env("TERM", "xterm");
    session.envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))));
    let copy = || terminal.try_clone().unwrap();
    let mut child = session.stdin(copy()).stdout(copy()).stderr(copy()).spawn().unwrap();
    drop((session, terminal));

    let (mut shown, mut answers, mut byte) = (Vec::new(), answers.iter().peekable(), [0]);
    while screen.read_exact(&mut byte).is_ok() {
        shown.extend(byte);
        if let Some((_, answer)) = answers.next_if(|(prompt, _)| shown.ends_with(prompt.as_bytes()))
        {
            wait_until(|| !tcgetattr(&screen).unwrap().local_modes.contains(LocalModes::ECHO));
            writeln!(screen, "{answer}").unwrap();
        }
    }
    child.wait().unwrap();
    String::from_utf8(shown).unwrap()
}
