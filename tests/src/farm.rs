//! A real Remote Execution server on loopback: `buildbox-casd`, which runs actions itself.

use std::net::{TcpListener, TcpStream};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::thread;
use std::time::Duration;

use crate::{Run, Scratch, toolchain_part};

pub struct Farm {
    server: Child,
    pub port: u16,
    /// Holds the server's storage.
    pub scratch: Scratch,
}

impl Default for Farm {
    fn default() -> Self {
        Self::with("")
    }
}

impl Farm {
    pub fn with(flags: &str) -> Self {
        let (programs, scratch) = (toolchain_part("buildbox").join("bin"), Scratch::default());
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let mut command = Command::new(programs.join("buildbox-casd"));
        command.env_clear().env("PATH", "/usr/bin:/bin").env("HOME", scratch.path("home"));
        command.arg(format!("--bind=127.0.0.1:{port}")).words("--jobs=2 --reserved=0").words(flags);
        command.arg(format!("--buildbox-run={}/buildbox-run-hosttools", programs.display()));
        command.arg(scratch.path("storage")).stdout(Stdio::null()).stderr(Stdio::null());
        // SAFETY: between fork and exec this makes one system call, which touches no memory.
        unsafe {
            command.pre_exec(|| {
                // A test that is killed must not leave the server running.
                libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
                Ok(())
            })
        };
        let mut farm = Self { server: command.process_group(0).spawn().unwrap(), port, scratch };
        while TcpStream::connect(("127.0.0.1", port)).is_err() {
            assert!(farm.server.try_wait().unwrap().is_none(), "{command:?} has ended");
            thread::sleep(Duration::from_millis(10));
        }
        farm
    }

    pub fn address(&self) -> String {
        format!("grpc://127.0.0.1:{}", self.port)
    }

    /// Signals the server and its workers.
    pub fn signal(&self, signal: i32) {
        // SAFETY: killpg touches no memory, and the group is that of our own child.
        unsafe { libc::killpg(self.server.id() as i32, signal) };
    }
}

impl Drop for Farm {
    fn drop(&mut self) {
        self.signal(libc::SIGKILL);
        let _ = self.server.wait();
    }
}
