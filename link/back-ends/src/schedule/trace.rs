//! A timeline in the Trace Event format, which Perfetto and `chrome://tracing` open.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Serialize;

use super::timeline::{ORIGINS, Timeline, reasons};

/// The format's processes, which viewers draw as groups of rows.
const PHASES: u8 = 1;
const ACTIONS: u8 = 2;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Trace {
    trace_events: Vec<Event>,
    display_time_unit: &'static str,
}

#[derive(Serialize)]
#[serde(tag = "ph")]
enum Event {
    #[serde(rename = "M")]
    Metadata { name: &'static str, pid: u8, args: Details },
    #[serde(rename = "X")]
    Complete {
        name: String,
        cat: Option<&'static str>,
        pid: u8,
        tid: usize,
        ts: u128,
        dur: u128,
        #[serde(skip_serializing_if = "Option::is_none")]
        args: Option<Details>,
    },
}

#[derive(Serialize)]
#[serde(untagged)]
enum Details {
    Group { name: &'static str },
    Phase { on: String },
    Action { cpu_seconds: f64, peak_bytes: u64, miss: String },
}

impl Timeline {
    pub fn chrome_trace(&self) -> String {
        let title = |pid, name| Event::Metadata {
            name: "process_name",
            pid,
            args: Details::Group { name },
        };
        let mut events = vec![title(PHASES, "phases"), title(ACTIONS, "actions")];
        // A row shows one thing at a time. These are the times from which each row is free.
        let mut rows = BTreeMap::<u8, Vec<Duration>>::new();
        for span in self.spans() {
            let (pid, name, cat, args) = match &span.work {
                None => {
                    (PHASES, span.name, Some("phase"), span.subject.map(|on| Details::Phase { on }))
                }
                Some(work) => {
                    let origin = ORIGINS.iter().find(|(origin, _)| *origin == work.origin);
                    let details = Details::Action {
                        cpu_seconds: work.usage.processor_time.as_secs_f64(),
                        peak_bytes: work.usage.peak_bytes,
                        miss: reasons(work),
                    };
                    let name = format!("{}: {}", work.tool, span.name);
                    (ACTIONS, name, origin.map(|(_, title)| *title), Some(details))
                }
            };
            let rows = rows.entry(pid).or_default();
            let row = rows.iter().position(|&free| free <= span.start).unwrap_or(rows.len());
            rows.resize(rows.len().max(row + 1), Duration::ZERO);
            rows[row] = span.start + span.duration;
            let (ts, dur) = (span.start.as_micros(), span.duration.as_micros());
            events.push(Event::Complete { name, cat, pid, tid: row + 1, ts, dur, args });
        }
        let trace = Trace { trace_events: events, display_time_unit: "ms" };
        serde_json::to_string(&trace).expect("a trace has only strings as keys")
    }
}
