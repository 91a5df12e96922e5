//! What shrinking did, as values, text and JSON.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt::Write;
use std::path::PathBuf;

use fatlink_catalog::Outcome;
use fatlink_image_format::words::{bytes, count, escape, join};
use indexmap::IndexMap;
use serde::Serialize;

/// More devices than this with the same loss are counted, not named.
const MAX_DEVICES_NAMED: usize = 6;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Tally {
    pub size_before: u64,
    pub size_after: u64,
    /// Bytes of device code as stored. Code that images share counts once.
    pub code_before: u64,
    pub code_after: u64,
    /// Of the input. The counts that follow are of these.
    pub images: usize,
    pub compressed: usize,
    /// Those whose code another image stores.
    pub shared: usize,
    pub trimmed: usize,
    pub placeholders: usize,
    pub dropped: usize,
}

/// How a kernel fares worse on a device.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Change {
    NativeLost,
    NativeToJit,
    JitLost,
}

impl Change {
    pub(crate) fn between(before: Outcome, after: Outcome) -> Option<Self> {
        match (before, after) {
            _ if after <= before || !before.runs() => None,
            (_, Outcome::Jit) => Some(Self::NativeToJit),
            (Outcome::Native, _) => Some(Self::NativeLost),
            _ => Some(Self::JitLost),
        }
    }
}

/// Counts of kernels, by device.
pub type Losses = IndexMap<String, BTreeMap<Change, usize>>;

#[derive(Clone, Debug, Default)]
pub struct Report {
    /// `None` in a dry run.
    pub output: Option<PathBuf>,
    pub total: Tally,
    /// For a wheel or a folder, the members that hold device code.
    pub members: Vec<(String, Tally)>,
    pub losses: Losses,
    /// What was asked for and not done, with the reason.
    pub warnings: Vec<String>,
    /// The named devices that can use some of the code.
    pub(crate) served: Vec<String>,
}

#[derive(Serialize)]
struct ReportJson<'a> {
    #[serde(flatten)]
    total: Tally,
    output: Option<Cow<'a, str>>,
    members: Vec<MemberJson<'a>>,
    losses: Vec<LossJson<'a>>,
    warnings: &'a [String],
}

#[derive(Serialize)]
struct MemberJson<'a> {
    #[serde(flatten)]
    tally: &'a Tally,
    name: &'a str,
}

#[derive(Serialize)]
struct LossJson<'a> {
    device: &'a str,
    native_lost: usize,
    native_to_jit: usize,
    jit_lost: usize,
}

impl Report {
    pub(crate) fn add_member(&mut self, name: &str, mut member: Self) {
        if member.total.images > 0 {
            self.members.push((name.to_owned(), member.total));
        }
        member.warnings.iter_mut().for_each(|warning| *warning = format!("{name}: {warning}"));
        self.add(member);
    }

    /// Adds all but the sizes of the file.
    pub(crate) fn add(&mut self, member: Self) {
        let (total, own) = (&mut self.total, member.total);
        total.code_before += own.code_before;
        total.code_after += own.code_after;
        total.images += own.images;
        total.compressed += own.compressed;
        total.shared += own.shared;
        total.trimmed += own.trimmed;
        total.placeholders += own.placeholders;
        total.dropped += own.dropped;
        for (device, changes) in member.losses {
            let all = self.losses.entry(device).or_default();
            changes
                .into_iter()
                .for_each(|(change, kernels)| *all.entry(change).or_default() += kernels);
        }
        self.warnings.extend(member.warnings);
        self.served.extend(member.served);
    }

    pub fn to_json(&self) -> impl Serialize {
        let losses = self.losses.iter().map(|(device, changes)| {
            let kernels = |change| changes.get(&change).copied().unwrap_or(0);
            LossJson {
                device,
                native_lost: kernels(Change::NativeLost),
                native_to_jit: kernels(Change::NativeToJit),
                jit_lost: kernels(Change::JitLost),
            }
        });
        ReportJson {
            total: self.total,
            output: self.output.as_ref().map(|path| path.to_string_lossy()),
            members: self.members.iter().map(|(name, tally)| MemberJson { tally, name }).collect(),
            losses: losses.collect(),
            warnings: &self.warnings,
        }
    }

    /// Without the warnings.
    pub fn to_text(&self) -> String {
        let sizes = |before, after| format!("{}, from {}", bytes(after), bytes(before));
        let mut text = String::new();
        for (name, tally) in &self.members {
            let _ =
                writeln!(text, "{}: {}", escape(name), sizes(tally.size_before, tally.size_after));
        }
        let mut by_loss: IndexMap<_, Vec<&str>> = IndexMap::new();
        for (device, changes) in &self.losses {
            changes.iter().for_each(|loss| by_loss.entry(loss).or_default().push(device));
        }
        by_loss.sort_by_key(|(change, _), _| **change);
        for ((change, &kernels), devices) in by_loss {
            let what = match change {
                Change::NativeLost => "Native code lost, with no other way to run,",
                Change::NativeToJit => "Native code lost, and compiled at run time instead,",
                Change::JitLost => "Compiling at run time lost, with no other way to run,",
            };
            let named = escape(&join(devices.iter().take(MAX_DEVICES_NAMED), ", "));
            let more = devices.get(MAX_DEVICES_NAMED..).filter(|more| !more.is_empty());
            let more = more.map(|more| format!(" and {} more", more.len())).unwrap_or_default();
            let _ = writeln!(text, "{what} for {} on {named}{more}", count(kernels, "kernel"));
        }

        let total = &self.total;
        let done = [
            (total.compressed, "compressed"),
            (total.shared, "stored with an equal one"),
            (total.trimmed, "trimmed"),
            (total.placeholders, "left as placeholders"),
            (total.dropped, "dropped"),
        ];
        let done = done
            .iter()
            .filter(|pair| pair.0 > 0)
            .map(|(number, what)| format!(", {number} {what}"));
        let code = sizes(total.code_before, total.code_after);
        let _ = writeln!(
            text,
            "Device code: {code} ({}{})",
            count(total.images, "image"),
            join(done, "")
        );
        let file = match &self.output {
            Some(path) => format!("{}:", escape(&path.to_string_lossy())),
            None => "Nothing was written. The file would be".to_owned(),
        };
        text + &format!("{file} {}\n", sizes(total.size_before, total.size_after))
    }
}
