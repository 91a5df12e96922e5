//! Running a command and judging how it ended.

use std::process::{Command, Stdio};
use std::time::Instant;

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

pub trait Run {
    /// Adds the arguments in `line`, split at white space.
    fn words(&mut self, line: &str) -> &mut Self;

    fn ran(&mut self) -> Ran;

    /// Panics, showing the output, unless the command ends with `status`.
    fn exits(&mut self, status: i32) -> Ran;

    fn succeeds(&mut self) -> Ran {
        self.exits(0)
    }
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
