//! What will become of all kernels on a device, for an end user.

use fatlink_catalog::Counts;
use fatlink_device_config::Family;
use fatlink_image_format::words;

/// From this much code on, the sentence warns of minutes and not seconds.
const MINUTES_OF_COMPILING: u64 = 1 << 20;

/// One sentence. `for_others` counts the kernels with no image that their libraries are not expected
/// to launch, and `is_partial` says that some device code could not be read.
pub fn sentence(
    device: &str,
    counts: Counts,
    for_others: usize,
    jit_bytes: u64,
    is_partial: bool,
) -> String {
    let counts = Counts { no_image: counts.no_image - for_others, ..counts };
    let total = counts.total();
    let mut clauses = Vec::new();
    let mut say = |count: usize, one: &str, several: &str, rest: &str| {
        let subject = match (count, clauses.is_empty()) {
            (0, _) => return,
            (1, _) if total == 1 => "the one kernel".to_owned(),
            _ if count == total => format!("all {total} kernels"),
            (_, true) => format!("{count} of {total} kernels"),
            (_, false) => format!("{count} more"),
        };
        clauses.push(format!("{subject} {}{rest}", if count == 1 { one } else { several }));
    };
    let delay = match Family::of_target_name(device) {
        _ if jit_bytes < MINUTES_OF_COMPILING => "seconds",
        Some(Family::Amd) => "minutes",
        _ => "minutes unless `fatlink precompile` has done it",
    };
    let size = words::bytes(jit_bytes);
    let compiled = format!(" compiled on first use ({size} of code, which can take {delay})");
    say(counts.no_image, "was", "were", " not built for this device and cannot run");
    say(counts.unsupported, "needs", "need", " features that this device lacks and cannot run");
    say(counts.jit, "will be", "will be", &compiled);
    if counts.native == total {
        say(total, "is", "are", " precompiled and ready to run");
    }
    if total == 0 {
        clauses.push("there is no kernel to run".to_owned());
    }
    if for_others > 0 {
        let are = if for_others == 1 { "is" } else { "are" };
        clauses.push(format!("{for_others} more {are} for other GPUs"));
    }
    if is_partial {
        clauses.push("some libraries could not be read".to_owned());
    }
    format!("On {device}, {}.", clauses.join("; "))
}
