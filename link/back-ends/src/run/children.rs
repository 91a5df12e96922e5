//! Running back ends so that a signal leaves none of them behind.
//!
//! A signal kills the children and makes all further work fail with [`Interrupted`]. So the
//! command unwinds in the usual way, which removes its files, and only then dies of the signal.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::os::fd::FromRawFd;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitStatus, Output};
use std::sync::atomic::{AtomicBool, AtomicI32, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use signal_hook::low_level::emulate_default_handler;

/// A later signal ends the process at once. `timeout` sends two, to its child and to its group.
const SAME_REQUEST: Duration = Duration::from_secs(1);

static FOREGROUND: AtomicI32 = AtomicI32::new(0);
static IS_WATCHING: AtomicBool = AtomicBool::new(false);
static SIGNAL: AtomicI32 = AtomicI32::new(0);
static GROUPS: Mutex<Vec<i32>> = Mutex::new(Vec::new());

#[derive(Debug, thiserror::Error)]
#[error("interrupted")]
pub struct Interrupted;

/// What a process and its children took.
#[derive(Clone, Copy, Debug, Default, serde::Serialize, serde::Deserialize)]
pub struct Usage {
    pub processor_time: Duration,
    pub peak_bytes: u64,
}

pub fn watch_for_signals() -> io::Result<()> {
    let mut signals =
        Signals::new([SIGINT, SIGTERM, SIGHUP].into_iter().filter(|&signal| !is_ignored(signal)))?;
    IS_WATCHING.store(true, Ordering::SeqCst);
    std::thread::spawn(move || {
        let mut first = None;
        for signal in &mut signals {
            SIGNAL.store(signal, Ordering::SeqCst);
            groups().iter().copied().for_each(kill_group);
            // A terminal sends its interrupt to the whole group by itself.
            if signal != SIGINT
                && let child @ 1.. = FOREGROUND.load(Ordering::SeqCst)
            {
                // SAFETY: kill touches no memory.
                unsafe { libc::kill(child, signal) };
            }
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

/// Runs `command` to its end. It dies with the calling thread, and once signals are watched it has
/// a process group of its own, so that its children can be killed with it.
pub fn run(command: &mut Command) -> io::Result<ExitStatus> {
    let (status, _) = wait_in_group(spawn_in_group(dying_with_caller(command))?)?;
    Ok(status)
}

/// Runs the user's own command. It stays in our process group, where it can read the terminal and
/// hears Ctrl-C, and it gets the other signals that would have reached it without us.
pub fn run_in_foreground(command: &mut Command) -> io::Result<ExitStatus> {
    let mut child = command.spawn()?;
    FOREGROUND.store(child.id() as i32, Ordering::SeqCst);
    let status = child.wait();
    FOREGROUND.store(0, Ordering::SeqCst);
    status
}

/// A running process whose messages go to memory, which needs no thread to drain it and no room on
/// the disk.
pub struct Captured {
    child: i32,
    stdout: File,
    stderr: File,
}

/// Ends a [`Captured`] process that another thread waits for.
#[derive(Clone, Copy, Debug)]
pub struct Handle(i32);

impl Captured {
    /// As for [`run`].
    pub fn start(command: &mut Command) -> io::Result<Self> {
        Self::start_as_it_is(dying_with_caller(command))
    }

    pub(super) fn start_as_it_is(command: &mut Command) -> io::Result<Self> {
        let (stdout, stderr) = (file_in_memory()?, file_in_memory()?);
        command.stdout(stdout.try_clone()?).stderr(stderr.try_clone()?);
        Ok(Self { child: spawn_in_group(command)?, stdout, stderr })
    }

    pub fn handle(&self) -> Handle {
        Handle(self.child)
    }

    pub fn wait(self) -> io::Result<(Output, Usage)> {
        let (status, usage) = wait_in_group(self.child)?;
        let (stdout, stderr) = (read_from_start(self.stdout)?, read_from_start(self.stderr)?);
        Ok((Output { status, stdout, stderr }, usage))
    }
}

impl Handle {
    pub fn kill(self) {
        if groups().contains(&self.0) {
            kill_group(self.0);
            // SAFETY: kill touches no memory. Unless signals are watched, the child has no group.
            unsafe { libc::kill(self.0, libc::SIGKILL) };
        }
    }
}

pub(super) fn read_from_start(mut file: File) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    file.rewind().and_then(|()| file.read_to_end(&mut bytes)).map(|_| bytes)
}

/// Asks the kernel to kill this process when the thread that started it ends.
pub(super) fn die_with_parent() {
    // SAFETY: this system call touches no memory.
    unsafe { libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL) };
}

pub(super) fn dying_with_caller(command: &mut Command) -> &mut Command {
    // SAFETY: between fork and exec this makes one system call.
    unsafe {
        command.pre_exec(|| {
            die_with_parent();
            Ok(())
        })
    }
}

fn spawn_in_group(command: &mut Command) -> io::Result<i32> {
    if IS_WATCHING.load(Ordering::SeqCst) {
        command.process_group(0);
    }
    let child = command.spawn().map(|child| child.id() as i32)?;
    groups().push(child);
    if check().is_err() {
        kill_group(child);
    }
    Ok(child)
}

fn wait_in_group(child: i32) -> io::Result<(ExitStatus, Usage)> {
    let ended = wait_for(child);
    groups().retain(|&other| other != child);
    ended
}

pub(super) fn wait_for(child: i32) -> io::Result<(ExitStatus, Usage)> {
    let mut status = 0;
    // SAFETY: `rusage` is plain numbers.
    let mut used: libc::rusage = unsafe { std::mem::zeroed() };
    // SAFETY: wait4 writes only through the two pointers.
    while unsafe { libc::wait4(child, &mut status, 0, &mut used) } < 0 {
        let error = io::Error::last_os_error();
        if error.kind() != io::ErrorKind::Interrupted {
            return Err(error);
        }
    }
    let time =
        |spent: libc::timeval| Duration::new(spent.tv_sec as u64, spent.tv_usec as u32 * 1000);
    let processor_time = time(used.ru_utime) + time(used.ru_stime);
    let usage = Usage { processor_time, peak_bytes: used.ru_maxrss as u64 * 1024 };
    Ok((ExitStatus::from_raw(status), usage))
}

pub(super) fn file_in_memory() -> io::Result<File> {
    // SAFETY: the name is a C string.
    match unsafe { libc::memfd_create(c"messages".as_ptr(), libc::MFD_CLOEXEC) } {
        -1 => Err(io::Error::last_os_error()),
        // SAFETY: the descriptor is new, so nothing else owns it.
        descriptor => Ok(unsafe { File::from_raw_fd(descriptor) }),
    }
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
