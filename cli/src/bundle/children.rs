//! Running back ends so that a signal leaves none of them behind.
//!
//! A signal kills the children and makes all further work fail with [`Interrupted`]. So the
//! command unwinds in the usual way, which removes its files, and only then dies of the signal.

use std::io;
use std::os::unix::process::CommandExt;
use std::process::{Command, Output};
use std::sync::atomic::{AtomicI32, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use signal_hook::low_level::emulate_default_handler;

/// A later signal ends the process at once. `timeout` sends two, to its child and to its group.
const SAME_REQUEST: Duration = Duration::from_secs(1);

static SIGNAL: AtomicI32 = AtomicI32::new(0);
static GROUPS: Mutex<Vec<i32>> = Mutex::new(Vec::new());

#[derive(Debug, thiserror::Error)]
#[error("interrupted")]
pub struct Interrupted;

pub fn watch_for_signals() -> io::Result<()> {
    let mut signals =
        Signals::new([SIGINT, SIGTERM, SIGHUP].into_iter().filter(|&it| !is_ignored(it)))?;
    std::thread::spawn(move || {
        let mut first = None;
        for signal in &mut signals {
            SIGNAL.store(signal, Ordering::SeqCst);
            groups().iter().copied().for_each(kill_group);
            if first.get_or_insert_with(Instant::now).elapsed() > SAME_REQUEST {
                die_if_interrupted();
            }
        }
    });
    Ok(())
}

pub fn check() -> Result<(), Interrupted> {
    if SIGNAL.load(Ordering::SeqCst) == 0 { Ok(()) } else { Err(Interrupted) }
}

/// Dying of the signal, rather than exiting, tells a shell or make to stop as well.
pub fn die_if_interrupted() {
    if check().is_err() {
        let _ = emulate_default_handler(SIGNAL.load(Ordering::SeqCst));
    }
}

/// Runs `command` in a process group of its own, so that its children can be killed with it.
pub fn run(command: &mut Command) -> io::Result<Output> {
    let child = command.process_group(0).spawn()?;
    let group = child.id() as i32;
    groups().push(group);
    if check().is_err() {
        kill_group(group);
    }
    let output = child.wait_with_output();
    groups().retain(|&other| other != group);
    output
}

fn groups() -> MutexGuard<'static, Vec<i32>> {
    GROUPS.lock().unwrap_or_else(PoisonError::into_inner)
}

fn kill_group(group: i32) {
    // SAFETY: killpg touches no memory.
    unsafe { libc::killpg(group, libc::SIGKILL) };
}

/// As under `nohup`.
fn is_ignored(signal: i32) -> bool {
    // SAFETY: all zeros is a valid sigaction, and with no new action the call only fills it in.
    unsafe {
        let mut current: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &mut current);
        current.sa_sigaction == libc::SIG_IGN
    }
}
