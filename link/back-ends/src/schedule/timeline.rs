//! Where the time went: the caller's phases and each action, as values and as text.

use std::fmt::Write;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use indexmap::IndexMap;

use crate::children::Usage;
use crate::{Miss, Origin};

pub(super) const ORIGINS: [(Option<Origin>, &str); 5] = [
    (Some(Origin::LocalHit), "Local hits"),
    (Some(Origin::RemoteHit), "Remote hits"),
    (Some(Origin::RemoteRun), "Remote runs"),
    (Some(Origin::LocalRun), "Local runs"),
    (None, "Failed"),
];

pub struct Timeline {
    start: Instant,
    spans: Mutex<Vec<Span>>,
}

#[derive(Clone, Debug)]
pub struct Span {
    /// The name of a phase, or the label of an action.
    pub name: String,
    /// What a phase that recurs worked on this time. Only the trace shows it.
    pub subject: Option<String>,
    /// Since the runner was made.
    pub start: Duration,
    pub duration: Duration,
    /// `None` for a phase.
    pub work: Option<Work>,
}

#[derive(Clone, Debug)]
pub struct Work {
    pub tool: String,
    /// `None` if the action failed.
    pub origin: Option<Origin>,
    /// Of a run on this machine.
    pub usage: Usage,
    /// Empty for a hit.
    pub misses: Vec<Miss>,
}

/// A phase of the caller's, which lasts until this is dropped.
#[must_use]
pub struct Phase<'a> {
    timeline: &'a Timeline,
    name: String,
    subject: Option<String>,
    start: Instant,
}

impl Default for Timeline {
    fn default() -> Self {
        Self { start: Instant::now(), spans: Mutex::default() }
    }
}

impl Drop for Phase<'_> {
    fn drop(&mut self) {
        self.timeline.add(&self.name, self.subject.take(), self.start, None);
    }
}

impl Timeline {
    /// The report adds up the phases that have one name.
    pub fn phase(&self, name: impl Into<String>) -> Phase<'_> {
        Phase { timeline: self, name: name.into(), subject: None, start: Instant::now() }
    }

    pub fn phase_on(&self, name: &str, subject: String) -> Phase<'_> {
        let mut phase = self.phase(name);
        phase.subject = Some(subject);
        phase
    }

    /// In the order of their starts.
    pub fn spans(&self) -> Vec<Span> {
        let mut spans = self.lock().clone();
        spans.sort_by_key(|span| span.start);
        spans
    }

    /// A table of phases, one of tools, and the longest run, which bounds the gain from more cores.
    pub fn report(&self) -> String {
        let spans = self.spans();
        let mut phases = IndexMap::<&str, Duration>::new();
        let mut tools = IndexMap::<&str, Vec<(&Span, &Work)>>::new();
        for span in &spans {
            match &span.work {
                None => *phases.entry(&span.name).or_default() += span.duration,
                Some(work) => tools.entry(&work.tool).or_default().push((span, work)),
            }
        }
        phases.insert("total", self.start.elapsed());
        let width = phases.keys().chain(tools.keys()).map(|name| name.len()).fold(5, usize::max);
        let mut text = format!("{:width$}  Seconds\n", "Phase");
        for (name, time) in phases {
            let _ = writeln!(text, "{name:width$} {:8.3}", time.as_secs_f64());
        }
        if !tools.is_empty() {
            let headings = ORIGINS.map(|(_, heading)| heading).join("  ");
            let _ =
                writeln!(text, "\n{:width$}  {headings}  Seconds  CPU seconds  Peak MiB", "Tool");
        }
        for (tool, own) in &tools {
            let _ = write!(text, "{tool:width$}");
            for (origin, heading) in ORIGINS {
                let count = own.iter().filter(|(_, work)| work.origin == origin).count();
                let _ = write!(text, "  {count:0$}", heading.len());
            }
            let wall: f64 = own.iter().map(|(span, _)| span.duration.as_secs_f64()).sum();
            let cpu: f64 =
                own.iter().map(|(_, work)| work.usage.processor_time.as_secs_f64()).sum();
            let peak = own.iter().map(|(_, work)| work.usage.peak_bytes >> 20).max().unwrap_or(0);
            let _ = writeln!(text, " {wall:8.3} {cpu:12.3} {peak:9}");
        }
        let runs =
            tools.values().flatten().filter(|(_, work)| !work.origin.is_some_and(Origin::is_hit));
        if let Some((span, work)) = runs.max_by_key(|(span, _)| span.duration) {
            let (seconds, label) = (span.duration.as_secs_f64(), span.name.escape_debug());
            let _ = writeln!(text, "\nLongest action: {seconds:.3} s, {} on {label}", work.tool);
        }
        text
    }

    /// A sentence for each action that missed the cache, sorted so that `-j` does not decide.
    pub fn misses(&self) -> Vec<String> {
        let explain = |span: &Span| {
            let work = span.work.as_ref().filter(|work| !work.misses.is_empty())?;
            Some(format!("{} ran on {}: {}", work.tool, span.name, reasons(work)))
        };
        let mut lines: Vec<_> = self.lock().iter().filter_map(explain).collect();
        lines.sort();
        lines
    }

    pub(crate) fn record(&self, name: &str, start: Instant, work: Work) {
        self.add(name, None, start, Some(work));
    }

    fn add(&self, name: &str, subject: Option<String>, start: Instant, work: Option<Work>) {
        let (name, duration) = (name.to_owned(), start.elapsed());
        self.lock().push(Span { name, subject, start: start - self.start, duration, work });
    }

    fn lock(&self) -> MutexGuard<'_, Vec<Span>> {
        self.spans.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub(super) fn reasons(work: &Work) -> String {
    work.misses.iter().map(Miss::to_string).collect::<Vec<_>>().join("; ")
}
