//! Running a command and judging how it ended.

use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

#[derive(Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Ran {
    /// `None` if a signal ended it.
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Ran {
    pub fn json(&self) -> serde_json::Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}: {self:?}"))
    }
}

/// What one run of a process took.
#[derive(Clone, Copy, Debug)]
pub struct Cost {
    pub seconds: f64,
    /// User and system time, with that of its children.
    pub processor_seconds: f64,
    /// Never below the caller's own peak, which Linux carries over to a child.
    pub peak_bytes: u64,
}

pub trait Run {
    /// Adds the arguments in `line`, split at white space.
    fn words(&mut self, line: &str) -> &mut Self;

    fn ran(&mut self) -> Ran;

    /// Panics, showing the output, unless the command ends with `status`.
    fn exits(&mut self, status: i32) -> Ran;

    fn succeeds(&mut self) -> Ran {
        self.exits(0)
    }

    /// Runs it to success, with its output discarded.
    fn cost(&mut self) -> Cost;
}

impl Run for Command {
    fn words(&mut self, line: &str) -> &mut Self {
        self.args(line.split_whitespace())
    }

    fn ran(&mut self) -> Ran {
        let output = self.stdin(Stdio::null()).output().unwrap_or_else(|error| {
            panic!(
                "cannot start {:?}: {error}; scripts/test installs every tool",
                self.get_program()
            )
        });
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        Ran {
            status: output.status.code(),
            stdout: text(&output.stdout),
            stderr: text(&output.stderr),
        }
    }

    fn exits(&mut self, status: i32) -> Ran {
        let ran = self.ran();
        assert_eq!(ran.status, Some(status), "{self:?}\n{}\n{}", ran.stdout, ran.stderr);
        ran
    }

    fn cost(&mut self) -> Cost {
        let start = Instant::now();
        let child = self.stdout(Stdio::null()).stderr(Stdio::null()).spawn().map(|it| it.id());
        let mut status = -1;
        // SAFETY: `rusage` is plain numbers, and `wait4` writes only through the two pointers.
        let usage = unsafe {
            let mut usage: libc::rusage = std::mem::zeroed();
            libc::wait4(child.unwrap() as i32, &mut status, 0, &mut usage);
            usage
        };
        assert_eq!(status, 0, "{self:?}");
        let seconds = |time: libc::timeval| time.tv_sec as f64 + time.tv_usec as f64 / 1e6;
        Cost {
            seconds: start.elapsed().as_secs_f64(),
            processor_seconds: seconds(usage.ru_utime) + seconds(usage.ru_stime),
            peak_bytes: usage.ru_maxrss as u64 * 1024,
        }
    }
}

pub fn median_seconds(runs: usize, mut work: impl FnMut()) -> f64 {
    let time = |_| {
        let start = Instant::now();
        work();
        start.elapsed().as_secs_f64()
    };
    let mut times: Vec<f64> = (0..runs).map(time).collect();
    times.sort_by(f64::total_cmp);
    times[runs / 2]
}

/// Waits for what another process is to bring about.
#[track_caller]
pub fn eventually(condition: impl Fn() -> bool) {
    // Less than the 100 s for which stand-in back ends sleep, so that one left running fails.
    within(60, condition);
}

#[track_caller]
pub fn within(seconds: u64, condition: impl Fn() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < Duration::from_secs(seconds), "it never happened");
        std::thread::sleep(Duration::from_millis(20));
    }
}
