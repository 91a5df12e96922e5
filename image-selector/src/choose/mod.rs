//! Which image a device gets, and why.
//!
//! `fit` has the vendors' rules for code, and `stock` the SYCL runtime's for images. `assess` holds
//! one image against a device, `imports` adds what it must be linked with, and `plan` ranks the
//! images of a kernel. `memo` keeps plans, `explain` words them, and `verdict` sums up a file.

mod assess;
mod explain;
mod fallback;
mod fit;
mod imports;
mod memo;
mod plan;
mod stock;
#[allow(missing_docs, reason = "exported only as `internal`")]
mod usability;
#[allow(missing_docs, reason = "exported only as `internal`")]
mod verdict;

pub use assess::{Loadable, Refusal, Rules, assess};
pub use explain::{Question, targets_of};
pub use fallback::{Fallback, Reporter, report};
pub use fit::Route;
pub use imports::Setting;
pub use memo::{Execution, Memo, Plans};
pub use plan::{Candidate, Choice, Plan};
pub use stock::runtime_accepts;
pub use usability::{Usability, usability};
pub use verdict::{Outcome, UsedCode, Verdict, Verdicts, outcomes, verdicts};
